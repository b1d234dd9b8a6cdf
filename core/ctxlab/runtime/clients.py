"""Model calls, written once for sync and async code: a routine yields each thing to wait for."""

import inspect
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ctxlab.errors import CtxlabError
from ctxlab.wire.types import Json

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic

T = TypeVar("T")
Client: TypeAlias = "Anthropic | AsyncAnthropic | Callable[[Json], Any]"
"""An Anthropic client, or a function from a request's parameters to a response or its text."""
Routine = Generator[Callable[[], Any], Any, T]
"""Yields each action that may have to be waited for, is sent its result, and returns a `T`."""


def ask(client: Client, params: Json) -> Routine[Any]:
    """Sends one request, and returns the response."""
    if callable(client):
        return (yield partial(client, params))
    return (yield lambda: client.messages.create(**params))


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
            advance, value = routine.send, action()
            value = await value if may_await and inspect.isawaitable(value) else value
        except Exception as error:
            advance, value = routine.throw, error
        if inspect.iscoroutine(value):
            value.close()
            raise CtxlabError("The client or a tool is asynchronous, so await the async form of this call.")
