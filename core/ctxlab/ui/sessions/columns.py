"""The columns of the table of sessions, and the order of its rows."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import streamlit as st

from ctxlab.audit.bills import has_assumed_price
from ctxlab.palette import COLOURS
from ctxlab.store.queries import Summary
from ctxlab.ui.library import library
from ctxlab.ui.options import keep, recall
from ctxlab.ui.widgets import dollars_column, tokens_column


class Column(NamedTuple):
    of: Callable[[Summary], Any]
    config: Mapping[str, Any]


def _provenance(session: Summary) -> str:
    if session.cost_usd is None:
        return "unpriced"
    doubts = {
        "at least": session.cost_is_partial,
        "scripted" if session.scripted else "estimated": session.scripted or session.is_approximate,
        "assumed price": has_assumed_price(session),
        "log's price": any(note.kind == "stated" for note in session.price_notes),
        "partly logged": session.guessed_turns,
    }
    return ", ".join(doubt for doubt, applies in doubts.items() if applies) or "logged"


def _text(of: Callable[[Summary], str], width: int) -> Column:
    return Column(of, st.column_config.TextColumn(width=width))


COLUMNS = {
    "Session": _text(lambda session: session.title, 280),
    "Window": Column(
        lambda session: session.sparkline,
        st.column_config.AreaChartColumn(width=100, y_min=0, color=COLOURS["history"]),
    ),
    "Turns": Column(lambda session: session.turns, tokens_column(width=65)),
    "Peak": Column(lambda session: session.peak_prompt_tokens, tokens_column()),
    "Cost": Column(lambda session: session.cost_usd, dollars_column(width=70)),
    "Figures": _text(_provenance, 110),
    "Started": Column(
        lambda session: session.started,
        st.column_config.DatetimeColumn("Started, UTC", format="YYYY-MM-DD HH:mm", width=125),
    ),
    "Agent": _text(lambda session: session.source, 135),
    "Labels": _text(lambda session: session.label_text, 130),
    "Project": _text(lambda session: PureWindowsPath(session.project).name, 100),
    "Model": _text(lambda session: ", ".join(session.models), 160),
}
LARGEST_FIRST = ("Window", "Turns", "Peak", "Cost", "Started")


def _default_order() -> str:
    """The user's newest session comes first. So does the oldest sample, which is the one to start with."""
    return "-Started" if library().own else "Started"


def sort_order() -> tuple[str, bool]:
    """The column to sort by, and whether it descends. The URL has "-Cost" for a descending cost."""
    order = recall("sort", _default_order(), [sign + name for name in COLUMNS for sign in ("", "-")])
    return order.lstrip("-"), order.startswith("-")


def sort_by(heading: str) -> None:
    """Sorts by a clicked heading. A second click reverses the order."""
    current, descends = sort_order()
    descends = not descends if heading == current else heading in LARGEST_FIRST
    keep("sort", "-" * descends + heading, _default_order())


def in_order(sessions: Sequence[Summary]) -> list[Summary]:
    """Sorts the sessions. Those without a value come last, in either direction."""
    heading, descends = sort_order()
    of = COLUMNS["Peak" if heading == "Window" else heading].of
    known = [session for session in sessions if of(session) not in (None, "")]
    known.sort(key=lambda session: _without_case(of(session)), reverse=descends)
    return [*known, *(session for session in sessions if of(session) in (None, ""))]


def _without_case(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value
