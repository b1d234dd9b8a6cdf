"""What a call costs, how much a model takes, and where those figures come from."""

from ctxlab.prices.book import Prices, WindowLimits
from ctxlab.prices.rates import Override, Pricing, Rates
from ctxlab.prices.table import listed_models

__all__ = ["Override", "Prices", "Pricing", "Rates", "WindowLimits", "listed_models"]
