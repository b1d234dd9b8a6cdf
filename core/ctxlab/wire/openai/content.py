"""OpenAI Chat Completions messages, Responses items and tool definitions."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Kind, Usage
from ctxlab.wire.anthropic import content as anthropic
from ctxlab.wire.blocks import as_text, image, text_blocks, tool_call, tool_result, tool_schema
from ctxlab.wire.openai.usage import OpenAIUsage, tier_of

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
    """A message's content. Anthropic's parts are understood too, since gateways mix the two."""
    parts = content if isinstance(content, list) else [content]
    return [block for part in parts for block in _part_blocks(part, speaker)]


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
    return anthropic.part_blocks(part, speaker)


def message_blocks(message: dict[str, Any]) -> list[Block] | None:
    """A chat message of either provider, or a Responses item. None if it is neither."""
    if message.get("type") == "additional_tools":  # has a role, but is no message
        return tool_schemas(message.get("tools"))
    if speaker := SPEAKERS.get(as_text(message.get("role"))):
        return _chat_blocks(message, speaker)
    return _item_blocks(message)


def tool_schemas(tools: Any, namespace: Any = "") -> list[Block]:
    """One block for each tool that the model is shown, through namespaces. Deferred tools are not shown."""
    blocks = []
    for tool in tools if isinstance(tools, list) else ():
        if not isinstance(tool, dict) or tool.get("defer_loading") or tool.get("deferLoading"):
            continue
        if tool.get("type") == "namespace":
            blocks += _namespace_description(tool) + tool_schemas(tool.get("tools"), tool.get("name"))
        else:
            schema = tool_schema(tool)
            blocks.append(replace(schema, tool=_qualified(namespace, schema.tool)))
    return blocks


def _namespace_description(namespace: dict[str, Any]) -> list[Block]:
    name, text = as_text(namespace.get("name")), as_text(namespace.get("description"))
    if text and name.startswith(MCP_PREFIX):  # a server's instructions, headed by its name
        text = f"## {name.removeprefix(MCP_PREFIX).rstrip('_')}\n{text}"
        return [Block("system", text, budgeted_as="tools", source="mcp_instructions_delta")]
    return [Block("system", text, budgeted_as="tools")] if text else []


def _qualified(namespace: Any, name: Any) -> str:
    """An MCP server's tools are named `mcp__SERVER__TOOL`, as in other agents. Others keep their names."""
    namespace, name = as_text(namespace), as_text(name)
    is_bare = namespace.startswith(MCP_PREFIX) and not name.startswith(MCP_PREFIX)
    return f"{namespace.rstrip('_')}__{name.lstrip('_')}" if is_bare else name


def blocks_for_call_key(output: Iterable[dict[str, Any]]) -> list[Block]:
    """The output from which call keys are made. Stored keys rest on tool names without their namespaces."""
    return [block for item in output for block in message_blocks(item | {"namespace": ""}) or ()]


def server_tool_uses(output: Iterable[dict[str, Any]]) -> Counter[str]:
    """The uses of OpenAI's own tools that are billed one by one. Opening or reading a page is free."""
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
    return any(block.kind in ("assistant", "thinking", "tool_call") for block in blocks)


def _chat_blocks(message: dict[str, Any], speaker: Kind) -> list[Block]:
    content = content_blocks(message.get("content"), speaker)
    if speaker == "tool_result":
        return tool_result(content, message.get("tool_call_id"))
    thinking = text_blocks("thinking", message.get("reasoning_content") or message.get("reasoning"))
    calls = message.get("tool_calls")
    calls = calls if calls and isinstance(calls, list) else [message.get("function_call")]
    return thinking + content + [_chat_call(call) for call in calls if isinstance(call, dict)]


def _chat_call(call: dict[str, Any]) -> Block:
    inner = call.get("function") or call.get("custom")
    function = inner if isinstance(inner, dict) else call
    return tool_call(function.get("name"), function.get("arguments") or function.get("input"), call.get("id"))


def _item_blocks(item: dict[str, Any]) -> list[Block] | None:
    item_type = as_text(item.get("type"))
    signature = as_text(item.get("encrypted_content"))
    if item_type == "reasoning":
        parts = content_blocks(item.get("content") or item.get("summary"), "thinking")
        return [Block("thinking", "\n".join(part.text for part in parts), signature=signature)]
    if item_type in CONTROL_ITEMS:
        return []
    if item_type == "agent_message":
        return content_blocks(item.get("content"), "injected")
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


class Choice(Struct):
    message: dict[str, Any] | None = None


class ModelResponse(Struct):
    """A response of either API, as agents built on LiteLLM keep it."""

    id: str | None = None
    model: str | None = None
    created: Any = None
    choices: list[Choice] | None = None
    output: list[dict[str, Any]] | str | None = None
    usage: OpenAIUsage | None = None
    service_tier: Any = None

    @property
    def tier(self) -> str:
        return tier_of(self.service_tier)

    @property
    def key(self) -> str:
        usage = self.usage.for_call_key() if self.usage else Usage()
        output = self.blocks() if self.choices else blocks_for_call_key(self._items)
        return fingerprint(self.id, self.created, usage if usage.prompt else None, output)

    @property
    def _items(self) -> list[dict[str, Any]]:
        return self.output if isinstance(self.output, list) else []

    def normalised_usage(self) -> Usage | None:
        usage = self.usage.normalised() if self.usage else Usage()
        return usage if usage.prompt else None

    def blocks(self) -> list[Block]:
        if self.choices:
            return _chat_blocks(self.choices[0].message or {}, "assistant")
        return [block for item in self._items for block in message_blocks(item) or ()]
