"""The protocols, and which of them a URL or a response belongs to."""

from contextlib import suppress
from typing import Any

import msgspec

from ctxlab.errors import CtxlabError
from ctxlab.json_text import decoded, plain_copy
from ctxlab.wire.anthropic.messages import Anthropic
from ctxlab.wire.anthropic.usage import AnthropicUsage
from ctxlab.wire.gemini import Gemini
from ctxlab.wire.openai.chat import Chat
from ctxlab.wire.openai.responses import LAST_EVENTS, Responses
from ctxlab.wire.openai.usage import OpenAIUsage
from ctxlab.wire.parsing import listed
from ctxlab.wire.sse import events_in
from ctxlab.wire.types import Api, Billing, Json, Protocol, Reply, Request, WireError

ANTHROPIC, CHAT, RESPONSES, GEMINI = Anthropic(), Chat(), Responses(), Gemini()
PROTOCOLS: tuple[Protocol, ...] = (ANTHROPIC, CHAT, RESPONSES, GEMINI)
APIS: dict[str, Api] = {api.name: api for api in (ANTHROPIC, CHAT, RESPONSES)}
OTHER_PATHS = ("count_tokens", "count-tokens", "countTokens", "input_tokens", "embeddings", "moderations")
"""How the paths end of requests that look like model calls and are none."""


def api_named(name: str) -> Api:
    if name not in APIS:
        raise CtxlabError(f"The API must be one of: {', '.join(APIS)}.")
    return APIS[name]


def protocol_of_history(messages: list[Json]) -> Protocol | None:
    """Returns the protocol whose form these messages have, or None if they are plain text."""
    for value in (value for message in messages for value in (message, *listed(message.get("content")))):
        match value:
            case {"parts": _}:
                return GEMINI
            case {"type": "tool_use" | "tool_result" | "server_tool_use" | "thinking" | "redacted_thinking"}:
                return ANTHROPIC
            case {"type": "image" | "document"} | {"type": "compaction", "content": _}:
                return ANTHROPIC
            case {"role": "tool"} | {"tool_calls": _} | {"type": "image_url" | "file"}:
                return CHAT
            case {"type": "reasoning" | "output_text" | "input_text" | "input_image" | "input_file"}:
                return RESPONSES
            case {"call_id": _} | {"encrypted_content": _}:
                return RESPONSES
    return None


def protocol_at(path: str) -> Protocol | None:
    """Returns the protocol of the model calls at a URL or its path, or None for any other path."""
    path = path.partition("?")[0].rstrip("/")
    return next((protocol for protocol in PROTOCOLS if path.endswith(protocol.paths)), None)


def counted_protocol(path: str) -> Protocol | None:
    """Returns the protocol of the requests whose tokens are counted at a path, or None."""
    counted, _, last = path.rpartition("/")
    return protocol_at(counted) if last in ("count_tokens", "input_tokens") else None


def ends_stream(event: Json) -> bool:
    """Whether a client may stop reading after this event."""
    return event.get("type") in ("message_stop", *LAST_EVENTS)


def is_body(value: Json) -> bool:
    """Whether this is a request or a response itself, as opposed to a recorder's wrapper around one."""
    match value:
        case {"messages": list()} | {"input": _} | {"contents": list()}:
            return True
        case {"choices": _} | {"output": _} | {"type": "message"} | {"candidates": list()}:
            return True
    return False


def protocol_of(request: Json, response: Json) -> Protocol:
    """Guesses the protocol of a request that was logged without its URL."""
    if GEMINI.history in request:
        return GEMINI
    if response.get("content") is not None:
        return ANTHROPIC
    return CHAT if request.get(CHAT.history) else RESPONSES


def whole(response: Json | list[Json]) -> Json:
    """Returns a response's body. Joins a stream's events into the body of an unstreamed call."""
    if isinstance(response, dict):
        return response
    return next(filter(None, (protocol.assembled(response) for protocol in PROTOCOLS)), {})


def reply_in(body: Json, request: Request | None = None) -> Reply | None:
    """Parses a response of any protocol. Returns None if it holds no reply, as with an error."""
    try:
        return next(filter(None, (protocol.reply(body, request) for protocol in PROTOCOLS)), None)
    except msgspec.ValidationError as error:
        raise WireError(f"the response's usage is malformed: {error}") from error


def billing_in(usage: Any, model: str) -> Billing:
    """Reads the usage of an Anthropic or OpenAI response. Raises `msgspec.ValidationError` if malformed."""
    match usage:
        case {"prompt_tokens": _} | {"input_tokens_details": _}:
            return Billing(model, msgspec.convert(usage, OpenAIUsage, strict=False).normalised())
        case {"input_tokens": _}:
            return msgspec.convert(usage, AnthropicUsage, strict=False).billing(model)
    return Billing(model)


def read_reply(response: Any, request: Request | None = None) -> Reply:
    """Parses a body, a stream's events, the bytes of either, an SDK's object, a message or text."""
    if isinstance(response, Reply):
        return response
    value = None
    if isinstance(response, bytes):
        value = decoded(response.decode("utf-8-sig", errors="replace"))
        value = events_in(response) if isinstance(value, str) else value
    else:
        with suppress(TypeError):
            value = plain_copy({"content": response} if isinstance(response, str) else response)
    if isinstance(value, list) and all(isinstance(event, dict) for event in value):
        value = whole(value)
    if isinstance(value, dict):
        if CHAT.is_message(value):
            value = {"choices": [{"message": value}]}
        if reply := reply_in(value, request):
            return reply
    raise WireError(f"Expected a model's response or its text, not {type(response).__name__}.")
