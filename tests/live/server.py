"""A stand-in for the Messages API on 127.0.0.1, for the real SDK to talk to.

    with Server() as server:
        server.script("Hello.", [thinking("Hm."), tool_use("read", path="a")], Fault.RATE_LIMIT)
        server.client().messages.create(...)

Scripted answers are used in turn, and after them `server.answer`. An answer is a text, a list of content
blocks, a `Fault`, or a function from the request's body to one of those.
"""

import copy
import enum
import hashlib
import json
import math
import select
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import anthropic

from tests.live.request_rules import Invalid, Signatures, as_parts, canonical, check, positions, require

API_KEY = "dummy-key-for-tests"
MODELS = ("claude-sonnet-5-5", "claude-opus-5-5", "claude-sonnet-4-6", "claude-haiku-4-5")
IMAGE_TOKENS = 1000
TOOL_PROMPT_TOKENS = 354
LOOKBACK = 20
PARTIAL_ANSWER = "The first part of an ans"


class Fault(enum.Enum):
    RATE_LIMIT = enum.auto()
    OVERLOAD = enum.auto()
    TIMEOUT = enum.auto()  # never answers, so give the client a short timeout
    PINGS = enum.auto()  # some text, and then pings for ever
    HANG_UP = enum.auto()  # reads the request, and closes the connection without a word
    SCHEMA = enum.auto()  # the answer does not match a strict schema
    PAUSE = enum.auto()
    OVERFLOW = enum.auto()  # the prompt is refused as too long
    WINDOW_EXCEEDED = enum.auto()  # the window fills up during the answer
    REFUSAL = enum.auto()
    CUT_OFF = enum.auto()
    BROKEN_STREAM = enum.auto()  # the connection drops after some text
    STREAM_ERROR = enum.auto()  # an error event follows some text


ERRORS = {
    Fault.RATE_LIMIT: (429, "rate_limit_error", "This request would exceed your rate limit."),
    Fault.OVERLOAD: (529, "overloaded_error", "Overloaded"),
    Fault.OVERFLOW: (400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum"),
}
STOP_REASONS = {
    Fault.REFUSAL: "refusal",
    Fault.CUT_OFF: "max_tokens",
    Fault.SCHEMA: "schema_enforcement_failed",
    Fault.PAUSE: "pause_turn",
    Fault.WINDOW_EXCEEDED: "model_context_window_exceeded",
}


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": words, "signature": ""}


def redacted_thinking():
    return {"type": "redacted_thinking", "data": ""}


def tool_use(tool, /, **arguments):
    return {"type": "tool_use", "id": "", "name": tool, "input": arguments}


@dataclass
class Received:
    path: str
    body: dict
    headers: dict
    error: str = ""
    """Why the request was invalid. An injected fault is no error."""
    usage: dict = field(default_factory=dict)


class Server:
    def __init__(self, answer="Done.", window=1_000_000, characters_per_token=3.0, cache_minimum=512):
        self.answer, self.window, self.cache_minimum = answer, window, cache_minimum
        self.characters_per_token = characters_per_token
        self.most_bytes = 32_000_000
        self.requests: list[Received] = []
        self.hanging, self.abandoned = threading.Event(), threading.Event()
        """Set once an answer hangs, and once its client has closed the connection."""
        self._script, self._cache, self._signatures, self._ids = deque(), set(), Signatures(), count(1)
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.api = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def client(self, **options):
        return anthropic.Anthropic(**self._options() | options)

    def async_client(self, **options):
        return anthropic.AsyncAnthropic(**self._options() | options)

    def script(self, *answers):
        self._script.extend(answers)

    @property
    def bodies(self):
        """Of the requests for a message, in order."""
        return [request.body for request in self.requests if request.path == "/v1/messages"]

    def count(self, body):
        return TOOL_PROMPT_TOKENS * bool(body.get("tools")) + sum(
            self._tokens(it) for _, it in positions(body)
        )

    def _options(self):
        return {"base_url": self.url, "api_key": API_KEY, "max_retries": 0, "timeout": 20}

    def _tokens(self, part):
        if part.get("type") in ("image", "document"):
            return IMAGE_TOKENS
        if part.get("type") == "tool_result":
            return 10 + sum(map(self._tokens, as_parts(part.get("content"))))
        words = part.get("text") or part.get("thinking") or canonical("", part)
        return 2 + math.ceil(len(words) / self.characters_per_token)

    def _respond(self, request):
        """A fault, or None; and the body of the response, unless the fault leaves none."""
        body = request.body
        check(body, self._signatures)
        if request.path.endswith("/count_tokens"):
            require("max_tokens" not in body, "max_tokens: Extra inputs are not permitted")
            return None, {"input_tokens": self.count(body)}
        require(body.get("max_tokens", 0) >= 1, "max_tokens: Field required")
        tokens = self.count(body)
        require(tokens <= self.window, f"prompt is too long: {tokens} tokens > {self.window} maximum")
        answer = self._script.popleft() if self._script else self.answer
        answer = answer(body) if callable(answer) else answer
        fault = answer if isinstance(answer, Fault) else None
        if fault in (*ERRORS, Fault.TIMEOUT, Fault.HANG_UP):
            return fault, None
        scripted = [] if fault is Fault.REFUSAL else PARTIAL_ANSWER if fault else answer
        content = copy.deepcopy(as_parts(scripted))
        calls = [part for part in content if part["type"] == "tool_use"]
        for call in calls:
            call["id"] = call["id"] or f"toolu_{next(self._ids):04}"
        self._signatures.sign(body, content)
        request.usage = self._prompt_usage(body) | {"output_tokens": sum(map(self._tokens, content))}
        return fault, {
            "id": f"msg_{self._http.server_port}_{next(self._ids):04}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": STOP_REASONS.get(fault, "tool_use" if calls else "end_turn"),
            "stop_sequence": None,
            "usage": request.usage,
        }

    def _prompt_usage(self, body):
        """Entries exist only at earlier breakpoints, are found by looking back, and never expire."""
        digest, prefixes, marks = hashlib.sha256(body["model"].encode()), [], {}
        total = TOOL_PROMPT_TOKENS * bool(body.get("tools"))
        for role, part in positions(body):
            digest.update(canonical(role, part))
            total += self._tokens(part)
            prefixes.append((digest.hexdigest(), total))
            if part.get("cache_control"):
                marks[len(prefixes)] = part["cache_control"]
        if body.get("cache_control"):
            marks[len(prefixes)] = body["cache_control"]
        marks = {end: it for end, it in marks.items() if prefixes[end - 1][1] >= self.cache_minimum}
        searched = [prefix for end in marks for prefix in prefixes[max(0, end - LOOKBACK) : end]]
        read = max((size for key, size in searched if key in self._cache), default=0)
        cached = max([read, *(prefixes[end - 1][1] for end in marks)])
        hourly = max([read, *(prefixes[end - 1][1] for end, it in marks.items() if it.get("ttl") == "1h")])
        self._cache.update(prefixes[end - 1][0] for end in marks)
        return {
            "input_tokens": total - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {
                "ephemeral_1h_input_tokens": hourly - read,
                "ephemeral_5m_input_tokens": cached - hourly,
            },
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        api, path = self.server.api, self.path.partition("?")[0]
        api.requests.append(Received(path, {}, dict(self.headers)))
        facts = {"type": "model", "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
        models = [facts | {"id": it, "display_name": it, "max_input_tokens": api.window} for it in MODELS]
        pages = {f"/v1/models/{model['id']}": model for model in models}
        pages["/v1/models"] = {
            "data": models,
            "has_more": False,
            "first_id": MODELS[0],
            "last_id": MODELS[-1],
        }
        if self._is_admitted(path in pages):
            self._send(200, pages[path])

    def do_POST(self):
        api, raw = self.server.api, self.rfile.read(int(self.headers["content-length"]))
        request = Received(self.path.partition("?")[0], json.loads(raw), dict(self.headers))
        api.requests.append(request)
        if not self._is_admitted(request.path in ("/v1/messages", "/v1/messages/count_tokens")):
            return
        if len(raw) > api.most_bytes:
            request.error = "Request exceeds the maximum size"
            self._fail(413, "request_too_large", request.error)
            return
        try:
            with api._lock:
                fault, message = api._respond(request)
        except Invalid as error:
            request.error = str(error)
            self._fail(400, "invalid_request_error", request.error)
        else:
            self._deliver(fault, message, request.body.get("stream"))

    def _is_admitted(self, exists):
        has_key = self.headers["authorization"] == f"Bearer {API_KEY}"
        if not has_key:
            self._fail(401, "authentication_error", "invalid API key")
        elif not exists:
            self._fail(404, "not_found_error", "Not found")
        return has_key and exists

    def _deliver(self, fault, message, streams):
        if fault is Fault.TIMEOUT:
            self._hang()
        elif fault is Fault.HANG_UP:
            self.close_connection = True
        elif fault is Fault.PINGS:
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(_stream(list(_events(message))[:-3]))
            self._hang(_stream([{"type": "ping"}]))
        elif fault in ERRORS:
            self._fail(*ERRORS[fault])
        elif streams:
            events = list(_events(message))
            if fault in (Fault.BROKEN_STREAM, Fault.STREAM_ERROR):
                events = events[:-3] + [_error("overloaded_error", "Overloaded")] * (
                    fault is Fault.STREAM_ERROR
                )
            self._write(200, "text/event-stream", _stream(events), fault is Fault.BROKEN_STREAM)
        elif fault is Fault.STREAM_ERROR:
            self._fail(*ERRORS[Fault.OVERLOAD])
        else:
            self._write(200, "application/json", json.dumps(message).encode(), fault is Fault.BROKEN_STREAM)

    def _hang(self, ping=b""):
        api, self.close_connection = self.server.api, True
        api.hanging.set()
        with suppress(ConnectionError):
            while not select.select([self.connection], [], [], 0.05)[0]:
                if api._closing.is_set():
                    return
                self.wfile.write(ping)
        api.abandoned.set()

    def _fail(self, status, kind, message):
        self._send(status, _error(kind, message))

    def _send(self, status, value):
        self._write(status, "application/json", json.dumps(value).encode())

    def _write(self, status, content_type, data, breaks=False):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(data) + breaks))  # a byte that never comes
        if status in (429, 529):
            self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = breaks


def _stream(events):
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events).encode()


def _error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def _events(message):
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, part in enumerate(message["content"]):
        start, deltas = _deltas(part)
        yield {"type": "content_block_start", "index": index, "content_block": part | start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _deltas(part):
    def pieces(kind, key, whole):
        return [{"type": kind, key: whole[at : at + 16]} for at in range(0, len(whole), 16)]

    match part["type"]:
        case "text":
            return {"text": ""}, pieces("text_delta", "text", part["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": part["signature"]}
            return thinking(""), [*pieces("thinking_delta", "thinking", part["thinking"]), signature]
        case "tool_use":
            return {"input": {}}, pieces("input_json_delta", "partial_json", json.dumps(part["input"]))
    return {}, []
