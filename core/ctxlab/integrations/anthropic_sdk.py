"""Records every Messages call that an Anthropic client makes, as a native log.

It reads the bodies alone, never a header or an address, so no key can reach the log.
"""

import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, TypeVar

from anthropic import (
    Anthropic,
    APIRequest,
    APIResponse,
    AsyncAnthropic,
    AsyncAPIResponse,
    AsyncCallNext,
    CallNext,
    Middleware,
)

from ctxlab.json_text import parse_json
from ctxlab.runtime.call import call_of
from ctxlab.runtime.log import Log, log_errors
from ctxlab.runtime.recorder import Recorder
from ctxlab.wire.protocols import ANTHROPIC, read_reply

C = TypeVar("C", Anthropic, AsyncAnthropic)


def record(client: C, log: str | Path) -> C:
    """A client like this one that also writes to `log`, a file or a folder. A failure is only logged."""
    return client.with_middleware(RecordingMiddleware(log))


class RecordingMiddleware(Middleware):
    def __init__(self, log: str | Path) -> None:
        self._recorder = Recorder(Log(log, tracked=True))

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        started = time.time()
        response = call_next(request)
        self._listen(request, response.http_response, started)
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        started = time.time()
        response = await call_next(request)
        self._listen(request, response.http_response, started)
        return response

    def _listen(self, request: APIRequest, response: Any, started: float) -> None:
        with log_errors():
            if request.path.endswith("/v1/messages") and response.is_success:
                tap = _Tap(self._recorder, response.request.content, started)
                if response.is_stream_consumed:
                    tap.chunks.append(response.content)
                    tap.finish()
                else:
                    tap.attach(response)


class _Tap:
    """Copies a body as the caller reads it. A stream that ends early is recorded as far as it got."""

    def __init__(self, recorder: Recorder, request: bytes, started: float) -> None:
        self.chunks: list[bytes] = []
        self._recorder, self._request, self._started = recorder, request, started
        self._is_finished = False

    def attach(self, response: Any) -> None:
        read, aread, close, aclose = (
            response.iter_bytes,
            response.aiter_bytes,
            response.close,
            response.aclose,
        )

        def iter_bytes(*args: Any, **options: Any) -> Iterator[bytes]:
            try:
                for chunk in read(*args, **options):
                    self.chunks.append(chunk)
                    yield chunk
            finally:
                self.finish()

        async def aiter_bytes(*args: Any, **options: Any) -> AsyncIterator[bytes]:
            try:
                async for chunk in aread(*args, **options):
                    self.chunks.append(chunk)
                    yield chunk
            finally:
                self.finish()

        def closing() -> None:
            self.finish()
            close()

        async def aclosing() -> None:
            self.finish()
            await aclose()

        response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes
        if "event-stream" in response.headers.get("content-type", ""):
            # An abandoned generator runs its `finally` only when it is collected.
            response.close, response.aclose = closing, aclosing

    def finish(self) -> None:
        if self._is_finished:
            return
        self._is_finished = True
        with log_errors():
            request = ANTHROPIC.request(parse_json(self._request.decode()))
            reply = read_reply(b"".join(self.chunks), request)
            self._recorder.record(call_of(request, reply, self._request, self._started))
