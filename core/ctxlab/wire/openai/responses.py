"""OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any, ClassVar

from ctxlab.model import Block
from ctxlab.wire.blocks import as_text, without
from ctxlab.wire.media import PDF, media_of
from ctxlab.wire.openai.common import OpenAI, arguments_text, as_input, function_of, joined
from ctxlab.wire.parsing import field, objects
from ctxlab.wire.tools import tools_in
from ctxlab.wire.types import HistoryItem, Json, Message, Path, Repairs, Reply, Request

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done", "error")
CLIENT_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)


class Responses(OpenAI):
    name, title = "openai-responses", "OpenAI Responses"
    paths = ("/responses", "/responses/compact")
    count_path = "/input_tokens"
    limit_keys = ("max_output_tokens",)
    history = "input"
    text_paths: ClassVar[dict[str, Path]] = {
        "input_text": ("text",),
        "output_text": ("text",),
        "function_call": ("arguments",),
        "custom_tool_call": ("input",),
        "function_call_output": ("output",),
        "custom_tool_call_output": ("output",),
        "local_shell_call_output": ("output",),
        "apply_patch_call_output": ("output",),
    }

    def request(self, body: Json, path: str = "") -> Request:
        text = body.get("input")
        items = [{"role": "user", "content": text}] if isinstance(text, str) else objects(body, "input")
        request = self._request(body, [self._message(item) for item in items])
        request.summarises |= path.partition("?")[0].endswith("/compact")
        return request

    def reply(self, body: Json, request: Request | None) -> Reply | None:
        if body.get("output") is None:
            return None
        stop_reason = field(body, "incomplete_details", "reason") or body.get("status")
        reply = self._reply(body, request, as_input(objects(body, "output")), stop_reason)
        reply.can_be_continued, reply.summarises = True, body.get("object") == "response.compaction"
        return reply

    def assembled(self, events: list[Json]) -> Json | None:
        """Returns the last event's response. Where its output is empty, uses the items sent before."""
        body = next((event["response"] for event in reversed(events) if field(event, "response")), None)
        items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
        return body | {"output": body.get("output") or items} if isinstance(body, dict) else None

    def blank(self, model: str, max_tokens: int) -> Json:
        """Turns `store` off, or the provider would keep the log's text that these calls hold."""
        return super().blank(model, max_tokens) | {"store": False}

    def streamed_text(self, event: Json) -> str:
        match event:
            case {"type": "response.output_item.added", "item": dict(item)}:
                return "\n" * bool(event.get("output_index")) + f"{item.get('name') or ''} ".lstrip()
            case {"delta": str(piece)}:
                return piece
        return ""

    def awaits_client(self, call: Any) -> bool:
        return field(call, "type") in CLIENT_CALLS or field(call, "execution") == "client"

    def tools(self, definition: Any, name: str) -> list[Json]:
        # Anthropic's own tools have a date in their type, and Chat's definitions are nested.
        kind = as_text(field(definition, "type"))
        if (
            kind
            and not kind[-8:].isdigit()
            and not definition.keys() & {"function", "custom", "input_schema"}
        ):
            return [definition]
        return [
            {"type": "function", "strict": False} | function_of(tool) for tool in tools_in(definition, name)
        ]

    def part(self, block: Block) -> Json:
        if block.kind == "tool_call":
            return {
                "type": "function_call",
                "call_id": block.call_id,
                "name": block.tool,
                "arguments": arguments_text(block),
            }
        if not block.media:
            return {"type": "input_text", "text": block.text}
        if media_of(block)[0] == PDF:
            return {"type": "input_file", "filename": "document.pdf", "file_data": block.media}
        return {"type": "input_image", "image_url": block.media}

    def result(self, answer: Block, content: list[Json]) -> Json:
        output = joined(content) if all("text" in part for part in content) else content
        return {"type": "function_call_output", "call_id": answer.call_id, "output": output}

    def messages(self, parts: list[Json], is_reply: bool) -> list[Json]:
        items = [part for part in parts if "call_id" in part]
        if not (said := [part for part in parts if "call_id" not in part]):
            return items
        if is_reply:
            return [{"type": "message", "role": "assistant", "content": joined(said)}, *items]
        return [*items, {"type": "message", "role": "user", "content": said}]

    def with_system(self, body: Json, parts: list[Json]) -> Json:
        return body | {"instructions": "\n\n".join(filter(None, [body.get("instructions"), joined(parts)]))}

    def needs_next(self, item: Json) -> bool:
        return item.get("type") == "reasoning"

    def repaired(self, history: list[HistoryItem], sources: list[Message], repairs: Repairs) -> list[Json]:
        """Takes the id off an item whose reasoning is gone, and gives each result its call's type."""
        present = {sent.source for sent in history}
        orphans, has_lost_reasoning = set(), False
        for source in sources:
            if self.needs_next(source.json) or not source.is_reply:
                has_lost_reasoning = source.is_reply and source not in present
            elif has_lost_reasoning and (source.json.get("role") or source.json.get("call_id")):
                orphans.add(source)
        custom = {sent.json.get("call_id") for sent in history if sent.json.get("type") == "custom_tool_call"}
        items = []
        for item, origin, _ in history:
            if origin in orphans and "id" in item:
                repairs["id"] += 1
                item = without(item, "id")
            if item.get("type") == "function_call_output" and item.get("call_id") in custom:
                item = item | {"type": "custom_tool_call_output"}
            items.append(item)
        return items


def socket_exchanges(sent: list[Any], received: Any) -> Iterator[tuple[Json, list[Json]]]:
    """Pairs the requests on one WebSocket with their events. Each is answered before the next is sent."""
    requests = (message for message in sent if field(message, "type") == "response.create")
    events: list[Json] = []
    for event in received if isinstance(received, list) else ():
        if isinstance(event, dict):
            events.append(event)
            if event.get("type") in LAST_EVENTS:
                if request := next(requests, None):
                    yield request, events
                events = []
