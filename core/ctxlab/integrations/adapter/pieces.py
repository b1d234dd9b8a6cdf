"""A framework's messages in the form that the runtime edits, and the edits in a form to write back.

Each part of a message becomes one item of a Responses request, whichever provider will get it. That request
is never sent: an adapter applies its differences to copies of the framework's own objects.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ctxlab.json_text import plain_copy
from ctxlab.model import Usage
from ctxlab.wire.blocks import without
from ctxlab.wire.openai.usage import inclusive_usage
from ctxlab.wire.parsing import listed
from ctxlab.wire.protocols import RESPONSES
from ctxlab.wire.types import Billing, Json, Reply, Request

ORIGIN = "ctxlab_origin"
"""The key of an item's or attachment's index. It survives edits, as any unknown field does."""
BILL = "ctxlab_bill"
"""The key of an item's `Piece.usage`."""
HAS_ID: Json = {"id": "id"}
"""The runtime takes this off a reply's item if the provider would refuse its id without its reasoning."""
UNKNOWN: Json = {"type": "unknown"}
"""An item that no policy counts, changes or removes."""


class Piece(NamedTuple):
    """A tool, or a part of a message. `source` is whatever lets the adapter find it again."""

    item: Json
    source: Any
    usage: Usage | None = None
    """For a part of a reply, what the call was billed, if the history keeps that."""


class ModelCall(NamedTuple):
    """A call that a framework is about to make."""

    model: str
    pieces: list[Piece]
    tools: list[Piece]
    """Only those of type "function" can be left out."""
    conversation: str = ""
    tool_choice: Any = None
    continues: str = ""
    """Names the history that the provider holds, if the call does not repeat it."""


class Sent(NamedTuple):
    """A piece after the policy. One that the policy made has no `source` and no `original`."""

    item: Json
    source: Any = None
    original: Json | None = None

    @property
    def is_changed(self) -> bool:
        return self.item is not self.original

    @property
    def new_text(self) -> str | None:
        """The text, or a call's arguments, if the policy rewrote it."""
        text = _text_of(self.item)
        return None if self.original and text == _text_of(self.original) else text

    @property
    def has_lost_id(self) -> bool:
        return "id" in (self.original or ()) and "id" not in self.item

    @property
    def attachments(self) -> list[int]:
        """The indexes of a result's attachments that stay."""
        return [part[ORIGIN] for part in listed(self.item.get("output")) if ORIGIN in part]

    @property
    def json(self) -> Json:
        return without(self.item, ORIGIN, BILL)


class Window(NamedTuple):
    """What to send in place of a call's pieces and tools."""

    pieces: list[Sent]
    tools: list[Any]
    """The sources of those that stay."""


def content_item(role: str, part: Json) -> Json:
    """A part of a message. Unless it is text or an attachment, it can be removed but not rewritten."""
    return {"role": role, "content": [part], **HAS_ID}


def text_item(role: str, text: str) -> Json:
    return content_item(role, {"type": "input_text", "text": text})


def attachment(url: str) -> Json:
    return {"type": "input_image", "image_url": url}


def thinking_item(text: str, signature: str | None) -> Json:
    return {"type": "reasoning", "summary": text, "encrypted_content": signature}


def call_item(call_id: str, tool: str, arguments: str, is_editable: bool = True) -> Json:
    kind = "function_call" if is_editable else "opaque_call"
    return {"type": kind, "call_id": call_id, "name": tool, "arguments": arguments, **HAS_ID}


def result_item(
    call_id: str, text: str, urls: Sequence[str] = (), *, is_error: bool = False, is_editable: bool = True
) -> Json:
    attachments = [attachment(url) | {ORIGIN: at} for at, url in enumerate(urls)]
    return {
        "type": "function_call_output" if is_editable else "opaque_output",
        "call_id": call_id,
        "output": [{"type": "input_text", "text": text}, *attachments] if urls else text,
        "is_error": is_error,
    }


def tool_item(name: str, description: str | None, parameters: Any, kind: str = "function") -> Json:
    return {"type": kind, "name": name, "description": description or "", "parameters": parameters}


def request_of(call: ModelCall) -> Request:
    """Returns the call as a Responses request, in which each item has its index and its bill."""
    body = {
        "model": call.model,
        "input": [piece.item | {ORIGIN: at, BILL: piece.usage} for at, piece in enumerate(call.pieces)],
        "tools": [tool.item for tool in call.tools],
        "tool_choice": call.tool_choice,
        "previous_response_id": call.continues,
    }
    request = RESPONSES.request(plain_copy(body))
    for message in request.messages:
        if message.json.get("is_error"):  # Responses has no such field
            message.blocks[0] = replace(message.blocks[0], is_error=True)
    return request


def reply_of(items: Iterable[Json], reply_id: str | None, model: str, usage: Usage | None) -> Reply:
    messages = RESPONSES.request(plain_copy({"input": list(items)})).messages
    return Reply(messages, reply_id or "", Billing(model, usage), can_be_continued=bool(reply_id))


def usage_of(
    prompt: int, read: int, written: int, written_1h: int, output: int, reasoning: int
) -> Usage | None:
    """Converts a framework's figures, whose prompt includes the cache's tokens and is 0 if unknown."""
    usage = inclusive_usage(prompt, read, written, output, reasoning)
    return replace(usage, cache_write_1h=written_1h) if prompt else None


def window_of(call: ModelCall, request: Request, params: Json) -> Window:
    """Traces the body that the runtime wrote for `request` back to the call's pieces."""

    def pieces() -> Iterator[Sent]:
        for item in params["input"]:
            if (at := item.get(ORIGIN)) is None:
                yield Sent(item)
            else:
                yield Sent(item, call.pieces[at].source, request.body["input"][at])

    kept = {id(tool) for tool in params.get("tools", ())}
    tools = zip(call.tools, request.body["tools"], strict=True)
    return Window(list(pieces()), [tool.source for tool, item in tools if id(item) in kept])


def _text_of(item: Json) -> str:
    held = item.get("content") or item.get("output") or item.get("arguments") or ""
    return held if isinstance(held, str) else "\n\n".join(part["text"] for part in held if "text" in part)
