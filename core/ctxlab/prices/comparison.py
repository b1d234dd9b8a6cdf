"""Compares the total that an agent states with ours, and explains any difference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from typing import NamedTuple

from ctxlab.model import Session, StatedTotal, Usage
from ctxlab.prices.book import Prices
from ctxlab.prices.names import ModelName, model_name
from ctxlab.prices.stated import SAME_COST, with_lifetimes_of
from ctxlab.text import counted, money, size

SAME_PRICES = 0.05
"""Wider than `SAME_COST`, since unlogged calls are priced at the mean of the logged ones."""


class ModelBill(NamedTuple):
    """Our count for one model in one session: logged usage only, with side calls."""

    usage: Usage
    cost_usd: float
    """The known part, without the fees."""
    fees_usd: float


class LogFacts(NamedTuple):
    """What a log holds that may explain a difference."""

    inherited_calls: int = 0
    calls_without_usage: int = 0
    summariser_prompt_tokens: int = 0

    @property
    def why_more(self) -> str:
        """Completes "It counts N tokens"."""
        if self.inherited_calls:
            return (
                f"that we do not: another session holds {counted(self.inherited_calls, 'call')} of this log"
            )
        if self.calls_without_usage:
            return (
                f"beyond the logged usage, which is missing for {counted(self.calls_without_usage, 'call')}"
            )
        return "that no logged call holds, as for a summary, a title or the session that this one forked from"

    def why_fewer(self, prompt_tokens: int) -> str:
        """Completes "It leaves out N tokens"."""
        if prompt_tokens and prompt_tokens == self.summariser_prompt_tokens:
            return "of summariser calls"
        return "that are in the log: it covers only a part, as when calls were rewound or came after it"


@dataclass(frozen=True)
class AgentTotal:
    """What the agent itself says that a session used and cost. None where it does not say."""

    cost_usd: float | None
    prompt_tokens: int | None
    output_tokens: int | None
    differences: list[str]
    """Why it differs from ours. Empty if it agrees."""
    sets_prices: bool
    """Whether some of our prices come from this total, so that equal costs confirm nothing."""

    @property
    def sentence(self) -> str:
        tokens = f"{size(self.prompt_tokens or 0)} prompt and {size(self.output_tokens or 0)} output tokens"
        start = f"The agent's own total is {money(self.cost_usd) if self.cost_usd else tokens}"
        if self.differences:
            return " ".join([f"{start}.", *self.differences])
        if self.sets_prices:
            return f"{start}. Our prices are taken from it, so it is no check on them."
        return f"{start}, the same as ours."


def agent_total(session: Session, prices: Prices) -> AgentTotal | None:
    """Compares the agent's own total with ours. `prices` must come from `Prices.for_session`."""
    if not session.stated:
        return None
    turns = [turn for thread in session.threads for turn in thread.turns]
    usages: dict[str, Usage] = defaultdict(Usage)
    costs: dict[str, float] = defaultdict(float)
    fees: dict[str, float] = defaultdict(float)
    for turn in turns:
        if turn.usage and not turn.inherited:
            usage = turn.usage + (turn.extra_usage or Usage())
            usages[turn.model] += usage
            costs[turn.model] += prices.cost(turn, usage, turn.usage.prompt) or 0
            side_costs = prices.side_costs(turn, turn.side_calls)
            for call in turn.side_calls:
                usages[call.model or turn.model] += call.usage
                costs[call.model or turn.model] += next(side_costs) or 0
            fees[turn.model] += sum(filter(None, side_costs))
    ours = {model: ModelBill(usage, costs[model], fees[model]) for model, usage in usages.items()}
    summarisers = [turn for thread in session.threads if thread.role == "summariser" for turn in thread.turns]
    facts = LogFacts(
        sum(turn.inherited for turn in turns),
        sum(not turn.usage and not turn.inherited for turn in turns),
        sum(turn.usage.prompt for turn in summarisers if turn.usage and not turn.inherited),
    )
    return compared(session.stated, ours, prices, facts)


def compared(
    stated: Sequence[StatedTotal], ours: Mapping[str, ModelBill], prices: Prices, facts: LogFacts
) -> AgentTotal | None:
    """Compares stated totals with our bills by model. Returns None if they state neither usage nor cost."""
    by_model = [total for total in stated if total.model and (total.usage or total.cost_usd)]
    grand = _sum([total for total in stated if not total.model])
    usage, cost = grand.usage or _sum(by_model).usage, grand.cost_usd or _sum(by_model).cost_usd
    if not usage and not cost:
        return None
    differences = list(_by_model(by_model, ours, prices, facts)) if by_model else []
    if not by_model or (not differences and grand.cost_usd):
        differences += _differences("", StatedTotal("", usage, cost), ours, prices, facts)
    if cost and not grand.cost_usd:
        differences += (f"It gives no cost for {total.model}." for total in by_model if not total.cost_usd)
    pricings = (prices.pricing(model, None) for model in ours)
    sets_prices = any(pricing and pricing.source == "log" for pricing in pricings)
    prompt, output = (usage.prompt, usage.output) if usage else (None, None)
    return AgentTotal(cost, prompt, output, differences, sets_prices)


def _by_model(
    stated: Sequence[StatedTotal], ours: Mapping[str, ModelBill], prices: Prices, facts: LogFacts
) -> Iterator[str]:
    names: dict[ModelName, str] = {}
    for model in sorted({*ours, *(total.model for total in stated)}):
        names.setdefault(model_name(model), model)
    for name, model in names.items():
        theirs = _sum([total for total in stated if model_name(total.model) == name])
        bills = {spelling: bill for spelling, bill in ours.items() if model_name(spelling) == name}
        if theirs.usage or theirs.cost_usd:
            yield from _differences(f" on {model}" if len(names) > 1 else "", theirs, bills, prices, facts)
        elif prompt := sum(bill.usage.prompt for bill in bills.values()):
            yield f"It leaves out {size(prompt)} prompt tokens on {model or 'an unnamed model'}."


def _differences(
    where: str, theirs: StatedTotal, ours: Mapping[str, ModelBill], prices: Prices, facts: LogFacts
) -> Iterator[str]:
    usage = sum((bill.usage for bill in ours.values()), Usage())
    cost = sum(bill.cost_usd for bill in ours.values())
    fees = sum(bill.fees_usd for bill in ours.values())
    if not theirs.usage:
        if theirs.cost_usd and not isclose(theirs.cost_usd, cost + fees, rel_tol=SAME_COST):
            yield f"It states no tokens{where}, so the difference cannot be traced."
            if facts.inherited_calls or facts.calls_without_usage:
                yield f"It may count tokens {facts.why_more}."
        return
    gaps = {"prompt": theirs.usage.prompt - usage.prompt, "output": theirs.usage.output - usage.output}
    if more := " and ".join(f"{size(gap)} {name}" for name, gap in gaps.items() if gap > 0):
        yield f"It counts {more} tokens{where} {facts.why_more}."
    if fewer := " and ".join(f"{size(-gap)} {name}" for name, gap in gaps.items() if gap < 0):
        yield f"It leaves out {fewer} tokens{where} {facts.why_fewer(-gaps['prompt'])}."
    pricing = prices.pricing(max(ours, key=lambda model: ours[model].cost_usd), None) if cost else None
    if theirs.cost_usd and pricing and (flat := pricing.rates(0).cost(usage)):
        expected = cost * pricing.rates(0).cost(with_lifetimes_of(usage, theirs.usage)) / flat
        tolerance = SAME_PRICES if more or fewer else SAME_COST
        if isclose(theirs.cost_usd, expected + fees, rel_tol=tolerance):
            return
        if isclose(theirs.cost_usd, expected, rel_tol=tolerance):
            yield f"It leaves out {money(fees)} of server tools' fees{where}."
        else:
            yield f"It uses other prices{where}: at ours, its tokens cost {money(expected)}."
    elif theirs.cost_usd and ours:
        yield f"We have no price for its tokens{where}."


def _sum(totals: Sequence[StatedTotal]) -> StatedTotal:
    """Adds up stated totals. A sum of zero counts as not stated."""
    usage = sum((total.usage for total in totals if total.usage), Usage())
    cost = sum(total.cost_usd or 0 for total in totals)
    return StatedTotal("", None if usage == Usage() else usage, cost or None)
