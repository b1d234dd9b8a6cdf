"""Langfuse: an exported trace with its observations, a list of observations, and the SDK's attributes."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from ctxlab.formats.charges import known_cost, per_million
from ctxlab.formats.counts import meaning_of, usage_from
from ctxlab.formats.report import Place
from ctxlab.formats.traces.bills import RATES, USAGE_PREFIXES, usage_attributes
from ctxlab.formats.traces.naming import score_labels
from ctxlab.formats.traces.reader import TraceReader
from ctxlab.formats.traces.spans import TraceSpan, safe_attributes
from ctxlab.json_text import decoded
from ctxlab.model import Count, Usage
from ctxlab.wire.blocks import as_text, seconds_of
from ctxlab.wire.parsing import field, listed, mapping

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
OBSERVATION = "langfuse.observation."
SDK_FIELDS = {
    "type": "type",
    "input": "input",
    "output": "output",
    "model.name": "model",
    "model.parameters": "modelParameters",
    "usage_details": "usageDetails",
    "cost_details": "costDetails",
}
"""An observation's fields, by the attribute in which the SDK sends each."""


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


def sdk_attributes(attributes: dict[str, Any], place: Place) -> dict[str, Any]:
    """Translates the attributes of a span of the SDK. Any other span's come back as they are."""
    if f"{OBSERVATION}type" not in attributes:
        return attributes
    sent = {name: attributes.get(OBSERVATION + key) for key, name in SDK_FIELDS.items()}
    stated = {name: decoded(value) for name, value in sent.items()} | {"id": ""}
    observation = place.parse(stated, LangfuseObservation, "Langfuse's attributes")
    metadata = {
        name.partition(".metadata.")[2]: _unquoted(value)
        for name, value in attributes.items()
        if name.startswith("langfuse.trace.metadata.")
    }
    trace = {"metadata": metadata, "tags": attributes.get("langfuse.trace.tags")}
    translated = _span(observation, trace).attributes if observation else {}
    if attributes.get(f"{OBSERVATION}level") == "ERROR":
        translated["error"] = True
    replaced = OBSERVATION, "langfuse.trace.metadata"
    others = {name: value for name, value in attributes.items() if not name.startswith(replaced)}
    if others.keys() & {"openinference.span.kind", "gen_ai.operation.name"}:  # another library's span
        translated.pop("openinference.span.kind", None)
    return others | translated | {f"{OBSERVATION}type": sent["type"]}


def _unquoted(value: Any) -> Any:
    """Decodes a value of the metadata, which some versions of the SDK send as JSON even if it is text."""
    try:
        return msgspec.json.decode(value, type=str)
    except (TypeError, msgspec.DecodeError):
        return decoded(value)


def _is_observation(value: Any) -> bool:
    return isinstance(value, dict) and {"id", "type", "traceId", "startTime"} <= value.keys()


def _unwrapped(value: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yields each observation with its trace. The copies inside `trace` count only if there are no others."""
    match value:
        case {"trace": dict(trace), "observations": [_, *_] as items} | {
            "trace": {"observations": list(items)} as trace
        }:
            yield from ((item, trace) for item in items)
        case {"observations": list(items)}:
            yield from ((item, value) for item in items)
        case {"data": list(items)}:
            for item in items:
                yield from _unwrapped(item)
        case _:
            yield value, {}


def _span(observation: LangfuseObservation, trace: dict[str, Any]) -> TraceSpan:
    """Converts an observation to a span. One that came as a span has its attributes in `metadata`."""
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
        "metadata": _scores(trace) | mapping(decoded(trace.get("metadata"))) or None,
        "user.id": trace.get("userId"),
        "tag.tags": trace.get("tags") or None,
        "langfuse.release": trace.get("release"),
        "langfuse.environment": None if trace.get("environment") == "default" else trace.get("environment"),
    }
    counts = observation.usage_details or _older_counts(observation.usage or {})
    if kind == "generation" and counts:
        stated |= _bill(observation, counts)
    attributes |= {name: value for name, value in stated.items() if value is not None}
    return TraceSpan(
        observation.trace_id or as_text(trace.get("id")),
        observation.id,
        observation.parent_observation_id or "",
        observation.name or "",
        seconds_of(observation.start_time) or 0,
        failed=observation.level == "ERROR",
        attributes=safe_attributes(attributes.items()),
    )


def _scores(trace: dict[str, Any]) -> dict[str, Any]:
    scores = listed(trace.get("scores"))
    return score_labels({as_text(field(score, "name")): field(score, "value") for score in scores})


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
        if (rate := per_million(known_cost(cost), counts.get(name)))
    }
    return {
        **usage_attributes(usage),
        "gen_ai.usage.cost": costs.get("total")
        or observation.total_cost
        or observation.calculated_total_cost,
        "gen_ai.response.service_tier": next(tiers, None),
        "gen_ai.request.service_tier": field(decoded(observation.model_parameters), "service_tier"),
        RATES: {name: rate for name, rate in rates.items() if name in RATED} or None,
    }
