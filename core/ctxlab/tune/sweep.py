"""Every combination of one or two settings' values, on top of a policy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median_high
from typing import Any

from ctxlab.assembler.policy_files import Data, parse_value, policy_data, validated, with_setting
from ctxlab.errors import CtxlabError
from ctxlab.replay.savings import NOTICEABLE
from ctxlab.tune import wording
from ctxlab.tune.axes import Axis
from ctxlab.tune.figures import Figures, Limits
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.scorer import Scorer, Scores
from ctxlab.tune.spaces import SUMMARY_TOKENS, Scale

MAX_CELLS = 1_000


@dataclass(frozen=True)
class Cell:
    values: tuple[str, ...]
    policy: Data
    figures: Figures
    scores: Scores


@dataclass(frozen=True)
class Sweep:
    axes: Sequence[Axis]
    cells: Sequence[Cell]
    """The last axis changes fastest."""
    logged: Figures
    base: Data

    def best(self, limits: Limits) -> Cell | None:
        """The cheapest cell within the limits, if it beats the log."""
        admitted = (cell for cell in self.cells if limits.admit(cell.figures))
        savers = (cell for cell in admitted if cell.figures.cost_change < -NOTICEABLE)
        return min(savers, key=lambda cell: cell.figures.cost_usd, default=None)

    def verdict(self, limits: Limits) -> str:
        limit = f"the limit of {100 * limits.miss_rate:g}% missed"
        if not (best := self.best(limits)):
            return f"No value is cheaper than the log and safely within {limit}."
        settings = ", ".join(
            f"{axis.key}={value}" for axis, value in zip(self.axes, best.values, strict=True)
        )
        return f"Best within {limit}: {settings}, {wording.outcome(best.figures)}."

    @property
    def notes(self) -> list[str]:
        swept = [axis.key for axis in self.axes]
        fixed = [f"{key}={value}" for key, value in _flat(self.base) if key not in swept]
        return [f"Held fixed: {', '.join(fixed)}."] * bool(fixed)


def grid(base: Data, axes: Sequence[Axis]) -> dict[tuple[str, ...], Trial]:
    """Returns the trial for each combination of values. Raises CtxlabError if any is not valid."""
    keys = [axis.key for axis in axes]
    if not 1 <= len(keys) <= 2 or len(set(keys)) < len(keys):
        raise CtxlabError("Sweep one setting, or two different ones.")
    if "model" in keys or "model" in base:
        raise CtxlabError("A sweep keeps the logged models. Try another with `ctxlab replay` or in What-if.")
    if math.prod(len(axis.values) for axis in axes) > MAX_CELLS:
        raise CtxlabError(f"A sweep may have at most {MAX_CELLS:,} combinations.")
    trials = {}
    for values in product(*(axis.values for axis in axes)):
        data = base
        for key, value in zip(keys, values, strict=True):
            data = with_setting(data, key, parse_value(value))
        trials[values] = Trial.of(policy_data(validated(data)))
    return trials


def sweep(scorer: Scorer, base: Data, axes: Sequence[Axis]) -> Sweep:
    logged = scorer.scores([AS_LOGGED])[AS_LOGGED]
    base = _started(base, axes, Scale(max(totals.peak_prompt_tokens for totals in logged) // 2))
    trials = grid(base, axes)
    scores = scorer.scores(trials.values())
    cells = [
        Cell(values, trial.data, Figures.of(scores[trial], logged), scores[trial])
        for values, trial in trials.items()
    ]
    return Sweep(axes, cells, Figures.of(logged, logged), base)


def _started(base: Data, axes: Sequence[Axis], scale: Scale) -> Data:
    """Adds realistic settings, at which it acts, for each rule that the sweep switches on."""
    level = median_high(scale.sizes())
    starts = {
        "compaction": {"threshold": level, "summary_tokens": SUMMARY_TOKENS},
        "clear_tool_results": {"trigger": level, "keep": 10, "at_least": level // 5},
    }
    tables = [axis.key.partition(".")[0] for axis in axes]
    return {name: starts[name] for name in tables if name in starts} | base


def _flat(data: Data, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
