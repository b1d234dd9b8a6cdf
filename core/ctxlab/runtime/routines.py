"""Work that is written once for sync and async code: a routine yields each thing to wait for."""

import asyncio
import inspect
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeVar

from ctxlab.errors import CtxlabError

T = TypeVar("T")
Routine = Generator[Callable[[], Any], Any, T]
"""Yields each action that may have to be waited for, is sent its result, and returns a `T`."""


class Blocking(partial[Any]):
    """A slow, synchronous action. Async code runs it in a thread, so that its other tasks go on."""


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
