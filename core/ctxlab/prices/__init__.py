"""What a call costs, how much a model takes, and where those figures come from."""

from ctxlab.prices.book import Limits, Prices
from ctxlab.prices.rates import Override, Rates, Tariff
from ctxlab.prices.table import listed_models

__all__ = ["Limits", "Override", "Prices", "Rates", "Tariff", "listed_models"]
