"""Sends a request to an endpoint, and yields the events of its answer. Failures are raised as they are."""

from collections.abc import AsyncIterator
from typing import Protocol

import httpx2

from ctxlab.json_text import decoded, plain_copy
from ctxlab.live.endpoint import Endpoint
from ctxlab.live.failures import ServerError
from ctxlab.wire.openai.common import stream_error
from ctxlab.wire.protocols import ANTHROPIC
from ctxlab.wire.sse import EventStream
from ctxlab.wire.types import Json


class Connection(Protocol):
    def events(self, params: Json) -> AsyncIterator[Json]: ...

    async def count(self, params: Json) -> int: ...

    async def close(self) -> None: ...


def connect(endpoint: Endpoint, timeout: float) -> Connection:
    """Returns a connection that follows no redirect and never retries, so each request goes once."""
    endpoint.require_key()
    return (_Anthropic if endpoint.api is ANTHROPIC else _OpenAI)(endpoint, timeout)


class _Anthropic:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._sdk = endpoint.client(timeout)

    async def events(self, params: Json) -> AsyncIterator[Json]:
        async with await self._sdk.messages.create(**params, stream=True) as stream:
            async for event in stream:
                yield plain_copy(event)

    async def count(self, params: Json) -> int:
        return int((await self._sdk.messages.count_tokens(**ANTHROPIC.counted(params))).input_tokens)

    async def close(self) -> None:
        await self._sdk.close()


class _OpenAI:
    """Plain HTTP. The openai SDK would send the environment's organisation and headers to any server."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._api, self._url = endpoint.api, endpoint.url + endpoint.api.paths[0]
        headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        self._http = httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=not endpoint.is_local)

    async def events(self, params: Json) -> AsyncIterator[Json]:
        async with self._http.stream("POST", self._url, json=self._api.streamed(params)) as response:
            await _check(response)
            async for event in _events_in(response):
                if error := stream_error(event):
                    raise ServerError(response, error)
                yield event

    async def count(self, params: Json) -> int:
        response = await self._http.post(self._url + self._api.count_path, json=self._api.counted(params))
        await _check(response)
        return int(response.json()["input_tokens"])

    async def close(self) -> None:
        await self._http.aclose()


async def _check(response: httpx2.Response) -> None:
    if not response.is_success:
        await response.aread()
        raise ServerError(response, decoded(response.text))


async def _events_in(response: httpx2.Response) -> AsyncIterator[Json]:
    parser = EventStream()
    async for chunk in response.aiter_bytes():
        for event in parser.feed(chunk):
            yield event
    for event in parser.close():
        yield event
