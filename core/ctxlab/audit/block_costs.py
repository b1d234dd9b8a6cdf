"""Works out each block's cost: its size on every turn, at the cached or uncached rate of that turn."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from ctxlab.assembler.window import Entry
from ctxlab.audit.timeline import BlockChange, Timeline, place
from ctxlab.prices import Prices
from ctxlab.replay.results import ThreadResult

PLACEHOLDERS = ("cleared", "stored")


class TurnRates(NamedTuple):
    """US dollars per token of one turn's prompt."""

    read: float
    fresh: float
    """The mean rate of the tokens that were not read from the cache."""
    input_usd: float


@dataclass(frozen=True)
class Lifetime:
    """One unbroken stay in the window. A block starts a new one if it returns, or becomes a placeholder."""

    block: int
    """The block's id. One that a policy made has a negative id, and is found only in `entry`."""
    entry: Entry
    """The block, its component and its state, as the model first saw them."""
    entered: int
    left: int | None
    """The first turn without it."""
    turns_carried: int
    tokens: int
    token_turns: int
    """Its size, summed over the turns that carried it. Like the cost, it leaves out inherited turns."""
    cost_usd: float | None


def turn_rates(result: ThreadResult, prices: Prices) -> list[TurnRates | None]:
    """Returns each turn's rates: None if it is unpriced, and zero if another session paid for it."""
    found: list[TurnRates | None] = []
    for turn, replayed in zip(result.thread.turns, result.turns, strict=True):
        usage, pricing = replayed.usage, prices.pricing_of(turn)
        if replayed.inherited or not pricing:
            found.append(TurnRates(0.0, 0.0, 0.0) if replayed.inherited else None)
            continue
        rates, fresh_tokens = pricing.rates(usage.prompt), usage.prompt - usage.cache_read
        bill, read = rates.cost(replace(usage, output=0)), rates.cache_read / 1e6
        fresh = (bill - read * usage.cache_read) / fresh_tokens if fresh_tokens else read
        found.append(TurnRates(read, fresh, bill))
    return found


@dataclass
class _Stay:
    entry: Entry
    entered: int
    token_turns: int = 0
    cost: float = 0.0


def priced_lifetimes(
    result: ThreadResult, steps: Timeline, rates: Sequence[TurnRates | None]
) -> list[Lifetime]:
    """Returns every block's lifetimes, with their costs.

    A turn pays the read rate for a prefix and the fresh rate for the rest. Running sums charge the whole
    window at the commoner rate, so only the shorter part has to be visited and corrected.
    """
    mostly_read = [2 * turn.usage.cache_read >= turn.usage.prompt for turn in result.turns]
    usual = [
        (rate.read if read else rate.fresh) if rate else 0.0
        for rate, read in zip(rates, mostly_read, strict=True)
    ]
    paid = [0.0, *accumulate(usual)]
    owned = [0, *accumulate(int(not turn.inherited) for turn in result.turns)]
    unpriced = [0, *accumulate(int(rate is None) for rate in rates)]
    stays: dict[int, _Stay] = {}
    window: list[Entry] = []
    ended = []

    def settle(entry: Entry, index: int, sign: int) -> None:
        stay = stays[entry.block.id]
        stay.token_turns += sign * entry.tokens * owned[index]
        stay.cost += sign * entry.tokens * paid[index]

    def end(block: int, index: int) -> Lifetime:
        stay = stays.pop(block)
        cost = None if unpriced[index] > unpriced[stay.entered - 1] else max(0.0, stay.cost)
        left, turns = index + 1 if index < len(steps) else None, index + 1 - stay.entered
        return Lifetime(
            block, stay.entry, stay.entered, left, turns, stay.entry.tokens, stay.token_turns, cost
        )

    for index, (changes, turn, rate) in enumerate(zip(steps, result.turns, rates, strict=True)):
        for change in changes:
            if change.before:
                del window[bisect_left(window, place(change.before), key=place)]
                settle(change.before, index, 1)
                if _ends_stay(change):
                    ended.append(end(change.block, index))
            if change.after:
                insort(window, change.after, key=place)
                stays.setdefault(change.block, _Stay(change.after, index + 1))
                settle(change.after, index, -1)
        if rate:
            read, premium = turn.usage.cache_read, rate.fresh - rate.read
            if mostly_read[index]:
                part = _first_tokens(reversed(window), turn.usage.prompt - read)
            else:
                part, premium = _first_tokens(iter(window), read), -premium
            for block, tokens in part:
                stays[block].cost += tokens * premium
    for entry in window:
        settle(entry, len(steps), 1)
        ended.append(end(entry.block.id, len(steps)))
    return sorted(ended, key=lambda stay: (stay.entered, place(stay.entry)))


def _ends_stay(change: BlockChange) -> bool:
    before, after = change.before, change.after
    return not (before and after) or (before.state in PLACEHOLDERS) != (after.state in PLACEHOLDERS)


def _first_tokens(entries: Iterator[Entry], tokens: int) -> Iterator[tuple[int, int]]:
    while tokens > 0 and (entry := next(entries, None)):
        yield entry.block.id, min(entry.tokens, tokens)
        tokens -= entry.tokens
