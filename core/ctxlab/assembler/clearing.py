"""Replaces tool results by placeholders, which keeps each call answered."""

from bisect import bisect_left
from collections.abc import Sequence

from ctxlab.assembler.strategy import is_named
from ctxlab.assembler.window import POSITION, Entry, Reason, Window
from ctxlab.model import Position

PLACEHOLDER = "[result cleared]"
PLACEHOLDER_TOKENS = 8


def clear(window: Window, result: Entry, reason: Reason) -> None:
    for partner in window.partners(result):
        if partner.block.kind == "image" and not partner.block.pinned:
            window.drop_alone(partner, reason)
    window.rewrite(result, reason, PLACEHOLDER, min(PLACEHOLDER_TOKENS, result.tokens), "cleared", "cleared")


def clear_batch(window: Window, results: Sequence[Entry], reason: Reason, at_least: int) -> int:
    """Clears all the results if that frees `at_least` tokens, else none. Returns the tokens freed."""
    before = window.total
    if sum(max(0, result.tokens - PLACEHOLDER_TOKENS) for result in results) >= max(1, at_least):
        for result in results:
            clear(window, result, reason)
    return before - window.total


def old_results(
    window: Window,
    keep: int,
    exempt: Sequence[str],
    keep_tokens: int = 0,
    before: Position | None = None,
) -> list[Entry]:
    """Returns the results before a position, except the newest `keep` or `keep_tokens` of them."""
    results = window.lanes["results"]
    count = end = len(results) if before is None else bisect_left(results, before, key=POSITION)
    spared = 0
    while end and (count - end < keep or (keep_tokens and spared + results[end - 1].tokens <= keep_tokens)):
        end -= 1
        spared += results[end].tokens
    old = [result for result in results[:end] if not result.block.pinned]
    return [result for result in old if not is_named(result.block.tool, exempt)] if exempt else old
