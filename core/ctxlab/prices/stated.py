"""Infers a model's prices from what an agent says it paid."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ctxlab.model import StatedTotal, Usage
from ctxlab.prices.names import model_name
from ctxlab.prices.rates import Rates

SAME_COST = 0.005
"""Two costs that differ by less than this share agree."""
OUTPUT_FACTOR = 5.0
"""Output's price as a multiple of input's, as on Claude, for a model whose family is unknown."""


class StatedPrices(NamedTuple):
    """What a log says about one model's prices. A zero is no price."""

    rates: tuple[tuple[str, float], ...]
    usage: Usage
    cost_usd: float

    @property
    def has_rates(self) -> bool:
        return {"input", "output"} <= dict(self.rates).keys()

    @property
    def has_total(self) -> bool:
        return bool(self.cost_usd and self.usage.prompt + self.usage.output)

    def fitted(self, model: str, proportions: Rates | None) -> Rates:
        """Returns rates in the given proportions, at which the stated tokens come to the stated cost."""
        if not proportions or not proportions.cost(self.usage):
            proportions = Rates.completed(model, {"input": 1.0, "output": OUTPUT_FACTOR})
        return proportions.times(self.cost_usd / proportions.cost(self.usage))


def stated_prices(
    stated: Sequence[StatedTotal], model: str, used: Usage, models: Collection[str]
) -> StatedPrices | None:
    """Collects what a log states about one of its `models`. `used` is our own count for that model."""
    totals = [total for total in stated if model_name(total.model) == model_name(model)]
    if not model and len(models) > 1:
        return None  # a total without a model covers them all
    if not totals and len(models) == 1:
        totals = [total for total in stated if not total.model]
    rates = {name: rate for total in totals for name, rate in total.rates.items() if rate}
    paid = [(total.usage, total.cost_usd) for total in totals if total.usage and total.cost_usd]
    usage = with_lifetimes_of(used, sum((usage for usage, _ in paid), Usage()))
    found = StatedPrices(tuple(sorted(rates.items())), usage, sum(cost for _, cost in paid))
    return found if found.has_rates or found.has_total else None


def with_lifetimes_of(logged: Usage, stated: Usage) -> Usage:
    """Gives a stated total the log's share of long-lived writes, which totals seldom tell apart."""
    if stated.cache_write_1h or not logged.cache_write:
        return stated
    return replace(stated, cache_write_1h=stated.cache_write * logged.cache_write_1h // logged.cache_write)
