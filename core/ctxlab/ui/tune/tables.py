"""The findings in rows. A click opens a policy's sessions, or a session in What-if."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.tune import wording
from ctxlab.tune.figures import Figures
from ctxlab.tune.replaying import Trial
from ctxlab.tune.results import SearchResult
from ctxlab.ui.tune.points import Point, open_point, session_rows
from ctxlab.ui.widgets import change_column, dollars_column, rate_column, table, tokens_column

MAX_ROWS = 22
Row = tuple[str, Figures, Trial | None]


def show_comparison(findings: SearchResult) -> None:
    rows: list[Row] = []
    if chosen := findings.recommended:
        rows.append(("The export", findings.figures(chosen), chosen))
        beside = (it for it in findings.references if it.policy == chosen.policy)
        rows += [(f"Reference at its budget: {it.reference}", findings.figures(it), None) for it in beside]
    if findings.held_out:
        rows.append((f"Check on held-out {wording.held_out_unit(findings)}", findings.held_out.figures, None))
    presets = [(name, findings.figures(trial), trial) for name, trial in findings.presets.items()]
    _policies([*rows, *sorted(presets, key=lambda row: row[1].cost_usd)], "tune-comparison", 200)
    st.caption(wording.REFERENCES)


def show_frontier_rows(findings: SearchResult) -> None:
    rows: list[Row] = [(wording.described(it.data), findings.figures(it), it) for it in findings.frontier]
    if rows:
        _policies(rows, "tune-frontier", 420)
    else:
        st.caption("No policy that was tried stays within the peak window.")


def show_sessions(findings: SearchResult) -> None:
    point, unseen = Point.of(findings, findings.recommended or findings.baseline), findings.held_out
    session_rows(findings, point, findings.baseline, "tune-by-session", unseen.scores if unseen else None)
    if unseen:
        st.caption("Held out: under the policy that was searched for and chosen without that session.")


def _policies(rows: Sequence[Row], key: str, name_width: int) -> None:
    def pick(at: int) -> None:
        if trial := rows[at][2]:
            open_point(trial.data)

    cells = [
        {
            "Policy": name,
            "Cost": it.cost_usd,
            "Change": 100 * it.cost_change,
            "Missed": 100 * it.miss_rate if it.needs else None,
            "Edited lines": 100 * it.edited_line_miss_rate if it.edited_lines else None,
            "Median": 100 * it.median_cost_change,
            "Worst": 100 * it.worst_cost_change,
            "Without largest": None if (rest := it.cost_change_without_largest) is None else 100 * rest,
            "Peak": it.peak_prompt_tokens,
            "Infeasible": it.infeasible_turns or None,
        }
        for name, it, _ in rows
    ]
    columns = {
        "Policy": st.column_config.TextColumn(width=name_width),
        "Cost": dollars_column(),
        "Missed": rate_column(),
        "Edited lines": rate_column(85),
    }
    columns |= {
        "Change": change_column(),
        "Median": change_column(),
        "Worst": change_column(),
        "Without largest": change_column(100),
    }
    table(cells, key, pick, MAX_ROWS, Peak=tokens_column(), **columns)
