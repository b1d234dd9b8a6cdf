"""Prices the model calls behind the agent's own compactions, under a policy.

A log holds some, all or none of these calls, as summariser threads. Replay simulates one for each compaction,
both as logged and under the policy. The logged calls count as billed, and the policy adds only the difference
between the two simulations.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctxlab.model import Turn
from ctxlab.prices import Prices
from ctxlab.replay.results import ThreadResult, Totals, total


class SummaryCall(NamedTuple):
    prompt_tokens: int
    cost_usd: float | None


def simulated_calls(result: ThreadResult, prices: Prices) -> list[SummaryCall]:
    """Returns a call for each of the agent's own compactions, except those billed as part of a turn."""
    return [
        SummaryCall(call.usage.prompt, prices.cost(turn, call.usage))
        for turn, replayed in zip(result.thread.turns, result.turns, strict=True)
        for call in replayed.extra_calls
        if call.is_logged and not replayed.inherited and replayed.thread == result.thread.id
        if not (has_summary_as_extra(turn) or any(side.purpose == "compaction" for side in turn.side_calls))
    ]


def has_summary_as_extra(turn: Turn) -> bool:
    """Whether `extra_usage` is the provider's compaction, as in sessions that 0.1.0 stored."""
    return bool(turn.extra_usage and turn.extra_usage.prompt and turn.compactions)


def totals_if_undone(billed: Sequence[Totals], before: Sequence[SummaryCall]) -> list[Totals]:
    """Returns the totals with every compaction undone: no logged call, and the unlogged ones saved."""
    return [Totals(cost_usd=_negated(_unlogged_cost(billed, before)))]


def totals_if_kept(
    billed: Sequence[Totals], before: Sequence[SummaryCall], after: Sequence[SummaryCall]
) -> list[Totals]:
    """Returns the logged summarisers' totals, resized to the new windows, and then the change in cost."""
    costs_before, costs_after = [call.cost_usd for call in before], [call.cost_usd for call in after]
    change = 0.0 if costs_after == costs_before else total([*costs_after, *map(_negated, costs_before)])
    unlogged = _unlogged_cost(billed, before)
    estimate = 0.0 if unlogged == 0 else total([unlogged, change])
    if before and after:
        old, new = (sum(call.prompt_tokens for call in calls) for calls in (before, after))
        billed = [replace(totals, prompt_tokens=totals.prompt_tokens * new // old) for totals in billed]
    return [*billed, Totals(cost_usd=change, unlogged_summariser_cost_usd=estimate)]


def _unlogged_cost(billed: Sequence[Totals], simulated: Sequence[SummaryCall]) -> float | None:
    """Estimates the calls that the log omits, which are taken to be the earliest."""
    omitted = max(0, len(simulated) - sum(totals.turns for totals in billed))
    return total(call.cost_usd for call in simulated[:omitted])


def _negated(cost: float | None) -> float | None:
    return cost and -cost
