"""OpenAI Chat Completions messages, Responses items and tool definitions."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ctxlab.model import Block, Kind
from ctxlab.wire.anthropic import content as anthropic
from ctxlab.wire.blocks import as_text, image, text_blocks, tool_call, tool_result, tool_schema
from ctxlab.wire.parsing import as_list, each, listed
from ctxlab.wire.types import OUTPUT_KINDS, Json, Located, Path

SPEAKERS: dict[str, Kind] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool_result",
    "function": "tool_result",
}
MCP_PREFIX = "mcp__"
CONTROL_ITEMS = ("compaction_trigger", "configuration_update")
"""Items that steer a request and hold no text for the model."""


def content_blocks(content: Any, speaker: Kind) -> list[Block]:
    """Reads a message's content. Accepts Anthropic's parts too, since gateways mix the two."""
    return [block for part in as_list(content) for block in _part_blocks(part, speaker)]


def _part_blocks(part: Any, speaker: Kind) -> list[Block]:
    match part:
        case {"type": "input_text" | "output_text" | "summary_text" | "reasoning_text"}:
            return text_blocks(speaker, part.get("text"))
        case {"type": "encrypted_content"}:
            return [Block(speaker, signature=as_text(part.get("encrypted_content")))]
        case {"type": "refusal"}:
            return text_blocks(speaker, part.get("refusal"))
        case (
            {"image_url": {"url": url}}
            | {"image_url": url}
            | {"file_data": url}
            | {"file": {"file_data": url}}
        ):
            return [image(url)]
        case {"type": "input_image" | "input_file" | "input_audio" | "file"}:
            return [image("")]
        case {"type": "tool_result", "content": list(content)}:
            blocks = content_blocks(content, "tool_result")
            return tool_result(blocks, part.get("tool_use_id"), bool(part.get("is_error")))
    return anthropic.part_blocks(part, speaker)


def message_blocks(message: Json) -> list[Block] | None:
    """Reads a chat message of either provider, or a Responses item. Returns None for anything else."""
    located = located_blocks(message)
    return None if located is None else [block for _, blocks in located for block in blocks]


def located_blocks(message: Json) -> Located | None:
    """Reads a message as `message_blocks` does, with the path of each block."""
    if message.get("type") == "additional_tools":  # has a role, but is no message
        return located_tools(message.get("tools"), ("tools",))
    if message.get("type") == "agent_message":
        return _content(message, "injected")
    if speaker := SPEAKERS.get(as_text(message.get("role"))):
        return _chat_blocks(message, speaker)
    return None if (blocks := _item_blocks(message)) is None else [((), blocks)]


def located_tools(tools: Any, path: Path, namespace: Any = "") -> Located:
    """Yields a block for each tool that is not deferred, those in namespaces included."""
    for at, tool in enumerate(listed(tools)):
        if not isinstance(tool, dict) or tool.get("defer_loading") or tool.get("deferLoading"):
            continue
        if tool.get("type") == "namespace":
            yield None, _namespace_description(tool)
            yield from located_tools(tool.get("tools"), (*path, at, "tools"), tool.get("name"))
        else:
            schema = tool_schema(tool)
            yield (*path, at), [replace(schema, tool=_qualified(namespace, schema.tool))]


def _namespace_description(namespace: Json) -> list[Block]:
    name, text = as_text(namespace.get("name")), as_text(namespace.get("description"))
    if text and name.startswith(MCP_PREFIX):  # a server's instructions, headed by its name
        text = f"## {name.removeprefix(MCP_PREFIX).rstrip('_')}\n{text}"
        return [Block("system", text, budgeted_as="tools", source="mcp_instructions_delta")]
    return [Block("system", text, budgeted_as="tools")] if text else []


def _qualified(namespace: Any, name: Any) -> str:
    """Names an MCP server's tool `mcp__SERVER__TOOL`, as other agents do. Other tools keep their names."""
    namespace, name = as_text(namespace), as_text(name)
    is_bare = namespace.startswith(MCP_PREFIX) and not name.startswith(MCP_PREFIX)
    return f"{namespace.rstrip('_')}__{name.lstrip('_')}" if is_bare else name


def blocks_for_call_key(output: Iterable[Json]) -> list[Block]:
    """Returns the output for a call key. Stored keys rest on tool names without namespaces."""
    return [block for item in output for block in message_blocks(item | {"namespace": ""}) or ()]


def server_tool_uses(output: Iterable[Json]) -> Counter[str]:
    """Counts the billed uses of OpenAI's own tools. Opening or reading a page is free."""
    uses: Counter[str] = Counter()
    for item in output:
        match item:
            case {"status": "failed"} | {"action": {"type": "open_page" | "find" | "find_in_page"}}:
                pass
            case {"type": "web_search_call" | "file_search_call" as item_type}:
                uses[item_type.removesuffix("_call")] += 1
    return uses


def is_output(blocks: list[Block]) -> bool:
    """Whether a model wrote this message."""
    return any(block.kind in OUTPUT_KINDS for block in blocks)


def _content(message: Json, speaker: Kind) -> Located:
    return [(path, _part_blocks(part, speaker)) for path, part in each(message, "content")]


def _chat_blocks(message: Json, speaker: Kind) -> Located:
    if speaker == "tool_result":
        yield (), tool_result(content_blocks(message.get("content"), speaker), message.get("tool_call_id"))
        return
    if speaker == "assistant":
        key = "reasoning_content" if message.get("reasoning_content") else "reasoning"
        yield (key,), text_blocks("thinking", message.get(key))
    yield from _content(message, speaker)
    for path, call in each(message, "tool_calls" if message.get("tool_calls") else "function_call"):
        if isinstance(call, dict):
            yield path, [_chat_call(call)]


def _chat_call(call: Json) -> Block:
    inner = call.get("function") or call.get("custom")
    function = inner if isinstance(inner, dict) else call
    return tool_call(function.get("name"), function.get("arguments") or function.get("input"), call.get("id"))


def _item_blocks(item: Json) -> list[Block] | None:
    item_type = as_text(item.get("type"))
    signature = as_text(item.get("encrypted_content"))
    if item_type == "reasoning":
        parts = content_blocks(item.get("content") or item.get("summary"), "thinking")
        return [Block("thinking", "\n".join(part.text for part in parts), signature=signature)]
    if item_type in CONTROL_ITEMS:
        return []
    if item_type in ("compaction", "compaction_summary", "context_compaction"):
        return [Block("summary", signature=signature)]
    if item_type.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        name = _qualified(item.get("namespace"), item.get("name")) or item_type.removesuffix("_call")
        return [tool_call(name, arguments, item.get("call_id") or item.get("id"))]
    if item_type.endswith("_output"):
        content = content_blocks(item.get("output", item.get("tools")), "tool_result")
        return tool_result(content, item.get("call_id"))
    return None
