"""Says which prices and windows behind a figure are assumed, taken from the log, or missing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ctxlab.model import Thread
from ctxlab.prices.book import Prices, side_terms

WITHOUT_NAMES = {
    "assumed": "A model's prices are assumed from an earlier model of its family.",
    "assumed_window": "A model's window is assumed from an earlier model of its family.",
    "stated": "A model's prices are taken from the log, and what it leaves open is assumed.",
    "unpriced": "A model is unpriced, and its calls are left out of the costs.",
    "unknown_tier": "A speed or service tier's price is unknown, so its calls are priced as standard.",
    "unknown_fee": "A server tool's fee is unknown, and left out.",
}


class ModelUse(NamedTuple):
    """One way in which a model was billed."""

    model: str
    tier: str = ""
    tool: str = ""
    """A server tool that it used."""
    needs_window: bool = False
    """Whether a figure rests on its window, and the log states none."""


@dataclass(frozen=True)
class PriceNote:
    model: str
    kind: Literal["assumed", "assumed_window", "stated", "unpriced", "unknown_tier", "unknown_fee"]
    text: str
    assumed_from: str = ""

    @property
    def is_correctable(self) -> bool:
        """Whether the user's own prices and window for the model settle it."""
        return self.kind not in ("unknown_tier", "unknown_fee")


def model_uses(threads: Iterable[Thread]) -> set[ModelUse]:
    uses = set()
    for turn in (turn for thread in threads for turn in thread.turns if not turn.inherited):
        uses.add(ModelUse(turn.model, turn.tier, "", not turn.limit))
        uses.update(ModelUse(*side_terms(turn, call)) for call in turn.side_calls)
        uses.update(ModelUse(turn.model, turn.tier, tool) for tool, count in turn.server_tools if count)
    return uses


def price_notes(prices: Prices, uses: Iterable[ModelUse]) -> list[PriceNote]:
    uses = sorted(uses)
    windowed = {use.model for use in uses if use.needs_window}
    return list(dict.fromkeys(note for use in uses for note in _notes(prices, use, use.model in windowed)))


def _notes(prices: Prices, use: ModelUse, needs_window: bool) -> Iterator[PriceNote]:
    model, name = use.model, use.model or "the unnamed model"
    pricing = prices.pricing(model, None, use.tier)
    window_from = prices.limits(model).assumed_from if needs_window else ""
    # One sentence covers both where the prices and the window rest on the same earlier model.
    with_window = bool(pricing and pricing.source != "user" and pricing.assumed_from == window_from)
    if not pricing:
        yield PriceNote(model, "unpriced", f"{model or 'The unnamed model'} is unpriced.")
    elif pricing.source == "assumed":
        yield _assumed(f"Prices{' and window' * with_window} of {name} are", model, pricing.assumed_from)
    elif pricing.source == "log":
        how = "those that the log states" if prices.stated[model].has_rates else "fitted to the agent's total"
        if pricing.assumed_from:
            how += f"; their ratios{' and the window' * with_window} are assumed from {pricing.assumed_from}"
        yield PriceNote(model, "stated", f"Prices of {name} are {how}.", pricing.assumed_from)
    elif pricing.assumed_from:  # the user's prices, which cover neither tiers nor fees
        if use.tier and pricing.knows_tier:
            yield _assumed(f"The {use.tier} tier's multiple for {name} is", model, pricing.assumed_from)
        if pricing.fees.get(use.tool):
            yield _assumed(f"The fee for {use.tool} on {name} is", model, pricing.assumed_from)
    if window_from and not with_window:
        text = f"The window of {name} is assumed from {window_from}."
        yield PriceNote(model, "assumed_window", text, window_from)
    if pricing and not pricing.knows_tier:
        text = f"The price of the {use.tier} tier of {name} is unknown, so its calls are priced as standard."
        yield PriceNote(model, "unknown_tier", text)
    if pricing and use.tool and use.tool not in pricing.fees:
        yield PriceNote(model, "unknown_fee", f"The fee for {use.tool} on {name} is unknown, and left out.")


def _assumed(subject: str, model: str, earlier: str) -> PriceNote:
    return PriceNote(model, "assumed", f"{subject} assumed from {earlier}.", earlier)


def note_texts(notes: Iterable[PriceNote], with_names: bool = True) -> list[str]:
    """Returns the notes' distinct sentences. Without names, they hold nothing from the log."""
    return list(dict.fromkeys(note.text if with_names else WITHOUT_NAMES[note.kind] for note in notes))
