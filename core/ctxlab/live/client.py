"""Sends one run's requests through the SDK, streamed, and keeps them under the cap."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from ctxlab.live.cost_estimate import Cap, max_usage
from ctxlab.live.endpoint import DEFAULT_TIMEOUT, Endpoint
from ctxlab.live.failures import OF_ONE_ANSWER, STOP_REASONS, WORTH_RETRYING, Failure, failure_of
from ctxlab.model import Block, Usage
from ctxlab.prices import Tariff
from ctxlab.text import encodable, money, size
from ctxlab.tokens.counting import count_tokens
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.types import Json, Reply

if TYPE_CHECKING:
    from anthropic import Anthropic

T = TypeVar("T")
RETRIES = 2
MAX_WAIT_SECONDS = 60


class Halted(Exception):
    """The run can go no further. The message says why, and may quote the server."""


@dataclass(frozen=True)
class Answer:
    blocks: tuple[Block, ...] = ()
    """After a failure, whatever had arrived."""
    usage: Usage | None = None
    cost: float | None = None
    failure: Failure | None = None

    @property
    def text(self) -> str:
        return "\n".join(it.text for it in self.blocks if it.kind == "assistant")


class Caller:
    def __init__(
        self, endpoint: Endpoint, tariff: Tariff | None, cap: Cap, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self.endpoint, self.tariff, self.cap, self.timeout = endpoint, tariff, cap, timeout
        self.calls = 0
        self.usage = Usage()
        self.spent: float | None = 0.0 if tariff else None
        """A call that may have been billed without our learning for how much counts at its estimate."""
        self.arriving = ""
        """The answer that is being streamed."""
        self.on_text: Callable[[str], object] = lambda _: None
        self.halted = ""
        """Why no further request will be sent."""
        self._stop = threading.Event()
        self._underestimate = 1.0

    @cached_property
    def client(self) -> "Anthropic":
        return self.endpoint.client(self.timeout)

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        if client := vars(self).pop("client", None):
            client.close()

    def send(self, params: Json) -> Answer:
        """A failed call is returned with what it gave. If it ends the run, the next one raises `Halted`."""
        estimate = max_usage(params)
        self._admit(estimate)
        begun: list[Any] = []
        self.arriving = ""
        _, failure = self._tried(lambda: self._stream(params, begun), begun)
        reply = _reply(begun[0].current_message_snapshot) if begun else Reply()
        if not failure and self.is_stopping and not reply.stop_reason:
            failure = Failure("stopped")
        elif not failure and not reply.stop_reason:
            failure = Failure("broken stream" if begun else "unreadable")
        elif not failure and reply.stop_reason in STOP_REASONS:
            failure = Failure(STOP_REASONS[reply.stop_reason])
        usage = self._billed(reply, estimate, bool(begun) or failure == Failure("time-out"))
        cost = self.tariff.cost(usage) if self.tariff else None
        self.usage += usage
        self.spent = None if self.spent is None or cost is None else self.spent + cost
        self._note(failure)
        return Answer(tuple(reply.blocks), reply.usage and usage, cost, failure)

    def count(self, params: Json) -> int | Failure:
        """The server's own count of a request's prompt."""
        self._admit(None)
        prompt = {name: it for name, it in params.items() if name != "max_tokens"}
        tokens, failure = self._tried(
            lambda: int(self.client.messages.count_tokens(**prompt).input_tokens), []
        )
        self._note(failure)
        return failure or tokens or 0

    def _admit(self, estimate: Usage | None) -> None:
        if self.is_stopping:
            self.halted = self.halted or Failure("stopped").message
        if estimate and not self.halted:
            more = round(estimate.prompt * (self._underestimate - 1))
            dearest = estimate + Usage(input=more)
            tokens = self.usage.prompt + self.usage.output + dearest.prompt + dearest.output
            cost = (self.spent or 0) + self.tariff.cost(dearest) if self.tariff else None
            if not self.cap.allows(cost, tokens):
                reach = f"{size(tokens)} tokens" if cost is None else money(cost)
                cap = self.cap.in_words(cost is not None)
                self.halted = f"Stopped by the cap of {cap}: the next call could bring the total to {reach}."
        if self.halted:
            raise Halted(self.halted)

    def _tried(self, call: Callable[[], T], begun: list[Any]) -> tuple[T | None, Failure | None]:
        """Only what was turned away is tried again. The SDK's retries would repeat calls that get billed."""
        self.client  # noqa: B018 - a missing key is the user's to mend, and no failure of the server
        for attempt in range(RETRIES + 1):
            try:
                return call(), None
            except Exception as error:  # the SDK lets through whatever a malformed answer causes
                failure = failure_of(error, bool(begun), self.endpoint.key)
                is_last = attempt == RETRIES or failure.kind not in WORTH_RETRYING
                if is_last or self._stop.wait(_patience(error, attempt)):
                    break
        return None, failure

    def _stream(self, params: Json, begun: list[Any]) -> None:
        with self.client.messages.stream(**params) as stream:
            for event in stream:
                if event.type == "message_start":
                    begun.append(stream)
                elif piece := _text_of(event):
                    self.arriving += piece
                    self.on_text(piece)
                if self.is_stopping:
                    return

    def _billed(self, reply: Reply, estimate: Usage, may_be_billed: bool) -> Usage:
        written = count_tokens(self.arriving)
        if not reply.usage:
            return replace(estimate, output=written) if may_be_billed else Usage()
        self._underestimate = max(self._underestimate, reply.usage.prompt / max(1, estimate.prompt))
        # The count of the output comes last, so a broken stream lacks it.
        return (
            reply.usage
            if reply.stop_reason
            else replace(reply.usage, output=max(written, reply.usage.output))
        )

    def _note(self, failure: Failure | None) -> None:
        self.calls += 1
        if failure and failure.kind not in OF_ONE_ANSWER:
            self.halted = failure.message


def _reply(message: Any) -> Reply:
    try:
        return read_reply(message)
    except Exception:  # a server can put anything in any field
        return Reply()


def _text_of(event: Any) -> str:
    text = ""
    if event.type == "content_block_start":
        text = "\n" * bool(event.index) + f"{getattr(event.content_block, 'name', '')} ".lstrip()
    elif event.type == "content_block_delta":
        text = "".join(
            getattr(event.delta, name, None) or "" for name in ("text", "thinking", "partial_json")
        )
    return encodable(text)


def _patience(error: Exception, attempt: int) -> float:
    """Seconds to wait: what the server asks for, within reason."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return min(MAX_WAIT_SECONDS, max(0.0, float(headers[name]) * unit))
    return 2.0**attempt
