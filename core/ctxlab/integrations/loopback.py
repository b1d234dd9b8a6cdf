"""An HTTP server for programs on this machine, which the proxy and the collector share."""

import asyncio
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

from aiohttp import web
from yarl import URL

from ctxlab.errors import CtxlabError
from ctxlab.hosts import HOST

T = TypeVar("T")
Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
OWN_NAMES = (HOST, "localhost", "::1")
"""The host names under which a program on this machine addresses our ports."""
SHUTDOWN_SECONDS = 2
MAX_HEADER_BYTES = 65_536
# The server's own messages quote malformed requests, headers included.
_silent = logging.Logger("ctxlab.http", logging.CRITICAL + 1)


class LoopbackServer:
    """A context manager that serves ports on an event loop in a thread of its own.

    On leaving, it waits for the work that handlers gave to its `workers` threads.
    """

    def __init__(self, workers: int) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(workers))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._runners: list[web.ServerRunner] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._wait_for(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def serve(self, handler: Handler, port: int = 0) -> URL:
        """Opens a port, by default any free one, and returns its origin."""
        try:
            listener = socket.create_server((HOST, port))
        except OSError:
            raise CtxlabError(f"Port {port} is not free. Choose another with --port.") from None
        self._wait_for(self._serve(listener, handler))
        return URL.build(scheme="http", host=HOST, port=listener.getsockname()[1])

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _serve(self, listener: socket.socket, handler: Handler) -> None:
        server = web.Server(
            handler,
            handler_cancellation=True,  # a client that hangs up stops the model too
            auto_decompress=False,
            access_log=None,
            logger=_silent,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        self._runners.append(runner)

    async def _stop(self) -> None:
        for runner in self._runners:
            await runner.cleanup()
        await self._loop.shutdown_default_executor()


def is_local(request: web.BaseRequest) -> bool:
    """Whether `Host` and `Origin` name this machine. A web page's request gives itself away by one."""
    with suppress(ValueError):
        origin = request.headers.get("origin", "http://localhost")
        return URL(f"http://{request.host}").host in OWN_NAMES and URL(origin).host in OWN_NAMES
    return False


async def invite_body(request: web.BaseRequest) -> None:
    """Answers a client that waits for leave to send its body."""
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or the server takes the response to have begun


async def read_body(request: web.BaseRequest, limit: int) -> bytes | None:
    """Returns the body, or None if it has more than `limit` bytes."""
    if (request.content_length or 0) > limit:
        return None
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            return None
    return b"".join(chunks)
