"""Reads the costs that a log states, and adds them up into the totals that its agent would show."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ctxlab.model import StatedTotal, Usage
from ctxlab.wire.openai.usage import dollars

MAX_DOLLARS = 10**9
MAX_TOKENS = 10**12


class Charge(NamedTuple):
    """What the agent says that one call cost."""

    model: str
    usage: Usage
    cost_usd: float
    parts_usd: Mapping[str, float] = {}
    """The cost of each field of `usage`, where the log splits it."""


def known_cost(value: Any) -> float | None:
    """Reads dollars from a number or from text. Zero is None, as producers write it for an unknown price."""
    try:
        return dollars(float(value)) or None
    except (TypeError, ValueError, OverflowError):
        return None


def per_million(cost: float | None, tokens: int | None) -> float | None:
    """Returns the price of a million tokens, or None if the cost or the count is unknown."""
    return known_cost(round(cost / tokens * 1e6, 6)) if cost and tokens else None


def grand_total(usage: Usage | None = None, cost_usd: float | None = None) -> tuple[StatedTotal, ...]:
    """Returns `Session.stated` for a log with one total over all models. Empty if it states nothing."""
    return (StatedTotal("", usage, cost_usd),) if usage or cost_usd else ()


def stated_totals(charges: Iterable[Charge]) -> tuple[StatedTotal, ...]:
    """Returns a total for each model, or none if all costs are zero, which agents log for unknown prices."""
    by_model = defaultdict(list)
    for charge in charges:
        by_model[charge.model].append(charge)
    if not any(charge.cost_usd for calls in by_model.values() for charge in calls):
        return ()
    return tuple(_total(model, by_model[model]) for model in sorted(by_model))


def summed_by_model(totals: Iterable[StatedTotal]) -> tuple[StatedTotal, ...]:
    """Adds up each model's totals. One unknown cost makes the sum unknown, and the first rates count."""
    sums: dict[str, StatedTotal] = {}
    for total in totals:
        if before := sums.get(total.model):
            usage = (
                before.usage + total.usage if before.usage and total.usage else before.usage or total.usage
            )
            cost = (
                None
                if before.cost_usd is None or total.cost_usd is None
                else before.cost_usd + total.cost_usd
            )
            total = StatedTotal(total.model, usage, cost, total.rates | before.rates)
        sums[total.model] = total
    return tuple(sums.values())


def _total(model: str, charges: list[Charge]) -> StatedTotal:
    usage = sum((charge.usage for charge in charges), Usage())
    cost = round(sum(charge.cost_usd for charge in charges), 9)
    rates: dict[str, float] = {}
    # Long prompts may cost more per token, so each rate comes from the shortest prompt that shows it.
    for charge in sorted(charges, key=lambda charge: charge.usage.prompt):
        for name, part in charge.parts_usd.items():
            if rate := per_million(part, getattr(charge.usage, name)):
                rates.setdefault(name, rate)
    is_plausible = usage.prompt + usage.output <= MAX_TOKENS
    return StatedTotal(model, usage if is_plausible else None, min(cost, MAX_DOLLARS) or None, rates)
