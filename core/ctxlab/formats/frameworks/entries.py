"""A saved history, in which each reply stands for a call that saw everything before it."""

from collections.abc import Iterable
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import msgspec

from ctxlab.builder import ThreadBuilder
from ctxlab.formats.counts import usage_from
from ctxlab.formats.report import Place
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Usage
from ctxlab.wire.parsing import mapping


class Entry(NamedTuple):
    """One message of a history."""

    blocks: list[Block]
    call: dict[str, Any] | None = None
    """For a model's reply, the fields of its `Turn`."""


def has_usage(entries: Iterable[Entry]) -> bool:
    return any(entry.call and entry.call.get("usage") for entry in entries)


def is_turn(entry: Entry, is_billed: bool) -> bool:
    """Whether a model wrote this. In a history with usage, the application wrote any reply without it."""
    return entry.call is not None and bool(entry.call.get("usage") or not is_billed)


def add_entry(builder: ThreadBuilder, entry: Entry, is_billed: bool) -> None:
    """Adds a message to the thread: as a turn if it is one, and otherwise as context."""
    if entry.call is not None and is_turn(entry, is_billed):
        builder.turn(entry.blocks, **entry.call)
    else:
        builder.add(*entry.blocks)


def since_summary(entries: list[Entry]) -> list[Entry]:
    """In a history that opens with a summary, makes context of the replies that are older than it.

    They were billed for windows that the dump lacks. They end where the prompt falls by more than
    dropped thinking can explain.
    """
    opening = takewhile(lambda entry: entry.call is None, entries)
    if not any(block.kind == "summary" for entry in opening for block in entry.blocks):
        return entries
    bills = [
        (at, entry.call["usage"]) for at, entry in enumerate(entries) if entry.call and entry.call["usage"]
    ]
    start = thinking = 0
    for (_, before), (at, usage) in pairwise(bills):
        thinking += before.reasoning
        if before.prompt - usage.prompt > thinking:
            start = at
            break
    return [Entry(entry.blocks) for entry in entries[:start]] + entries[start:]


def usage_in(counts: Any, place: Place) -> Usage | None:
    """Reads a framework's counts, whose input includes the cached tokens."""
    try:
        return usage_from(mapping(counts), includes_cache=True)
    except msgspec.ValidationError as error:
        place.skip(f"usage: {error}")
        return None


def session_name(format_name: str, stated: str, opening: object) -> str:
    """Makes a session's id. Applications choose names such as "1", so the first record tells them apart."""
    return f"{format_name}-{stated}-{fingerprint(opening)[:8]}"
