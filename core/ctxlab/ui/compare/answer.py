"""A comparison's figures, cautions and tables."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from ctxlab.compare import wording
from ctxlab.compare.comparison import compare
from ctxlab.compare.groups import Grouping
from ctxlab.compare.measures import COST, MEASURES
from ctxlab.compare.predictions import Memo, Predictor
from ctxlab.compare.results import Comparison, Group
from ctxlab.text import signed
from ctxlab.ui.library import Library
from ctxlab.ui.options import keep
from ctxlab.ui.text import figures, md, quoted
from ctxlab.ui.widgets import table

MAX_NOTES = 4
WAYS_TO_START = {
    "To test a policy, let the proxy leave half of your sessions alone, at random:": (
        "ctxlab run --policy recommended --control 50% -- claude"
    ),
    "To compare before and after a change, tick sessions on the Sessions page and label them, or:": (
        "ctxlab import old-logs --label release=1.3\nctxlab import new-logs --label release=1.4"
    ),
}
_replays: Memo = {}
"""Outlasts the library's revision, which changes with every call that the proxy records."""


def comparison_of(shelf: Library, grouping: Grouping, rereads: Mapping[str, int]) -> Comparison:
    ids = hash(tuple(session.id for session in grouping.sessions))
    key = f"{shelf.revision} {grouping.key} {grouping.left_out} {ids} {len(rereads)}"
    return _compared(shelf, grouping, rereads, key)


@st.cache_resource(max_entries=8, show_spinner="Comparing")
def _compared(_shelf: Library, _grouping: Grouping, _rereads: Mapping[str, int], key: str) -> Comparison:
    store = _shelf.holder(_grouping.sessions[0].id)
    return compare(_grouping, _rereads, Predictor(store, _shelf.prices, memo=_replays))


def show_how_to_start(reason: str) -> None:
    quoted(reason)
    for purpose, commands in WAYS_TO_START.items():
        st.markdown(purpose)
        st.code(commands, "bash")


def show_answer(comparison: Comparison, group: Group) -> None:
    baseline, cost = comparison.groups[0], group.cost
    basis = "Estimated" if baseline.estimated or group.estimated else "Measured"
    basis = "Scripted" if comparison.scripted else basis
    shown = [
        ("Baseline, per session", wording.value_of(COST, baseline.cost.value), wording.sizes(baseline)),
        ("Compared, per session", wording.value_of(COST, cost.value), wording.sizes(group)),
        (f"{basis} change", signed(cost.change), f"95% interval: {wording.interval_of(cost)}"),
    ]
    if cost.predicted is not None:
        shown.append(("Predicted change", signed(cost.predicted), "simulated, with re-fetching"))
    figures(*shown)
    with st.container(gap="xsmall"):
        if details := wording.details(group):
            st.markdown(md(" ".join(details)))
        quoted(wording.design(comparison), "info" if comparison.randomised else "warning")
        notes = comparison.notes
        with st.expander(f"{len(notes)} cautions") if notes[MAX_NOTES:] else st.container(gap="xsmall"):
            for note in notes:
                quoted(note, "warning")


def show_tables(comparison: Comparison, group: Group) -> None:
    rows = wording.table(comparison, group)
    names = {"Baseline": comparison.baseline, "Group": group.label}
    table(rows, **{name: _right(names.get(name)) for name in list(rows[0])[1:]})
    st.caption(md(wording.BASIS))
    if comparison.groups[2:]:
        st.markdown("**Every group.** Click one to compare it with the baseline.")
        _show_groups(comparison)


def _show_groups(comparison: Comparison) -> None:
    rows = [
        {"Group": group.label, "Cost": group.verdict, "Sessions": group.sessions}
        | {
            MEASURES[name].title: wording.value_of(name, group.measures[name].value)
            for name in wording.measures_shown(comparison)
        }
        for group in comparison.groups
    ]
    labels = [None, *(group.label for group in comparison.groups[1:])]
    columns = {name: _right() for name in list(rows[0])[3:]}
    table(rows, f"groups-{hash(tuple(labels))}", lambda row: keep("group", labels[row]), **columns)


def _right(heading: str | None = None) -> Any:
    return st.column_config.TextColumn(heading, alignment="right")
