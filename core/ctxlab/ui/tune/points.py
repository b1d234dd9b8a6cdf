"""One tried policy, session by session: the rows that its totals are made of."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from ctxlab.assembler.policy_files import Data
from ctxlab.text import counted, size
from ctxlab.tune import wording
from ctxlab.tune.describing import described
from ctxlab.tune.figures import Figures, change
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.results import SearchResult
from ctxlab.tune.scorer import Scores
from ctxlab.ui.dialogs import dialog, is_dialog_open
from ctxlab.ui.links import open_what_if
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import compact, selection
from ctxlab.ui.widgets import change_column, dollars_column, rate_column, table

POINT, CELL = "point", "cell"
"""The URL's names for the open policy of the search, and that of the sweep."""
MAX_ROWS = 14


@dataclass(frozen=True)
class Point:
    policy: Data
    figures: Figures
    scores: Scores

    @classmethod
    def of(cls, result: SearchResult, trial: Trial) -> "Point":
        return cls(trial.data, result.figures(trial), result.scores[trial])


def open_point(policy: Data, name: str = POINT) -> None:
    keep(name, _digest(policy))


def open_numbered(policies: Sequence[Data], name: str, number: int) -> None:
    """Opens the policy of a clicked point, which a chart reports by its number."""
    if 0 <= number < len(policies):
        open_point(policies[number], name)


def show_open_point(result: SearchResult, name: str, points: Iterable[Point], is_final: bool) -> None:
    """Shows the point that the URL names. Until the points are final, it may yet come."""
    if not (digest := recall(name, "")) or is_dialog_open():
        return
    if point := next((point for point in points if _digest(point.policy) == digest), None):
        show = dialog("This policy, session by session", "large", lambda: keep(name, None))(_show_point)
        show(result, point, name == POINT)
    elif is_final:
        selection().reject(name, digest, "is not among the policies tried")
        keep(name, None)


def _show_point(result: SearchResult, point: Point, is_searched: bool) -> None:
    st.text(f"{described(point.policy)}.")
    baseline = result.baseline if is_searched else AS_LOGGED
    against = "the log" if baseline == AS_LOGGED else "the agent's defaults"
    st.text(
        f"Over {counted(len(point.scores), 'session')}, against {against}: {wording.outcome(point.figures)}."
    )
    session_rows(result, point, baseline, "point-sessions")
    st.caption("Click a row to open that session in What-if, which compares it with its log.")


def session_rows(
    result: SearchResult, point: Point, baseline: Trial, key: str, held_out: Scores | None = None
) -> None:
    """Lists the sessions, the costliest first. A click opens one in What-if, under the policy."""
    sessions, logged, before = result.cohort.sessions, result.scores[AS_LOGGED], result.scores[baseline]
    order = sorted(range(len(sessions)), key=lambda index: -before[index].cost_usd)
    rows = []
    for index in order:
        session, was, now = sessions[index], before[index], point.scores[index]
        row: dict[str, Any] = {"Session": session.title or session.id, "As logged": logged[index].cost_usd}
        if baseline != AS_LOGGED:
            row["Defaults"] = was.cost_usd
        row |= {
            "This policy": now.cost_usd,
            "Change": 100 * change(now.cost_usd, was.cost_usd),
            "Missed": 100 * now.misses / now.needs if now.needs else None,
            "Peak": f"{size(was.peak_prompt_tokens)} → {size(now.peak_prompt_tokens)}",
        }
        if held_out:
            row["Held out"] = 100 * change(held_out[index].cost_usd, was.cost_usd)
            row["Missed, held out"] = 100 * held_out[index].misses / was.needs if was.needs else None
        rows.append(row)
    columns = {name: dollars_column(width=80) for name in ("As logged", "Defaults", "This policy")}
    columns |= {"Change": change_column(), "Held out": change_column(), "Missed": rate_column()}
    title = st.column_config.TextColumn(width=180 if held_out else 380)
    columns |= {"Missed, held out": rate_column(110), "Session": title}
    table(rows, key, lambda row: open_in_what_if(point.policy, sessions[order[row]].id), MAX_ROWS, **columns)


def open_in_what_if(policy: Data, session: str) -> None:
    """Closes the open point, and opens a session under its policy."""
    keep(POINT, None)
    keep(CELL, None)
    selection().open(session)
    open_what_if(policy)


def _digest(policy: Data) -> str:
    return hashlib.sha256(compact(policy).encode()).hexdigest()[:10]
