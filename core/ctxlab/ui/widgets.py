"""Widgets whose value lives elsewhere, and tables that can be clicked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa
import streamlit as st

from ctxlab.ui.options import Limits, keep, recall
from ctxlab.ui.selection import selection

T = TypeVar("T")
ROW_HEIGHT = 30
WRAPPING_ROW_HEIGHT = 62
"""Streamlit wraps a cell's text only in rows that are taller than 4 rem."""


def controlled(key: str, value: Any, on_change: Callable[[Any], object]) -> dict[str, Any]:
    """Arguments that make a widget show `value`, and report what the user changes it to."""
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}


def kept(
    name: str, default: T, options: Collection[Any] | None = None, limits: Limits | None = None
) -> dict[str, Any]:
    """Arguments that keep a widget's value in the URL, as in `st.toggle("Follow", **kept("follow", False))`.

    Give the widget's own `options` or `limits` too, so that a link cannot set a value outside them.
    """
    value = recall(name, default, options, limits)
    return controlled(f"{selection().page}-{name}", value, lambda changed: keep(name, changed, default))


def select(
    label: str, name: str, values: Collection[T], default: T, shown: Callable[[T], str] = str, **style: Any
) -> T:
    """Draws a select box that is kept in the URL, and returns its value."""
    st.selectbox(label, values, format_func=shown, **kept(name, default, values), **style)
    return recall(name, default, values)


def section(label: str, name: str, **style: Any) -> Any:
    """An expander that stays open across reloads and changes of its label. Fill it only if `.open`."""
    return st.expander(label, **kept(name, False), **style)


def views(renderers: Mapping[str, Callable[[], object]], key: str) -> None:
    """The page's main tabs, of which only the open one is worked out.

    A tab that two pages share stays open from one to the other. Otherwise a page returns to its last tab.
    """
    chosen, first = selection(), next(iter(renderers))
    if chosen.view and chosen.view not in renderers:
        chosen.reject("view", chosen.view, "is not a tab of this page")
        chosen.show_view(recall("view", first, renderers))
    name = chosen.view or first
    keep("view", name, first)
    _open_tab(renderers, name, controlled(key, name, chosen.show_view))


def sub_views(renderers: Mapping[str, Callable[[], object]], name: str) -> None:
    """Tabs within a tab, kept in the URL under `name`."""
    first = next(iter(renderers))
    _open_tab(renderers, recall(name, first, renderers), kept(name, first, renderers))


def _open_tab(renderers: Mapping[str, Callable[[], object]], name: str, arguments: dict[str, Any]) -> None:
    with st.tabs(list(renderers), **arguments)[list(renderers).index(name)]:
        renderers[name]()


def table(
    rows: Sequence[Mapping[str, Any]],
    key: str = "",
    on_pick: Callable[[int], object] | None = None,
    max_rows: int = 12,
    row_height: int = ROW_HEIGHT,
    **columns: Any,
) -> None:
    """Draws a table. `on_pick` gets the index of a clicked row. `columns` configures columns by name."""

    def picked() -> None:
        if on_pick and (cells := st.session_state[key].selection.cells) and cells[0][0] < len(rows):
            on_pick(cells[0][0])

    clicks: dict[str, Any] = (
        {"key": key, "on_select": picked, "selection_mode": "single-cell"} if on_pick else {}
    )
    st.dataframe(
        pa.Table.from_pylist(list(rows)),
        hide_index=True,
        column_config=columns,
        row_height=row_height,
        height=min(len(rows), max_rows) * row_height + 36,
        placeholder="",
        **clicks,
    )


def turn_column(label: str | None = None, width: int = 55) -> Any:
    return st.column_config.NumberColumn(label, format="%d", width=width)


def tokens_column(label: str | None = None, width: int | None = 70) -> Any:
    return st.column_config.NumberColumn(label, format="%,d", width=width)


def change_column(width: int = 70, tip: str | None = None) -> Any:
    return st.column_config.NumberColumn(format="%+.1f%%", width=width, help=tip)


def rate_column(width: int = 65) -> Any:
    return st.column_config.NumberColumn(format="%.1f%%", width=width)


def dollars_column(label: str | None = None, width: int | None = 75) -> Any:
    return st.column_config.NumberColumn(label, format="dollar", width=width)
