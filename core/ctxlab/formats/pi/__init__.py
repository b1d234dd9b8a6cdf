"""pi sessions: a header, then entries that form a tree. Old files are a plain list."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from ctxlab.formats.charges import stated_totals
from ctxlab.formats.copies import first_record, merged
from ctxlab.formats.pi.entries import PiEntry
from ctxlab.formats.pi.tree import Tree
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.model import Session
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import field


class Pi(Reader):
    name = "pi"
    version = 2

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        """Recognises a session by its header or, in a fragment, by a reply."""
        if _is_header(head[0]):
            return any(map(_is_reply, head)) or not any(map(_is_foreign_reply, head))
        return any(_is_reply(entry) and {"id", "parentId"} <= entry.keys() for entry in head)

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        first = next(records)
        session_id = as_text(first.value["id"]) if _is_header(first.value) else ""
        yield Source.of(session_id, path, _with_ids(chain([first], records)))

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        # Opening an old file gives every entry an id, so its earlier copies share no line with it.
        current = [source for source in sources if not _is_linear(source)] or sources
        entries = [entry for _, entry in merged(current, PiEntry, report)]
        tree = Tree(entries, report)
        first = next((entry for entry in entries if entry.type != "session"), None)
        starts_midway = bool(
            first and first.parent_id and first.parent_id not in {entry.id for entry in entries}
        )
        threads = tuple(tree.builder.threads("main", starts_midway=starts_midway))
        stated = stated_totals(tree.charges)
        return Session(session_id, self.name, threads, tree.title, "pi", tree.project, stated=stated)


def _is_header(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "session" and {"id", "cwd"} <= value.keys()


def _is_reply(entry: dict[str, Any]) -> bool:
    match entry:
        case {"type": "message", "message": {"role": "assistant", "usage": {"input": _}}}:
            return True
    return False


def _is_foreign_reply(entry: dict[str, Any]) -> bool:
    """Whether a reply counts tokens or calls tools as another agent does. Both would be lost here."""
    match entry.get("message", entry):
        case {"role": "assistant", "usage": dict(usage)} if usage:
            return "input" not in usage
        case {"role": "assistant", "content": list(parts)}:
            return any(field(part, "type") == "tool_use" for part in parts)
    return False


def _is_linear(source: Source) -> bool:
    header = first_record(source)
    return _is_header(header) and header.get("version", 1) == 1


def _with_ids(records: Iterable[Record]) -> Iterator[Record]:
    """Gives ids to the entries of old files, which point at one another by position."""
    for index, (line, value) in enumerate(records):
        if isinstance(value, dict):
            value = {"id": f"#{index}"} | without_secrets(value)
            if "firstKeptEntryIndex" in value:
                value.setdefault("firstKeptEntryId", f"#{value['firstKeptEntryIndex']}")
        yield Record(line, value)
