"""Anthropic Messages content."""

from collections.abc import Iterator
from typing import Any

from ctxlab.model import Block, Kind
from ctxlab.wire.blocks import as_text, image, inline_image, text_blocks, tool_call, tool_result, without
from ctxlab.wire.parsing import each
from ctxlab.wire.types import Json, Path

Content = str | list[dict[str, Any] | str] | None
BILLING_HEADER = "x-anthropic-billing-header:"
"""Opens a system block that Claude Code addresses to the API, and that the model never reads."""


def instructions(body: Json, key: str) -> list[tuple[Path, list[Block]]]:
    """Returns the system prompt's blocks, with their paths."""
    parts = ((path, part_blocks(part, "system")) for path, part in each(body, key))
    return [
        (path, blocks) for path, blocks in parts if blocks and not blocks[0].text.startswith(BILLING_HEADER)
    ]


def content_blocks(content: Any, speaker: Kind) -> list[Block]:
    """Reads a message's content. Plain text becomes a block of kind `speaker`."""
    if not isinstance(content, list):
        return part_blocks(content, speaker)
    return [block for part in content for block in part_blocks(part, speaker)]


def part_blocks(part: Any, speaker: Kind) -> list[Block]:
    if not isinstance(part, dict):
        return text_blocks(speaker, part)
    match as_text(part.get("type")):
        case "text":
            return text_blocks(speaker, part.get("text"))
        case "thinking" | "redacted_thinking":
            signature = as_text(part.get("signature") or part.get("data"))
            return [Block("thinking", as_text(part.get("thinking")), signature=signature)]
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            return [tool_call(part.get("name"), part.get("input"), part.get("id"))]
        case name if name.endswith("tool_result"):
            content = content_blocks(part.get("content"), "tool_result")
            return tool_result(content, part.get("tool_use_id"), bool(part.get("is_error")))
        case "image" | "document":
            return _attachment(part.get("source"), speaker)
        case "compaction":
            return text_blocks("summary", part.get("content"))
        case "search_result":
            text = "\n".join(block.text for block in content_blocks(part.get("content"), "chunk"))
            return [Block("chunk", text, source=as_text(part.get("source")))]
        case _:
            return text_blocks(speaker, without(part, "cache_control"))


def tool_references(value: Any) -> Iterator[str]:
    """Yields the names of the deferred tools that some content loads."""
    if isinstance(value, list):
        for part in value:
            yield from tool_references(part)
    elif isinstance(value, dict):
        if value.get("type") == "tool_reference" and isinstance(name := value.get("tool_name"), str):
            yield name
        elif isinstance(inner := value.get("content", value.get("tool_references")), list | dict):
            yield from tool_references(inner)


def _attachment(source: Any, speaker: Kind) -> list[Block]:
    match source:
        case {"type": "text", "data": text}:
            return text_blocks(speaker, text)
        case {"type": "content", "content": content}:
            return content_blocks(content, speaker)
        case {"data": data}:
            return [inline_image(source.get("media_type"), data)]
        case {"url": url}:
            return [image(url)]
    return [image("")]
