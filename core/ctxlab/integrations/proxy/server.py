"""Runs the proxy's ports on an event loop in a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from yarl import URL

from ctxlab.errors import CtxlabError
from ctxlab.integrations.proxy.relay import Relay
from ctxlab.integrations.proxy.sessions import Sessions
from ctxlab.integrations.proxy.upstream import LOOPBACK

T = TypeVar("T")
HOST = "127.0.0.1"
CONNECT_SECONDS = 30
"""The only time-out. How long a model may take is for the client to say."""
SHUTDOWN_SECONDS = 2
MAX_HEADER_BYTES = 65_536
WORKERS = 64
"""Threads that edit and record. One that waits for a summary must not hold up other conversations."""
# The server's own messages quote malformed requests, headers included.
_silent = logging.Logger("ctxlab.proxy.http", logging.CRITICAL + 1)


class Proxy:
    """A context manager. Each port that it listens on leads to one upstream."""

    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(WORKERS))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._ports: list[tuple[web.ServerRunner, ClientSession]] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._wait_for(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def listen(self, upstream: URL | None, port: int = 0) -> URL:
        """Opens a port, by default any free one, and returns its origin."""
        if upstream and upstream.host in LOOPBACK and upstream.port == port:
            raise CtxlabError("The upstream is the proxy's own address. Give the provider's or a gateway's.")
        try:
            listener = socket.create_server((HOST, port))
        except OSError:
            raise CtxlabError(f"Port {port} is not free. Choose another with --port.") from None
        self._wait_for(self._serve(listener, upstream))
        return URL.build(scheme="http", host=HOST, port=listener.getsockname()[1])

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _serve(self, listener: socket.socket, upstream: URL | None) -> None:
        client = ClientSession(
            connector=TCPConnector(limit=0),
            timeout=ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            max_field_size=MAX_HEADER_BYTES,
        )
        server = web.Server(
            Relay(self.sessions, client, upstream),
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
        self._ports.append((runner, client))

    async def _stop(self) -> None:
        for runner, client in self._ports:
            await runner.cleanup()
            await client.close()
        await self._loop.shutdown_default_executor()
