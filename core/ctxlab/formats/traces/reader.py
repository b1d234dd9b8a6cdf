"""What all trace formats share, once their records are spans."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.formats.charges import summed_by_model
from ctxlab.formats.conversations import threads_of
from ctxlab.formats.copies import Place, merged
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.formats.traces.bills import has_prompt_count, model_of, service_tier, stated_total, usage_of
from ctxlab.formats.traces.documents import RetrievedDocuments
from ctxlab.formats.traces.events import merged_attributes
from ctxlab.formats.traces.spans import TraceSpan
from ctxlab.formats.traces.vocabulary import head_of, input_of, output_of
from ctxlab.json_text import fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Block, Session, StatedTotal, Usage
from ctxlab.runtime.call import Call
from ctxlab.wire.blocks import moment, text_blocks, tool_result

MODEL_KINDS = ("llm", "chat", "call_llm", "completion", "text_completion", "generate_content")
TOOL_KINDS = ("tool", "execute_tool")
CALL_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id")
TOOL_NAMES = ("gen_ai.tool.name", "tool.name")
NEVER_CALLS = ("embedding", "embeddings", "reranker")
SUMMING_KINDS = ("agent", "invoke_agent", "chain", "workflow")
# A shorter id, such as "default", may be shared by unrelated logs.
UNIQUE_ID_LENGTH = 16


class TraceReader(Reader):
    """Reads spans. A session is the traces that name one conversation, or else one trace."""

    version = 2

    @abstractmethod
    def spans(self, value: Any, place: Place) -> Iterator[TraceSpan]:
        """The spans in one record."""

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        traces = defaultdict(list)
        for line, value in records:
            for span in self.spans(value, Place(path, line, report)):
                traces[span.trace].append(Record(line, span))
        sessions: dict[str, list[Record]] = defaultdict(list)
        for trace in traces.values():
            spans = [record.value for record in trace]
            if any(span.is_event or span.kind in MODEL_KINDS or has_prompt_count(span) for span in spans):
                sessions[_session_id(spans)] += trace
        if not sessions:
            raise UnreadableError("no span is a call to a model")
        return [Source.of(f"{self.name}-{name}", path, spans) for name, spans in sessions.items()]

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        tree = SpanTree(_with_events(merged(sources, TraceSpan, report)))
        root = next((span for span in tree.spans if not tree.parent(span)), TraceSpan("", ""))
        services = (span.text("service.name") for span in tree.spans)
        agent = next((name for name in services if name and not name.startswith("unknown_service")), "")
        calls = list(tree.calls())
        # Events wait, as a session without threads, for the file that has their spans.
        threads = threads_of(calls) if calls or tree.spans else ()
        labels = labels_from(trace=root.name)
        return Session(session_id, self.name, threads, agent=agent, stated=tree.stated(), labels=labels)


def _session_id(spans: Sequence[TraceSpan]) -> str:
    stated = (span.text("session.id", "gen_ai.conversation.id") for span in spans)
    ids = (name for name in (*stated, spans[0].trace) if len(name) >= UNIQUE_ID_LENGTH)
    return next(ids, None) or fingerprint(min(spans, key=lambda span: span.start))


def _with_events(records: Iterable[tuple[Place, TraceSpan]]) -> Iterator[tuple[Place, TraceSpan]]:
    """The spans with their log records' attributes. A record with usage can stand in for its span."""
    spans, events = [], defaultdict(list)
    for place, span in records:
        if span.is_event:
            events[_id(span)].append((place, span))
        else:
            spans.append((place, span))
    known = {_id(span) for _, span in spans}
    for key, logged in events.items():
        logged.sort(key=lambda record: record[1].start)
        spans += [record for record in logged if key not in known and has_prompt_count(record[1])][:1]
    for place, span in spans:
        if logged := events.get(_id(span), []):
            own = {} if span.is_event else span.attributes
            span = replace(span, attributes=merged_attributes(event.attributes for _, event in logged) | own)
        yield place, span


class SpanTree:
    def __init__(self, spans: Iterable[tuple[Place, TraceSpan]]) -> None:
        self._by_id: dict[tuple[str, str], TraceSpan] = {}
        self._usage: dict[tuple[str, str], Usage] = {}
        for place, span in spans:
            try:
                if (
                    _id(span) not in self._by_id
                    and span.kind not in NEVER_CALLS
                    and (usage := usage_of(span))
                ):
                    self._usage[_id(span)] = usage
            except msgspec.ValidationError as error:
                place.skip(f"usage of span {span.id}: {error}")
            self._by_id.setdefault(_id(span), span)
        self.spans = sorted(self._by_id.values(), key=lambda span: span.start)
        self._agents: dict[tuple[str, str], str] = {}
        self._call_ids = self._innermost()

    def parent(self, span: TraceSpan) -> TraceSpan | None:
        return self._by_id.get((span.trace, span.parent))

    def calls(self) -> Iterator[Call]:
        retrieved: dict[str, RetrievedDocuments] = defaultdict(RetrievedDocuments)
        latest: dict[str, Call] = {}
        tool_runs: dict[str, list[TraceSpan]] = defaultdict(list)
        for span in self.spans:
            documents, agent = retrieved[span.trace], self._agent(span)
            documents.take(span)
            if span.kind in TOOL_KINDS:
                tool_runs[agent].append(span)
            if _id(span) not in self._call_ids:
                continue
            call, runs = self._call(span, agent), tool_runs.pop(agent, [])
            if not call.messages and (previous := latest.get(agent)):
                # Some producers log the input of the first call only.
                call.continues, call.head = previous.id, call.head or previous.head
                call.messages = [_results(previous.output, runs)]
            call.head, *call.messages = map(documents.split, (call.head, *call.messages))
            latest[agent] = call
            yield call

    def stated(self) -> tuple[StatedTotal, ...]:
        calls = (span for span in self.spans if _id(span) in self._call_ids)
        return summed_by_model(
            filter(None, (stated_total(span, self._usage.get(_id(span))) for span in calls))
        )

    def _innermost(self) -> set[tuple[str, str]]:
        """Returns the ids of the model calls, without the wrappers that repeat or sum their usage."""
        billed = [self._by_id[span] for span in self._usage]
        calls = [span for span in billed if span.kind not in SUMMING_KINDS] or billed
        calls = calls or [span for span in self.spans if span.kind in MODEL_KINDS and not span.failed]
        wrappers = set()
        for call in calls:
            span = self.parent(call)
            while span and span is not call and _id(span) not in wrappers:
                wrappers.add(_id(span))
                span = self.parent(span)
        return set(map(_id, calls)) - wrappers

    def _agent(self, span: TraceSpan) -> str:
        """Returns the nearest agent name on the way to the root."""
        path: dict[tuple[str, str], None] = {}
        name, above = "", span or None
        while above and _id(above) not in path and not name:
            if _id(above) in self._agents:
                name = self._agents[_id(above)]
                break
            path[_id(above)] = None
            name, above = above.text("gen_ai.agent.name", "agent.name"), self.parent(above)
        self._agents |= dict.fromkeys(path, name)
        return name

    def _call(self, span: TraceSpan, agent: str) -> Call:
        usage, wrapper = self._usage.get(_id(span)), self.parent(span)
        told = span
        if not (messages := input_of(span)) and usage and wrapper and self._usage.get(_id(wrapper)) == usage:
            told, messages = wrapper, input_of(wrapper)
        head, is_unique = head_of(told), len(span.trace) >= UNIQUE_ID_LENGTH
        if any(block.kind == "system" for message in messages for block in message):
            head = [block for block in head if block.kind != "system" or [block] not in messages]
        return Call(
            head,
            messages,
            output_of(told),
            time=moment(span.start),
            usage=usage,
            model=model_of(span),
            tier=service_tier(span),
            call_key=fingerprint("span", span.trace, span.id, usage, "" if is_unique else span.start),
            agent=agent,
            id=f"{span.trace}/{span.id}",
        )


def _id(span: TraceSpan) -> tuple[str, str]:
    return span.trace, span.id


def _results(output: Sequence[Block], runs: list[TraceSpan]) -> list[Block]:
    """The results of a reply's tool calls, from the spans that ran them."""
    results = []
    for call in (block for block in output if block.kind == "tool_call"):
        by_id = (run for run in runs if run.text(*CALL_IDS) == call.call_id != "")
        by_name = (run for run in runs if (run.text(*TOOL_NAMES) or run.name) == call.tool)
        if run := next(by_id, None) or next(by_name, None):
            runs.remove(run)
            text = run.first("gen_ai.tool.call.result", "gen_ai.output", "output.value", "ai.toolCall.result")
            results += tool_result(text_blocks("tool_result", text), call.call_id, run.failed)
    return results
