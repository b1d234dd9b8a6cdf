"""Puts a streamed response back together as the body that an unstreamed call would have had."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from ctxlab.json_text import decoded
from ctxlab.wire.blocks import as_text

Json = dict[str, Any]
RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# The field of an Anthropic content block that each field of a delta extends.
EXTENDS = {"partial_json": "input"} | {name: name for name in ("text", "thinking", "signature", "content")}


class Function(Struct):
    name: str | None = None
    arguments: str | None = None


class CallDelta(Struct):
    index: int = 0
    id: str | None = None
    function: Function | None = None


class ChatDelta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallDelta] | None = None


class Choice(Struct):
    index: int = 0
    delta: ChatDelta | None = None
    usage: Json | None = None  # Moonshot


class Event(Struct):
    """An event of any of the three APIs."""

    type: str = ""
    index: int = 0
    message: Json | str | None = None
    content_block: Json | None = None
    delta: Json | str | None = None
    usage: Json | None = None
    context_management: Json | None = None
    response: Json | None = None
    item: Json | None = None
    choices: list[Choice] | None = None
    id: str | None = None
    model: str | None = None
    created: Any = None
    service_tier: Any = None
    x_groq: Json | None = None

    @property
    def chat_usage(self) -> Any:
        nested = (choice.usage for choice in self.choices or ())
        return self.usage or next(filter(None, nested), None) or (self.x_groq or {}).get("usage")


def events_in(text: str) -> list[Json]:
    data = (decoded(line[5:].strip()) for line in text.split("\n") if line.startswith("data:"))
    return [event for event in data if isinstance(event, dict)]


def socket_exchanges(sent: list[Any], received: Any) -> Iterator[tuple[Json, list[Json]]]:
    """One WebSocket carries many Responses calls, each answered before the next is sent."""
    requests = (it for it in sent if isinstance(it, dict) and it.get("type") == "response.create")
    events: list[Json] = []
    for event in received if isinstance(received, list) else ():
        if isinstance(event, dict):
            events.append(event)
            if event.get("type") in (*RESPONSE_ENDS, "error"):
                if request := next(requests, None):
                    yield request, events
                events = []


def assembled(stream: list[Json]) -> Json:
    events = msgspec.convert(stream, list[Event], strict=False)
    if any(event.type == "message_start" for event in events):
        return _message(events)
    if any(event.response for event in events):
        return _response(events)
    return _completion(events) if any(event.choices for event in events) else {}


def _message(events: list[Event]) -> Json:
    body: Json = {}
    usage: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        stated = event.usage
        if isinstance(event.message, dict):
            body, stated = dict(event.message), event.message.get("usage")
        elif event.content_block is not None:
            blocks[event.index] = dict(event.content_block)
        elif event.type == "content_block_delta" and isinstance(event.delta, dict):
            for name in event.delta.keys() & EXTENDS:
                pieces[event.index, EXTENDS[name]].append(as_text(event.delta[name]))
        if isinstance(stated, dict):
            usage |= {name: value for name, value in stated.items() if value is not None}
        if event.context_management:
            body["context_management"] = event.context_management
    for (index, name), parts in pieces.items():
        if index in blocks and (text := "".join(parts)):
            blocks[index][name] = decoded(text) if name == "input" else text
    return body | {"content": list(blocks.values()), "usage": usage or None}


def _response(events: list[Event]) -> Json:
    """Some servers leave the last event's output empty, having sent each item already."""
    body = next(event.response for event in reversed(events) if event.response)
    items = [event.item for event in events if event.type == "response.output_item.done"]
    return body | {"output": body.get("output") or items}


def _completion(events: list[Event]) -> Json:
    deltas = [it.delta for event in events for it in event.choices or () if it.index == 0 and it.delta]
    calls: list[list[CallDelta]] = []
    latest: dict[int, list[CallDelta]] = {}
    for piece in (piece for delta in deltas for piece in delta.tool_calls or ()):
        # Some gateways give every call the index 0.
        if piece.index not in latest or (piece.id and piece.id != latest[piece.index][0].id):
            calls.append([])
            latest[piece.index] = calls[-1]
        latest[piece.index].append(piece)
    message = {
        "role": "assistant",
        "content": "".join(delta.content or "" for delta in deltas),
        "reasoning_content": "".join(it.reasoning_content or it.reasoning or "" for it in deltas),
        "tool_calls": [_whole_call(pieces) for pieces in calls],
    }
    first = next(event for event in events if event.choices)
    usage = next((event.chat_usage for event in reversed(events) if event.chat_usage), None)
    tier = next((event.service_tier for event in reversed(events) if event.service_tier), None)
    facts = {"id": first.id, "model": first.model, "created": first.created, "usage": usage}
    return facts | {"service_tier": tier, "choices": [{"message": message}]}


def _whole_call(pieces: list[CallDelta]) -> Json:
    functions = [piece.function for piece in pieces if piece.function]
    name = next((function.name for function in functions if function.name), "")
    arguments = "".join(function.arguments or "" for function in functions)
    return {"id": pieces[0].id, "function": {"name": name, "arguments": arguments}}
