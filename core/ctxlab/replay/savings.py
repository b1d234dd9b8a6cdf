"""Compares a policy's cost with the log's."""

import math

from ctxlab.replay.results import NO_COST, Totals

NOTICEABLE = 0.005
"""The smallest relative change in cost that counts as a change."""


def cost_change(baseline: Totals, result: Totals) -> float | None:
    """Returns the relative change in cost, with re-fetching, over the priced calls. None if unknown."""
    before, after = baseline.full_cost_usd, result.full_cost_usd
    if not before or after is None or result.unpriced_calls != baseline.unpriced_calls:
        return None
    return after / before - 1


def turns_to_break_even(before_usd: float, after_usd: float, turns: int) -> int:
    """Counts the extra turns that would use up a saving, each costing `after_usd / turns`."""
    if not 0 < after_usd < before_usd - NO_COST:
        return 0
    return math.ceil(round(turns * (before_usd / after_usd - 1), 6))


def break_even_turns(baseline: Totals, result: Totals) -> int | None:
    """Counts the extra turns that would use up the saving: 0 without one, and None if unknown."""
    change = cost_change(baseline, result)
    return None if change is None else turns_to_break_even(1, 1 + change, result.turns)
