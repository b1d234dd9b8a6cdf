"""Pieces that every provider's messages have."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from ctxlab.model import Block, Kind


def as_text(value: Any) -> str:
    """Returns a string as it is, None as "", and anything else as compact JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()


def without(holder: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in holder.items() if key not in keys}


def text_blocks(kind: Kind, text: Any) -> list[Block]:
    """Returns one block, or none for empty text."""
    return [Block(kind, as_text(text))] if text else []


def tool_call(name: Any, arguments: Any, call_id: Any = "") -> Block:
    return Block("tool_call", as_text(arguments), tool=as_text(name), call_id=as_text(call_id))


def tool_result(content: list[Block], call_id: Any = "", is_error: bool = False) -> list[Block]:
    """Returns a result's text as one block, followed by its images."""
    call_id = as_text(call_id)
    text = "\n".join(block.text for block in content if block.kind != "image")
    images = [
        msgspec.structs.replace(block, call_id=call_id, budgeted_as="tool_output")
        for block in content
        if block.kind == "image"
    ]
    return [Block("tool_result", text, call_id=call_id, is_error=is_error), *images]


def tool_schema(schema: dict[str, Any]) -> Block:
    """Returns the block for an Anthropic, Chat Completions or Responses tool definition."""
    schema = without(schema, "cache_control")
    inner = schema.get("function")
    named = inner if isinstance(inner, dict) else schema
    return Block("tool_schema", as_text(schema), tool=as_text(named.get("name") or schema.get("type")))


def image(url: Any) -> Block:
    """Returns the block for an image or document. An address is kept as text, and never fetched."""
    url = as_text(url)
    if url.startswith("data:"):
        return Block("image", f"[{url[5:80].partition(';')[0].partition(',')[0]}]", media=url)
    return Block("image", f"[image {url}]" if url else "[image]")


def inline_image(media_type: Any, data: Any) -> Block:
    """Returns the block for an image or document that is given as base64."""
    return image(f"data:{media_type};base64,{data}")


def moment(value: Any) -> datetime | None:
    """Parses ISO text, or seconds to nanoseconds since 1970, as a time in UTC. Returns None if invalid."""
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        seconds = float(value)
        unit = next(unit for unit in (1, 1e3, 1e6, 1e9) if seconds < 1e11 * unit)
        return datetime.fromtimestamp(seconds / unit, UTC) if seconds > 0 else None
    except (TypeError, ValueError, OverflowError, OSError, StopIteration):
        return None


def seconds_of(*values: Any) -> float | None:
    """Returns the first value that `moment` can parse, as seconds since 1970. None if there is none."""
    return next((time.timestamp() for time in map(moment, values) if time), None)
