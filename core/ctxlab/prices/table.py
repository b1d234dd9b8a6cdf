"""Looks models up in genai-prices' table: a downloaded copy first, then the one that is installed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from functools import cache, lru_cache
from typing import Any

from ctxlab.prices.names import ModelName, model_name, without_release, without_route
from ctxlab.prices.rates import Rates
from ctxlab.providers import known_window, tier_factor

PRICE_KEYS = {name: f"{name}_mtok" for name in Rates.__dataclass_fields__}
FEE_KEYS = {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}
MAKERS = ("anthropic", "openai", "google")
FREE_TOOLS = {"web_fetch": 0.0}
# The table's names for what `Turn.tier` holds. Its other conditions, such as a region, are not in logs.
TIER_KEYS = ("speed", "service_tier", "processing")


@dataclass(frozen=True)
class Download:
    """A newer table that the user fetched."""

    source: str
    fetched: datetime
    providers: bytes = field(repr=False)
    """genai-prices' list of providers, as JSON compressed with Zstandard."""


@dataclass(frozen=True)
class Listing:
    """One model's entry in the table."""

    entry: Any
    is_assumed: bool = False
    """Whether it is an earlier model's entry that stands in for the model asked about."""

    @property
    def assumed_from(self) -> str:
        return str(self.entry.id) if self.is_assumed else ""

    @property
    def window(self) -> int | None:
        return known_window(self.entry.id, self.entry.context_window)

    def size_tiers(self, day: date) -> list[int]:
        prices = vars(self.entry.get_prices(_noon(day))).values()
        return sorted({0, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))})

    def prices(self, day: date, above: int, context: dict[str, str] | None = None) -> dict[str, float]:
        """Returns the listed prices for a prompt above that size, by field of `Rates`."""
        return self._listed(PRICE_KEYS, day, above, context)

    def fees(self, day: date) -> dict[str, float]:
        """Returns the listed fee for one use of each server tool."""
        return {tool: fee / 1000 for tool, fee in self._listed(FEE_KEYS, day, 0, None).items()}

    def _listed(self, keys: dict[str, str], day: date, above: int, context: Any) -> dict[str, float]:
        listed = vars(self.entry.get_prices(_noon(day), context))
        return {name: _above(above, listed[key]) for name, key in keys.items() if listed.get(key) is not None}

    def tier_factors(self, tier: str, day: date, above: int) -> dict[str, float] | None:
        """Returns a tier's prices as multiples of the standard ones, by field of `Rates`, if known."""
        contexts = [{key: tier} for key in TIER_KEYS]
        variants = [variant for variant in self.entry.price_variants or () if variant.when in contexts]
        if not variants:
            factor = tier_factor(self.entry.id, tier)
            return dict.fromkeys(PRICE_KEYS, factor) if factor else None
        # Tiers are older than their entries in the table, whose first multiples are taken to have held.
        day = max(day, min(getattr(variant.constraint, "start_date", day) for variant in variants))
        standard, tiered = self.prices(day, above), self.prices(day, above, variants[0].when)
        listed = {name: tiered[name] / rate for name, rate in standard.items() if rate}
        return dict.fromkeys(PRICE_KEYS, listed.get("input", 1.0)) | listed


@lru_cache(1024)
def listings(model: str, download: Download | None) -> list[Listing]:
    """Returns the model's own entry, if it has one, then its family's earlier models, nearest first."""
    if not model:
        return []
    name, matches = model_name(model), list(_matches(model, download))
    own = [entry for spelling, entry in matches if model_name(entry.id) == name or _is_alias(spelling, entry)]
    earlier = [
        (other.version, entry)
        for entry in _makers_models(model, download)
        for other in _names(entry)
        if other.family == name.family and other.version <= name.version
    ]
    earlier.sort(
        key=lambda pair: (pair[0], model_name(pair[1].id).family == name.family, -len(pair[1].id)),
        reverse=True,
    )
    own += (entry for version, entry in earlier if version == name.version)
    stand_ins = [entry for version, entry in earlier if version != name.version]
    stand_ins += () if own else (entry for _, entry in matches)
    return [*map(Listing, own[:1]), *(Listing(entry, is_assumed=True) for entry in stand_ins)]


def _names(entry: Any) -> set[ModelName]:
    """Returns an entry's name, and its aliases in other families, such as gpt-5.6 for gpt-5.6-sol."""
    own = model_name(entry.id)
    aliases = (
        model_name(clause.equals) for clause in getattr(entry.match, "or_", ()) if hasattr(clause, "equals")
    )
    return {own, *(alias for alias in aliases if alias.family != own.family and alias.version == own.version)}


def _is_alias(spelling: str, entry: Any) -> bool:
    """Whether the entry names this spelling, unlike a prefix by which claude-opus-4-1 matches -4-10."""
    bare = without_release(spelling)
    return not entry.is_match(f"{spelling}0x") or (entry.is_match(bare) and not entry.is_match(bare[:-1]))


def _matches(model: str, download: Download | None) -> Iterator[tuple[str, Any]]:
    for table in _tables(download):
        for spelling in dict.fromkeys((model, without_route(model))):
            with suppress(LookupError):
                yield spelling, table.find_provider_model(spelling, None, None, None)[1]


def _makers_models(model: str, download: Download | None) -> Iterator[Any]:
    for table in _tables(download):
        try:
            makers = [table.find_provider(without_route(model), None, None)]
        except LookupError:  # the table may know a maker by a pattern that a new version has outgrown
            makers = [provider for provider in table.providers if provider.id in MAKERS]
        yield from (entry for maker in makers for entry in maker.models)


@lru_cache(2)
def _tables(download: Download | None) -> list[Any]:
    # These take a third of a second to load, and many commands need no price.
    import zstandard
    from genai_prices.data_snapshot import DataSnapshot, get_snapshot

    if not download:
        return [get_snapshot()]
    providers = parsed(json.loads(zstandard.decompress(download.providers)))
    return [DataSnapshot(providers, from_auto_update=True), get_snapshot()]


def parsed(providers: Any) -> list[Any]:
    """Parses a list of providers, or raises ValueError."""
    # The library's public parser works only on what it downloads itself.
    from genai_prices.types import _providers_from_raw

    return _providers_from_raw(providers)


@cache
def listed_models() -> list[str]:
    """Returns the Claude, GPT and Gemini models, to suggest. Any other listed model can be named too."""
    makers = [maker for maker in _tables(None)[0].providers if maker.id in MAKERS]
    families = ("claude-", "gpt-", "gemini-")
    return sorted({model.id for maker in makers for model in maker.models if model.id.startswith(families)})


def _noon(day: date) -> datetime:
    """Returns noon on that day, when standard prices apply. Some providers charge less at night."""
    return datetime.combine(day, time(12), UTC)


def _above(start: int, price: Any) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    return float(next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base))
