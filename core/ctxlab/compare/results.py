"""What a comparison gives. `ctxlab compare --json` prints these as they are."""

from dataclasses import dataclass
from typing import Literal

from ctxlab.compare.measures import COST

Verdict = Literal["baseline", "cheaper", "costlier", "same", "too early", "unknown"]
SAME_WITHIN = 0.05
"""Costs are the same if the whole interval lies within this share of the baseline's."""


@dataclass(frozen=True)
class Reading:
    """One measure of one group. `change` is against the baseline, and `low` to `high` its 95% interval."""

    value: float | None
    sessions: int
    """How many sessions have the measure."""
    change: float | None = None
    low: float | None = None
    high: float | None = None
    predicted: float | None = None
    """The change that replay gives, where one of the two groups ran under a policy."""

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


@dataclass(frozen=True)
class Group:
    label: str
    """May quote the log."""
    sessions: int
    cost_usd: float | None
    """The known part of the sessions' total. None if no part is known."""
    cost_is_partial: bool
    estimated: bool
    """Whether any session lacks logged usage altogether, so that its cost is simulated."""
    measures: dict[str, Reading]
    verdict: Verdict
    """On the cost per session."""
    paired_tasks: int
    more_needed: int | None
    """If it is too early: about how many more tasks if paired, or else sessions in both groups together."""
    session_ids: list[str]

    @property
    def cost(self) -> Reading:
        return self.measures[COST]


@dataclass(frozen=True)
class Comparison:
    by: str
    baseline: str
    randomised: bool
    groups: list[Group]
    """The baseline first."""
    notes: list[str]
    """What was left out or assumed. May quote the log."""
    scripted: bool = False
    """Whether a script wrote any of the sessions, so that this is no measurement of a model."""
