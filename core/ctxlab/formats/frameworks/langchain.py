"""LangChain's message dumps: `messages_to_dict`, `dumps` or `model_dump`, bare or in an agent's result."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ctxlab.builder import ThreadBuilder
from ctxlab.formats.copies import merged
from ctxlab.formats.frameworks.entries import add_entry, has_usage, since_summary
from ctxlab.formats.frameworks.gaps import gaps_in
from ctxlab.formats.frameworks.langchain_messages import entry_of, is_message, message_of, user_metadata
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.labels import labels_from
from ctxlab.model import Session
from ctxlab.wire.parsing import field, listed, mapping


class LangChain(Reader):
    name = "langchain"
    snapshots = True

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(is_message(item) for value in head for item in _messages_in(value) or [value])

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        loose = []
        for line, value in records:
            if messages := _messages_in(value):
                labels = labels_from(user_metadata(mapping(field(value, "metadata"))))
                yield from _source(path, [Record(line, message) for message in messages], labels, report)
            else:
                loose.append(Record(line, value))
        yield from _source(path, loose, {}, report)

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        entries, labels = [], {}
        for place, record in merged(sources[:1], dict[str, Any], report):
            if "labels" in record:
                labels = record["labels"]
            else:
                entries.append(entry_of(record, place))
        builder, is_billed = ThreadBuilder(), has_usage(entries)
        for entry in since_summary(entries):
            add_entry(builder, entry, is_billed)
        is_summarised = any(block.kind == "summary" for block in builder.blocks)
        thread = builder.build("main", starts_midway=is_summarised)
        return Session(session_id, self.name, (thread,), labels=labels, gaps=gaps_in([thread], entries))


def _messages_in(value: Any) -> list[Any]:
    """Returns the messages of a list, an agent's result, or a state from LangGraph's server."""
    return listed(value) or listed(field(value, "messages")) or listed(field(value, "values", "messages"))


def _source(path: str, stated: list[Record], labels: dict[str, str], report: Report) -> Iterator[Source]:
    """Yields one conversation's source, if it has any message."""
    records = []
    for line, value in stated:
        if not (message := message_of(value)):
            report.unknown(field(value, "type"))
        elif message["type"] != "remove":
            records.append(Record(line, message))
    if records:
        if labels:
            records.append(Record(records[0].line, {"labels": labels}))
        yield Source.of("", path, records)
