"""Anthropic's Messages API."""

from itertools import takewhile
from typing import Any, ClassVar

import msgspec

from ctxlab.json_text import decoded
from ctxlab.model import Block, Kind
from ctxlab.wire.anthropic.content import content_blocks, instructions, part_blocks, tool_references
from ctxlab.wire.anthropic.context_editing import as_seen
from ctxlab.wire.anthropic.usage import AnthropicUsage, cache_miss_reason
from ctxlab.wire.blocks import as_text, tool_schema, without
from ctxlab.wire.harness import attributed
from ctxlab.wire.media import PDF, media_of
from ctxlab.wire.openai.usage import stated_cost
from ctxlab.wire.parsing import cache_settings, each, field, objects, since_compaction, with_text_commands
from ctxlab.wire.tools import call_input, tools_in
from ctxlab.wire.types import Api, Billing, HistoryItem, Json, Message, Path, Repairs, Reply, Request

SPEAKERS: dict[str, Kind] = {"user": "user", "assistant": "assistant", "system": "injected"}
SCHEMA_COMBINATORS = ("oneOf", "anyOf", "allOf")
"""The API refuses these at the top of a tool's schema."""


class Anthropic(Api):
    name, title = "anthropic", "Anthropic Messages"
    paths = ("/v1/messages",)
    count_path = "/count_tokens"
    limit_keys = ("max_tokens",)
    no_tools: ClassVar[Json] = {"type": "none"}
    text_paths: ClassVar[dict[str, Path]] = {
        "text": ("text",),
        "tool_use": ("input",),
        "tool_result": ("content",),
        "search_result": ("content",),
    }
    writes_thinking = True
    content_blocks = staticmethod(content_blocks)

    def request(self, body: Json, path: str = "") -> Request:
        tools, items = objects(body, "tools"), objects(body, "messages")
        shown: list[tuple[Path, list[Block]]] = [
            (("tools", at), [tool_schema(tool)])
            for at, tool in enumerate(tools)
            if not tool.get("defer_loading")
        ]
        shown += instructions(body, "system")
        deferred = {as_text(tool.get("name")): tool for tool in tools if tool.get("defer_loading")}
        messages = [self._message(item, deferred, is_first=not at) for at, item in enumerate(items)]
        newest = list(takewhile(lambda item: item.get("role") != "assistant", reversed(items)))
        effort = field(body, "output_config", "effort")
        return Request(
            self,
            body,
            as_text(body.get("model")),
            Message(self, body, shown),
            with_text_commands(since_compaction(messages)),
            cache_settings(effort, body.get("thinking"), body.get("tool_choice"), tools),
            events=("tool_search",) if any(tool_references(newest)) else (),
            continues=as_text(field(body, "thread", "previous_message_id")),
        )

    def _message(self, item: Json, deferred: dict[str, Json], is_first: bool) -> Message:
        """Reads a message, and the deferred tools that it loads. A later `system` one is injected text."""
        role = as_text(item.get("role"))
        if not (speaker := "system" if is_first and role == "system" else SPEAKERS.get(role)):
            return Message(self, item, None)
        said = [(at, attributed(part_blocks(part, speaker))) for at, part in each(item, "content")]
        names = tool_references(item) if deferred else ()
        loaded = [tool_schema(deferred.pop(name)) for name in names if name in deferred]
        return Message(self, item, [*said, (None, loaded)])

    def question(self, model: str, text: str, max_tokens: int, system: str = "") -> Json:
        return super().question(model, text, max_tokens) | ({"system": system} if system else {})

    def reply(self, body: Json, request: Request | None) -> Reply | None:
        if not isinstance(body.get("content"), list):
            return None
        # The API writes empty text, and the SDK's stream helper adds a field, which the API refuses to read.
        content = [
            without(part, "parsed_output") if isinstance(part, dict) else part
            for part in body["content"]
            if field(part, "type") != "text" or part.get("text")
        ]
        item = {"role": "assistant", "content": content}
        message = Message(
            self, item, ((at, part_blocks(part, "assistant")) for at, part in each(item, "content"))
        )
        message.is_paused = body.get("stop_reason") in ("pause_turn", "compaction")
        model = as_text(body.get("model")) or (request.model if request else "")
        usage = msgspec.convert(body["usage"], AnthropicUsage, strict=False) if body.get("usage") else None
        return Reply(
            [message],
            as_text(body.get("id")),
            usage.billing(model) if usage else Billing(model),
            as_text(body.get("stop_reason")),
            key=(usage.normalised() if usage else None, message.blocks),
            cost_usd=stated_cost(body.get("usage")),
            cache_miss_reason=cache_miss_reason(body.get("diagnostics")),
            can_be_continued=request is not None and "thread" in request.body,
            compacts=True,
            seen=as_seen(request, body) if request else None,
        )

    def assembled(self, events: list[Json]) -> Json | None:
        body: Json = {}
        usage: Json = {}
        parts: dict[str, Json] = {}
        for event in events:
            index = str(event.get("index", 0))
            match event:
                case {"type": "message_start", "message": dict(message)}:
                    body, event = dict(message), message
                case {"content_block": dict(part)}:
                    parts[index] = dict(part)
                case {"type": "content_block_delta", "delta": dict(delta)} if index in parts:
                    _extend(parts[index], delta)
                case {"type": "message_delta"}:
                    body |= {key: value for key, value in without(event, "type", "delta").items() if value}
                    body |= event["delta"] if isinstance(event.get("delta"), dict) else {}
            if isinstance(stated := event.get("usage"), dict):
                usage |= {key: value for key, value in stated.items() if value is not None}
        for part in parts.values():
            if arguments := part.pop("partial_json", ""):
                part["input"] = decoded(arguments)
        has_started = any(event.get("type") == "message_start" for event in events)
        return body | {"content": list(parts.values()), "usage": usage or None} if has_started else None

    def streamed_text(self, event: Json) -> str:
        match event:
            case {"type": "content_block_start", "content_block": dict(part)}:
                return "\n" * bool(event.get("index")) + f"{part.get('name') or ''} ".lstrip()
            case {"type": "content_block_delta", "delta": dict(delta)}:
                return "".join(str(delta.get(name) or "") for name in ("text", "thinking", "partial_json"))
        return ""

    def text_path(self, part: Any) -> Path | None:
        if field(part, "source", "type") == "text":
            return "source", "data"
        return None if any(tool_references(part)) else super().text_path(part)

    def tools(self, definition: Any, name: str) -> list[Json]:
        if field(definition, "input_schema") or field(definition, "type") not in (None, "function", "custom"):
            return [definition]
        tools = tools_in(definition, name)
        return [
            tool.named() | {"input_schema": without(tool.parameters, *SCHEMA_COMBINATORS)} for tool in tools
        ]

    def part(self, block: Block) -> Json:
        if block.kind == "tool_call":
            return {"type": "tool_use", "id": block.call_id, "name": block.tool, "input": call_input(block)}
        if block.kind == "thinking":
            return {"type": "thinking", "thinking": block.text, "signature": block.signature}
        if not block.media:
            return {"type": "text", "text": block.text}
        media_type, data = media_of(block)
        source = {"type": "base64", "media_type": media_type, "data": data}
        return {"type": "document" if media_type == PDF else "image", "source": source}

    def result(self, answer: Block, content: list[Json]) -> Json:
        result: Json = {"type": "tool_result", "tool_use_id": answer.call_id}
        if answer.is_error:  # which must have content
            return result | {"content": content or [{"type": "text", "text": "[error]"}], "is_error": True}
        return result | {"content": content} if content else result

    def messages(self, parts: list[Json], is_reply: bool) -> list[Json]:
        return [{"role": "assistant" if is_reply else "user", "content": parts}]

    def with_system(self, body: Json, parts: list[Json]) -> Json:
        system = body.get("system") or []
        return body | {
            "system": [*([self.part(Block("system", system))] if isinstance(system, str) else system), *parts]
        }

    def repaired(self, history: list[HistoryItem], sources: list[Message], repairs: Repairs) -> list[Json]:
        """Makes a system message a user's if it is no longer between a user's message and a reply."""
        items: list[Json] = []
        for sent, following in zip(history, [*history[1:], None], strict=False):
            is_misplaced = (sent.follows_gap and (not items or items[-1].get("role") != "user")) or (
                following and following.follows_gap and following.json.get("role") != "assistant"
            )
            if sent.json.get("role") == "system" and sent.json.get("content") and is_misplaced:
                repairs["late system"] += 1
                items.append({"role": "user", "content": sent.json["content"]})
                items += [sent.json | {"content": []}] if sent.json.get("output_config") else []
            else:
                items.append(sent.json)
        return items


def _extend(part: Json, delta: Json) -> None:
    """Adds a streamed delta to its content block."""
    for key, value in delta.items():
        if key == "citation":
            part["citations"] = [*(part.get("citations") or ()), value]
        elif key != "type" and value is not None:
            part[key] = (
                as_text(part.get(key)) + value if isinstance(value, str) and key != "signature" else value
            )
