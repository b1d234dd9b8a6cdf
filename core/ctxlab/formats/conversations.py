"""Threads for the formats that log independent model calls, such as captures and traces."""

from collections.abc import Iterable

from ctxlab.formats.report import UnreadableError
from ctxlab.model import Thread
from ctxlab.runtime.call import Call
from ctxlab.runtime.threads import sort_calls


def threads_of(calls: Iterable[Call], keeps_unbilled: bool = False) -> tuple[Thread, ...]:
    """Sorts calls, given in the order in which they were made, into threads. The heaviest is main."""
    if not (threads := sort_calls(calls, keeps_unbilled)):
        raise UnreadableError("holds no model call that was answered")
    return threads
