"""The findings in rows. A click opens the row in What-if."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from ctxlab.text import size
from ctxlab.tune import wording
from ctxlab.tune.figures import Figures, change
from ctxlab.tune.findings import Findings
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.ui.tune.choices import Choices
from ctxlab.ui.widgets import dollars_column, table, tokens_column

MOST_ROWS = 22
Row = tuple[str, Figures, Trial | None]


def show_comparison(choices: Choices, findings: Findings) -> None:
    rows: list[Row] = []
    if chosen := findings.recommended:
        rows.append(("The export", findings.figures(chosen), chosen))
        beside = (it for it in findings.references if it.policy == chosen.policy)
        rows += [(f"Reference at its budget: {it.reference}", findings.figures(it), None) for it in beside]
    if findings.held_out:
        rows.append((f"Check on held-out {wording.held_out_unit(findings)}", findings.held_out.figures, None))
    presets = [(name, findings.figures(trial), trial) for name, trial in findings.presets.items()]
    _policies(choices, [*rows, *sorted(presets, key=lambda row: row[1].cost_usd)], "tune-comparison", 200)
    st.caption(wording.REFERENCES)


def show_frontier_rows(choices: Choices, findings: Findings) -> None:
    rows: list[Row] = [(wording.described(it.data), findings.figures(it), it) for it in findings.frontier]
    if rows:
        _policies(choices, rows, "tune-frontier", 420)
    else:
        st.caption("No policy that was tried stays within the peak window.")


def show_sessions(choices: Choices, findings: Findings) -> None:
    chosen, unseen = findings.recommended or findings.baseline, findings.held_out
    subjects, logged = findings.cohort.subjects, findings.scores[findings.baseline]
    before = "As logged" if findings.baseline == AS_LOGGED else "Defaults"
    order = sorted(range(len(subjects)), key=lambda at: -logged[at].cost_usd)
    rows = []
    for at in order:
        subject, was, now = subjects[at], logged[at], findings.scores[chosen][at]
        row = {
            "Session": subject.title or subject.id,
            before: was.cost_usd,
            "Tuned": now.cost_usd,
            "Change": 100 * change(now.cost_usd, was.cost_usd),
            "Missed": 100 * now.misses / now.needs if now.needs else None,
            "Peak": f"{size(was.peak_prompt_tokens)} → {size(now.peak_prompt_tokens)}",
        }
        if unseen:
            row["Held out"] = 100 * change(unseen.scores[at].cost_usd, was.cost_usd)
            row["Missed, held out"] = 100 * unseen.scores[at].misses / was.needs if was.needs else None
        rows.append(row)
    columns = {
        before: dollars_column(),
        "Tuned": dollars_column(),
        "Session": st.column_config.TextColumn(width=300),
    }
    columns |= {"Change": _change(), "Held out": _change(), "Missed": _rate(), "Missed, held out": _rate(110)}
    table(
        rows,
        "tune-by-session",
        lambda row: choices.ask_what_if(chosen.data, subjects[order[row]].id),
        MOST_ROWS,
        **columns,
    )
    if unseen:
        st.caption("Held out: under the policy that was searched for and chosen without that session.")


def _policies(choices: Choices, rows: Sequence[Row], key: str, name_width: int) -> None:
    def pick(at: int) -> None:
        if trial := rows[at][2]:
            choices.ask_what_if(trial.data)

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
        "Missed": _rate(),
        "Edited lines": _rate(85),
    }
    columns |= {"Change": _change(), "Median": _change(), "Worst": _change(), "Without largest": _change(100)}
    table(cells, key, pick, MOST_ROWS, Peak=tokens_column(), **columns)


def _change(width: int = 70) -> Any:
    return st.column_config.NumberColumn(format="%+.1f%%", width=width)


def _rate(width: int = 65) -> Any:
    return st.column_config.NumberColumn(format="%.1f%%", width=width)
