"""A 95% interval for the change between two groups, by a studentised bootstrap.

Every measure is a ratio of sums, such as dollars over sessions or cached over all tokens. So a group is an
array with one row a session, or a task if the groups are paired, and two columns: amount and base.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]

MIN_ROWS = 5
"""Fewer say too little about the spread for any interval."""
Z_95, Z_POWER = 1.96, 0.84
"""The normal quantiles for 95% confidence and for 80% power."""
RESAMPLES, BATCH = 1_000, 200
MANY_ROWS, RESAMPLES_OF_MANY = 1_000, 400


class Change(NamedTuple):
    """A group against the baseline: a share of the baseline's value if relative, and else a difference."""

    change: float | None = None
    low: float | None = None
    high: float | None = None


def value(rows: Rows) -> float | None:
    amount, base = rows.sum(axis=0)
    return float(amount / base) if base else None


@dataclass(frozen=True)
class Contrast:
    """One measure in two groups. Every row has a base above 0. Paired rows match by position."""

    baseline: Rows
    other: Rows
    is_relative: bool = True
    is_paired: bool = False
    step: float = 0
    """1 for a count. The error then allows for one more event, so a run of zeros is not taken for proof."""
    bound: float = math.inf
    """The largest change that is possible in either direction: 1 between two shares."""

    def change(self) -> Change:
        """Returns the change and its interval. Empty if a group has no value, or a relative one is zero."""
        values = value(self.baseline), value(self.other)
        if None in values or (self.is_relative and not all(values)):
            return Change()
        estimate, error = map(float, self._estimate(self.baseline, self.other))
        reach = self._quantile() * error if min(len(self.baseline), len(self.other)) >= MIN_ROWS else math.inf
        with np.errstate(over="ignore"):
            ends = np.array([estimate, estimate - reach, estimate + reach])
            ends = (np.expm1(ends) if self.is_relative else ends).round(10) + 0.0  # no rounding error, no -0
        if not np.isfinite(ends).all():
            return Change(float(ends[0]))
        return Change(*ends.clip(-self.bound, self.bound).tolist())

    def rows_needed(self, smallest: float) -> int:
        """Returns how many rows each group needs to show a relative change four times in five.

        The change is the one seen so far, or `smallest` if that is larger.
        """
        estimate, error = map(float, self._estimate(self.baseline, self.other))
        if not math.isfinite(error):
            return MIN_ROWS
        spread = len(self.other) * error**2
        if not self.is_paired:
            spread = sum(len(rows) * float(_variance(self._jackknife(rows))) for rows in self._groups)
        sought = max(abs(estimate), math.log1p(smallest))
        return max(MIN_ROWS, math.ceil(spread * ((Z_95 + Z_POWER) / sought) ** 2 + Z_95**2 / 2))

    @property
    def _groups(self) -> tuple[Rows, Rows]:
        return self.baseline, self.other

    def _quantile(self) -> float:
        """Returns the number of standard errors within which 95% of resamples of equal groups differ."""
        with np.errstate(invalid="ignore", divide="ignore"):
            drawn = [np.abs(np.divide(*self._estimate(*groups))) for groups in self._resamples()]
        quantile = max(Z_95, float(np.quantile(np.nan_to_num(np.concatenate(drawn)), 0.95)))
        count = sum(map(len, self._groups)) / 2
        return quantile * math.sqrt(count / (count - 1))  # resamples vary that much less than new samples

    def _resamples(self) -> Iterator[tuple[Rows, Rows]]:
        """Yields batches of resamples, with the change taken out.

        Both sides draw on both groups: a small group has seldom met the rare costly session, and resampling
        it alone would give too narrow an interval. A pair stays together, and may swap sides.
        """
        pool, count = np.concatenate(list(map(self._levelled, self._groups))), len(self.baseline)
        random = np.random.default_rng(0)
        for _ in range((RESAMPLES if len(pool) < MANY_ROWS else RESAMPLES_OF_MANY) // BATCH):
            first = random.integers(len(pool), size=(BATCH, count))
            partners = (first + count) % len(pool)
            second = partners if self.is_paired else random.integers(len(pool), size=(BATCH, len(self.other)))
            yield pool.take(first, axis=0), pool.take(second, axis=0)

    def _levelled(self, rows: Rows) -> Rows:
        """Returns the rows scaled to a value of 1, or shifted to one of 0."""
        amount, base = rows.T
        level = amount.sum() / base.sum()
        return np.column_stack([amount / level if self.is_relative else amount - level * base, base])

    def _estimate(self, baseline: Rows, other: Rows) -> tuple[Rows, Rows]:
        """Returns the change and its jackknife standard error, for one sample or a batch of them."""
        with np.errstate(invalid="ignore", divide="ignore"):
            before, after = (self._scaled(_totals(rows))[..., 0] for rows in (baseline, other))
            first, second = self._jackknife(baseline), self._jackknife(other)
            variance = _variance(second - first) if self.is_paired else _variance(first) + _variance(second)
            variance += sum((self.step / rows.shape[-2]) ** 2 for rows in (baseline, other))
            return after - before, np.sqrt(variance)

    def _jackknife(self, rows: Rows) -> Rows:
        """Returns the group's value without each row in turn."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self._scaled(_totals(rows) - rows)

    def _scaled(self, totals: Rows) -> Rows:
        ratios = totals[..., 0] / totals[..., 1]
        return np.log(ratios) if self.is_relative else ratios


def _totals(rows: Rows) -> Rows:
    totals: Rows = np.ones((1, rows.shape[-2])) @ rows  # several times as fast as a sum along that axis
    return totals


def _variance(jackknife: Rows) -> Rows:
    variance: Rows = jackknife.var(axis=-1) * (jackknife.shape[-1] - 1)
    return variance
