"""A window for other consumers: OpenAI's Chat Completions, and models that take one prompt."""

import json
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Entry
from ctxlab.wire.tools import plain_tools
from ctxlab.wire.types import Json


def openai_request(params: Json) -> Json:
    """The `messages` and `tools` of an Anthropic request, for Chat Completions. Thinking is left out."""
    system = "\n\n".join(part["text"] for part in params.get("system", ()))
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for message in params["messages"]:
        convert = _assistant_messages if message["role"] == "assistant" else _user_messages
        messages += convert(message["content"])
    tools = [tool for definition in params.get("tools", ()) for tool in plain_tools(definition)]
    functions = [
        {"parameters" if key == "input_schema" else key: it for key, it in tool.items()} for tool in tools
    ]
    declared = [{"type": "function", "function": function} for function in functions]
    return {"messages": messages} | ({"tools": declared} if declared else {})


def _assistant_messages(content: list[Json]) -> Iterator[Json]:
    calls = [
        {
            "id": part["id"],
            "type": "function",
            "function": {"name": part["name"], "arguments": json.dumps(part["input"], ensure_ascii=False)},
        }
        for part in content
        if part["type"] == "tool_use"
    ]
    if (text := _joined(content)) or calls:
        yield {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})


def _user_messages(content: list[Json]) -> Iterator[Json]:
    """A tool message holds only text, so a result's images follow in a user message."""
    said: list[Json] = []
    for part in content:
        if part["type"] == "tool_result":
            inner = part.get("content", [])
            yield {"role": "tool", "tool_call_id": part["tool_use_id"], "content": _joined(inner)}
            said += [it for it in inner if it["type"] != "text"]
        else:
            said.append(part)
    if said:
        is_text = all(part["type"] == "text" for part in said)
        yield {"role": "user", "content": _joined(said) if is_text else [_openai_part(it) for it in said]}


def _openai_part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    url = "data:{media_type};base64,{data}".format_map(part["source"])
    if part["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def _joined(content: list[Json]) -> str:
    return "\n\n".join(part["text"] for part in content if part["type"] == "text")


def tagged_prompt(entries: Sequence[Entry]) -> str:
    """The window in order: a section for each run of one component, and in it an element for each block.

    Text and attributes are escaped as in XML, so no block can close its element or forge another.
    """
    shown = [it for it in entries if it.block.kind != "thinking" and it.block.component != "unlogged"]
    lines = []
    for section, members in groupby(shown, _section):
        lines += [f"<{section}>", *map(_element, members), f"</{section}>"]
    return "\n".join(lines)


def _section(entry: Entry) -> str:
    """A result stays beside its call, whatever it is budgeted under."""
    if entry.block.answers is not None or entry.component in ("history", "tool_output"):
        return "conversation"
    return "instructions" if entry.component == "system" else entry.component


def _element(entry: Entry) -> str:
    block = entry.block
    facts = {"tool": block.tool, "call": block.call_id, "source": block.source}
    facts["error"] = "true" if block.is_error else ""
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in facts.items() if value)
    return f"<{block.kind}{attributes}>{escape(text_of(entry), quote=False)}</{block.kind}>"
