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
"""A family, and a rung on each of its ladders."""
Goal = Callable[[Figures], list[float]]
"""What to minimise."""
MISS_PENALTY = 20
"""One point of misses over the limit is as bad as 20% on the bill."""


def opening(families: Sequence[Family], count: int, seed: int) -> dict[Trial, Point]:
    """Drawn without a look at any score. The families must hold at least `count` policies."""
    random = Random(seed)
    drawn: dict[Trial, Point] = {}
    while len(drawn) < count:
        (family,) = random.choices(families, [it.weight for it in families])
        rungs = [_drawn_rung(random, key, ladder) for key, ladder in family.ladders.items()]
        drawn[Trial.of(family.policy(rungs))] = family, rungs
    return drawn


def _drawn_rung(random: Random, key: str, ladder: Sequence[Any]) -> int:
    """Half the time the rule's default: of many settings drawn evenly, one is nearly always bad."""
    table, _, name = key.partition(".")
    fields = next((it.model_fields for it in STRATEGIES if it.rule == table), {})
    default = fields[name].default if name in fields else ...
    is_usual = default in ladder and random.random() < 0.5
    return ladder.index(default) if is_usual else random.randrange(len(ladder))


def cheapest_within(limits: Limits) -> Goal:
    return lambda it: [it.cost_change + MISS_PENALTY * limits.excess_misses(it) + _excess(it, limits)]


def whole_frontier(limits: Limits) -> Goal:
    return lambda it: [it.cost_change + _excess(it, limits), it.higher_miss_rate + _excess(it, limits)]


def _excess(figures: Figures, limits: Limits) -> float:
    over = figures.peak_prompt_tokens / limits.peak - 1 if limits.peak else 0
    return (not figures.is_viable) + (1 + over if over > 0 else 0)


class Guide:
    """One Optuna study. It learns only through `judge`, and so only from the sessions that `judge` reads."""

    def __init__(
        self,
        families: Sequence[Family],
        scored: Mapping[Trial, Point],
        judge: Callable[[Trial], list[float]],
        seed: int,
    ) -> None:
        self.seen = dict(scored)
        """The policies that it was given, and its own proposals."""
        self._families, self._judge = {family.name: family for family in families}, judge
        self._random = Random(seed)
        self._unlearned = list(scored)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # some versions call these options experimental
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, n_startup_trials=0)
        goals = len(judge(next(iter(scored))))
        self._study = optuna.create_study(directions=["minimize"] * goals, sampler=sampler)

    def propose(self, count: int) -> list[Trial]:
        """Returns `count` policies that it has not seen. Its earlier proposals must have been scored."""
        for trial in self._unlearned:
            self._learn(trial)
        self._unlearned = [self._next() for _ in range(count)]
        return self._unlearned

    def _learn(self, trial: Trial) -> None:
        family, rungs = self.seen[trial]
        ladders = dict(_ladders(family))
        self._study.add_trial(
            optuna.trial.create_trial(
                params={"family": family.name, **dict(zip(ladders, rungs, strict=True))},
                distributions={"family": CategoricalDistribution(list(self._families)), **ladders},
                values=self._judge(trial),
            )
        )

    def _next(self) -> Trial:
        """Optuna's suggestion or, as Optuna repeats itself in a small space, an unseen policy near it."""
        asked = self._study.ask()
        family = self._families[asked.suggest_categorical("family", list(self._families))]
        tried = Counter(family.name for family, _ in self.seen.values())
        if tried[family.name] == family.size:
            unfinished = [other for other in self._families.values() if tried[other.name] < other.size]
            (family,) = self._random.choices(unfinished, [other.weight for other in unfinished])
        tops = [len(ladder) - 1 for ladder in family.ladders.values()]
        rungs = [
            asked.suggest_int(name, 0, top) for (name, _), top in zip(_ladders(family), tops, strict=True)
        ]
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # `_learn` records what is really tried
        while (trial := Trial.of(family.policy(rungs))) in self.seen:
            at = self._random.randrange(len(rungs))
            rungs[at] = min(tops[at], max(0, rungs[at] + self._random.choice((-1, 1))))
        self.seen[trial] = family, rungs
        return trial


def _ladders(family: Family) -> Iterator[tuple[str, BaseDistribution]]:
    for key, ladder in family.ladders.items():
        yield f"{family.name} {key}", IntDistribution(0, len(ladder) - 1)
