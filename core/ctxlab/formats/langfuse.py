"""Langfuse exports: a trace with its observations, or a list of observations."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from ctxlab.formats.copies import Place
from ctxlab.formats.counts import dollars, meaning_of, usage_from
from ctxlab.formats.traces.bills import RATES, USAGE_PREFIXES, per_million
from ctxlab.formats.traces.reader import TraceReader
from ctxlab.formats.traces.spans import TraceSpan, safe_attributes
from ctxlab.json_text import decoded
from ctxlab.model import Count, Usage
from ctxlab.wire.blocks import as_text, moment
from ctxlab.wire.parsing import field, mapping

TYPES = (
    "generation",
    "span",
    "event",
    "agent",
    "tool",
    "chain",
    "retriever",
    "evaluator",
    "embedding",
    "guardrail",
)
# LangChain puts the service tier in the names of its counts.
TIERS = ("priority", "flex")
RATED = ("input", "cache_write", "cache_write_1h", "cache_read", "output")


class LangfuseObservation(Struct, rename="camel"):
    id: str
    type: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    session_id: str | None = None
    name: str | None = None
    start_time: Any = None
    level: str | None = None
    model: str | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None
    model_parameters: Any = None
    usage_details: dict[str, Count | None] | None = None
    usage: dict[str, Any] | None = None
    """All that older exports have."""
    cost_details: dict[str, Any] | None = None
    total_cost: Any = None
    calculated_total_cost: Any = None


class Langfuse(TraceReader):
    name = "langfuse"

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(_is_observation(item) for value in head for item, _ in _unwrapped(value))

    def spans(self, value: Any, place: Place) -> Iterator[TraceSpan]:
        for at, (stated, trace) in enumerate(_unwrapped(value)):
            if isinstance(stated, dict) and as_text(stated.get("type")).lower() not in TYPES:
                place.report.unknown(stated.get("type"))
            elif observation := place.parse(stated, LangfuseObservation, f"observations[{at}]"):
                yield _span(observation, trace)


def _is_observation(value: Any) -> bool:
    return isinstance(value, dict) and {"id", "type", "traceId", "startTime"} <= value.keys()


def _unwrapped(value: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each observation with its trace. The list inside `trace` is a copy, used only if there is no other."""
    match value:
        case {"trace": dict(trace), "observations": [_, *_] as listed} | {
            "trace": {"observations": list(listed)} as trace
        }:
            yield from ((item, trace) for item in listed)
        case {"observations": list(listed)}:
            yield from ((item, value) for item in listed)
        case {"data": list(listed)}:
            for item in listed:
                yield from _unwrapped(item)
        case _:
            yield value, {}


def _span(observation: LangfuseObservation, trace: dict[str, Any]) -> TraceSpan:
    """The observation in OpenTelemetry's words. Those that came from there keep theirs in `metadata`."""
    kind = observation.type.lower()
    given, metadata = decoded(observation.input), decoded(observation.metadata)
    original = mapping(field(metadata, "attributes"))
    attributes = {name: value for name, value in original.items() if not name.startswith(USAGE_PREFIXES)}
    stated = {
        "openinference.span.kind": "llm" if kind == "generation" else kind,
        "session.id": observation.session_id or trace.get("sessionId"),
        "service.name": trace.get("name"),
        "gen_ai.agent.name": observation.name if kind == "agent" else None,
        "gen_ai.response.model": observation.model,
        "gen_ai.tool.definitions": field(given, "tools"),
        "gen_ai.retrieval.documents": observation.output if kind == "retriever" else None,
        "input.value": given,
        "output.value": observation.output,
    }
    counts = observation.usage_details or _older_counts(observation.usage or {})
    if kind == "generation" and counts:
        stated |= _bill(observation, counts)
    attributes |= {name: value for name, value in stated.items() if value is not None}
    start = moment(observation.start_time)
    return TraceSpan(
        observation.trace_id or as_text(trace.get("id")),
        observation.id,
        observation.parent_observation_id or "",
        observation.name or "",
        start.timestamp() if start else 0,
        failed=observation.level == "ERROR",
        attributes=safe_attributes(attributes.items()),
    )


def _older_counts(usage: dict[str, Any]) -> dict[str, int | None]:
    counts = {name: count for name, count in usage.items() if type(count) is int and 0 < count < 10**12}
    return dict(counts) if usage.get("unit") in (None, "TOKENS") else {}


def _bill(observation: LangfuseObservation, counts: dict[str, int | None]) -> dict[str, Any]:
    """Returns an observation's usage and cost as span attributes. Many integrations' counts overlap."""
    usage, costs = usage_from(counts, includes_cache=False) or Usage(), observation.cost_details or {}
    tiers = (tier for tier in TIERS for name, count in counts.items() if count and tier in name.split("_"))
    rates = {
        meaning_of(name).removesuffix("_5m"): rate
        for name, cost in costs.items()
        if (rate := per_million(dollars(cost), counts.get(name)))
    }
    return {
        "gen_ai.usage.input_tokens": usage.prompt,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
        "gen_ai.usage.cache_creation.ephemeral_1h_input_tokens": usage.cache_write_1h,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
        "gen_ai.usage.cost": costs.get("total")
        or observation.total_cost
        or observation.calculated_total_cost,
        "gen_ai.response.service_tier": next(tiers, None),
        "gen_ai.request.service_tier": field(decoded(observation.model_parameters), "service_tier"),
        RATES: {name: rate for name, rate in rates.items() if name in RATED} or None,
    }
