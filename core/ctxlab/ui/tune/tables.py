"""The search's result in rows. A click opens a policy's sessions, or a session in What-if."""

from collections.abc import Collection, Sequence
from typing import Any

import streamlit as st

from ctxlab.tune import wording
from ctxlab.tune.describing import described
from ctxlab.tune.figures import Figures
from ctxlab.tune.replaying import Trial
from ctxlab.tune.results import SearchResult
from ctxlab.ui.tune.points import Point, open_point, session_rows
from ctxlab.ui.widgets import (
    ROW_HEIGHT,
    WRAPPING_ROW_HEIGHT,
    change_column,
    dollars_column,
    rate_column,
    table,
    tokens_column,
)

MAX_HEIGHT = 660
COLUMNS = {
    "Cost": dollars_column(),
    "Change": change_column(),
    "Missed": rate_column(),
    "Edited lines": rate_column(85),
    "Median": change_column(),
    "Worst": change_column(),
    "Without largest": change_column(100, "The change in total cost, leaving out the costliest session"),
    "Infeasible": st.column_config.NumberColumn(help="Turns that would not fit the model's window"),
    "Peak": tokens_column(),
}
Row = tuple[str, Figures, Trial | None]


def show_comparison(result: SearchResult) -> None:
    rows: list[Row] = []
    if chosen := result.recommended:
        rows.append(("The export", result.figures(chosen), chosen))
        beside = (ref for ref in result.references if ref.policy == chosen.policy)
        rows += [(f"Reference at its budget: {ref.reference}", result.figures(ref), None) for ref in beside]
    if result.held_out:
        rows.append((f"Check on held-out {wording.held_out_unit(result)}", result.held_out.figures, None))
    presets = [(name, result.figures(trial), trial) for name, trial in result.presets.items()]
    _policies([*rows, *sorted(presets, key=lambda row: row[1].cost_usd)], "tune-comparison", 200)
    st.caption(wording.REFERENCES)


def show_frontier_rows(result: SearchResult) -> None:
    rows: list[Row] = [(described(trial.data), result.figures(trial), trial) for trial in result.frontier]
    if rows:
        hidden = ("Median", "Worst", "Without largest", "Peak")
        _policies(rows, "tune-frontier", 580, hidden, WRAPPING_ROW_HEIGHT)
        st.caption("Click a row to see the whole policy, and its figures for each session.")
    else:
        st.caption("No policy that was tried stays within the peak window.")


def show_sessions(result: SearchResult) -> None:
    point, unseen = Point.of(result, result.recommended or result.baseline), result.held_out
    session_rows(result, point, result.baseline, "tune-by-session", unseen.scores if unseen else None)
    if unseen:
        st.caption("Held out: under the policy that was searched for and chosen without that session.")


def _policies(
    rows: Sequence[Row], key: str, name_width: int, hidden: Collection[str] = (), row_height: int = ROW_HEIGHT
) -> None:
    """Leaves out the `hidden` columns, and those that are empty."""

    def pick(row: int) -> None:
        if trial := rows[row][2]:
            open_point(trial.data)

    cells = [{"Policy": name} | _cells(figures) for name, figures, _ in rows]
    shown = [name for name in cells[0] if name not in hidden and any(row[name] is not None for row in cells)]
    columns = COLUMNS | {"Policy": st.column_config.TextColumn(width=name_width)}
    table(
        [{name: row[name] for name in shown} for row in cells],
        key,
        pick,
        MAX_HEIGHT // row_height,
        row_height,
        **columns,
    )


def _in_percent(change: float) -> float:
    """Rounds a change, so that a tiny one does not show as -0.0%."""
    return round(100 * change, 1) + 0.0


def _cells(figures: Figures) -> dict[str, Any]:
    rest = figures.cost_change_without_largest
    return {
        "Cost": figures.cost_usd,
        "Change": _in_percent(figures.cost_change),
        "Missed": 100 * figures.miss_rate if figures.needs else None,
        "Edited lines": 100 * figures.edited_line_miss_rate if figures.edited_lines else None,
        "Median": _in_percent(figures.median_cost_change),
        "Worst": _in_percent(figures.worst_cost_change),
        "Without largest": None if rest is None else _in_percent(rest),
        "Peak": figures.peak_prompt_tokens,
        "Infeasible": figures.infeasible_turns or None,
    }
