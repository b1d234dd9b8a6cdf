"""A scripted model on 127.0.0.1 that saves every request and bills it as a provider would."""

import hashlib
import json
import threading
import time
import uuid
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import msgspec
import zstandard

from tests.clients.apis import anthropic, chat, gemini, openai
from tests.clients.rules import Rules
from tests.clients.wire import FRAMING_TOKENS, PORT, Bill, Reply, Request, as_json, count_tokens
from tests.live.request_rules import Invalid

APIS = {"/messages": anthropic, "/responses": openai, "/chat/completions": chat, "/models/": gemini}


class PromptCache:
    """Prefixes of earlier prompts, by model. An entry never expires: a run lasts seconds."""

    def __init__(self):
        self._prefixes = set()

    def bill(self, api, model, parts):
        digest, total, prefixes = hashlib.sha256(model.encode()), 0, []
        for part in parts:
            digest.update(part.text.encode())
            total += part.tokens
            if total >= api.MIN_CACHED_TOKENS:
                prefixes.append((digest.digest(), total, part.cache_ttl))
        stored = [prefix for prefix in prefixes if prefix[2] or api.CACHES_AUTOMATICALLY]
        cached = max((size for _, size, _ in stored), default=0)
        read = max((size for key, size, _ in prefixes if key in self._prefixes and size <= cached), default=0)
        hourly = max([read, *(size for _, size, ttl in stored if ttl == "1h")])
        self._prefixes.update(key for key, _, _ in stored)
        written = 0 if api is gemini else cached - read  # Gemini bills no writes
        return Bill(total - read - written, written, read, cache_write_1h=hourly - read)


class Model(ThreadingHTTPServer):
    """Answers each request with the next reply of its role's script, and appends it to `saved`."""

    def __init__(self, client, script, saved, pause=0.0, is_strict=False, port=PORT):
        super().__init__(("127.0.0.1", port), _Handler)
        self._client, self._saved, self._pause = client, saved, pause
        self._rules = Rules() if is_strict else None
        self._script = {role: deque(replies) for role, replies in script.items()}
        self._cache, self._numbers, self._lock = PromptCache(), count(1), threading.Lock()

    def answer(self, request):
        """A JSON value, a list of events, or None for a path that no API has."""
        api = next((api for path, api in APIS.items() if path in request.path), None)
        with self._lock:
            request.number = next(self._numbers)
            answer = self._answer(api, request) if api and request.body else None
            with self._saved.open("ab") as file:
                file.write(msgspec.json.encode(request) + b"\n")
        time.sleep(self._pause)
        if request.reply and request.reply.waits_for:
            while not self._saved.with_name(request.reply.waits_for).exists():
                time.sleep(0.05)
        return answer

    def _answer(self, api, request):
        request.model, request.parts = api.model(request), api.parts(request.body)
        if "count_tokens" in request.path or "countTokens" in request.path:
            return api.token_count(sum(part.tokens for part in request.parts))
        try:
            if self._rules:
                self._rules.check(api, request)
        except Invalid as error:
            request.refusal = str(error)
            return {"type": "error", "error": {"type": "invalid_request_error", "message": request.refusal}}
        request.role = self._client.role(request)
        replies = self._script.get(request.role)
        reply = request.reply = replies.popleft() if replies else self._client.unscripted(request)
        if self._rules:
            self._rules.sign(request)
        bill = request.bill = self._cache.bill(api, request.model, request.parts)
        bill.reasoning = count_tokens(reply.thinking)
        bill.output = bill.reasoning + _visible_tokens(reply)
        return api.response(request, uuid.uuid4().hex[:22])


def _visible_tokens(reply: Reply):
    calls = [call.tool + as_json(call.arguments) for call in reply.calls]
    return sum(FRAMING_TOKENS + count_tokens(text) for text in [reply.text, *calls] if text)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.answer(self._request({}))
        # 426 makes Codex fall back from a WebSocket to HTTP.
        self._send(426 if self.headers["upgrade"] else 404, "text/plain", "")

    do_HEAD = do_GET

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if self.headers["content-encoding"] == "zstd":
            raw = zstandard.ZstdDecompressor().decompressobj().decompress(raw)
        answer = self.server.answer(self._request(json.loads(raw)))
        if answer is None:
            self._send(404, "text/plain", "")
        elif isinstance(answer, list):
            self._send(200, "text/event-stream", "".join(map(_event, answer)))
        else:
            self._send(400 if "error" in answer else 200, "application/json", json.dumps(answer))

    def _request(self, body):
        return Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)

    def _send(self, status, content_type, text):
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(data)))
        self.send_header("request-id", f"req_{uuid.uuid4().hex[:24]}")
        self.end_headers()
        self.wfile.write(data)


def _event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
