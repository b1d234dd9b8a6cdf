"""Sorts sessions into groups, picks the baseline, and pairs the sessions that share a task."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import harmonic_mean

import numpy as np

from ctxlab.compare.intervals import MIN_ROWS, Contrast, Rows
from ctxlab.compare.measures import Measure, Observation
from ctxlab.errors import CtxlabError
from ctxlab.labels import ARM, CONTROL, SCORE, TASK
from ctxlab.store.queries import Summary
from ctxlab.text import counted

Sessions = Sequence[Observation]
FACTS: Mapping[str, Callable[[Summary], str]] = {
    "agent": lambda session: session.agent_name,
    "model": lambda session: " + ".join(session.models),
    "project": lambda session: session.project,
}
"""Keys that need no label."""
BASELINES = (CONTROL, "baseline", "before", "old", "main", "master")
VERSION = re.compile(r"v?\d+(\.\d+)*")
MAX_GROUPS = 30
MIN_PAIRED_SHARE = 0.5
HOW_TO_DRAW_ARMS = (
    "Arms are drawn by `ctxlab run --policy POLICY --control 50%`, or by an adapter with `control=0.5` and "
    "`record=FOLDER`. Bring that folder in with `ctxlab import FOLDER`."
)
NO_OTHER_ARM = (
    f"It is too early to tell: none has drawn the other arm yet. A verdict takes {MIN_ROWS} sessions in "
    "each, which comes soonest with a control share of 50%."
)


@dataclass(frozen=True)
class Grouping:
    key: str
    groups: dict[str, list[Summary]]
    """By value: the baseline first, then the others from the oldest."""
    left_out: int
    """How many sessions have no value."""

    @property
    def sessions(self) -> list[Summary]:
        return [session for group in self.groups.values() for session in group]


def value_of(session: Summary, key: str) -> str:
    return session.labels.get(key) or (FACTS[key](session) if key in FACTS else "")


def keys_to_compare(sessions: Collection[Summary]) -> list[str]:
    """Returns the keys that give a usable number of groups, the likeliest to be an experiment first."""
    labelled = Counter(key for session in sessions for key in session.labels)
    counts = {
        key: len({value_of(session, key) for session in sessions} - {""}) for key in (*labelled, *FACTS)
    }
    usable = (key for key, count in counts.items() if 2 <= count <= MAX_GROUPS)
    return sorted(usable, key=lambda key: (key != ARM, key in (TASK, SCORE), key in FACTS, counts[key], key))


def grouped(sessions: Collection[Summary], key: str, baseline: str | None = None) -> Grouping:
    """Sorts the sessions by their value of `key`. One whose calls all count elsewhere takes no part."""
    sessions = sorted((session for session in sessions if session.turns), key=lambda session: session.id)
    groups = defaultdict(list)
    for session in sessions:
        if label := value_of(session, key):
            groups[label].append(session)
    if not groups:
        keys = ", ".join(keys_to_compare(sessions))
        advice = f"These keys give groups: {keys}." if keys else "`ctxlab label` sets labels."
        raise CtxlabError(f"No session has the label {key}. {HOW_TO_DRAW_ARMS if key == ARM else advice}")
    if len(groups) == 1:
        ((label, group),) = groups.items()
        only = f"There is only one group, {key}={label}, with {counted(len(group), 'session')}."
        raise CtxlabError(f"{only} {NO_OTHER_ARM if key == ARM else 'A comparison needs two.'}")
    if len(groups) > MAX_GROUPS:
        raise CtxlabError(f"{key} has {len(groups):,} values. Filter them down to {MAX_GROUPS} or fewer.")
    order = sorted(groups, key=lambda label: (_first_start(groups[label]), _natural(label)))
    if all(map(VERSION.fullmatch, order)):  # 1.3 comes before 1.4, even if CI ran 1.4 first
        order.sort(key=lambda label: _natural(label.removeprefix("v")))
    if baseline is None:
        baseline = next((label for name in BASELINES for label in order if label.lower() == name), order[0])
    elif baseline not in groups:
        raise CtxlabError(f"No session has {key}={baseline}. The groups are: {', '.join(order)}.")
    left_out = len(sessions) - sum(map(len, groups.values()))
    return Grouping(key, {label: groups[label] for label in (baseline, *order)}, left_out)


def _first_start(sessions: Iterable[Summary]) -> datetime:
    return min(session.started or datetime.max for session in sessions)


def _natural(label: str) -> list[str]:
    """Sorts 1.9 before 1.10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", label)]


def shared_tasks(baseline: Sessions, other: Sessions) -> set[str]:
    """Returns the tasks that both groups ran, or none if they are too few to stand for either group."""
    tasks = {session.task for session in baseline} & {session.task for session in other} - {""}
    share = max(sum(session.task in tasks for session in group) / len(group) for group in (baseline, other))
    return tasks if len(tasks) >= MIN_ROWS and share >= MIN_PAIRED_SHARE else set()


def rows_of(measure: Measure, sessions: Sessions) -> Rows:
    return np.array(list(filter(None, map(measure.of, sessions))), dtype=float).reshape(-1, 2)


def contrast(measure: Measure, baseline: Sessions, other: Sessions, tasks: Collection[str]) -> Contrast:
    """Sets one measure of two groups side by side, by task if there are `tasks` and else by session."""
    first, second = rows_of(measure, baseline), rows_of(measure, other)
    both = np.concatenate([first, second])
    is_count = measure.unit in ("number", "score") and not np.any(both % 1)
    is_share = measure.unit == "share" or (measure.unit == "score" and np.all((both >= 0) & (both <= 1)))
    if tasks:
        before, after = _by_task(measure, baseline), _by_task(measure, other)
        runs = [(before[task], after[task]) for task in sorted(tasks) if before[task] and after[task]]
        # A task weighs the same on both sides, however often each ran it.
        pairs = [[harmonic_mean(map(len, pair)) * np.mean(side, axis=0) for side in pair] for pair in runs]
        first, second = np.array(pairs).reshape(-1, 2, 2).swapaxes(0, 1)
    bound = 1 if is_share else math.inf
    return Contrast(first, second, measure.is_relative, bool(tasks), step=int(is_count), bound=bound)


def _by_task(measure: Measure, sessions: Sessions) -> dict[str, list[tuple[float, float]]]:
    runs = defaultdict(list)
    for session in sessions:
        if row := measure.of(session):
            runs[session.task].append(row)
    return runs
