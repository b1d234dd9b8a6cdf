"""Records the model calls among an SDK's HTTP responses, without changing what the caller reads.

Only bodies are recorded, never a header or an address, so no key can reach the log.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from httpx2 import Response

from ctxlab.json_text import parse_json
from ctxlab.runtime.call import call_of
from ctxlab.runtime.log import Log, log_errors
from ctxlab.runtime.recorder import Recorder
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.types import Protocol


class Listener:
    """Records the responses that it is shown to one log."""

    def __init__(self, log: str | Path) -> None:
        self._recorder = Recorder(Log(log, tracked=True))

    def listen(self, protocol: Protocol | None, response: Response, started: float) -> None:
        """Records a call now, or when its stream is closed. A `protocol` of None means no model call."""
        with log_errors():
            if protocol and response.request.method == "POST" and response.is_success:
                record = partial(self._record, protocol, response.request.content, response.url.path, started)
                if response.is_stream_consumed:
                    record(response.content)
                else:
                    response.stream = _stream_class(type(response).__module__)(response, record)

    def _record(self, protocol: Protocol, sent: bytes, path: str, started: float, received: bytes) -> None:
        request = protocol.request(parse_json(sent.decode()), path)
        self._recorder.record(call_of(request, read_reply(received, request), sent, started))


@cache
def _stream_class(library: str) -> Any:
    """Returns `_Copying` as a stream of httpx or httpx2. A response accepts only its own library's."""
    http = import_module(library)
    return type("CopyingStream", (_Copying, http.SyncByteStream, http.AsyncByteStream), {"http": http})


class _Copying:
    """Copies a body as the caller reads it. When it is closed, early or not, `record` gets what was read."""

    http: Any

    def __init__(self, response: Response, record: Callable[[bytes], None]) -> None:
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
            copy = self.http.Response(200, headers=self._headers, content=iter(self._chunks))
            body = bytearray()
            with suppress(self.http.DecodingError):  # a compressed body that ended early
                for piece in copy.iter_bytes():
                    body += piece
            if body:
                self._record(bytes(body))
