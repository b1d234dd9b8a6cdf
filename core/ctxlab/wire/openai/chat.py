"""OpenAI's Chat Completions API, as OpenAI and the many compatible servers speak it."""

from typing import Any, ClassVar

from ctxlab.model import Block
from ctxlab.providers import OPENAI_NAME
from ctxlab.wire.blocks import as_text
from ctxlab.wire.media import PDF, media_of
from ctxlab.wire.openai.common import OpenAI, arguments_text, as_input, function_of, joined
from ctxlab.wire.parsing import field, listed, mapping, objects, since_compaction
from ctxlab.wire.tools import tools_in
from ctxlab.wire.types import Json, Path, Reply, Request

STREAMED_TEXTS = {
    "content",
    "refusal",
    "reasoning",
    "reasoning_content",
    "arguments",
    "input",
    "text",
    "summary",
}


class Chat(OpenAI):
    name, title = "openai-chat", "OpenAI Chat Completions"
    paths = ("/chat/completions",)
    limit_keys = ("max_tokens", "max_completion_tokens")
    max_call_id = 40
    text_paths: ClassVar[dict[str, Path]] = {
        "text": ("text",),
        "tool": ("content",),
        "function": ("content",),
    }

    def request(self, body: Json, path: str = "") -> Request:
        return self._request(
            body, since_compaction([self._message(item) for item in objects(body, "messages")])
        )

    def is_message(self, value: Json) -> bool:
        """Whether this is an assistant message without the response around it."""
        if value.get("role", "assistant") != "assistant" or not value.keys() & {"content", "tool_calls"}:
            return False
        return bool(value.get("tool_calls")) or not isinstance(value.get("content"), list)

    def reply(self, body: Json, request: Request | None) -> Reply | None:
        if body.get("choices") is None:
            return None
        choice = next(iter(objects(body, "choices")), {})
        item = {"role": "assistant"} | as_input(mapping(choice.get("message")))
        return self._reply(body, request, [item], choice.get("finish_reason"))

    def assembled(self, events: list[Json]) -> Json | None:
        body: Json = {}
        choice: Json = {"message": {"role": "assistant", "content": None}}
        for event in events:
            usage = event.get("usage") or field(event, "x_groq", "usage")
            for piece in objects(event, "choices"):
                body = body or dict(event)
                usage = usage or piece.get("usage")  # Moonshot
                if not piece.get("index") and isinstance(piece.get("delta"), dict):
                    _merge(choice["message"], piece["delta"])
                    choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")
            latest = {"usage": usage, "service_tier": event.get("service_tier")}
            body |= {key: value for key, value in latest.items() if value and body}
        for call in objects(choice["message"], "tool_calls"):
            call.pop("index", None)
        return body | {"choices": [choice]} if body else None

    def blank(self, model: str, max_tokens: int) -> Json:
        """Names the limit by model: OpenAI's own may refuse `max_tokens`, and others know only that."""
        key = "max_completion_tokens" if OPENAI_NAME.search(model) else "max_tokens"
        return {"model": model, key: max_tokens}

    def streamed(self, body: Json) -> Json:
        return super().streamed(body) | {"stream_options": {"include_usage": True}}

    def streamed_text(self, event: Json) -> str:
        delta = mapping(field(next(iter(listed(event.get("choices"))), None), "delta"))
        pieces = [
            delta.get("reasoning_content") or delta.get("reasoning"),
            *map(delta.get, ("content", "refusal")),
        ]
        for call in listed(delta.get("tool_calls")):
            name = field(call, "function", "name")
            pieces += [name and f"\n{name} ", field(call, "function", "arguments")]
        return "".join(map(as_text, pieces))

    def text_path(self, part: Any) -> Path | None:
        match part:
            case {"function": {"arguments": _}}:
                return "function", "arguments"
            case {"custom": {"input": _}}:
                return "custom", "input"
        return super().text_path(part)

    def awaits_client(self, call: Any) -> bool:
        return True

    def tools(self, definition: Any, name: str) -> list[Json]:
        if field(definition, "type") and (field(definition, "function") or field(definition, "custom")):
            return [definition]
        return [{"type": "function", "function": function_of(tool)} for tool in tools_in(definition, name)]

    def part(self, block: Block) -> Json:
        if block.kind == "tool_call":
            function = {"name": block.tool, "arguments": arguments_text(block)}
            return {"id": block.call_id, "type": "function", "function": function}
        if not block.media:
            return {"type": "text", "text": block.text}
        if media_of(block)[0] == PDF:
            return {"type": "file", "file": {"filename": "document.pdf", "file_data": block.media}}
        return {"type": "image_url", "image_url": {"url": block.media}}

    def result(self, answer: Block, content: list[Json]) -> Json:
        return {"role": "tool", "tool_call_id": answer.call_id, "content": content}

    def messages(self, parts: list[Json], is_reply: bool) -> list[Json]:
        """Writes messages. A tool message holds only text, so a result's images follow as a user's."""
        if is_reply:
            calls = [part for part in parts if "function" in part]
            return [
                {"role": "assistant", "content": joined(parts) or None}
                | ({"tool_calls": calls} if calls else {})
            ]
        results = [part for part in parts if "role" in part]
        said = [part for result in results for part in result["content"] if "text" not in part]
        said += [part for part in parts if "role" not in part]
        content = joined(said) if all("text" in part for part in said) else said
        items = [result | {"content": joined(result["content"])} for result in results]
        return [*items, {"role": "user", "content": content}] if said else items

    def with_system(self, body: Json, parts: list[Json]) -> Json:
        return body | {"messages": [{"role": "system", "content": joined(parts)}, *objects(body, "messages")]}


def _merge(whole: Json, delta: Json) -> None:
    """Adds a delta to the message so far, fields that we do not know included."""
    for key, value in delta.items():
        held = whole.get(key)
        if isinstance(value, dict):
            whole[key] = held = mapping(held)
            _merge(held, value)
        elif isinstance(value, list):
            whole[key] = held = listed(held)
            for piece in value:
                _merge_item(
                    held, {"index": 0} | piece if key == "tool_calls" and isinstance(piece, dict) else piece
                )
        elif key in STREAMED_TEXTS and isinstance(held, str) and isinstance(value, str):
            whole[key] += value
        elif not held and value is not None:
            whole[key] = value


def _merge_item(items: list[Any], piece: Any) -> None:
    """Adds a delta to its list item. A new id or type starts a new item, as some gateways reuse index 0."""
    if (index := field(piece, "index")) is None:
        items.append(piece)
        return
    item = next((item for item in reversed(items) if field(item, "index") == index), None)
    if item is None or any(
        piece.get(key) and item.get(key) not in (None, piece[key]) for key in ("id", "type")
    ):
        items.append(item := {})
    _merge(item, piece)
