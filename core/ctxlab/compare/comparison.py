"""Compares each group of sessions with the baseline."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from ctxlab.compare.groups import Grouping, Sessions, contrast, rows_of, shared_tasks
from ctxlab.compare.intervals import Z_95, Contrast, value
from ctxlab.compare.measures import COST, MEASURES, Observation
from ctxlab.compare.predictions import Predictor, policies_of
from ctxlab.compare.results import SAME_WITHIN, Comparison, Group, Reading, Verdict
from ctxlab.labels import ARM, SCORE
from ctxlab.replay.results import known
from ctxlab.store.activity import activities
from ctxlab.text import counted


def compare(grouping: Grouping, rereads: Mapping[str, int], predictor: Predictor) -> Comparison:
    """Compares each group with the first. `rereads` has the count for each session that was audited."""
    key, activity = grouping.key, activities(predictor.store, [session.id for session in grouping.sessions])
    groups = {
        label: [Observation(session, activity[session.id], rereads.get(session.id)) for session in group]
        for label, group in grouping.groups.items()
    }
    (first, baseline), *others = groups.items()
    results = [against(baseline, label, group, predictor.changes(baseline, group)) for label, group in others]
    is_drawn = (session.activity.drawn_arm == label for label, group in groups.items() for session in group)
    notes = [note for label, group in groups.items() for note in _notes(f"{key}={label}", group)]
    uneven = _uneven_agent(grouping)
    if uneven:
        notes.append(
            f"The groups differ in their agents: {uneven} is spread over them unevenly, so a difference "
            "may be one between agents. Compare one at a time, with the agent filter."
        )
    if grouping.left_out:
        notes.append(f"Left out: {counted(grouping.left_out, 'session')} without {key}.")
    is_scripted = any(session.scripted for session in grouping.sessions)
    is_randomised = key == ARM and all(is_drawn) and not uneven
    return Comparison(key, first, is_randomised, [_alone(first, baseline), *results], notes, is_scripted)


def _uneven_agent(grouping: Grouping) -> str:
    """Returns an agent with more or fewer sessions in some group than one draw for all would give, or ""."""
    everyone = Counter(session.agent_name for session in grouping.sessions)
    total = everyone.total()
    for group in grouping.groups.values() if grouping.key != "agent" else ():
        share = len(group) / total
        for agent, count in everyone.items():
            excess = sum(session.agent_name == agent for session in group) - share * count
            variance = count * share * (1 - share) * (total - count) / (total - 1)  # hypergeometric
            if count < total and abs(excess) > Z_95 * math.sqrt(variance):
                return agent
    return ""


def _alone(label: str, sessions: Sessions) -> Group:
    """Returns a group's own measures, without changes, as the baseline has them."""
    rows = {name: rows_of(measure, sessions) for name, measure in MEASURES.items()}
    return Group(
        label,
        len(sessions),
        cost_usd=known(session.summary.cost_usd for session in sessions),
        cost_is_partial=any(
            session.cost_usd is None or session.summary.guessed_turns for session in sessions
        ),
        estimated=any(session.summary.is_approximate for session in sessions),
        measures={name: Reading(value(own), len(own)) for name, own in rows.items()},
        verdict="baseline",
        paired_tasks=0,
        more_needed=None,
        session_ids=[session.summary.id for session in sessions],
    )


def against(baseline: Sessions, label: str, sessions: Sessions, predicted: Mapping[str, float]) -> Group:
    """Returns a group's measures, each with its change from the baseline."""
    alone, tasks = _alone(label, sessions), shared_tasks(baseline, sessions)
    contrasts = {name: contrast(measure, baseline, sessions, tasks) for name, measure in MEASURES.items()}
    measures = {
        name: replace(reading, **contrasts[name].change()._asdict(), predicted=predicted.get(name))
        for name, reading in alone.measures.items()
    }
    verdict = verdict_on(measures[COST])
    more = more_needed(contrasts[COST]) if verdict == "too early" else None
    return replace(alone, measures=measures, verdict=verdict, paired_tasks=len(tasks), more_needed=more)


def verdict_on(cost: Reading) -> Verdict:
    if cost.change is None:
        return "unknown"
    if cost.is_clear:
        return "cheaper" if cost.change < 0 else "costlier"
    is_narrow = all(end is not None and abs(end) <= SAME_WITHIN for end in (cost.low, cost.high))
    return "same" if is_narrow else "too early"


def more_needed(cost: Contrast) -> int:
    """Returns how many more sessions or tasks a verdict would take, to two digits as it is an estimate."""
    needed = cost.rows_needed(SAME_WITHIN)
    groups = [cost.other] if cost.is_paired else [cost.baseline, cost.other]
    return int(float(f"{max(1, sum(max(0, needed - len(rows)) for rows in groups)):.2g}"))


def _notes(name: str, sessions: Sessions) -> Iterator[str]:
    doubts: dict[str, Callable[[Observation], object]] = {
        "unpriced in whole or part, and left out of the cost measures": (
            lambda session: session.summary.cost_usd is None or session.summary.cost_is_partial
        ),
        "with an incomplete log, and left out of the measures that it cannot give": (
            lambda session: session.summary.lacks("usage", "cache", "content")
        ),
        "with some turns that lack usage, which the cost leaves out": lambda session: (
            session.summary.guessed_turns
        ),
        "without logged usage, so tokens are estimated and cost is simulated": (
            lambda session: session.summary.is_approximate
        ),
        "with a score that is not a number such as 0.8, and left out of the score": (
            lambda session: SCORE in session.summary.labels and session.score is None
        ),
    }
    for doubt, applies in doubts.items():
        if count := sum(bool(applies(session)) for session in sessions):
            yield f"{name} has {counted(count, 'session')} {doubt}."
    if len(policies_of(sessions)) > 1:
        yield f"The sessions of {name} did not all run under the same policy, so nothing is predicted."
