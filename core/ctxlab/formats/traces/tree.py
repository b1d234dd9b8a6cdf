"""A session's spans as a tree, and which of them are the calls to a model."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import msgspec

from ctxlab.formats.charges import summed_by_model
from ctxlab.formats.report import Place
from ctxlab.formats.traces.bills import stated_total, usage_of
from ctxlab.formats.traces.spans import MODEL_KINDS, TOOL_KINDS, SpanKey, TraceSpan
from ctxlab.formats.traces.vocabulary import output_of
from ctxlab.model import StatedTotal, Usage

NEVER_CALLS = ("embedding", "embeddings", "reranker")
SUMMING_KINDS = ("agent", "invoke_agent", "chain", "workflow")


class SpanTree:
    """A session's spans, each once, with their parents and usage. Their order makes no difference."""

    def __init__(self, spans: Iterable[tuple[Place, TraceSpan]]) -> None:
        found: dict[SpanKey, tuple[Place, TraceSpan]] = {}
        for place, span in spans:
            if span.key not in found or _fullness(span) > _fullness(found[span.key][1]):
                found[span.key] = place, span
        self._by_key = {key: span for key, (_, span) in found.items()}
        self.spans = sorted(self._by_key.values(), key=lambda span: span.order)
        self.usage: dict[SpanKey, Usage] = {}
        self.damaged: set[SpanKey] = set()
        """The spans whose usage cannot be read."""
        for place, span in found.values():
            try:
                if span.kind not in NEVER_CALLS and (usage := usage_of(span)):
                    self.usage[span.key] = usage
            except msgspec.ValidationError as error:
                place.skip(f"usage of span {span.id}: {error}")
                self.damaged.add(span.key)
        self._agents: dict[SpanKey, str] = {}
        self._launchers: dict[SpanKey, str] = {}
        self.call_keys = self._calls()

    def parent(self, span: TraceSpan) -> TraceSpan | None:
        return self._by_key.get((span.trace, span.parent))

    def agent(self, span: TraceSpan) -> str:
        """Returns the nearest agent name on the way to the root."""
        return self._nearest(span, lambda above: above.text("gen_ai.agent.name", "agent.name"), self._agents)

    def launcher(self, span: TraceSpan) -> str:
        """Returns the id of the nearest tool span above this one, as a sub-agent's spans have."""
        return self._nearest(
            self.parent(span), lambda above: above.id if above.kind in TOOL_KINDS else "", self._launchers
        )

    def is_unfinished(self, call: TraceSpan) -> bool:
        """Whether the root of a call's trace is absent. One span may have its parent in another service."""
        orphans = Counter(span.trace for span in self.spans if self._is_orphan(span))
        return self._is_orphan(call) or orphans[call.trace] > 1

    def stated(self) -> tuple[StatedTotal, ...]:
        calls = (span for span in self.spans if span.key in self.call_keys)
        return summed_by_model(filter(None, (stated_total(span, self.usage.get(span.key)) for span in calls)))

    def _is_orphan(self, span: TraceSpan) -> bool:
        return bool(span.parent.strip("0")) and not self.parent(span)

    def _calls(self) -> set[SpanKey]:
        """Returns the model calls, without the wrappers that repeat or sum their usage."""
        billed = [self._by_key[key] for key in self.usage]
        billed = [span for span in billed if span.kind not in SUMMING_KINDS] or billed
        keys = {span.key for span in billed}
        unbilled = [
            span
            for span in self.spans
            if span.kind in MODEL_KINDS and not span.failed and span.key not in keys
        ]
        if billed:
            keys |= {span.key for span in self._lost_their_usage(unbilled, billed)}
        else:
            keys = {span.key for span in unbilled}
        wrappers: set[SpanKey] = set()
        for key in keys:
            span = self.parent(self._by_key[key])
            while span and span.key != key and span.key not in wrappers:
                wrappers.add(span.key)
                span = self.parent(span)
        return keys - wrappers

    def _lost_their_usage(self, unbilled: list[TraceSpan], billed: list[TraceSpan]) -> Iterator[TraceSpan]:
        """Yields the spans without usage that are calls of their own, and not copies of a billed one."""
        keys, inside = {span.key for span in billed}, dict[SpanKey, str]()
        replies = {(span.trace, *output_of(span)) for span in billed} if unbilled else set()
        for span in unbilled:
            is_part = self._nearest(span, lambda above: above.id if above.key in keys else "", inside)
            is_answered = (reply := output_of(span)) and (span.trace, *reply) not in replies
            if (span.is_limited or is_answered) and not is_part and span.key not in self.damaged:
                yield span

    def _nearest(
        self, span: TraceSpan | None, read: Callable[[TraceSpan], str], known: dict[SpanKey, str]
    ) -> str:
        """Returns the first text that `read` finds from this span up. `known` keeps the work linear."""
        path: dict[SpanKey, None] = {}
        text = ""
        while span and span.key not in path and not text:
            if span.key in known:
                text = known[span.key]
                break
            path[span.key] = None
            text, span = read(span), self.parent(span)
        known |= dict.fromkeys(path, text)
        return text


def _fullness(span: TraceSpan) -> tuple[int, bytes]:
    """Ranks the copies of one span by content alone."""
    return len(span.attributes) + span.is_limited, msgspec.json.encode(span, order="sorted")
