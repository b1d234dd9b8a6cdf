"""Runs the proxy's ports."""

from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector
from yarl import URL

from ctxlab.errors import CtxlabError
from ctxlab.integrations.loopback import MAX_HEADER_BYTES, OWN_NAMES, LoopbackServer
from ctxlab.integrations.proxy.relay import Relay
from ctxlab.integrations.recordings.sessions import Sessions

CONNECT_SECONDS = 30
"""The only time-out. How long a model may take is for the client to say."""
WORKERS = 64
"""Threads that edit and record. One that waits for a summary must not hold up other conversations."""


class Proxy(LoopbackServer):
    """The proxy's server, as a context manager. Each port that it listens on leads to one upstream."""

    def __init__(self, sessions: Sessions) -> None:
        super().__init__(WORKERS)
        self.sessions = sessions
        self._clients: list[ClientSession] = []

    def listen(self, upstream: URL | None, port: int = 0) -> URL:
        """Opens a port, by default any free one, and returns its origin."""
        if upstream and upstream.host in OWN_NAMES and upstream.port == port:
            raise CtxlabError("The upstream is the proxy's own address. Give the provider's or a gateway's.")
        return self.serve(Relay(self.sessions, self._wait_for(self._new_client()), upstream), port)

    async def _new_client(self) -> ClientSession:
        client = ClientSession(
            connector=TCPConnector(limit=0),
            timeout=ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            max_field_size=MAX_HEADER_BYTES,
        )
        self._clients.append(client)
        return client

    async def _stop(self) -> None:
        await super()._stop()
        for client in self._clients:
            await client.close()
