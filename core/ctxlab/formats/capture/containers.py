"""Takes request and response bodies out of whatever recorded them. Headers are never looked at."""

import base64
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxlab.formats.compression import GZIP, ZSTANDARD, decompressed
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.report import Place
from ctxlab.json_text import decoded
from ctxlab.labels import labels_from
from ctxlab.model import Count, Dollars
from ctxlab.wire.blocks import as_text, seconds_of
from ctxlab.wire.openai.responses import socket_exchanges
from ctxlab.wire.openai.usage import dollars, tier_of
from ctxlab.wire.parsing import mapping
from ctxlab.wire.protocols import OTHER_PATHS, PROTOCOLS, is_body
from ctxlab.wire.sse import events_in

REQUEST_KEYS = ("model", "system", "instructions", "tools", "messages", "input", "previous_response_id")
HISTORY_KEYS = {"previous_response_id", *(protocol.history for protocol in PROTOCOLS)}
MAX_UNPACKED_BODY = 256 << 20
DEFLATE = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS


class CapturedExchange(Struct, omit_defaults=True):
    """One call, as it is kept."""

    request: Raw
    response: dict[str, Any] | list[dict[str, Any]]
    """The body, or the events of a stream."""
    time: float | None = None
    limit: Count | None = None
    on_the_wire: bool = False
    """Recorded from HTTP traffic, and not by a library that logs each call by itself."""
    cost: Dollars | None = None
    """As the library that logged the call states it."""
    labels: dict[str, str] = {}
    """From the log's entry. A request that was recorded on the wire holds its own."""


def is_capture(value: Any) -> bool:
    match value:
        case {"request": dict(), "response": _} | {"log": {"entries": list()}}:
            return True
        case {"interactions": [first, *_]} | {"data": [first, *_]}:
            return is_capture(first)
        case {"messages": list(), "choices": list()}:
            return True
        case {"messages": list(), "response": dict()} | {"input": _, "response": {"output": list()}}:
            return True
    return False


def exchanges_in(value: Any, place: Place) -> Iterator[CapturedExchange]:
    match value:
        case {"log": {"entries": list(items)}} | {"interactions": list(items)} | {"data": list(items)}:
            for item in items:
                yield from exchanges_in(item, place)
        case {"request": dict(request)}:
            yield from _recorded(value, request, place)
        case {"messages": list(), "choices": list()}:
            response = {key: value.get(key) for key in ("id", "created", "model", "choices", "usage")}
            tier = {"service_tier": value["service_tier"]} if tier_of(value.get("service_tier")) else {}
            yield _logged(value, response | tier)
        case {"messages": _, "response": dict(response)} | {"input": _, "response": dict(response)}:
            yield _logged(value, response)
        case {"messages": list()}:
            pass  # The call failed.
        case dict():
            place.report.unknown(value.get("type", "record without a request"))
        case _:
            place.skip("not a request with its response")


def _logged(log: dict[str, Any], response: dict[str, Any]) -> CapturedExchange:
    """Reads a LiteLLM log or a stored completion, which has the request's fields beside the response."""
    layers = log, mapping(log.get("kwargs")), mapping(log.get("model_parameters"))
    request = {key: layer[key] for layer in reversed(layers) for key in REQUEST_KEYS if layer.get(key)}
    time = seconds_of(log.get("startTime"), log.get("timestamp"))
    if time and isinstance(latency := log.get("latency_sec"), int | float) and 0 < latency < time:
        time -= latency
    limit = log.get("context_window")
    # LiteLLM logs 0 for a model that it has no price for.
    cost = dollars(log.get("response_cost") or log.get("cost")) or None
    limit = limit if isinstance(limit, int) else None
    return _exchange(request, response, time=time, limit=limit, cost=cost, labels=labels_of(log))


def labels_of(entry: dict[str, Any]) -> dict[str, str]:
    """Returns what the caller said about a request, a stored completion or a LiteLLM call."""
    metadata = mapping(entry.get("metadata"))
    if any(key.startswith("user_api_key") for key in metadata):  # LiteLLM's own records, around the caller's
        metadata = mapping(metadata.get("requester_metadata"))
    user = entry.get("user") or entry.get("end_user")
    return labels_from(without_secrets(metadata), user=user, tags=entry.get("request_tags"))


def _recorded(record: dict[str, Any], request: dict[str, Any], place: Place) -> Iterator[CapturedExchange]:
    address = as_text(request.get("url") or request.get("uri") or request.get("path")).partition("?")[0]
    if address.endswith(OTHER_PATHS) or not isinstance(response := record.get("response"), dict):
        return
    if _failed(response):
        return
    if isinstance(sent := request.get("ws_events"), list):
        for body, events in socket_exchanges(sent, response.get("ws_events")):
            yield _exchange(body, events, on_the_wire=True)
        return
    asked, answered = _body(request), _body(response)
    if not (isinstance(asked, dict) and asked.keys() & HISTORY_KEYS):
        if request.get("method", "POST") == "POST" and address.endswith(("/messages", "/completions")):
            place.skip("the request's body is missing or is not JSON")
        else:
            place.report.unknown("request that is no model call")
    elif not isinstance(answered, dict | list):
        place.skip("the response's body is missing, or is neither JSON nor an event stream")
    else:
        time = seconds_of(request.get("timestamp"), record.get("startedDateTime"), record.get("timestamp"))
        yield _exchange(asked, answered, time=time, on_the_wire=True)


def _exchange(request: dict[str, Any], response: Any, **facts: Any) -> CapturedExchange:
    return CapturedExchange(
        Raw(msgspec.json.encode(without_secrets(request))), without_secrets(response), **facts
    )


def _failed(response: dict[str, Any]) -> bool:
    match response:
        case {"status_code": int(status)} | {"status": int(status)} | {"status": {"code": int(status)}}:
            return status >= 400 or status == 0
    return False


def _body(side: dict[str, Any]) -> Any:
    if is_body(side):
        return side
    match side:
        case {"parsed_body": dict(body)}:
            return body
        case {"body": {"string": str(text)}} | {"postData": {"text": str(text)}}:
            return _from_text(text)
        case {"body": dict(body)}:
            return body
        case {"sse_events": [_, *_] as events} | {"events": [_, *_] as events}:
            bodies = (decoded(event.get("data", event)) for event in events if isinstance(event, dict))
            return [body for body in bodies if isinstance(body, dict)]
        case {"body": str(text)} | {"body_raw": str(text)} | {"content": {"text": str(text)}}:
            return _from_text(text)
        case {"content": str(text)}:
            return _from_text(text)
    return None


def _from_text(text: str) -> Any:
    """Parses JSON or an event stream. HAR files and cassettes may hold either encoded and compressed."""
    with suppress(ValueError, TypeError, OSError, EOFError, zlib.error):
        text = _decompressed(_bytes_of(text)).decode(errors="replace")
    if isinstance(body := decoded(text), list):  # Gemini's stream, unless events were asked for
        return [event for event in body if isinstance(event, dict)] or None
    return body if isinstance(body, dict) else events_in(text.encode()) or None


def _bytes_of(text: str) -> bytes:
    """Decodes base64, or Polly.JS's JSON array of base64 or hex chunks."""
    chunks = decoded(text) if text.startswith("[") else None
    if not isinstance(chunks, list):
        return base64.b64decode(text, validate=True)
    try:
        return bytes.fromhex("".join(chunks))
    except ValueError:
        return b"".join(base64.b64decode(chunk, validate=True) for chunk in chunks)


def _decompressed(data: bytes) -> bytes:
    if data.startswith(ZSTANDARD):
        return decompressed(io.BufferedReader(io.BytesIO(data))).read(MAX_UNPACKED_BODY)
    if data.startswith((GZIP, *DEFLATE)):
        return zlib.decompressobj(wbits=GZIP_OR_DEFLATE).decompress(data, MAX_UNPACKED_BODY)
    return data
