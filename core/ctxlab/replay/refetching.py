"""Prices recovering from misses: one more call, whose results stay in the window until evicted."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ctxlab.model import Thread, Usage
from ctxlab.replay.misses import Fetch
from ctxlab.replay.results import TurnResult

CALL_TOKENS = 100
"""The output of the call that asks for one source again."""
EXTRA_CALLS = 0.7
"""Extra calls for each turn that fetches. Below 1, since agents put some re-reading into calls that they make
anyway. Measured after logged compactions, and rounded up."""


def refetch_usages(
    thread: Thread, turns: Sequence[TurnResult], fetches: Sequence[Fetch]
) -> Iterator[tuple[int, Usage]]:
    """Yields a turn's index and what fetching adds to its usage: the extra call, and the text carried."""
    if not fetches:
        return
    asked, fetched, evicted = Counter[int](), Counter[int](), Counter[int]()
    for fetch in fetches:
        tokens = CALL_TOKENS + thread.blocks[fetch.source].tokens
        asked[fetch.turn] += CALL_TOKENS
        fetched[fetch.turn] += tokens
        for number in fetch.evicted_on:
            evicted[number] += tokens
    held = [0] * (len(turns) + 1)
    caches = any(turn.usage.cache_read or turn.usage.cache_write for turn in turns)
    written = next((turn.usage for turn in turns if turn.usage.cache_write), None)
    for turn in thread.turns[fetches[0].turn - 1 :]:
        number, usage = turn.number, turns[turn.number - 1].usage
        carried, new = held[turn.parent] - evicted.get(number, 0), fetched.get(number, 0)
        held[number] = carried + new
        if not held[number] or turn.inherited:
            continue
        # Fetched text is recent, so it is among the first to be written again when the cache breaks.
        before = turns[turn.parent - 1].usage.prompt
        lost_share = max(0.0, 1 - usage.cache_read / max(1, before))
        broken = min(carried, round(lost_share * (before + carried)))
        # The extra call does the turn's own writing, and the turn then reads that from the cache.
        old = carried - broken + (round(EXTRA_CALLS * (usage.prompt + carried)) if new else 0)
        read, fresh = (old, new + broken) if caches else (0, old + new + broken)
        written = usage if usage.cache_write else written
        output = asked.get(number, 0)
        if written:
            hourly = fresh * written.cache_write_1h // written.cache_write
            yield number - 1, Usage(0, fresh, read, output, hourly)
        else:
            yield number - 1, Usage(fresh, 0, read, output)
