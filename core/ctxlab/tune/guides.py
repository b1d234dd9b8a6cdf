"""Proposes policies: at random to begin with, then by Optuna's TPE, guided by some of the sessions."""

import warnings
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
REPEATS_ALLOWED = 4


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
    return (figures.infeasible_turns > 0) + (1 + over if over > 0 else 0)


class Guide:
    """One Optuna study. It learns only through `judge`, and so only from the sessions that `judge` reads."""

    def __init__(
        self,
        families: Sequence[Family],
        opened: Mapping[Trial, Point],
        judge: Callable[[Trial], list[float]],
        seed: int,
    ) -> None:
        self.seen = dict.fromkeys(opened)
        """The opening, and its own proposals."""
        self._families, self._judge = {it.name: it for it in families}, judge
        self._waiting: list[tuple[optuna.Trial, Trial]] = []
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # some versions call these options experimental
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, n_startup_trials=0)
        goals = len(judge(next(iter(opened))))
        self._study = optuna.create_study(directions=["minimize"] * goals, sampler=sampler)
        for trial, (family, rungs) in opened.items():
            ladders = dict(_ladders(family))
            self._study.add_trial(
                optuna.trial.create_trial(
                    params={"family": family.name, **dict(zip(ladders, rungs, strict=True))},
                    distributions={"family": CategoricalDistribution(list(self._families)), **ladders},
                    values=judge(trial),
                )
            )

    def propose(self, count: int) -> list[Trial]:
        """Fewer than `count` if it keeps coming back to what it has seen."""
        for _ in range(count * REPEATS_ALLOWED):
            if len(self._waiting) == count:
                break
            asked = self._study.ask()
            family = self._families[asked.suggest_categorical("family", list(self._families))]
            rungs = [
                asked.suggest_int(f"{family.name} {key}", 0, len(it) - 1)
                for key, it in family.ladders.items()
            ]
            trial = Trial.of(family.policy(rungs))
            if trial in self.seen:
                self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            else:
                self.seen[trial] = None
                self._waiting.append((asked, trial))
        return [trial for _, trial in self._waiting]

    def learn(self) -> None:
        """Once its proposals have been scored."""
        for asked, trial in self._waiting:
            self._study.tell(asked, self._judge(trial))
        self._waiting = []


def _ladders(family: Family) -> Iterator[tuple[str, BaseDistribution]]:
    for key, ladder in family.ladders.items():
        yield f"{family.name} {key}", IntDistribution(0, len(ladder) - 1)
