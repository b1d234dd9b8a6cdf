"""Tables with one open row, which is highlighted, scrolled to and kept in the URL."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from ctxlab.ui.links import landing
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import ROW_HEIGHT, table

Rows = Sequence[Mapping[str, Any]]


def marked_table(
    rows: Rows,
    key: str,
    row: int | None,
    on_pick: Callable[[int], object],
    max_rows: int = 12,
    **columns: Any,
) -> None:
    """Draws a table in which `row` is highlighted and in view."""
    clicked = [cell[0] for cell in st.session_state.get(key, {}).get("selection", {}).get("cells", [])]
    scroll_to = None
    # A row that the user clicked is in view already, and may be elsewhere if they sorted the table.
    if clicked != ([] if row is None else [row]):
        cells = [] if row is None else [(row, next(iter(rows[row])))]
        # The browser sends all three keys back. With any left out, that would count as a click.
        st.session_state[key] = {"selection": {"rows": [], "columns": [], "cells": cells}}
        scroll_to = None if row is None else {"index": row, "height": ROW_HEIGHT, "rows": max_rows}
    with landing(key, (key, row), is_target=False, row=scroll_to):
        table(rows, key, on_pick, max_rows, **columns)


def kept_row(name: str, ids: Sequence[str], default: int = 0) -> int:
    """Returns the index of the open item. The URL holds its id, which outlasts changes to the list."""
    chosen = selection()
    if chosen.row is not None:
        if chosen.row in range(len(ids)):
            keep(name, ids[chosen.row])
        else:
            chosen.reject("row", chosen.row, "is not a row of this list")
        chosen.row = None
    return ids.index(recall(name, ids[default], ids))


def choice_table(rows: Rows, name: str, ids: Sequence[str], max_rows: int = 12, **columns: Any) -> int:
    """Draws a table of which one row is open, and returns that row's index."""
    row = kept_row(name, ids)
    key = f"{name}-{hash(tuple(ids))}"
    marked_table(rows, key, row, lambda picked: keep(name, ids[picked]), max_rows, **columns)
    return row
