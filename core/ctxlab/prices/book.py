"""Chooses each price and window: the user's, the table's, the log's, or an earlier model's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date
from functools import lru_cache
from math import isclose
from typing import NamedTuple

from ctxlab.model import Session, SideCall, StatedTotal, Turn, Usage
from ctxlab.prices.rates import Override, Pricing, Rates, Source
from ctxlab.prices.stated import SAME_COST, StatedPrices, stated_prices
from ctxlab.prices.table import FEE_KEYS, FREE_TOOLS, Download, Listing, listings
from ctxlab.providers import input_limit

LONG_WINDOW = 1_000_000
LOGGED_WINDOW_SHARES = {"codex": 0.95}
"""By format, the share of the window that a log states. Codex holds the rest back."""
NO_OVERRIDE = Override()


class WindowLimits(NamedTuple):
    """In tokens. None where unknown."""

    window: int | None
    """Of a call's prompt and output together."""
    input: int | None
    """Of its prompt."""
    assumed_from: str = ""


@dataclass(frozen=True)
class Prices:
    overrides: Mapping[str, Override] = field(default_factory=dict)
    download: Download | None = None
    stated: Mapping[str, StatedPrices] = field(default_factory=dict)
    logged_window_share: float = 1.0
    """Like `stated`, this holds for one session. `for_session` sets both."""

    @property
    def origin(self) -> str:
        """Says which price table is in use."""
        if not self.download:
            return "List prices are those installed with ctxlab."
        return f"List prices were refreshed on {self.download.fetched:%Y-%m-%d} from {self.download.source}."

    def for_session(self, session: Session) -> "Prices":
        """Returns these prices, with what the session's log says about models that the table lacks."""
        used: dict[str, Usage] = defaultdict(Usage)
        for thread in session.threads:
            for turn in thread.turns:
                used[turn.model] += turn.usage or Usage()
                for call in turn.side_calls:
                    used[call.model or turn.model] += call.usage
        share = LOGGED_WINDOW_SHARES.get(session.format, 1.0)
        return replace(self.with_stated(session.stated, used), logged_window_share=share)

    def with_stated(self, stated: Sequence[StatedTotal], used: Mapping[str, Usage]) -> "Prices":
        """Adds the prices that follow from an agent's totals. `used` is the logged usage by model."""
        found = {model: stated_prices(stated, model, usage, used) for model, usage in used.items()}
        return replace(self, stated={model: prices for model, prices in found.items() if prices})

    def pricing(self, model: str, day: date | None, tier: str = "") -> Pricing | None:
        """Returns a model's prices on a day, by default today. None if the model is unpriced."""
        own, stated = self.overrides.get(model, NO_OVERRIDE), self.stated.get(model)
        return _pricing(model, day or date.today(), tier, own, stated, self.download)

    def pricing_of(self, turn: Turn, call: SideCall | None = None) -> Pricing | None:
        """Returns the prices of a turn, or of one of its side calls."""
        model, tier = side_terms(turn, call) if call else (turn.model, turn.tier)
        return self.pricing(model, turn.time.astimezone(UTC).date() if turn.time else None, tier)

    def cost(self, turn: Turn, usage: Usage, prompt: int | None = None) -> float | None:
        """Prices some usage as the turn was priced. Returns None if its model is unpriced."""
        pricing = self.pricing_of(turn)
        return pricing.cost(usage, prompt) if pricing else None

    def side_costs(self, turn: Turn, calls: Sequence[SideCall]) -> Iterator[float | None]:
        """Yields the cost of each side call, then the fees of each server tool. None if unpriced."""
        for call in calls:
            pricing = self.pricing_of(turn, call)
            yield pricing.cost(call.usage) if pricing else None
        pricing = self.pricing_of(turn)
        for tool, uses in turn.server_tools:
            if uses:
                yield pricing.fees[tool] * uses if pricing and tool in pricing.fees else None

    def limits(self, model: str, stated: int | None = None, billed: int = 0) -> WindowLimits:
        """Returns a model's limits: the user's, else the log's, the table's or an earlier model's.

        A `billed` prompt above a limit proves that the limit did not apply.
        """
        if own := self.overrides.get(model, NO_OVERRIDE).window:
            return WindowLimits(own, own)
        listing = next((listing for listing in listings(model, self.download) if listing.window), None)
        if stated:
            window, assumed_from = round(stated / self.logged_window_share), ""
        elif model.endswith("[1m]"):
            window, assumed_from = LONG_WINDOW, ""
        elif listing and listing.window:
            window, assumed_from = listing.window, listing.assumed_from
        else:
            return WindowLimits(None, None)
        if billed > window:
            window = max(LONG_WINDOW, billed)
        limit = input_limit(model, window)
        return WindowLimits(window, window if billed > limit else limit, assumed_from)


def side_terms(turn: Turn, call: SideCall) -> tuple[str, str]:
    """Returns a side call's model and tier. An "other" call is its own request, at the standard tier."""
    return billed_as(turn.model, "" if call.purpose == "other" else turn.tier, call.model)


def billed_as(model: str, tier: str, side_model: str) -> tuple[str, str]:
    """Returns the model and tier of a pass within a request. Fast mode covers only the request's model."""
    if side_model in ("", model):
        return model, tier
    return side_model, "" if tier == "fast" else tier


@lru_cache(4096)
def _pricing(
    model: str, day: date, tier: str, own: Override, stated: StatedPrices | None, download: Download | None
) -> Pricing | None:
    listing = next(iter(listings(model, download)), None)
    if listing and not listing.is_assumed:
        return _listed(model, day, tier, own.prices, listing)
    if {"input", "output"} <= own.prices.keys():
        return _users(model, day, tier, own.prices, listing)
    if stated:
        return _stated(model, day, tier, own.prices, stated, listing)
    return _listed(model, day, tier, own.prices, listing) if listing else None


def _listed(model: str, day: date, tier: str, own: Mapping[str, float], listing: Listing) -> Pricing | None:
    given = {start: {**listing.prices(day, start), **own} for start in listing.size_tiers(day)}
    if not {"input", "output"} <= given[0].keys():
        return None
    source: Source = "assumed" if listing.is_assumed else "user" if own else "table"
    tiers = tuple((start, Rates.completed(model, prices)) for start, prices in given.items())
    standard = Pricing(tiers, FREE_TOOLS | listing.fees(day), source, listing.assumed_from)
    return _at_tier(standard, tier, day, listing)


def _users(model: str, day: date, tier: str, own: Mapping[str, float], earlier: Listing | None) -> Pricing:
    """Builds the user's prices for an unlisted model, with an earlier model's fees and tier multiples."""
    fees = FREE_TOOLS | (earlier.fees(day) if earlier else {})
    standard = Pricing(
        ((0, Rates.completed(model, own)),), fees, "user", earlier.assumed_from if earlier else ""
    )
    return _at_tier(standard, tier, day, earlier)


def _stated(
    model: str, day: date, tier: str, own: Mapping[str, float], stated: StatedPrices, earlier: Listing | None
) -> Pricing | None:
    """Builds prices from what the agent paid, which already includes its tier and, in a total, its fees."""
    if stated.has_rates:
        return Pricing(((0, Rates.completed(model, {**dict(stated.rates), **own})),), FREE_TOOLS, "log")
    like = _listed(model, day, "", {}, earlier) if earlier else None
    if earlier and like and isclose(like.rates(0).cost(stated.usage), stated.cost_usd, rel_tol=SAME_COST):
        # The total is all at the earlier model's base rates, so its tiers and fees apply on top.
        confirmed = _listed(model, day, tier, own, earlier)
        return confirmed and replace(confirmed, source="log")
    rates = replace(stated.fitted(model, like.rates(0) if like else None), **own)
    fees = FREE_TOOLS | dict.fromkeys(FEE_KEYS, 0.0)
    return Pricing(((0, rates),), fees, "log", like.assumed_from if like else "")


def _at_tier(standard: Pricing, tier: str, day: date, listing: Listing | None) -> Pricing:
    if not tier:
        return standard
    tiers = []
    for start, rates in standard.tiers:
        if not (factors := listing and listing.tier_factors(tier, day, start)):
            return replace(standard, knows_tier=False)
        tiers.append((start, Rates(**{name: rate * factors[name] for name, rate in vars(rates).items()})))
    return replace(standard, tiers=tuple(tiers))
