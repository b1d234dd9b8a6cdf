"""The result of a search: the frontier, the chosen policy, and the held-out check of that choice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ctxlab.assembler.policy_files import policy_data, validated
from ctxlab.assembler.proxy_policy import proxy_policy
from ctxlab.replay.savings import NOTICEABLE
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.figures import Figures, Interval, Limits, intervals
from ctxlab.tune.folds import Fold, Group
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.scorer import Scores
from ctxlab.tune.targets import CTXLAB, Target

Status = Literal["validated", "too few sessions", "nothing beats the log", "limits unmet", "no evidence"]


@dataclass(frozen=True)
class SearchPlan:
    target: Target = CTXLAB
    limits: Limits = field(default_factory=Limits)
    trials: int = 200
    seed: int = 0
    tries_recommended: bool = True
    """Whether the `recommended` preset competes. It must not on the logs that it was chosen on."""


@dataclass(frozen=True)
class HeldOut:
    """Each session under the policy that was searched for and chosen without it."""

    scores: Scores
    figures: Figures
    cost_change_interval: Interval
    miss_rate_interval: Interval


@dataclass(frozen=True)
class SearchResult:
    plan: SearchPlan
    cohort: Cohort
    scores: Mapping[Trial, Scores]
    presets: Mapping[str, Trial]
    candidates: Sequence[Trial]
    folds: Sequence[Fold]
    repositories: Sequence[Group]
    """The sessions of each, if whole repositories are held out."""
    baseline: Trial = AS_LOGGED
    """What changes are measured against: the log, or the target agent's defaults replayed the same way."""
    own_policies: Sequence[Trial] = ()
    """Some of ctxlab's own policies, tried when another target has no recommendation."""
    is_final: bool = False
    _figures: dict[Trial, Figures] = field(default_factory=dict, init=False, compare=False)

    def figures(self, trial: Trial) -> Figures:
        """Returns the trial's figures over all the sessions."""
        if trial not in self._figures:
            self._figures[trial] = self._measured(self.scores[trial])
        return self._figures[trial]

    def against_log(self, trial: Trial) -> Figures:
        return Figures.of(self.scores[trial], self.scores[AS_LOGGED])

    @cached_property
    def frontier(self) -> list[Trial]:
        """The Pareto frontier of cost and misses within the peak limit, fewest misses first."""
        tried = {trial: self.figures(trial) for trial in (self.baseline, *self.candidates)}
        admitted = [trial for trial in tried if self.plan.limits.admit_size(tried[trial])]
        frontier: list[Trial] = []
        for trial in sorted(
            admitted, key=lambda trial: (tried[trial].higher_miss_rate, tried[trial].cost_usd)
        ):
            if not frontier or tried[trial].cost_usd < tried[frontier[-1]].cost_usd:
                frontier.append(trial)
        return frontier

    @cached_property
    def best(self) -> Trial | None:
        return self._choice(self.candidates, range(len(self.cohort.sessions)))

    @cached_property
    def held_out(self) -> HeldOut | None:
        if not self.folds:
            return None
        choices = [
            (fold, self._choice(fold.candidates, fold.training) or self.baseline) for fold in self.folds
        ]
        chosen_for = {at: choice for fold, choice in choices for at in fold.held_out}
        scores = tuple(self.scores[choice][at] for at, choice in sorted(chosen_for.items()))
        ranges = intervals(scores, self.scores[self.baseline], self.plan.seed, self.repositories)
        return HeldOut(scores, self._measured(scores), *ranges)

    @cached_property
    def status(self) -> Status:
        unchanged = self.figures(self.baseline)
        if not unchanged.needs:
            return "no evidence"
        if self.best is None:
            return "limits unmet"
        fails_unseen = self.held_out and self.held_out.figures.cost_change > -NOTICEABLE
        if self.best == self.baseline or (fails_unseen and self.plan.limits.admit_size(unchanged)):
            return "nothing beats the log"
        return "validated" if self.held_out else "too few sessions"

    @cached_property
    def has_nothing_to_tune(self) -> bool:
        """Whether no policy that was tried changes a prompt, or saves by the cache's lifetime alone."""
        return bool(self.candidates) and all(
            tried.prompt_tokens == unchanged.prompt_tokens and tried.cost_usd >= unchanged.cost_usd
            for trial in self.candidates
            for tried, unchanged in zip(self.scores[trial], self.scores[self.baseline], strict=True)
        )

    @property
    def recommended(self) -> Trial | None:
        """None if the advice is to change nothing."""
        return self.best if self.status in ("validated", "too few sessions") else None

    @property
    def own_alternative(self) -> Trial | None:
        """The cheapest of `own_policies` within the limits, if it beats the log."""
        return self._cheapest_saver(self.own_policies)

    @property
    def cheapest_preset(self) -> str | None:
        """The cheapest preset within the limits, if it beats the log. Only ctxlab can run them all."""
        names = {trial: name for name, trial in self.presets.items()} if self.plan.target is CTXLAB else {}
        return names[trial] if (trial := self._cheapest_saver(list(names))) else None

    def _cheapest_saver(self, trials: Sequence[Trial]) -> Trial | None:
        tried = {trial: self.against_log(trial) for trial in trials}
        savers = [
            trial
            for trial in tried
            if self.plan.limits.admit(tried[trial]) and tried[trial].cost_change < -NOTICEABLE
        ]
        return min(savers, key=lambda trial: tried[trial].cost_usd, default=None)

    @property
    def own_choice(self) -> Trial | None:
        """The policy to run with ctxlab: the recommendation, or the alternative to a target that has none."""
        return self.recommended if self.plan.target is CTXLAB else self.own_alternative

    @property
    def through_proxy(self) -> Trial | None:
        """What the proxy applies of `own_choice`. Only the last result of a search has its scores."""
        return self.own_choice and Trial.of(policy_data(proxy_policy(validated(self.own_choice.data))[0]))

    @property
    def references(self) -> list[Trial]:
        return [trial for trial in self.scores if trial.reference]

    def export(self) -> str | None:
        return self.recommended and self.plan.target.export(validated(self.recommended.data))

    def _measured(self, scores: Scores) -> Figures:
        return Figures.of(scores, self.scores[AS_LOGGED], self.scores[self.baseline])

    def _choice(self, candidates: Iterable[Trial], sessions: Sequence[int]) -> Trial | None:
        """Picks the cheapest trial within the limits. The baseline wins unless it is beaten noticeably.

        Leaving things as they are is allowed whatever that misses.
        """
        limits, ranks = self.plan.limits, {}
        for trial in (self.baseline, *candidates):
            figures = figures_on(sessions, self.scores, trial, self.baseline)
            is_baseline = trial == self.baseline
            if limits.admit_size(figures) if is_baseline else limits.admit(figures):
                ranks[trial] = figures.cost_change - NOTICEABLE * is_baseline, figures.misses
        return min(ranks, key=ranks.__getitem__, default=None)


def figures_on(
    sessions: Sequence[int], scores: Mapping[Trial, Scores], trial: Trial, baseline: Trial
) -> Figures:
    """Returns a trial's figures on some of the sessions, given by their indices in the cohort."""
    own, logged, unchanged = ([scores[each][at] for at in sessions] for each in (trial, AS_LOGGED, baseline))
    return Figures.of(own, logged, unchanged)
