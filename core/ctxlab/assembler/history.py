"""Splits the conversation into a recent part and a part that is old enough to cut."""

from collections.abc import Iterable, Iterator
from typing import Literal

from ctxlab.assembler.strategy import estimated_tokens
from ctxlab.assembler.window import HEAD_KINDS, POSITION, Entry, Window

Unit = Literal["turns", "messages", "requests", "percent", "tokens"]
UNCOUNTED_KINDS = HEAD_KINDS | {"note", "summary", "residual"}
"""The kinds that are not turns or messages of the conversation."""


def is_conversation(entry: Entry) -> bool:
    """Whether the entry is anything but overhead, system prompt, a tool schema or a note."""
    return entry.block.kind not in HEAD_KINDS and entry.block.kind != "note"


def conversation(window: Window) -> Iterator[Entry]:
    """Yields the unprotected conversation, oldest first."""
    return (entry for entry in window.entries if may_leave(window, entry))


def may_leave(window: Window, entry: Entry) -> bool:
    """Whether the entry is unprotected conversation. A residual is judged by its host block."""
    host = (entry.block.kind == "residual" and window.host(entry)) or entry
    return is_conversation(host) and not window.is_protected(host)


def message_of(entry: Entry) -> int:
    """Returns the number of the entry's message. A block outside any message gets a negative one."""
    return entry.block.message or -1 - abs(entry.block.id)


def old_entries(window: Window, keep: int, unit: Unit, bytes_per_token: float | None = None) -> list[Entry]:
    """Returns the conversation before the last `keep` units. A call with a recent result is recent."""
    return _all_but(window, _recent(window, keep, unit, bytes_per_token))


def old_requests(window: Window, keep: int, unit: Unit, bytes_per_token: float | None) -> list[Entry]:
    """Like `old_entries`, but cuts at a user message: the first recent one, or else the latest."""
    typed = [entry for entry in _recent(window, keep, unit, bytes_per_token) if entry.block.kind == "user"]
    if (boundary := min(typed, key=POSITION, default=window.current_request())) is None:
        return []
    first = next(entry for entry in window.entries if message_of(entry) == message_of(boundary))
    return _all_but(window, (entry for entry in window.entries if entry.position >= first.position))


def _all_but(window: Window, recent: Iterable[Entry]) -> list[Entry]:
    kept = {partner.block.id for entry in recent for partner in window.partners(entry)}
    return [entry for entry in conversation(window) if entry.block.id not in kept]


def _recent(window: Window, keep: int, unit: Unit, bytes_per_token: float | None) -> Iterator[Entry]:
    spoken = [entry for entry in window.entries if entry.block.kind not in UNCOUNTED_KINDS]
    if unit == "turns":
        yield from (entry for entry in spoken if entry.turn > window.turn - keep)
        return
    allowance = keep * sum(entry.tokens for entry in spoken) / 100 if unit == "percent" else keep
    counted: set[int] = set()
    tokens = 0.0
    for entry in reversed(spoken):
        tokens += estimated_tokens(entry.block, bytes_per_token) if unit == "tokens" else entry.tokens
        if unit == "requests" and len(counted) >= keep:
            return
        if unit == "messages" or entry.block.kind == "user":
            counted.add(message_of(entry))
        used = tokens if unit in ("percent", "tokens") else len(counted)
        if used > allowance or entry.block.kind == "earlier":
            return
        yield entry
