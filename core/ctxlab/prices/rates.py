"""A model's prices, and the arithmetic on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ctxlab.model import Usage
from ctxlab.providers import traits

Source = Literal["user", "table", "log", "assumed"]


@dataclass(frozen=True)
class Rates:
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    @classmethod
    def completed(cls, model: str, given: Mapping[str, float]) -> "Rates":
        """Derives the cache prices that are not given from the input price, as the provider documents."""
        read, write, long_write = (given["input"] * factor for factor in traits(model).cache.factors)
        write = given.get("cache_write", write)
        long_write = given.get("cache_write_1h", max(write, long_write))
        return cls(given["input"], given["output"], given.get("cache_read", read), write, long_write)

    def times(self, factor: float) -> "Rates":
        return Rates(*(rate * factor for rate in vars(self).values()))

    def cost(self, usage: Usage) -> float:
        return (
            usage.input * self.input
            + usage.cache_read * self.cache_read
            + (usage.cache_write - usage.cache_write_1h) * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
            + usage.output * self.output
        ) / 1e6


@dataclass(frozen=True)
class Pricing:
    """A model's prices on one day, at one speed or service tier."""

    tiers: tuple[tuple[int, Rates], ...]
    """Rates for the whole of a call whose prompt exceeds each size, smallest size first."""
    fees: Mapping[str, float]
    """US dollars for one use of each server tool whose fee is known."""
    source: Source
    assumed_from: str = ""
    """The earlier model whose figures stand in for some or all of these."""
    knows_tier: bool = True
    """False if the tier's price is unknown, so that these are the standard tier's."""

    def rates(self, prompt: int) -> Rates:
        for start, rates in self.tiers[:0:-1]:
            if prompt > start:
                return rates
        return self.tiers[0][1]

    def cost(self, usage: Usage, prompt: int | None = None) -> float:
        """Prices the usage at the rates for a prompt of that size, which by default is its own."""
        return self.rates(usage.prompt if prompt is None else prompt).cost(usage)


@dataclass(frozen=True)
class Override:
    """A user's own figures for one model. Prices are US dollars per million tokens."""

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    window: int | None = None

    @property
    def prices(self) -> dict[str, float]:
        """The prices that are given, by field of `Rates`."""
        return {name: rate for name, rate in vars(self).items() if rate is not None and name != "window"}
