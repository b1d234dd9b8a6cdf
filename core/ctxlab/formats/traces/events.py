"""GenAI events, which carry a call's messages beside its span: as log records, or as the span's events."""

from collections.abc import Iterable
from typing import Any

from ctxlab.json_text import decoded
from ctxlab.wire.parsing import mapping

MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
INPUT, OUTPUT = "ctxlab.input_events", "ctxlab.output_events"
"""Attributes that gather the messages of the older conventions, which have an event for each."""


def event_attributes(name: str, attributes: dict[str, Any], body: Any = None) -> dict[str, Any]:
    """Returns what an event adds to its span."""
    fields = attributes | mapping(decoded(body))
    fields |= mapping(decoded(fields.get("gen_ai.event.content")))
    if role := MESSAGE_EVENTS.get(name):
        return {INPUT: [_message(fields, role)]}
    if name == "gen_ai.choice":
        message = decoded(fields.get("message"))
        reply = _message(message if isinstance(message, dict) else {"content": message}, "assistant")
        return {} if fields.get("index") not in (None, 0, "0") else {OUTPUT: [reply]}
    return fields


def merged_attributes(additions: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Merges sets of attributes. Messages add up; of anything else, the last counts."""
    attributes: dict[str, Any] = {}
    for addition in additions:
        for name, value in addition.items():
            if name in (INPUT, OUTPUT) and isinstance(value, list):
                attributes.setdefault(name, []).extend(value)
            elif name not in (INPUT, OUTPUT):
                attributes[name] = value
    return attributes


def _message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    content = decoded(fields.get("content"))
    is_parts = isinstance(content, list) and all(
        isinstance(part, dict) and part.keys() & {"type", "text"} for part in content
    )
    return {
        "role": role,
        "content": content if is_parts else fields.get("content"),
        "tool_calls": decoded(fields.get("tool_calls")),
        "tool_call_id": fields.get("id"),
    }
