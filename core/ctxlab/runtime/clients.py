"""Model calls, written once for sync and async code: a routine yields each thing to wait for."""

import asyncio
import inspect
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ctxlab.errors import CtxlabError
from ctxlab.providers import OPENAI_NAME
from ctxlab.wire.protocols import ANTHROPIC, CHAT, RESPONSES, api_named
from ctxlab.wire.types import Api, Json

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic


class OpenAIClient(Protocol):
    """A client of the openai SDK, sync or async. The SDK is not a dependency."""

    @property
    def chat(self) -> Any: ...

    @property
    def responses(self) -> Any: ...


class Sender(NamedTuple):
    """A function from a request's parameters to a response or its text, and the API that it takes."""

    api: Api
    send: Callable[[Json], Any]

    def ask(self, params: Json) -> "Routine[Any]":
        """Sends one request, and returns the response."""
        return (yield partial(self.send, params))


T = TypeVar("T")
Client: TypeAlias = "Anthropic | AsyncAnthropic | OpenAIClient | Sender | Callable[[Json], Any]"
"""A bare function takes Messages requests."""
Routine = Generator[Callable[[], Any], Any, T]
"""Yields each action that may have to be waited for, is sent its result, and returns a `T`."""


class Blocking(partial[Any]):
    """A slow, synchronous action. Async code runs it in a thread, so that its other tasks go on."""


def sender_for(client: Client, protocol: object = None, model: str = "") -> Sender:
    """Returns how to call a client. `protocol` is the one that the agent speaks.

    An OpenAI client follows the agent if that speaks one of OpenAI's APIs. Otherwise OpenAI's own models are
    sent Responses, which some of them require, and any other Chat Completions, which every server has.
    """
    sdk: Any = client
    if isinstance(client, Sender):
        return client
    if callable(client):
        return Sender(ANTHROPIC, client)
    if hasattr(sdk, "messages"):
        return Sender(ANTHROPIC, lambda params: sdk.messages.create(**params))
    if not hasattr(sdk, "chat"):
        raise CtxlabError(
            f"Expected an Anthropic or OpenAI client, or a function, not {type(client).__name__}."
        )
    if protocol is RESPONSES or (protocol is not CHAT and OPENAI_NAME.search(model)):
        return Sender(RESPONSES, lambda params: sdk.responses.create(**params))
    return Sender(CHAT, lambda params: sdk.chat.completions.create(**params))


def sender_in(api: str | None, client: Client, model: str) -> Sender:
    """Returns how to call a client in the API that the user named, or by default if they named none."""
    if not api:
        return sender_for(client, model=model)
    named = api_named(api)
    sender = Sender(named, client) if callable(client) else sender_for(client, named, model)
    if sender.api is not named:
        raise CtxlabError(f"A client of type {type(client).__name__} does not speak {named.title}.")
    return sender


def run(routine: Routine[T]) -> T:
    """Runs a routine whose actions are all synchronous."""
    try:
        arun(routine, may_await=False).send(None)  # it awaits nothing, so it needs no event loop
    except StopIteration as finished:
        result: T = finished.value
    return result


async def arun(routine: Routine[T], may_await: bool = True) -> T:
    """Runs a routine: calls each action, and sends its result back in, or throws in what it raised."""
    advance: Callable[[Any], Callable[[], Any]] = routine.send
    value: Any = None
    while True:
        try:
            action = advance(value)
        except StopIteration as finished:
            result: T = finished.value
            return result
        try:
            is_threaded = may_await and isinstance(action, Blocking)
            advance, value = routine.send, asyncio.to_thread(action) if is_threaded else action()
            value = await value if may_await and inspect.isawaitable(value) else value
        except Exception as error:
            advance, value = routine.throw, error
        if inspect.iscoroutine(value):
            value.close()
            raise CtxlabError("The client or a tool is asynchronous, so await the async form of this call.")
