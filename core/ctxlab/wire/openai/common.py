"""What Chat Completions and Responses share."""

from collections import Counter
from typing import Any

import msgspec

from ctxlab.model import Block
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.anthropic.content import instructions
from ctxlab.wire.anthropic.context_editing import as_seen
from ctxlab.wire.anthropic.usage import cache_miss_reason
from ctxlab.wire.blocks import as_text
from ctxlab.wire.harness import attributed
from ctxlab.wire.openai.content import (
    blocks_for_call_key,
    content_blocks,
    located_blocks,
    located_tools,
    server_tool_uses,
)
from ctxlab.wire.openai.usage import OpenAIUsage, stated_cost, tier_of
from ctxlab.wire.parsing import cache_settings, field, listed, objects, with_text_commands
from ctxlab.wire.tools import Tool, call_input
from ctxlab.wire.types import Api, Billing, Json, Message, Reply, Request

SDK_FIELDS = ("parsed", "parsed_arguments")
"""The SDK's helpers add these to a reply, and the API refuses them."""


class OpenAI(Api):
    content_blocks = staticmethod(content_blocks)

    def _request(self, body: Json, messages: list[Message]) -> Request:
        """Parses a request. Accepts both APIs' field names and Anthropic's, which gateways mix."""
        tools = "tools" if body.get("tools") else "functions"
        system = instructions(body, "system" if body.get("system") else "instructions")
        effort = (
            field(body, "output_config", "effort")
            or field(body, "reasoning", "effort")
            or body.get("reasoning_effort")
        )
        return Request(
            self,
            body,
            as_text(body.get("model")),
            Message(self, body, [*located_tools(objects(body, tools), (tools,)), *system]),
            with_text_commands(messages),
            cache_settings(effort, body.get("thinking"), body.get("tool_choice"), objects(body, "tools")),
            continues=as_text(body.get("previous_response_id")),
            thread_id=as_text(field(body, "client_metadata", "thread_id")),
            summarises=any(message.json.get("type") == "compaction_trigger" for message in messages),
        )

    def _message(self, item: Json) -> Message:
        located = located_blocks(item)
        return Message(self, item, located and ((path, attributed(blocks)) for path, blocks in located))

    def _reply(self, body: Json, request: Request | None, items: list[Json], stop_reason: Any) -> Reply:
        asked = request.body if request else {}
        figures = msgspec.convert(body.get("usage") or {}, OpenAIUsage, strict=False)
        usage = figures.normalised(writes_long_lived=field(asked, "prompt_cache_options", "ttl") == "12h")
        uses = server_tool_uses(items) | Counter(web_search=figures.web_searches)
        billing = Billing(
            as_text(body.get("model") or asked.get("model")),
            usage if body.get("usage") else None,
            tier=tier_of(body.get("service_tier") or asked.get("service_tier")),
            server_tools=tuple(sorted(uses.items())),
        )
        messages = [Message(self, item, located_blocks(item)) for item in items]
        return Reply(
            messages,
            as_text(body.get("id")),
            billing,
            "refusal" if any(map(_refuses, items)) else as_text(stop_reason),
            body.get("created") or body.get("created_at"),
            key=(figures.for_call_key() if body.get("usage") else None, blocks_for_call_key(items)),
            cost_usd=stated_cost(body.get("usage")),
            cache_miss_reason=cache_miss_reason(body.get("diagnostics")),
            seen=as_seen(request, body) if request else None,
        )


def _refuses(item: Json) -> bool:
    """Whether the item is a refusal. Its stop reason does not say so, but a field or a part does."""
    return any(field(holder, "refusal") for holder in (item, *listed(item.get("content"))))


def stream_error(event: Json) -> Json | None:
    """Returns the body of the error that an event reports, or None if it reports none."""
    match event:
        case {"error": error} | {"response": {"error": error}} if error:
            return {"error": error}
        case {"type": "error" | "response.failed"}:
            return event
    return None


def function_of(tool: Tool) -> Json:
    """Writes the fields that define a function in both APIs."""
    return tool.named() | {"parameters": tool.parameters} | ({"strict": True} if tool.strict else {})


def arguments_text(call: Block) -> str:
    """Returns a call's arguments as the text of a JSON object, which the API requires."""
    return call.text if isinstance(arguments_of(call), dict) else as_text(call_input(call))


def as_input(value: Any) -> Any:
    """Returns a reply's message or item without null fields and those that the SDK added."""
    if isinstance(value, list):
        return [as_input(item) for item in value]
    if not isinstance(value, dict):
        return value
    nullable = None if value.get("type") == "reasoning" else "content"
    kept = (key for key in value if key not in SDK_FIELDS and (value[key] is not None or key == nullable))
    return {
        key: as_input(value[key]) if key in ("tool_calls", "function", "content") else value[key]
        for key in kept
    }


def joined(parts: list[Json]) -> str:
    """Joins the texts of these parts."""
    return "\n\n".join(part["text"] for part in parts if "text" in part)
