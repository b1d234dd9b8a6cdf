"""What a search has found: the frontier, a choice, and how that way of choosing fares on unseen sessions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ctxlab.assembler.policy_files import validated
from ctxlab.replay.verdicts import NOTICEABLE
from ctxlab.tune.figures import Figures, Interval, Limits, intervals
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.scorer import Scores
from ctxlab.tune.subjects import Cohort
from ctxlab.tune.targets import CTXLAB, Target

Status = Literal["validated", "too few sessions", "nothing beats the log", "limits unmet", "no evidence"]


@dataclass(frozen=True)
class Plan:
    target: Target = CTXLAB
    limits: Limits = field(default_factory=Limits)
    trials: int = 200
    seed: int = 0
    tries_recommended: bool = True
    """Whether the `recommended` preset competes. It must not on the logs that it was chosen on."""


@dataclass(frozen=True)
class Fold:
    """Sessions by their place in the cohort."""

    training: Sequence[int]
    held_out: Sequence[int]
    candidates: Collection[Trial] = ()
    """Those proposed without a look at the held-out sessions."""


@dataclass(frozen=True)
class HeldOut:
    """Each session under the policy that was searched for and chosen without it."""

    scores: Scores
    figures: Figures
    cost_change_interval: Interval
    miss_rate_interval: Interval


@dataclass(frozen=True)
class Findings:
    plan: Plan
    cohort: Cohort
    scores: Mapping[Trial, Scores]
    presets: Mapping[str, Trial]
    candidates: Sequence[Trial]
    folds: Sequence[Fold]
    _figures: dict[Trial, Figures] = field(default_factory=dict, init=False, compare=False)

    def figures(self, trial: Trial) -> Figures:
        """Over all the sessions."""
        if trial not in self._figures:
            self._figures[trial] = Figures.of(self.scores[trial], self.scores[AS_LOGGED])
        return self._figures[trial]

    @cached_property
    def frontier(self) -> list[Trial]:
        """Within the peak limit, those that none beats on both cost and misses. Fewest misses first."""
        any_misses = Limits(1, self.plan.limits.peak, margin=0)
        admitted = [it for it in (AS_LOGGED, *self.candidates) if any_misses.admit(self.figures(it))]
        frontier: list[Trial] = []
        for trial in sorted(admitted, key=lambda it: (self.figures(it).misses, self.figures(it).cost_usd)):
            if not frontier or self.figures(trial).cost_usd < self.figures(frontier[-1]).cost_usd:
                frontier.append(trial)
        return frontier

    @cached_property
    def best(self) -> Trial | None:
        return self._choice(self.candidates, range(len(self.cohort.subjects)))

    @cached_property
    def held_out(self) -> HeldOut | None:
        if not self.folds:
            return None
        choices = [(fold, self._choice(fold.candidates, fold.training) or AS_LOGGED) for fold in self.folds]
        chosen_for = {session: choice for fold, choice in choices for session in fold.held_out}
        scores = tuple(self.scores[choice][session] for session, choice in sorted(chosen_for.items()))
        logged = self.scores[AS_LOGGED]
        return HeldOut(scores, Figures.of(scores, logged), *intervals(scores, logged, self.plan.seed))

    @cached_property
    def status(self) -> Status:
        logged = self.figures(AS_LOGGED)
        if not logged.needs:
            return "no evidence"
        if self.best is None:
            return "limits unmet"
        fails_unseen = self.held_out and self.held_out.figures.cost_change > -NOTICEABLE
        if self.best == AS_LOGGED or (fails_unseen and self.plan.limits.admit(logged)):
            return "nothing beats the log"
        return "validated" if self.held_out else "too few sessions"

    @cached_property
    def has_nothing_to_tune(self) -> bool:
        """Whether every policy that was tried leaves every session as it was logged."""
        logged = self.scores[AS_LOGGED]
        return bool(self.candidates) and all(self.scores[trial] == logged for trial in self.candidates)

    @property
    def recommended(self) -> Trial | None:
        """None if the advice is to change nothing."""
        return self.best if self.status in ("validated", "too few sessions") else None

    @property
    def references(self) -> list[Trial]:
        return [trial for trial in self.scores if trial.reference]

    def export(self) -> str | None:
        return self.recommended and self.plan.target.export(validated(self.recommended.data))

    def _choice(self, candidates: Iterable[Trial], sessions: Sequence[int]) -> Trial | None:
        """The cheapest within the limits. The log wins unless it is beaten noticeably."""
        ranks = {}
        for trial in (AS_LOGGED, *candidates):
            figures = figures_on(sessions, self.scores, trial)
            if self.plan.limits.admit(figures):
                ranks[trial] = figures.cost_change - NOTICEABLE * (trial == AS_LOGGED), figures.misses
        return min(ranks, key=ranks.__getitem__, default=None)


def figures_on(sessions: Sequence[int], scores: Mapping[Trial, Scores], trial: Trial) -> Figures:
    return Figures.of([scores[trial][at] for at in sessions], [scores[AS_LOGGED][at] for at in sessions])
