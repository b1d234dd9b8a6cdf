"""Splits the sessions for cross-validation, keeping each repository's sessions together."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from random import Random

from ctxlab.tune.replaying import Trial

FOLDS = 4
MIN_SESSIONS = 5
"""The fewest sessions with which any are held out."""
MIN_TRAINING_SESSIONS = 3
WORKTREE = re.compile(r"[/\\]\.(claude[/\\])?worktrees[/\\].*")
Group = Sequence[int]
"""Sessions that are held out together, by their indices in the cohort."""


@dataclass(frozen=True)
class Fold:
    """One split into training and held-out sessions, given by their indices in the cohort."""

    training: Sequence[int]
    held_out: Sequence[int]
    candidates: Collection[Trial] = ()
    """The trials that were proposed without using the held-out sessions' scores."""


@dataclass(frozen=True)
class Split:
    folds: Sequence[Fold]
    groups: Sequence[Group]
    is_by_repository: bool


def repository_of(project: str) -> str:
    """Returns the name of a project's folder, which its clones and nested worktrees share."""
    return PureWindowsPath(WORKTREE.sub("", project)).name  # takes either kind of slash


def split(repositories: Sequence[str], costs: Sequence[float], seed: int) -> Split:
    """Holds out whole repositories, or single sessions if that would leave a fold empty or untrained."""
    sessions = range(len(costs))
    singles = [[at] for at in sessions]
    if len(sessions) < MIN_SESSIONS:
        return Split([], singles, is_by_repository=False)
    groups = [[at for at in sessions if repositories[at] == name] for name in sorted(set(repositories))]
    folds = _deal_into_folds(groups, costs, seed)
    if all(fold.held_out and len(fold.training) >= MIN_TRAINING_SESSIONS for fold in folds):
        return Split(folds, groups, is_by_repository=True)
    return Split(_deal_into_folds(singles, costs, seed), singles, is_by_repository=False)


def _deal_into_folds(groups: Sequence[Group], costs: Sequence[float], seed: int) -> list[Fold]:
    """Deals the groups out in order of cost, so that no fold holds all the expensive ones."""
    random, ranked = Random(seed), sorted(groups, key=lambda group: -sum(costs[at] for at in group))
    fold_of: dict[int, int] = {}
    for start in range(0, len(ranked), FOLDS):
        for group, fold in zip(
            ranked[start : start + FOLDS], random.sample(range(FOLDS), FOLDS), strict=False
        ):
            fold_of.update(dict.fromkeys(group, fold))
    return [
        Fold([at for at in fold_of if fold_of[at] != fold], [at for at in fold_of if fold_of[at] == fold])
        for fold in range(FOLDS)
    ]
