"""Runs the search. Each fold has its own sampler, so that held-out sessions do not influence it."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from ctxlab.assembler.policy_files import load_policy, policy_data, presets, validated, with_setting
from ctxlab.tune.folds import MIN_SESSIONS, repository_of, split
from ctxlab.tune.references import REFERENCES
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.results import SearchPlan, SearchResult, figures_on
from ctxlab.tune.samplers import Goal, Point, Sampler, cheapest_within, random_trials, whole_frontier
from ctxlab.tune.scorer import Scorer
from ctxlab.tune.spaces import Scale
from ctxlab.tune.targets import ANTHROPIC, CTXLAB

RANDOM_SHARE = 0.3
PROPOSALS_PER_ROUND = 3
REFERENCE_BUDGETS = 4
"""At how many of the frontier's policies the references are replayed."""
OWN_POLICY_DRAWS = 15
"""How many of ctxlab's own policies are tried when another target has no recommendation."""


def search(scorer: Scorer, plan: SearchPlan) -> Iterator[SearchResult]:
    """Yields all that is known after each round. The last has the references too. Raises Stopped.

    The rounds do not depend on the workers or on what is saved, so a seed always gives the same result.
    """
    state = _Search(scorer, plan)
    for result in state.rounds():
        yield result
    if plan.target is CTXLAB and (chosen := result.recommended):
        simplest = state.without_idle_rules(chosen)
        others = (trial for trial in result.candidates if trial not in (chosen, simplest))
        result = replace(result, scores=dict(state.scores), candidates=[simplest, *others])
    own_policies = state.own_policies() if plan.target is not CTXLAB and not result.recommended else []
    state.score([*_comparison_trials(result), *own_policies])
    result = replace(result, scores=dict(state.scores), own_policies=own_policies)
    state.score([result.through_proxy] if result.through_proxy else [])
    yield replace(result, scores=dict(state.scores), is_final=True)


def searched(scorer: Scorer, plan: SearchPlan) -> SearchResult:
    """Runs the search to its end, and returns the last result."""
    return deque(search(scorer, plan), maxlen=1).pop()


class _Search:
    def __init__(self, scorer: Scorer, plan: SearchPlan) -> None:
        if len(scorer.cohort.sessions) < MIN_SESSIONS:
            # With so few sessions the standard error is unreliable.
            plan = replace(plan, limits=replace(plan.limits, margin=0))
        self.scorer, self.plan = scorer, plan
        self.presets = {name: Trial.of(policy_data(load_policy(name))) for name in presets()}
        scorer.expected = plan.trials + len(self.presets) + REFERENCE_BUDGETS * len(REFERENCES)
        self.scores = scorer.scores([AS_LOGGED])
        logged = self.scores[AS_LOGGED]
        models = {model for session in scorer.cohort.sessions for model in session.models}
        self.scale = Scale(max(score.peak_prompt_tokens for score in logged), plan.limits.peak, models)
        self.families = plan.target.space(self.scale)
        self.baseline = Trial.of(next(self.families[0].grid())) if plan.target.has_defaults else AS_LOGGED
        repositories = [repository_of(session.project) for session in scorer.cohort.sessions]
        self.split = split(repositories, [score.cost_usd for score in logged], plan.seed)
        self.folds = self.split.folds
        self.starts = (
            [self.presets["recommended"]] if plan.target is CTXLAB and plan.tries_recommended else []
        )

    def score(self, trials: Sequence[Trial]) -> None:
        self.scores |= self.scorer.scores(trials)

    def own_policies(self) -> list[Trial]:
        drawn = random_trials(CTXLAB.space(self.scale), OWN_POLICY_DRAWS, self.plan.seed)
        return [self.presets["recommended"], *drawn]

    def without_idle_rules(self, trial: Trial) -> Trial:
        """Removes each rule without which every session scores the same.

        Compaction stays as a last resort, since it keeps a longer session within the model's window.
        """
        for rule in (strategy.rule for strategy in validated(trial.data).strategies()):
            setting = (
                ("compaction.threshold", self.scale.last_resort) if rule == "compaction" else (rule, None)
            )
            self.score([simpler := Trial.of(with_setting(trial.data, *setting))])
            if self.scores[simpler] == self.scores[trial]:
                trial = simpler
        return trial

    def rounds(self) -> Iterator[SearchResult]:
        plan = self.plan
        self.score([self.baseline, *self.presets.values()])
        yield self._result([[]] * len(self.folds))
        if (size := sum(family.size for family in self.families)) <= plan.trials:
            self.scorer.expected -= plan.trials - size
            self.score(grid := [Trial.of(data) for family in self.families for data in family.grid()])
            yield self._result([grid] * max(1, len(self.folds)))
            return
        initial = random_trials(self.families, math.ceil(RANDOM_SHARE * plan.trials), plan.seed)
        self.score(list(initial))

        everyone = range(len(self.scorer.cohort.sessions))
        trainings = [fold.training for fold in self.folds] or [everyone]
        samplers = [
            self._sampler(initial, sessions, cheapest_within(plan.limits), number)
            for number, sessions in enumerate(trainings)
        ]
        yield self._result([list(sampler.seen) for sampler in samplers])
        # Each fold's share is fixed, or the other folds, which see its held-out sessions, would affect it.
        for count in _batches((plan.trials - len(initial)) // (len(samplers) + 1), PROPOSALS_PER_ROUND):
            proposed: list[Trial] = []
            for sampler in samplers:
                proposed += sampler.propose(count)
                self.scorer.start(proposed)  # the workers need not wait while the next sampler thinks
            self.score(proposed)
            yield self._result([list(sampler.seen) for sampler in samplers])
        # Folds often propose the same policies. The frontier gets whatever that leaves of the trials.
        tried = {trial: point for sampler in samplers for trial, point in sampler.seen.items()}
        explorer = self._sampler(tried, everyone, whole_frontier(plan.limits), len(samplers))
        for count in _batches(plan.trials - len(tried), PROPOSALS_PER_ROUND * len(samplers)):
            self.score(explorer.propose(count))
            yield self._result([list(sampler.seen) for sampler in (*samplers, explorer)])

    def _sampler(
        self, scored: Mapping[Trial, Point], sessions: Sequence[int], goal: Goal, number: int
    ) -> Sampler:
        seed = Random(f"{self.plan.seed} {number}").getrandbits(32)
        measured = partial(figures_on, sessions, self.scores, baseline=self.baseline)
        return Sampler(self.families, scored, lambda trial: goal(measured(trial)), seed)

    def _result(self, seen: Sequence[Sequence[Trial]]) -> SearchResult:
        """Returns the result so far. `seen` has each fold's candidates, and then any other trials."""
        folds = [
            replace(fold, candidates=[*self.starts, *trials])
            for fold, trials in zip(self.folds, seen, strict=False)
        ]
        candidates = list(dict.fromkeys([*self.starts, *(trial for trials in seen for trial in trials)]))
        cohort, scores = self.scorer.cohort, dict(self.scores)
        repositories = self.split.groups if self.split.is_by_repository else ()
        return SearchResult(
            self.plan, cohort, scores, self.presets, candidates, folds, repositories, self.baseline
        )


def _batches(total: int, size: int) -> list[int]:
    """Splits `total` into parts of at most `size`."""
    return [min(size, total - start) for start in range(0, total, size)]


def _comparison_trials(result: SearchResult) -> list[Trial]:
    """Lists the references along the frontier, and the recommendation under other assumptions."""
    frontier = [trial for trial in result.frontier if trial != result.baseline]
    near = [trial for trial in frontier if is_near_limit(result, trial)] or frontier[:1]
    chosen = [result.recommended] if result.recommended else []
    count = REFERENCE_BUDGETS - len(chosen)
    spread = [near[step * (len(near) - 1) // (count - 1)] for step in range(count)] if near else []
    references = [
        Trial(trial.policy, name, result.plan.seed if name == "random" else 0)
        for trial in (*chosen, *spread)
        for name in REFERENCES
    ]
    return [*references, *variants(result).values()]


def is_near_limit(result: SearchResult, trial: Trial) -> bool:
    """Whether the trial's miss rate is close enough to the limit to be worth showing."""
    return result.figures(trial).higher_miss_rate <= max(0.05, 3 * result.plan.limits.miss_rate)


def variants(result: SearchResult) -> dict[str, Trial]:
    """Returns the recommendation with each favourable assumption removed, keyed by its note's opening."""
    data = result.recommended.data if result.recommended else {}
    found = {}
    if data.get("logged_edits") == "keep":
        lead = "The agent's own compactions happen where the log has them. With those undone"
        found[lead] = with_setting(data, "logged_edits", "undo-compactions")
    if result.plan.target is ANTHROPIC and "clear_tool_results" in data:
        lead = "Clearing is taken to wait for the trigger again. If the API advances it on every call"
        advancing = with_setting(data, "clear_tool_results.trigger_counts", "uncleared")
        found[lead] = with_setting(advancing, "clear_tool_results.at_least", 0)
    return {lead: Trial.of(policy) for lead, policy in found.items()}
