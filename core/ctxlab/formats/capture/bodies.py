"""A request and its response as the window that the model saw and the blocks that it wrote."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from ctxlab.formats.capture.containers import Exchange
from ctxlab.formats.capture.streams import assembled
from ctxlab.formats.conversations import Call
from ctxlab.formats.report import Report
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Count, Usage
from ctxlab.wire.anthropic.usage import AnthropicUsage, Billing, cache_miss_reason, split_at_last_pass
from ctxlab.wire.blocks import as_text, moment, tool_schema
from ctxlab.wire.harness import attributed
from ctxlab.wire.openai.content import (
    blocks_for_call_key,
    content_blocks,
    message_blocks,
    server_tool_uses,
    tool_schemas,
)
from ctxlab.wire.openai.usage import OpenAIUsage, stated_cost, tier_of

Json = dict[str, Any]
CLEARED = "[Tool result cleared by context editing]"
ACCOUNTING_NOTE = "x-anthropic-billing-header:"
"""Opens a system block that Claude Code addresses to the API, and that the model never reads."""


class Edit(Struct):
    """A context edit as it is requested, or as it is reported."""

    type: str = ""
    exclude_tools: list[str] | None = None
    cleared_tool_uses: Count = 0
    cleared_thinking_turns: Count = 0


class ContextManagement(Struct):
    edits: list[Edit] = []
    applied_edits: list[Edit] = []


class Request(Struct):
    model: str | None = None
    system: Any = None
    instructions: Any = None
    tools: list[Json] | None = None
    functions: list[Json] | None = None
    messages: list[Json] | None = None
    input: str | list[Json] | None = None
    previous_response_id: str | None = None
    service_tier: Any = None
    prompt_cache_options: Any = None
    client_metadata: Any = None
    thinking: Any = None
    tool_choice: Any = None
    output_config: Any = None
    reasoning: Any = None
    reasoning_effort: Any = None
    context_management: ContextManagement | list[Any] | None = None


class Choice(Struct):
    message: Json | None = None


class Response(Struct):
    id: str | None = None
    object: str | None = None
    model: str | None = None
    created: Any = None
    created_at: Any = None
    content: list[Any] | None = None
    choices: list[Choice] | None = None
    output: list[Json] | None = None
    usage: Json | None = None
    diagnostics: Any = None
    service_tier: Any = None
    context_management: ContextManagement | list[Any] | None = None


def opening_of(request: Raw) -> object:
    """What all requests of one conversation share: the text up to the first thing that a person said."""
    try:
        asked = msgspec.json.decode(request, type=Request)
    except msgspec.ValidationError:
        return request
    opening = [block.text for block in _head(asked) if block.kind == "system"]
    for message in _messages(asked, Report()):
        opening += [block.text for block in message]
        if any(block.kind == "user" for block in message):
            break
    return opening


def call_of(exchange: Exchange, report: Report) -> Call | None:
    """None if the response is an error, and so was not billed."""
    body = assembled(exchange.response) if isinstance(exchange.response, list) else exchange.response
    response = msgspec.convert(body, Response, strict=False)
    if response.content is None and response.choices is None and response.output is None:
        return None
    request = msgspec.json.decode(exchange.request, type=Request, strict=False)
    items = _output_items(response)
    output = [block for blocks in _items(items, report) for block in blocks]
    is_anthropic = response.content is not None
    billing = _billing(request, response)
    call = Call(
        _head(request),
        _edited(_since_compaction(_messages(request, report, is_anthropic), request), request, response),
        output,
        time=moment(exchange.time) or moment(response.created or response.created_at),
        limit=exchange.limit or None,
        id=response.id or "" if response.output is not None else "",
        continues=request.previous_response_id or "",
        summarises=response.object == "response.compaction" or _asks_for_compaction(request),
        cost_usd=stated_cost(response.usage) if exchange.cost is None else exchange.cost,
        thread_id=as_text(_field(request.client_metadata, "thread_id")),
        cache_miss_reason=cache_miss_reason(response.diagnostics),
        events=("tool_search",) if _follows_tool_search(request) else (),
        settings=_settings(request),
        **billing._asdict(),
    )
    # Mocks and gateways reuse ids, so the request tells calls apart as well.
    when = None if response.id else call.time
    written = blocks_for_call_key(items)
    call.call_key = fingerprint(response.id, when, _usage_for_call_key(response), written, exchange.request)
    if is_anthropic:
        call.compacted_to = [block for block in output if block.kind == "summary"]
        rest = [block for block in output if block.kind != "summary"]
        call.earlier_passes, call.output = split_at_last_pass(rest, billing)
    return call


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else None


def _settings(request: Request) -> dict[str, object]:
    effort = _field(request.output_config, "effort") or _field(request.reasoning, "effort")
    return {
        "effort": effort or request.reasoning_effort or "",
        "thinking": request.thinking or "",
        "tool_choice": request.tool_choice or "",
        "deferred_tools": [tool.get("name") for tool in request.tools or () if tool.get("defer_loading")],
    }


def _follows_tool_search(request: Request) -> bool:
    news = takewhile(lambda message: message.get("role") != "assistant", reversed(request.messages or []))
    return any(_tool_references(list(news)))


def _asks_for_compaction(request: Request) -> bool:
    items = request.input if isinstance(request.input, list) else []
    return any(item.get("type") == "compaction_trigger" for item in items)


def _head(request: Request) -> list[Block]:
    system = content_blocks(request.system or request.instructions, "system")
    tools = tool_schemas(request.tools or request.functions)
    return tools + [block for block in system if not block.text.startswith(ACCOUNTING_NOTE)]


def _messages(request: Request, report: Report, is_anthropic: bool = False) -> list[list[Block]]:
    if isinstance(request.input, str):
        return [content_blocks(request.input, "user")]
    items = request.messages or request.input or []
    if is_anthropic:
        return list(_anthropic_messages(items, request.tools or [], report))
    return [attributed(blocks) for blocks in _items(items, report)]


def _anthropic_messages(items: list[Json], tools: list[Json], report: Report) -> Iterator[list[Block]]:
    """A `system` message is a reminder within the history. A deferred tool enters where a result names it."""
    deferred = {as_text(tool.get("name")): tool for tool in tools if tool.get("defer_loading")}
    for at, item in enumerate(items):
        for blocks in _items([item], report):
            if at and item.get("role") == "system":
                blocks = [
                    replace(block, kind="injected") if block.kind == "system" else block for block in blocks
                ]
            names = _tool_references(item) if deferred else ()
            yield attributed(blocks) + [tool_schema(deferred.pop(name)) for name in names if name in deferred]


def _tool_references(value: Any) -> Iterator[str]:
    match value:
        case {"type": "tool_reference", "tool_name": str(name)}:
            yield name
        case {"content": inner} | {"tool_references": inner}:
            yield from _tool_references(inner)
        case list():
            for part in value:
                yield from _tool_references(part)


def _items(items: list[Json], report: Report) -> list[list[Block]]:
    messages = []
    for item in items:
        if (blocks := message_blocks(item)) is None:
            report.unknown(item.get("type") or item.get("role"))
        elif blocks:
            messages.append(blocks)
    return messages


def _output_items(response: Response) -> list[Json]:
    if response.content is not None:
        return [{"role": "assistant", "content": response.content}]
    messages = [{"role": "assistant"} | (choice.message or {}) for choice in response.choices or ()]
    return response.output or messages[:1]


def _billing(request: Request, response: Response) -> Billing:
    model = response.model or request.model or ""
    if response.content is not None:
        stated = msgspec.convert(response.usage or {}, AnthropicUsage, strict=False)
        return stated.billing(model) if response.usage else Billing(model)
    figures = msgspec.convert(response.usage or {}, OpenAIUsage, strict=False)
    usage = figures.normalised(writes_long_lived=_field(request.prompt_cache_options, "ttl") == "12h")
    uses = server_tool_uses(response.output or ()) | Counter(web_search=figures.web_searches)
    tier = tier_of(response.service_tier or request.service_tier)
    return Billing(model, usage if response.usage else None, (), tier, tuple(sorted(uses.items())))


def _usage_for_call_key(response: Response) -> Usage | None:
    if not response.usage:
        return None
    if response.content is not None:
        return msgspec.convert(response.usage, AnthropicUsage, strict=False).normalised()
    return msgspec.convert(response.usage, OpenAIUsage, strict=False).for_call_key()


def _since_compaction(messages: list[list[Block]], request: Request) -> list[list[Block]]:
    """Anthropic ignores all that comes before a compaction block. OpenAI reads what it is sent."""
    for at in reversed(range(len(messages) if request.messages else 0)):
        for start, block in enumerate(messages[at]):
            if block.kind == "summary":
                return [messages[at][start:], *messages[at + 1 :]]
    return messages


def _edited(messages: list[list[Block]], request: Request, response: Response) -> list[list[Block]]:
    """The request still holds what context editing cleared, always the oldest of its kind."""
    asked, done = request.context_management, response.context_management
    if not (isinstance(done, ContextManagement) and done.applied_edits):
        return messages
    edits = asked.edits if isinstance(asked, ContextManagement) else []
    exempt = {tool for edit in edits for tool in edit.exclude_tools or ()}
    calls = [it.call_id for m in messages for it in m if it.kind == "tool_call" and it.tool not in exempt]
    cleared = set(calls[: sum(edit.cleared_tool_uses for edit in done.applied_edits)])
    thinking_turns = sum(edit.cleared_thinking_turns for edit in done.applied_edits)
    edited, thought = [], False
    for message in messages:
        if thought and any(block.kind == "user" for block in message):
            thinking_turns, thought = thinking_turns - 1, False
        thought = thought or any(block.kind == "thinking" for block in message)
        kept = []
        for block in message:
            if block.call_id in cleared and block.kind != "tool_call":
                kept += [replace(block, text=CLEARED)] if block.kind == "tool_result" else []
            elif block.kind != "thinking" or thinking_turns <= 0:
                kept.append(block)
        edited.append(kept)
    return edited
