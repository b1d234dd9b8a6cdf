"""Passes HTTP requests to the upstream and its answers back, and shows model calls to an `Exchange`."""

import asyncio
from collections.abc import Mapping
from functools import cache

from aiohttp import ClientError, ClientResponse, ClientSession, StreamReader, web
from multidict import CIMultiDict
from yarl import URL

from ctxlab.integrations.bodies import MAX_BODY_BYTES
from ctxlab.integrations.loopback import invite_body, is_local, read_body
from ctxlab.integrations.proxy.exchange import Exchange
from ctxlab.integrations.proxy.upstream import environment_proxy, provider_origin
from ctxlab.integrations.recordings.session_call import INVALID_REQUEST
from ctxlab.integrations.recordings.sessions import Sessions
from ctxlab.wire.protocols import counted_protocol, protocol_at

HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "expect", "host"),
)


class Relay:
    """The handler of one listening port. Without an `upstream`, each provider's requests go to its API."""

    def __init__(self, sessions: Sessions, client: ClientSession, upstream: URL | None) -> None:
        self._sessions, self._client, self._upstream = sessions, client, upstream
        self._forward_proxy = cache(environment_proxy)

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        origin = self._upstream or provider_origin(request.path, request.headers)
        if not is_local(request):
            return _error(403, "ctxlab's proxy serves programs on this machine, by a loopback name.")
        if request.headers.get("upgrade", "").lower() == "websocket":
            return _error(426, "ctxlab's proxy does not carry WebSockets. Use HTTP.")  # Codex then does
        if not origin:
            return _error(404, "ctxlab's proxy cannot tell which provider this is for. Give it --upstream.")
        if not (target := request.rel_url.raw_path_qs).startswith("/"):  # or it would run on from the host
            return _error(400, "ctxlab's proxy relays requests for a path.")
        url = URL(f"{origin}{target}", encoded=True)
        await invite_body(request)
        try:
            if request.method == "POST" and (protocol_at(request.path) or counted_protocol(request.path)):
                return await self._model_call(request, url)
            body = request.content if request.body_exists else None
            return await _answer(request, await self._send(request, url, _passed_on(request.headers), body))
        except ClientError as error:  # whose text may quote the URL, and with it a key
            return _error(502, f"ctxlab's proxy got no answer from {origin} ({type(error).__name__}).")

    async def _model_call(self, request: web.BaseRequest, url: URL) -> web.StreamResponse:
        if (body := await read_body(request, MAX_BODY_BYTES)) is None:
            return _error(413, f"ctxlab's proxy takes model requests of up to {MAX_BODY_BYTES >> 20} MB.")
        exchange = Exchange(self._sessions, request.path, request.headers, body)

        async def send(edited: bytes | None) -> ClientResponse:
            headers = _passed_on(request.headers)
            headers["accept-encoding"] = "identity"  # so that the end of the reply can be seen as it passes
            for name in ("content-length", "content-encoding") if edited else ():
                headers.popall(name, None)
            return await self._send(request, url, headers, edited or body)

        edited = await asyncio.to_thread(exchange.edited) if self._sessions.settings.policy else None
        answer = await send(edited)
        if edited and answer.status in INVALID_REQUEST:
            answer.close()
            answer = await send(await asyncio.to_thread(exchange.unedited))
        if answer.status != 200 or not exchange.is_billed:
            return await _answer(request, answer)
        exchange.begin_reply(answer.headers.get("content-encoding", ""), answer.content_length)
        return await _answer(request, answer, exchange)

    async def _send(
        self, request: web.BaseRequest, url: URL, headers: CIMultiDict[str], body: bytes | StreamReader | None
    ) -> ClientResponse:
        headers.popall("x-ctxlab-session", None)
        proxy = self._forward_proxy(url.origin())
        return await self._client.request(
            request.method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy
        )


async def _answer(
    request: web.BaseRequest, answer: ClientResponse, exchange: Exchange | None = None
) -> web.StreamResponse:
    """Relays each chunk as it comes. A call is recorded before its last chunk, so none ends unrecorded."""
    response = web.StreamResponse(
        status=answer.status, reason=answer.reason, headers=_passed_on(answer.headers)
    )
    try:
        await response.prepare(request)
        async for chunk in answer.content.iter_any():
            if exchange and exchange.feed(chunk):
                ended, exchange = exchange, None
                await _record(ended)
            await response.write(chunk)
    except (ClientError, ConnectionError):
        if request.transport:
            request.transport.close()  # without the last chunk, so the client sees that the reply broke off
    finally:
        answer.release()
        if exchange:
            await _record(exchange)
    return response


async def _record(exchange: Exchange) -> None:
    """Hands the call to a worker at once. Neither a hang-up nor a shutdown can then stop its recording."""
    await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, exchange.record))


def _passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    dropped = {*HOP_BY_HOP, *(name.strip() for name in headers.get("connection", "").lower().split(","))}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def _error(status: int, message: str) -> web.Response:
    """Returns an error in a shape that every provider's SDK can read."""
    error = {"type": "error", "error": {"type": "proxy_error", "code": status, "message": message}}
    return web.json_response(error, status=status)
