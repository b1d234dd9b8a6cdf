"""The one interface through which live/ calls a model, and its implementation for an endpoint."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.live.connections import connect
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.endpoint import DEFAULT_TIMEOUT, Endpoint
from ctxlab.live.failures import MAY_BE_BILLED, WORTH_RETRYING, Failure, failure_of, stop_failure
from ctxlab.model import Block, Usage
from ctxlab.tokens.counting import count_tokens
from ctxlab.wire.blocks import text_blocks
from ctxlab.wire.protocols import ANTHROPIC, read_reply
from ctxlab.wire.types import OPEN_STOPS, Json, Reply

RETRIES = 2
MAX_WAIT_SECONDS = 60
STOP_CHECK_SECONDS = 0.05


class Answer(Struct, frozen=True, omit_defaults=True):
    """How one call ended. Stored runs hold these."""

    blocks: tuple[Block, ...] = ()
    """After a failure, whatever had arrived."""
    failure: Failure | None = None
    usage: Usage | None = None
    """What the server says that it billed."""
    cost: float | None = None
    """Of `usage`. None for a model without a price."""
    possible_usage: Usage | None = None
    """Our estimate for a call that the server may have billed without saying so."""
    possible_cost: float | None = None
    counted: int | None = None
    """The answer to `count`."""

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.kind == "assistant")


class ModelClient(Protocol):
    """Takes requests in the form of the run's API. A call that fails returns its `Answer.failure`."""

    def send(self, params: Json) -> Answer: ...

    def count(self, params: Json) -> Answer:
        """Asks for the size of the request's prompt, which is not billed."""


class EndpointClient:
    """Streams each answer to `on_text`. Setting `stop` closes the connection at once. Use it in a `with`."""

    def __init__(
        self,
        endpoint: Endpoint,
        timeout: float = DEFAULT_TIMEOUT,
        stop: threading.Event | None = None,
        on_text: Callable[[str], object] = lambda _: None,
    ) -> None:
        self._key, self._stop, self._on_text = endpoint.key, stop or threading.Event(), on_text
        # Asynchronous, because a blocking read cannot be cancelled.
        self._api, self._connection, self._loop = endpoint.api, connect(endpoint, timeout), asyncio.Runner()
        self._events: list[Json] = []
        """What the server has streamed in the current call."""
        self._is_in_flight = False

    def __enter__(self) -> "EndpointClient":
        return self

    def __exit__(self, *_: object) -> None:
        with self._loop:
            self._loop.run(self._connection.close())

    def send(self, params: Json) -> Answer:
        pieces = []

        async def read() -> None:
            async for event in self._connection.events(params):
                self._events.append(event)
                if piece := self._api.streamed_text(event):
                    pieces.append(piece)
                    self._on_text(piece)

        failure = self._loop.run(self._until_stopped(read))
        reply, streamed = _reply(self._events), "".join(pieces)
        blocks, has_ended = reply.blocks, reply.stop_reason not in OPEN_STOPS
        if has_ended:  # the answer is whole, whatever became of the connection afterwards
            failure = stop_failure(reply.stop_reason)
        else:
            failure = failure or Failure("broken stream" if self._events else "unreadable")
            if not any(block.text for block in blocks):  # a Responses stream gives only whole items
                blocks = text_blocks("assistant", streamed)
        answer, written = Answer(tuple(blocks), failure, reply.usage), count_tokens(streamed)
        if reply.usage:
            # The count of the output comes last, so a broken stream lacks it.
            output = max(reply.usage.output, 0 if has_ended else written)
            return replace(answer, usage=replace(reply.usage, output=output))
        highest = max_usage(params, self._api)
        if self._events:
            # OpenAI's models bill reasoning that they do not stream.
            output = written if self._api is ANTHROPIC else highest.output
            return replace(answer, possible_usage=replace(highest, output=output))
        may_be_billed = self._is_in_flight or (failure and failure.kind in MAY_BE_BILLED)
        return replace(answer, possible_usage=highest if may_be_billed else None)

    def count(self, params: Json) -> Answer:
        counts = []

        async def ask() -> None:
            counts.append(await self._connection.count(params))

        failure = self._loop.run(self._until_stopped(ask))
        return Answer(failure=failure, counted=None if failure else counts[0])

    async def _until_stopped(self, call: Callable[[], Awaitable[None]]) -> Failure | None:
        self._events, self._is_in_flight = [], False
        task = asyncio.create_task(self._with_retries(call))
        while not task.done():
            if self._stop.is_set():
                task.cancel()
            await asyncio.wait([task], timeout=STOP_CHECK_SECONDS)
        return Failure("stopped") if task.cancelled() else task.result()

    async def _with_retries(self, call: Callable[[], Awaitable[None]], attempt: int = 0) -> Failure | None:
        """Retries rate limits and overloads, which are not billed. The SDK would also repeat billed calls."""
        self._is_in_flight = True
        try:
            await call()
        except Exception as error:  # the SDK lets through whatever a malformed answer causes
            self._is_in_flight = False
            failure = failure_of(error, bool(self._events), self._key)
            if attempt == RETRIES or failure.kind not in WORTH_RETRYING:
                return failure
            await asyncio.sleep(_retry_delay(error, attempt))
            return await self._with_retries(call, attempt + 1)
        self._is_in_flight = False
        return None


def _reply(events: list[Json]) -> Reply:
    try:
        return read_reply(events)
    except Exception:  # a server can put anything in any field
        return Reply()


def _retry_delay(error: Exception, attempt: int) -> float:
    """Returns the seconds to wait: what the server asks for, up to a limit, or else a back-off."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return min(MAX_WAIT_SECONDS, max(0.0, float(headers[name]) * unit))
    return 2.0**attempt
