"""Measures the simulator's accuracy on one log, against figures that it was not shown."""

from dataclasses import dataclass
from statistics import median

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.model import INFERRED, Thread, Turn, Usage
from ctxlab.prices import Prices
from ctxlab.providers import traits
from ctxlab.replay.billing import is_unexplained_break
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.loop import simulate
from ctxlab.replay.results import total
from ctxlab.tokens.calibration import Floats, SizeFeatures, estimate_sizes

STUB_SHARE = 0.5
"""An output count below this share of what the output later took in the prompt is a stub."""
STUB_NOTICE = 0.02
"""The share of the logged output tokens that stubs must leave out for a note to say so."""


@dataclass(frozen=True)
class Fidelity:
    """Errors are fractions, or None where the log gives nothing to compare with."""

    growth_error: float | None
    growth_turns: int
    """How many turns `growth_error` is the median of."""
    input_cost_error: float | None
    input_cost_usd: float | None
    predicted_input_cost_usd: float | None
    unexplained_breaks: int = 0
    """Turns that read less than half of what the provider's rules predict from the cache."""
    unexplained_break_cost_usd: float = 0.0
    """What they were billed beyond the prediction. A what-if charges them on both sides."""


@dataclass(frozen=True)
class InputCost:
    """One turn's prompt, in US dollars."""

    billed: float
    predicted: float
    is_unexplained_break: bool


@dataclass(frozen=True)
class OutputStubs:
    """Turns whose output count was logged before the response had ended."""

    turns: int
    logged_output_tokens: int
    estimated_output_tokens: int
    """Like `logged_output_tokens`, a sum over all turns, stubs or not."""
    missing_cost_usd: float | None

    @property
    def are_notable(self) -> bool:
        return self.estimated_output_tokens > (1 + STUB_NOTICE) * self.logged_output_tokens


def fidelity(thread: Thread, prices: Prices) -> Fidelity:
    if thread.total_usage or not any(turn.usage for turn in thread.turns):
        return Fidelity(None, 0, None, None, None)
    errors = _growth_errors(thread)
    growth = median(errors) if errors else None, len(errors)
    if (costs := input_costs(thread, prices)) is None:
        return Fidelity(*growth, None, None, None)
    billed, predicted = sum(cost.billed for cost in costs), sum(cost.predicted for cost in costs)
    breaks = [cost.billed - cost.predicted for cost in costs if cost.is_unexplained_break]
    cost_error = abs(predicted / billed - 1) if billed else None
    return Fidelity(*growth, cost_error, billed, predicted, len(breaks), sum(breaks))


def held_out_sizes(thread: Thread) -> Floats:
    """Estimates each block's size from the prompts of the first half alone.

    Stored sizes, unlogged blocks and inferred edits all come from the bills, so none is used. Nor are the
    second half's output counts, though the sizes that ctxlab stores do use them.
    """
    turns, half = tuple(map(_as_stated, thread.turns)), len(thread.turns) // 2
    hidden = (replace(turn, usage=None) for turn in turns[half:])
    return estimate_sizes(SizeFeatures.of(replace(thread, turns=(*turns[:half], *hidden))), turns[:half])


def _as_stated(turn: Turn) -> Turn:
    return replace(turn, edits=tuple(edit for edit in turn.edits if edit.cause not in INFERRED))


def _growth_errors(thread: Thread) -> list[float]:
    """Returns the relative error of each second-half turn on which the prompt grew."""
    sizes, errors = held_out_sizes(thread), []
    for turn in map(_as_stated, thread.turns[len(thread.turns) // 2 :]):
        before = thread.turn(turn.parent).usage if turn.parent else None
        if turn.usage and before and (growth := turn.usage.prompt - before.prompt) > 0:
            predicted = sizes[list(turn.entered)].sum() - sizes[list(turn.left)].sum()
            errors.append(float(abs(predicted / growth - 1)))
    return errors


def input_costs(thread: Thread, prices: Prices) -> list[InputCost] | None:
    """Predicts from prompt sizes, times, and the opening turns' cache counts alone. None if unpriced."""
    opening = _opening_turns(thread)
    simulated = simulate(thread, Policy(), CacheSettings.from_log(thread, thread.turns[:opening]))
    costs = []
    for turn, replayed in zip(thread.turns, simulated, strict=True):
        if turn.usage:
            if not (pricing := prices.pricing_of(turn)):
                return None
            usages = turn.usage, turn.usage if turn.number <= opening else replayed.usage
            billed, predicted = (pricing.cost(replace(usage, output=0)) for usage in usages)
            costs.append(InputCost(billed, predicted, is_unexplained_break(*usages)))
    return costs


def _opening_turns(thread: Thread) -> int:
    """Counts the turns needed to see how the client caches. They count as billed, not as predicted.

    Where writes are billed, a call that shows no caching proves nothing: a gateway may report reads alone,
    or the prompt may still be too short.
    """
    for turn in thread.turns:
        if turn.usage and (turn.usage.input < turn.usage.prompt or traits(turn.model).cache.step):
            return turn.number
    return len(thread.turns)


def output_stubs(threads: tuple[Thread, ...], prices: Prices) -> OutputStubs:
    stubs = logged = estimated = 0
    costs: list[float | None] = []
    for thread in threads:
        for turn in thread.turns:
            if turn.usage and not turn.inherited:
                missing = _missing_output(thread, turn, turn.usage)
                logged, estimated = logged + turn.usage.output, estimated + turn.usage.output + missing
                if missing:
                    stubs += 1
                    costs.append(prices.cost(turn, Usage(output=missing), turn.usage.prompt))
    return OutputStubs(stubs, logged, estimated, total(costs))


def _missing_output(thread: Thread, turn: Turn, usage: Usage) -> int:
    size = thread.tokens(turn.output)
    return size - usage.output if usage.output < STUB_SHARE * size and not turn.extra_usage else 0
