"""What all trace formats share, once their records are spans."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.formats.conversations import threads_of
from ctxlab.formats.copies import merged
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.formats.traces.bills import has_prompt_count
from ctxlab.formats.traces.calls import TracedCalls
from ctxlab.formats.traces.events import merged_attributes
from ctxlab.formats.traces.naming import labels_of, session_name
from ctxlab.formats.traces.spans import MODEL_KINDS, SpanKey, TraceSpan
from ctxlab.formats.traces.tree import SpanTree
from ctxlab.model import Session


class TraceReader(Reader):
    """Reads spans. A session is the traces that name one conversation, or else one trace."""

    version = 3

    @abstractmethod
    def spans(self, value: Any, place: Place) -> Iterator[TraceSpan]:
        """Yields the spans in one record."""

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        traces = defaultdict(list)
        for line, value in records:
            for span in self.spans(value, Place(path, line, report)):
                traces[span.trace].append(Record(line, span))
        sessions: dict[str, list[Record]] = defaultdict(list)
        for trace in traces.values():
            spans = [record.value for record in trace]
            if any(span.is_event or span.kind in MODEL_KINDS or has_prompt_count(span) for span in spans):
                sessions[session_name(spans)] += trace
        if not sessions:
            raise UnreadableError("no span is a call to a model")
        return [Source.of(f"{self.name}-{name}", path, spans) for name, spans in sessions.items()]

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        tree = SpanTree(_with_events(merged(sources, TraceSpan, report)))
        root = next((span for span in tree.spans if not tree.parent(span)), TraceSpan("", ""))
        services = (span.text("service.name") for span in tree.spans)
        agent = next((name for name in services if name and not name.startswith("unknown_service")), "")
        traced = TracedCalls(tree)
        # Events wait, as a session without threads, for the file that has their spans.
        threads = threads_of(traced.calls, keeps_unbilled=True) if tree.spans else ()
        labels = labels_of(tree.spans, root)
        return Session(
            session_id, self.name, threads, agent=agent, stated=tree.stated(), labels=labels, gaps=traced.gaps
        )

    def record_keys(self, source: Source) -> Iterable[int]:
        """Hashes each span's ids and time, as each release and exporter keeps other attributes of it."""
        for _, encoded in source.lines():
            span = msgspec.json.decode(encoded, type=TraceSpan, strict=False)
            yield hash((span.key, span.start, span.is_event) if span.start else encoded)


def _with_events(records: Iterable[tuple[Place, TraceSpan]]) -> Iterator[tuple[Place, TraceSpan]]:
    """Yields the spans with their log records' attributes. A record with usage can stand in for a span."""
    spans = []
    distinct: dict[SpanKey, dict[object, tuple[Place, TraceSpan]]] = defaultdict(dict)
    for number, (place, span) in enumerate(records):
        if not span.is_event:
            spans.append((place, span))
        else:  # Only with a time can a record that was sent twice be told from a message that was.
            identity = msgspec.json.encode(span, order="sorted") if span.start else number
            distinct[span.key].setdefault(identity, (place, span))
    events = {
        key: sorted(found.values(), key=lambda record: record[1].start) for key, found in distinct.items()
    }
    known = {span.key for _, span in spans}
    for key, logged in events.items():
        spans += [record for record in logged if key not in known and has_prompt_count(record[1])][:1]
    for place, span in spans:
        if logged := events.get(span.key, []):
            own = {} if span.is_event else span.attributes
            attributes = merged_attributes(event.attributes for _, event in logged) | own
            is_limited = span.is_limited or any(event.is_limited for _, event in logged)
            span = replace(span, attributes=attributes, is_limited=is_limited)
        yield place, span
