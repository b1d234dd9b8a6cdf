"""A span's messages and tools, in the terms of GenAI old and new, OpenInference or the AI SDK."""

import re
from typing import Any

from msgspec.structs import replace

from ctxlab.formats.traces import events
from ctxlab.formats.traces.adk import with_paired_ids
from ctxlab.formats.traces.documents import document_chunk
from ctxlab.formats.traces.spans import TraceSpan, indexed
from ctxlab.json_text import decoded
from ctxlab.model import Block, Kind
from ctxlab.wire import gemini
from ctxlab.wire.blocks import as_text, image, inline_image, text_blocks, tool_call, tool_result, tool_schema
from ctxlab.wire.harness import attributed
from ctxlab.wire.openai.content import SPEAKERS, content_blocks, message_blocks
from ctxlab.wire.parsing import as_list, field, listed, mapping

ROLES: dict[str, Kind] = SPEAKERS | {"model": "assistant"}
MEDIA = ("image", "audio", "video", "file", "document")
INPUTS = ("gen_ai.input.messages", events.INPUT, "ai.prompt.messages", "gen_ai.prompt", "llm.prompts")
HIDDEN = "__REDACTED__"
"""What OpenInference puts in the place of content that it is told to hide."""
MESSAGES_START = re.compile(r'[\[\s]*\{\s*"(role|parts|content|messages|model|contents|generations|choices)"')
OVERSIZED = "<truncated due to size exceeding limit>"
"""What Langfuse puts in the place of a large input."""


def head_of(span: TraceSpan) -> list[Block]:
    tools = _listed(span.first("gen_ai.tool.definitions", "gen_ai.request.tools", "ai.prompt.tools"))
    tools = tools or [tool.get("tool.json_schema") for tool in span.indexed("llm.tools")]
    tools = tools or [
        tool | {"parameters": decoded(tool.get("parameters"))}
        for tool in span.indexed("llm.request.functions")
    ]
    if not tools and isinstance(settings := decoded(span.first("model_request_parameters")), dict):
        tools = _listed(settings.get("function_tools")) + _listed(settings.get("output_tools"))
    tools = tools or [message["content"] for message in _input_messages(span) if _is_schema(message)]
    schemas = [tool_schema(tool) for tool in map(decoded, tools) if isinstance(tool, dict)]
    return schemas + _parts(decoded(span.first("gen_ai.system_instructions")), "system")


def input_of(span: TraceSpan) -> list[list[Block]]:
    messages = (message for message in _input_messages(span) if not _is_schema(message))
    blocks = [attributed(_normalised(_message(message, "user"))) for message in messages]
    return _with_result_ids(with_paired_ids(blocks, span))


def _input_messages(span: TraceSpan) -> list[Any]:
    # Phoenix adds flattened messages to GenAI's own, and loses tool results on the way.
    stated = _listed(span.first("gen_ai.input.messages"))
    return (
        stated
        or _flattened(span, "llm.input_messages", "gen_ai.prompt")
        or _unwrapped(span.first(*INPUTS, "input.value"))
    )


def lost_its_start(span: TraceSpan) -> bool:
    """Whether the first of the flattened messages are absent. Python's SDK drops the oldest attributes."""
    names = (name.split(".", 3) for name in span.attributes if name.startswith("llm.input_messages."))
    # The Agents SDK's instrumentation keeps 0 for the instructions.
    return min((int(name[2]) for name in names if name[2].isdecimal() and len(name[2]) < 10), default=0) > 1


def is_truncated(span: TraceSpan) -> bool:
    """Whether a limit on the length of attributes cut a message."""
    whole, reply = span.first(*INPUTS, "input.value"), span.first("gen_ai.output.messages")
    if not _is_cut_json(whole):
        return _is_cut_json(reply)
    # The raw input repeats the flattened messages, and its length is the limit.
    lengths = [
        len(value)
        for name, value in span.attributes.items()
        if name.startswith(("llm.input_messages.", "llm.output_messages.")) and isinstance(value, str)
    ]
    return not span.indexed("llm.input_messages") or len(whole) in lengths


def _is_cut_json(value: Any) -> bool:
    is_json = isinstance(value, str) and (MESSAGES_START.match(value) or value.strip('"') == OVERSIZED)
    return bool(is_json) and decoded(value) is value


def response_of(span: TraceSpan) -> dict[str, Any]:
    """Returns the Responses API response that is the span's output, or nothing."""
    response = mapping(decoded(span.first("output.value")))
    return response if response.get("object") == "response" else {}


def _is_schema(message: Any) -> bool:
    """Whether a message is a tool's schema, as Langfuse's handler for LangChain lists them."""
    match message:
        case {"role": "tool", "content": dict(content)} if not message.get("tool_call_id"):
            return bool(content.keys() & {"function", "input_schema", "parameters", "type"})
    return False


def _with_result_ids(messages: list[list[Block]]) -> list[list[Block]]:
    """Gives a call its result's id, where a producer logged the Responses item id instead."""
    calls, results = (
        dict.fromkeys(block.call_id for message in messages for block in message if block.kind == kind)
        for kind in ("tool_call", "tool_result")
    )
    unanswered = (call_id for call_id in calls if call_id.startswith("fc_") and call_id not in results)
    true_id = dict(zip(unanswered, (call_id for call_id in results if call_id not in calls), strict=False))
    return [
        [replace(block, call_id=true_id.get(block.call_id, block.call_id)) for block in blocks]
        for blocks in messages
    ]


def output_of(span: TraceSpan) -> list[Block]:
    messages = _listed(span.first("gen_ai.output.messages"))
    messages = messages or _flattened(span, "llm.output_messages", "gen_ai.completion")
    names = (
        "gen_ai.output.messages",
        events.OUTPUT,
        "gen_ai.completion",
        "gen_ai.output",
        "ai.response.text",
        "output.value",
    )
    stated = messages or _unwrapped(span.first(*names))
    blocks = [block for message in stated for block in _message(message, "assistant")]
    if not any(block.kind == "tool_call" for block in blocks):
        calls = _listed(span.first("ai.response.toolCalls"))
        parts = [call | {"type": "tool-call"} for call in calls if isinstance(call, dict)]
        blocks += _parts(parts, "assistant")
    return with_paired_ids([_normalised(blocks)], span)[0]


def _normalised(blocks: list[Block]) -> list[Block]:
    """Makes calls' arguments compact JSON, as one producer spaces them in inputs but not in outputs."""
    return [
        replace(block, text=as_text(decoded(block.text))) if block.kind == "tool_call" else block
        for block in blocks
    ]


def _listed(value: Any) -> list[Any]:
    return listed(decoded(value))


def _unwrapped(value: Any) -> list[Any]:
    """Returns the messages in a value that may be a whole request or response."""
    match opened := decoded(value):
        case {"messages": list(messages)} | {"input": list(messages)} | {"contents": list(messages)}:
            system = opened.get("system") or opened.get("instructions")
            return [{"role": "system", "content": system}, *messages] if system else messages
        case {"choices": [{"message": message}, *_]}:
            return [message]
        case {"output": list(items)} | list(items):
            return items
    return [] if value is None or _is_cut_json(value) else [opened]


def _flattened(span: TraceSpan, *prefixes: str) -> list[dict[str, Any]]:
    """Returns, as chat messages, those that are spread over indexed attributes."""
    messages = []
    for flat in next(filter(None, map(span.indexed, prefixes)), []):
        message = {key.removeprefix("message."): value for key, value in flat.items()}
        parts = [block for part in indexed(message, "contents") for block in _flat_part(part)]
        content = decoded(message.get("content"))
        is_parts = isinstance(content, list) and all("type" in mapping(part) for part in content)
        calls = [_by_last_key(call) for call in indexed(message, "tool_calls")]
        if "function_call_name" in message:
            calls.append(
                {
                    "name": message["function_call_name"],
                    "arguments": message.get("function_call_arguments_json"),
                }
            )
        content = parts or (content if content and is_parts else message.get("content"))
        messages.append(message | {"content": content, "tool_calls": calls})
    return messages


def _flat_part(flat: dict[str, Any]) -> list[Block]:
    """Reads one of OpenInference's parts. Text is `user` until its message's speaker is known."""
    part = _by_last_key(flat)
    part_type = as_text(flat.get("message_content.type"))
    text = part.get("text") or part.get("content") or part.get("transcript")
    if part_type == "reasoning":
        signature = part.get("signature") or part.get("encrypted_content") or part.get("data")
        return [Block("thinking", as_text(text), signature=as_text(signature))]
    if part_type == "tool_use":
        return [tool_call(part.get("name"), part.get("arguments"), part.get("id"))]
    if part_type == "document" and text:
        return [document_chunk(part)]
    if part.get("url") or (part_type in MEDIA and not text):
        return [image(part.get("url"))]
    return text_blocks("user", text)


def _by_last_key(flat: dict[str, Any]) -> dict[str, Any]:
    return {key.rpartition(".")[2]: value for key, value in flat.items()}


def _message(message: Any, usual: Kind) -> list[Block]:
    if not isinstance(message, dict):
        return text_blocks(usual, message)
    if "tool.name" in message:
        return [tool_call(message["tool.name"], message.get("tool.args"))]
    if not message.keys() & {"role", "parts", "tool_calls"}:
        return message_blocks(message) or _parts(message, usual)
    speaker = ROLES.get(as_text(message.get("role")), usual)
    blocks = _parts(message.get("parts") or message.get("content"), speaker)
    if speaker == "tool_result":
        is_paired = any(block.call_id for block in blocks)
        return blocks if is_paired else tool_result(blocks, message.get("tool_call_id"))
    around = (
        message_blocks(message | {"role": "assistant", "content": None, "tool_calls": _calls(message)}) or []
    )
    # A call may be listed twice: among the parts, for its place, and among the calls.
    placed = {block.call_id for block in blocks if block.kind == "tool_call" and block.call_id}
    around = [block for block in around if block.call_id not in placed]
    return sorted(blocks + around, key=lambda block: block.kind != "thinking") if around else blocks


def _calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns a message's tool calls, also from LangChain's `args` and `additional_kwargs`."""
    calls = message.get("tool_calls") or field(message, "additional_kwargs", "tool_calls")
    return [{"arguments": call.get("args")} | call for call in _listed(calls) if isinstance(call, dict)]


def _parts(parts: Any, speaker: Kind) -> list[Block]:
    return [block for part in as_list(parts) for block in _part(part, speaker)]


def _result_blocks(result: Any) -> list[Block]:
    """Reads a result as parts if it has an image among them. Any other is the tool's own JSON."""
    items = as_list(result)
    has_media = any(field(item, "type") in ("blob", "uri") and "modality" in item for item in items)
    return _parts(items, "tool_result") if has_media else text_blocks("tool_result", result)


def _part(part: Any, speaker: Kind) -> list[Block]:
    match part:
        case Block():
            return [replace(part, kind=speaker) if part.kind == "user" else part]
        case {"type": "text", "content": text}:
            return text_blocks(speaker, text)
        case {"type": "reasoning" | "thinking", "content": text} | {"type": "reasoning", "text": text}:
            return text_blocks("thinking", text)
        case {"type": "reasoning", "reasoning": text}:
            return text_blocks("thinking", text)
        case {"type": "reasoning", "summary": list()}:  # a Responses item, which LangChain keeps as a part
            return message_blocks(part) or []
        case {"type": "tool_call" | "function_call"}:
            arguments = part.get("arguments", part.get("args"))
            return [tool_call(part.get("name"), arguments, part.get("call_id") or part.get("id"))]
        case {"type": "tool-call"}:
            return [
                tool_call(part.get("toolName"), part.get("input", part.get("args")), part.get("toolCallId"))
            ]
        case {"type": "tool_call_response" | "tool-result"}:
            result = part.get("response", part.get("result", part.get("output")))
            return tool_result(_result_blocks(result), part.get("id") or part.get("toolCallId"))
        case {"type": "blob" | "binary"}:
            media_type, data = part.get("mime_type") or part.get("media_type"), part.get("content")
            return [inline_image(media_type, data) if data else image("")]
        case {"type": "uri"}:
            return [image(part.get("uri"))]
        case {"type": _} | {"image_url": _}:
            return content_blocks([part], speaker)
    return gemini.part_blocks(part, speaker)
