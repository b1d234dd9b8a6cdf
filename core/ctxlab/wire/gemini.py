"""Google's Gemini API."""

import re
from typing import Any, ClassVar, TypeGuard

import msgspec
from msgspec import Struct

from ctxlab.model import Block, Count, Kind, SideCall, Usage
from ctxlab.wire.blocks import as_text, image, inline_image, text_blocks, tool_call, tool_result, tool_schema
from ctxlab.wire.harness import attributed
from ctxlab.wire.media import media_of
from ctxlab.wire.openai.usage import inclusive_usage
from ctxlab.wire.parsing import as_list, cache_settings, each, field, mapping, objects, with_text_commands
from ctxlab.wire.tools import call_input, tools_in
from ctxlab.wire.types import (
    Billing,
    HistoryItem,
    Json,
    Located,
    Message,
    Path,
    Protocol,
    Repairs,
    Reply,
    Request,
)

MODEL_IN_PATH = re.compile(r"models/([^/:]+):")
SIGNATURE = "thoughtSignature"


class GeminiUsage(Struct, rename="camel"):
    prompt_token_count: Count | None = 0
    cached_content_token_count: Count | None = 0
    candidates_token_count: Count | None = 0
    thoughts_token_count: Count | None = 0
    total_token_count: Count | None = 0
    tool_use_prompt_token_count: Count | None = 0

    def normalised(self, is_translated: bool = False) -> Usage:
        """Adds the thoughts to the output. In counts translated from another API, only if the total does."""
        prompt, cached, output, thoughts, total, _ = (count or 0 for count in msgspec.structs.astuple(self))
        if not is_translated or total == prompt + output + thoughts:
            output += thoughts
        return inclusive_usage(prompt, cached, 0, output, thoughts)

    def billing(self, model: str) -> Billing:
        from_tools = self.tool_use_prompt_token_count
        side_calls = (SideCall("other", model, Usage(from_tools)),) if from_tools else ()
        return Billing(model, self.normalised(), side_calls)


def content_blocks(content: Any, speaker: Kind) -> list[Block]:
    return [block for part in as_list(content) for block in part_blocks(part, speaker)]


def part_blocks(part: Any, speaker: Kind) -> list[Block]:
    match part:
        case {"functionCall": dict(call)}:
            return [tool_call(call.get("name"), call.get("args"), call.get("id"))]
        case {"functionResponse": dict(result)}:
            return _result(result)
        case {"inlineData": dict(inline)}:
            data = as_text(inline.get("data")).replace("-", "+").replace("_", "/")  # either alphabet is valid
            return [inline_image(inline.get("mimeType"), data)]
        case {"fileData": dict(file)}:
            return [image(file.get("fileUri"))]
        case {"text": text}:
            return text_blocks("thinking" if part.get("thought") else speaker, text)
        case {"thoughtSignature": _}:
            return []
    return text_blocks(speaker, part)


def function_name(part: Json) -> str:
    """Returns the name of the function that a part calls or answers. Empty for any other part."""
    return as_text(field(part, "functionCall", "name") or field(part, "functionResponse", "name"))


def _result(result: dict[str, Any]) -> list[Block]:
    """Reads a function's response, with the images that Gemini 3 takes inside it."""
    response = result.get("response")
    failed = isinstance(response, dict) and "error" in response
    if _is_wrapped(response):
        (response,) = response.values()
    content = [Block("tool_result", as_text(response)), *content_blocks(result.get("parts"), "tool_result")]
    return tool_result(content, result.get("id"), failed)


def _is_wrapped(response: Any) -> TypeGuard[Json]:
    """Whether a function's response is only a wrapper around its text."""
    return isinstance(response, dict) and list(response) in (["output"], ["error"])


class Gemini(Protocol):
    name = "gemini"
    paths = (":generateContent", ":streamGenerateContent")
    history = "contents"
    text_paths: ClassVar[dict[str, Path]] = {
        "text": ("text",),
        "functionCall": ("functionCall", "args"),
        "functionResponse": ("functionResponse", "response"),
    }
    content_blocks = staticmethod(content_blocks)

    def request(self, body: Json, path: str = "") -> Request:
        named = MODEL_IN_PATH.search(path)
        thinking = field(body, "generationConfig", "thinkingConfig")
        return Request(
            self,
            body,
            named[1] if named else as_text(body.get("model")).removeprefix("models/"),
            Message(self, body, _head(body)),
            with_text_commands([self._message(item) for item in objects(body, "contents")]),
            cache_settings("", thinking, body.get("toolConfig"), []),
        )

    def _message(self, item: Json) -> Message:
        speaker: Kind = "assistant" if item.get("role") == "model" else "user"
        return Message(
            self, item, ((at, attributed(part_blocks(part, speaker))) for at, part in each(item, "parts"))
        )

    def reply(self, body: Json, request: Request | None) -> Reply | None:
        if not body.keys() & {"candidates", "usageMetadata"}:
            return None
        candidate = next(iter(objects(body, "candidates")), {})
        message = self._message({"role": "model", "parts": field(candidate, "content", "parts") or []})
        model = as_text(body.get("modelVersion")) or (request.model if request else "")
        stated = body.get("usageMetadata")
        billing = (
            msgspec.convert(stated, GeminiUsage, strict=False).billing(model) if stated else Billing(model)
        )
        stop_reason = as_text(candidate.get("finishReason") or field(body, "promptFeedback", "blockReason"))
        key = billing.usage, message.blocks
        return Reply(
            [message], as_text(body.get("responseId")), billing, stop_reason, body.get("createTime"), key
        )

    def assembled(self, events: list[Json]) -> Json | None:
        """Joins a stream, in which each event is a whole response with the next parts."""
        body: Json = {}
        candidate: Json = {}
        parts: list[Json] = []
        for event in events:
            body |= event
            for piece in objects(event, "candidates"):
                if not piece.get("index"):
                    candidate |= piece
                    for part in objects(mapping(piece.get("content")), "parts"):
                        _append(parts, part)
        if not body.keys() & {"candidates", "usageMetadata"}:
            return None
        return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}

    def text_path(self, part: Any) -> Path | None:
        if not isinstance(part, dict):
            return ()
        path = next((path for key, path in self.text_paths.items() if key in part), None)
        response = field(part, "functionResponse", "response")
        if path and _is_wrapped(response):
            return *path, *response
        return path

    def tools(self, definition: Any, name: str) -> list[Json]:
        declared = [
            tool.named() | {"parametersJsonSchema": tool.parameters} for tool in tools_in(definition, name)
        ]
        return [{"functionDeclarations": declared}]

    def part(self, block: Block) -> Json:
        if block.kind == "tool_call":
            return {"functionCall": {"id": block.call_id, "name": block.tool, "args": call_input(block)}}
        if not block.media:
            return {"text": block.text}
        media_type, data = media_of(block)
        return {"inlineData": {"mimeType": media_type, "data": data}}

    def result(self, answer: Block, content: list[Json]) -> Json:
        text = "\n\n".join(part["text"] for part in content if "text" in part)
        media = [part for part in content if "text" not in part]
        result = {"name": answer.tool, "response": {"error" if answer.is_error else "output": text}}
        return {
            "functionResponse": ({"id": answer.call_id} if answer.call_id else {})
            | result
            | ({"parts": media} if media else {})
        }

    def messages(self, parts: list[Json], is_reply: bool) -> list[Json]:
        return [{"role": "model" if is_reply else "user", "parts": parts}]

    def with_system(self, body: Json, parts: list[Json]) -> Json:
        key = _key_in_use(body, "systemInstruction", "system_instruction")
        system = body.get(key) or {}
        return body | {key: system | {"parts": [*(part for _, part in each(system, "parts")), *parts]}}

    def repaired(self, history: list[HistoryItem], sources: list[Message], repairs: Repairs) -> list[Json]:
        """Joins messages of one role that now meet, and keeps the signature on the first parallel call."""
        items: list[Json] = []
        for sent in history:
            item = _with_signature(sent.json, sent.source.json) if sent.source else sent.json
            if sent.follows_gap and items and items[-1].get("role", "user") == item.get("role", "user"):
                both = [part for half in (items[-1], item) for _, part in each(half, "parts")]
                item = items.pop() | item | {"parts": both}
            items.append(item)
        return items


def _append(parts: list[Json], part: Json) -> None:
    """Adds a streamed part. Text runs on from text of its own kind, until a signature closes that."""
    last = parts[-1] if parts else {}
    if (
        "text" in part
        and "text" in last
        and last.get("thought") == part.get("thought")
        and SIGNATURE not in last
    ):
        parts[-1] = last | part | {"text": as_text(last["text"]) + as_text(part["text"])}
    else:
        parts.append(part)


def _key_in_use(holder: Json, camel_case: str, snake_case: str) -> str:
    return snake_case if snake_case in holder else camel_case


def _head(body: Json) -> Located:
    """Yields the blocks of the tools and the system instruction."""
    for at, tool in enumerate(objects(body, "tools")):
        key = _key_in_use(tool, "functionDeclarations", "function_declarations")
        if key not in tool:  # one of Google's own, such as {"googleSearch": {}}
            yield None, [Block("tool_schema", as_text(tool), tool=next(iter(tool), ""))]
        for number, declaration in enumerate(objects(tool, key)):
            yield ("tools", at, key, number), [tool_schema(declaration)]
    key = _key_in_use(body, "systemInstruction", "system_instruction")
    if isinstance(system := body.get(key), dict):
        yield from (((key, *path), part_blocks(part, "system")) for path, part in each(system, "parts"))


def _with_signature(item: Json, original: Json) -> Json:
    """Moves the signature of a removed first call to the call that is now first, as Gemini requires."""
    was, now = (
        [part for _, part in each(holder, "parts") if field(part, "functionCall")]
        for holder in (original, item)
    )
    if not now or SIGNATURE in now[0] or SIGNATURE not in was[0]:
        return item
    return item | {
        "parts": [part | {SIGNATURE: was[0][SIGNATURE]} if part is now[0] else part for part in item["parts"]]
    }
