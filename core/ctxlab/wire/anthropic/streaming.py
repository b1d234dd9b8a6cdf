"""What a person watching a Messages stream is shown."""

from ctxlab.wire.types import Json


def streamed_text(event: Json) -> str:
    """Returns the text that an event adds: words, thinking, or a tool's name and arguments."""
    match event:
        case {"type": "content_block_start", "content_block": dict(part)}:
            return "\n" * bool(event.get("index")) + f"{part.get('name') or ''} ".lstrip()
        case {"type": "content_block_delta", "delta": dict(delta)}:
            return "".join(str(delta.get(name) or "") for name in ("text", "thinking", "partial_json"))
    return ""
