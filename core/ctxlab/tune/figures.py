"""A policy's scores over many sessions, as a difference from a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from ctxlab.replay.savings import turns_to_break_even
from ctxlab.tune.folds import Group
from ctxlab.tune.replaying import Score

RESAMPLES = 4_000
CONFIDENCE = 0.95
Interval = tuple[float, float]


@dataclass(frozen=True)
class Figures:
    """A policy's totals, with re-fetching. A change is relative to the baseline: −0.3 is 30% cheaper."""

    cost_usd: float
    logged_cost_usd: float
    refetch_cost_usd: float
    cost_change: float
    median_cost_change: float
    worst_cost_change: float
    cost_change_without_largest: float | None
    """Without the session that cost most in the baseline. None if there is no other."""
    needs: int
    misses: int
    miss_rate: float
    """Misses over needs, or 0 if there are no needs."""
    miss_rate_error: float
    """Its standard error, from how much the sessions differ."""
    worst_miss_rate: float
    prompt_tokens: int
    peak_prompt_tokens: int
    infeasible_turns: int
    baseline_cost_usd: float
    """The log's cost or, for an agent's settings, that of its defaults replayed the same way."""
    name_only: int
    edited_lines: int
    edited_line_misses: int
    edited_line_miss_rate: float
    edited_line_miss_rate_error: float
    turns: int
    break_even_turns: int
    """How many more turns, over all the sessions, would use up the saving."""
    essential_losses: int
    """Turns with a cut system prompt, plus calls of a tool whose schema was taken out."""

    @classmethod
    def of(
        cls, scores: Sequence[Score], logged: Sequence[Score], baseline: Sequence[Score] | None = None
    ) -> "Figures":
        """Adds up the scores and compares them with the baseline, which is the log by default."""
        baseline = baseline or logged
        total = Score(*map(sum, zip(*scores, strict=True)))
        cost, was = total.cost_usd, sum(score.cost_usd for score in baseline)
        changes = [change(now.cost_usd, old.cost_usd) for now, old in zip(scores, baseline, strict=True)]
        largest = max(range(len(baseline)), key=lambda at: baseline[at].cost_usd)
        others = change(cost - scores[largest].cost_usd, was - baseline[largest].cost_usd)
        miss_rate, miss_rate_error = _rate([(score.misses, score.needs) for score in scores])
        line_rate, line_rate_error = _rate(
            [(score.edited_line_misses, score.edited_lines) for score in scores]
        )
        return cls(
            cost_usd=cost,
            logged_cost_usd=sum(score.cost_usd for score in logged),
            refetch_cost_usd=total.refetch_cost_usd,
            cost_change=change(cost, was),
            median_cost_change=median(changes),
            worst_cost_change=max(changes),
            cost_change_without_largest=others if len(scores) > 1 else None,
            needs=total.needs,
            misses=total.misses,
            miss_rate=miss_rate,
            miss_rate_error=miss_rate_error,
            worst_miss_rate=max(score.misses / max(1, score.needs) for score in scores),
            prompt_tokens=total.prompt_tokens,
            peak_prompt_tokens=max(score.peak_prompt_tokens for score in scores),
            infeasible_turns=total.infeasible_turns,
            baseline_cost_usd=was,
            name_only=total.name_only,
            edited_lines=total.edited_lines,
            edited_line_misses=total.edited_line_misses,
            edited_line_miss_rate=line_rate,
            edited_line_miss_rate_error=line_rate_error,
            turns=total.turns,
            break_even_turns=turns_to_break_even(was, cost, total.turns),
            essential_losses=total.essential_losses,
        )

    @property
    def is_viable(self) -> bool:
        """Whether every turn fits the window, and has its system prompt and the tools that it calls."""
        return not (self.infeasible_turns or self.essential_losses)

    @property
    def higher_miss_rate(self) -> float:
        """The higher of the miss rates of all needs and of edited lines. The limit applies to both."""
        return max(self.miss_rate, self.edited_line_miss_rate)


@dataclass(frozen=True)
class Limits:
    miss_rate: float = 0.02
    """The highest miss rate, both for all needs and for edited lines on their own."""
    peak: int | None = None
    margin: float = 1
    """Standard errors to stay under the miss rate. A choice right at it often exceeds it on new logs."""

    def excess_misses(self, figures: Figures) -> float:
        needs = figures.miss_rate + self.margin * figures.miss_rate_error
        lines = figures.edited_line_miss_rate + self.margin * figures.edited_line_miss_rate_error
        return max(0, needs - self.miss_rate, lines - self.miss_rate)

    def admit(self, figures: Figures) -> bool:
        return self.admit_size(figures) and not self.excess_misses(figures)

    def admit_size(self, figures: Figures) -> bool:
        """Whether the figures are viable and within the peak, whatever they miss."""
        fits = self.peak is None or figures.peak_prompt_tokens <= self.peak
        return fits and figures.is_viable


def _rate(counts: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """The ratio of the sessions' summed parts to their summed wholes, and its standard error.

    Misses come in runs, so the unit is the session and not the need.
    """
    total = max(1, sum(whole for _, whole in counts))
    rate = sum(part for part, _ in counts) / total
    squares = sum((part - whole * rate) ** 2 for part, whole in counts)
    return rate, math.sqrt(squares * len(counts) / max(1, len(counts) - 1)) / total


def change(cost: float, logged: float) -> float:
    return cost / logged - 1 if logged else 0.0


def intervals(
    scores: Sequence[Score], baseline: Sequence[Score], seed: int, groups: Sequence[Group] = ()
) -> tuple[Interval, Interval]:
    """Bootstraps intervals for the change in cost and the miss rate, over groups or else sessions."""
    table = np.array(
        [
            (score.cost_usd, was.cost_usd, score.misses, score.needs)
            for score, was in zip(scores, baseline, strict=True)
        ]
    )
    if groups:
        table = np.array([table[list(group)].sum(axis=0) for group in groups])
    count = len(table)
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    cost, was, misses, needs = (drawn @ table).T
    ends = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    changes = np.divide(cost, was, out=np.ones(RESAMPLES), where=was > 0) - 1
    (cheapest, costliest), (fewest, most) = np.quantile(
        [changes, misses / np.maximum(1, needs)], ends, axis=1
    ).T
    return (float(cheapest), float(costliest)), (float(fewest), float(most))
