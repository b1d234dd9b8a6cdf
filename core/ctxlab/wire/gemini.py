"""Gemini content parts."""

from typing import Any

from ctxlab.model import Block, Kind
from ctxlab.wire.blocks import as_text, image, text_blocks, tool_call, tool_result


def content_blocks(content: Any, speaker: Kind) -> list[Block]:
    parts = content if isinstance(content, list) else [content]
    return [block for part in parts for block in part_blocks(part, speaker)]


def part_blocks(part: Any, speaker: Kind) -> list[Block]:
    match part:
        case {"functionCall": dict(call)}:
            return [tool_call(call.get("name"), call.get("args"), call.get("id"))]
        case {"functionResponse": dict(result)}:
            return _result(result)
        case {"inlineData": dict(inline)}:
            return [image(f"data:{inline.get('mimeType')};base64,{inline.get('data')}")]
        case {"fileData": dict(file)}:
            return [image(file.get("fileUri"))]
        case {"text": text}:
            return text_blocks("thinking" if part.get("thought") else speaker, text)
        case {"thoughtSignature": _}:
            return []
    return text_blocks(speaker, part)


def _result(result: dict[str, Any]) -> list[Block]:
    """Gemini 3 takes a tool's images inside its result."""
    response = result.get("response")
    failed = isinstance(response, dict) and "error" in response
    if isinstance(response, dict) and list(response) in (["output"], ["error"]):
        (response,) = response.values()
    content = [Block("tool_result", as_text(response)), *content_blocks(result.get("parts"), "tool_result")]
    return tool_result(content, result.get("id"), failed)
