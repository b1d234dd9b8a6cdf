"""Proposes policies: at random to begin with, then by Optuna's TPE, guided by some of the sessions."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from ctxlab.assembler.policy import STRATEGIES
from ctxlab.tune.figures import Figures, Limits
from ctxlab.tune.replaying import Trial
from ctxlab.tune.spaces import Family

Point = tuple[Family, Sequence[int]]
"""A family, and for each of its settings the index of a value."""
Goal = Callable[[Figures], list[float]]
"""What to minimise."""
MISS_PENALTY = 20
"""One point of misses over the limit is as bad as 20% on the bill."""


def random_trials(families: Sequence[Family], count: int, seed: int) -> dict[Trial, Point]:
    """Draws `count` distinct policies at random. The families must hold at least that many."""
    random = Random(seed)
    drawn: dict[Trial, Point] = {}
    while len(drawn) < count:
        (family,) = random.choices(families, [family.weight for family in families])
        indices = [_drawn_index(random, key, values) for key, values in family.choices.items()]
        drawn[Trial.of(family.policy(indices))] = family, indices
    return drawn


def _drawn_index(random: Random, key: str, values: Sequence[Any]) -> int:
    """Picks a value, and favours the default: of many settings drawn evenly, one is nearly always bad."""
    table, _, name = key.partition(".")
    fields = next((strategy.model_fields for strategy in STRATEGIES if strategy.rule == table), {})
    default = fields[name].default if name in fields else ...
    is_usual = default in values and random.random() < 0.5
    return values.index(default) if is_usual else random.randrange(len(values))


def cheapest_within(limits: Limits) -> Goal:
    return lambda figures: [
        figures.cost_change + MISS_PENALTY * limits.excess_misses(figures) + _penalty(figures, limits)
    ]


def whole_frontier(limits: Limits) -> Goal:
    return lambda figures: [
        figures.cost_change + _penalty(figures, limits),
        figures.higher_miss_rate + _penalty(figures, limits),
    ]


def _penalty(figures: Figures, limits: Limits) -> float:
    over = figures.peak_prompt_tokens / limits.peak - 1 if limits.peak else 0
    return (not figures.is_viable) + (1 + over if over > 0 else 0)


class Sampler:
    """Proposes policies from one Optuna study, which learns only from the sessions that `objective` reads."""

    def __init__(
        self,
        families: Sequence[Family],
        scored: Mapping[Trial, Point],
        objective: Callable[[Trial], list[float]],
        seed: int,
    ) -> None:
        self.seen = dict(scored)
        """The policies that it was given, and its own proposals."""
        self._families, self._objective = {family.name: family for family in families}, objective
        self._random = Random(seed)
        self._unlearned = list(scored)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # some versions call these options experimental
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, n_startup_trials=0)
        goals = len(objective(next(iter(scored))))
        self._study = optuna.create_study(directions=["minimize"] * goals, sampler=sampler)

    def propose(self, count: int) -> list[Trial]:
        """Returns `count` policies that it has not seen. Its earlier proposals must have been scored."""
        for trial in self._unlearned:
            self._learn(trial)
        self._unlearned = [self._next() for _ in range(count)]
        return self._unlearned

    def _learn(self, trial: Trial) -> None:
        family, indices = self.seen[trial]
        distributions = dict(_distributions(family))
        self._study.add_trial(
            optuna.trial.create_trial(
                params={"family": family.name, **dict(zip(distributions, indices, strict=True))},
                distributions={"family": CategoricalDistribution(list(self._families)), **distributions},
                values=self._objective(trial),
            )
        )

    def _next(self) -> Trial:
        """Asks Optuna for a policy. If that is a repeat, walks at random to an unseen one nearby."""
        asked = self._study.ask()
        family = self._families[asked.suggest_categorical("family", list(self._families))]
        tried = Counter(family.name for family, _ in self.seen.values())
        if tried[family.name] == family.size:
            unfinished = [other for other in self._families.values() if tried[other.name] < other.size]
            (family,) = self._random.choices(unfinished, [other.weight for other in unfinished])
        tops = [len(values) - 1 for values in family.choices.values()]
        indices = [
            asked.suggest_int(name, 0, top)
            for (name, _), top in zip(_distributions(family), tops, strict=True)
        ]
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # `_learn` records what is really tried
        while (trial := Trial.of(family.policy(indices))) in self.seen:
            at = self._random.randrange(len(indices))
            indices[at] = min(tops[at], max(0, indices[at] + self._random.choice((-1, 1))))
        self.seen[trial] = family, indices
        return trial


def _distributions(family: Family) -> Iterator[tuple[str, BaseDistribution]]:
    for key, values in family.choices.items():
        yield f"{family.name} {key}", IntDistribution(0, len(values) - 1)
