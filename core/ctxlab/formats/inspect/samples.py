"""The shapes of an Inspect sample, and what is kept of one."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from ctxlab.formats.report import Report
from ctxlab.model import Count
from ctxlab.wire.parsing import listed, mapping

ATTACHMENT = "attachment://"
SPAN_FIELDS = ("event", "id", "parent_id", "type", "name", "action")
# Whatever these add to a window shows in the input of the next model event.
OTHER_EVENTS = (
    *("anchor", "approval", "branch", "checkpoint", "communication", "compaction", "error", "info", "input"),
    *("interrupt", "logger", "review", "sample_init", "sample_limit", "sandbox", "score", "score_edit"),
    *("sentinel", "span_end", "state", "store", "subtask", "swarm", "tool"),
)
GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
"""Correct, partly correct, incorrect and no answer."""


class InspectToolCall(Struct):
    id: str = ""
    function: str = ""
    arguments: Any = None


class InspectMessage(Struct):
    role: str
    content: Any = None
    tool_calls: list[InspectToolCall] | None = None
    tool_call_id: Any = None
    error: Any = None


class Choice(Struct):
    message: InspectMessage


class Output(Struct):
    model: str | None = None
    choices: list[Choice] = []
    usage: dict[str, Any] | None = None


class InspectEvent(Struct):
    """A model call, or the beginning of a span such as an agent's or a scorer's."""

    event: str
    uuid: str | None = None
    timestamp: Any = None
    span_id: str | None = None
    id: str | None = None
    parent_id: str | None = None
    type: str | None = None
    name: str | None = None
    action: str | None = None
    model: str = ""
    origin: str | None = None
    cache: str | None = None
    input: list[InspectMessage] = []
    input_refs: list[tuple[Count, Count]] | None = None
    tools: list[dict[str, Any]] = []
    output: Output = field(default_factory=Output)
    provider_usage: dict[str, Any] = {}
    """Not Inspect's own field: the usage and service tier of the raw response, where that was logged."""


class Sample(Struct):
    id: Any
    epoch: Any
    events: list[Any]
    message_pool: list[InspectMessage] = []
    attachments: dict[str, str] = {}
    model_usage: dict[str, dict[str, Any]] = {}
    score: Any = None


def storable(sample: dict[str, Any], report: Report) -> dict[str, Any]:
    """Returns the fields that `Sample` describes, without raw requests, their headers and other events."""
    retries = sample.get("error_retries")
    events = [event for attempt in (*listed(retries), sample) for event in _events(attempt, report)]
    match sample:
        case {"events_data": {"messages": list(pool)}} | {"message_pool": list(pool)}:
            pass
        case _:
            pool = []
    used, attachments = set(_references([events, pool])), mapping(sample.get("attachments"))
    return {
        "id": sample["id"],
        "epoch": sample["epoch"],
        "events": events,
        "message_pool": pool,
        "attachments": {key: attachments[key] for key in sorted(used & attachments.keys())},
        "model_usage": sample.get("model_usage") or {},
        "score": _score(sample),
    }


def _score(sample: dict[str, Any]) -> Any:
    """Returns the first scorer's value, with a grade as the number that Inspect takes it for."""
    value = next((mapping(score).get("value") for score in mapping(sample.get("scores")).values()), None)
    return GRADES.get(value, value) if isinstance(value, str) else value


def resolved(value: Any, attachments: dict[str, str]) -> Any:
    """Returns the value with each reference to an attachment replaced by its text."""
    if isinstance(value, str):
        return (
            attachments.get(value.removeprefix(ATTACHMENT), value) if value.startswith(ATTACHMENT) else value
        )
    if isinstance(value, list):
        return [resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: resolved(item, attachments) for key, item in value.items()}
    return value


def _events(holder: Any, report: Report) -> Iterator[dict[str, Any]]:
    """Yields the model and span events, those that older logs nest inside a tool's event included."""
    for event in listed(mapping(holder).get("events")):
        match event:
            case {"event": "model"}:
                kept = {key: event[key] for key in InspectEvent.__struct_fields__ if key in event}
                yield kept | {"provider_usage": _provider_usage(event)}
            case {"event": "span_begin" | "step"}:
                yield {key: event[key] for key in SPAN_FIELDS if key in event}
            case {"event": name} if name in OTHER_EVENTS:
                yield from _events(event, report)
            case {"event": name}:
                report.unknown(name)


def _provider_usage(event: dict[str, Any]) -> dict[str, Any]:
    match event:
        case {"call": {"response": {"usage": dict(usage)} as response}}:
            return {"service_tier": response.get("service_tier")} | usage
    return {}


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(ATTACHMENT):
        yield value.removeprefix(ATTACHMENT)
    for item in value.values() if isinstance(value, dict) else listed(value):
        yield from _references(item)
