"""Records every Messages call that an Anthropic client makes, as a native log.

It reads the bodies alone, never a header or an address, so no key can reach the log.
"""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import httpx2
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
    """Returns a copy of the client that records its calls to a file or folder. Failures are only logged."""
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

    def _listen(self, request: APIRequest, response: httpx2.Response, started: float) -> None:
        with log_errors():
            if request.path.endswith("/v1/messages") and response.is_success:
                record = partial(self._record, response.request.content, started)
                if response.is_stream_consumed:
                    record(response.content)
                else:
                    response.stream = _CopyingStream(response, record)

    def _record(self, sent: bytes, started: float, received: bytes) -> None:
        request = ANTHROPIC.request(parse_json(sent.decode()))
        self._recorder.record(call_of(request, read_reply(received, request), sent, started))


class _CopyingStream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Copies a body as the caller reads it. When it is closed, early or not, `record` gets what was read."""

    def __init__(self, response: httpx2.Response, record: Callable[[bytes], None]) -> None:
        self._stream: Any = response.stream
        self._headers, self._record = response.headers, record
        self._chunks: list[bytes] = []

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._chunks.append(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._chunks.append(chunk)
            yield chunk

    def close(self) -> None:
        self._finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._finish()
        await self._stream.aclose()

    def _finish(self) -> None:
        with log_errors():
            copy, body = httpx2.Response(200, headers=self._headers, content=iter(self._chunks)), bytearray()
            with suppress(httpx2.DecodingError):  # a compressed body that ended early
                for piece in copy.iter_bytes():
                    body += piece
            if body:
                self._record(bytes(body))
