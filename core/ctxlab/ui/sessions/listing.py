"""The table of sessions, and what can be done with those that are ticked."""

import io
import tempfile
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.formats.native import write_native
from ctxlab.store import Store
from ctxlab.store.export import TableFormat, export_tables
from ctxlab.store.queries import Summary
from ctxlab.text import counted
from ctxlab.ui.dialogs import dialog
from ctxlab.ui.library import Library
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.search import open_session
from ctxlab.ui.selection import selection
from ctxlab.ui.sessions.columns import COLUMNS, sort_by, sort_order
from ctxlab.ui.sessions.labelling import label_button
from ctxlab.ui.text import quoted
from ctxlab.ui.widgets import kept

ROW_HEIGHT = 34
MAX_ROWS = 11
MAX_LISTED = 1_000
"""More are sent to the browser only on request: ten thousand rows take 4 MB."""


def session_table(sessions: Sequence[Summary]) -> list[Summary]:
    """Draws sessions that are `in_order`. A click opens a row in Replay. Returns the ticked sessions."""
    if len(sessions) > MAX_LISTED:
        label = f"List all {len(sessions):,} sessions, and not only the first {MAX_LISTED:,}"
        sessions = sessions if st.toggle(label, **kept("all", False)) else sessions[:MAX_LISTED]
    heading, descends = sort_order()
    config = {name: dict(column.config) for name, column in COLUMNS.items()}
    config["Labels"]["hidden"] = heading != "Labels" and not any(session.labels for session in sessions)
    config[heading]["label"] = f"{'↓' if descends else '↑'} {config[heading]['label'] or heading}"
    # Ticks are row numbers, so they must not outlive the rows.
    key = f"sessions-{hash((heading, descends, *(session.id for session in sessions)))}"

    def sort() -> None:
        if headings := st.session_state[key].selection.get("columns"):
            sort_by(headings[0])

    event = st.dataframe(
        pa.table({name: list(map(column.of, sessions)) for name, column in COLUMNS.items()}),
        column_config=cast(Any, config),
        key=key,
        on_select=sort,
        # A heading that can be selected does not sort in the browser, where we could not see the order.
        selection_mode=["multi-row", "single-cell", "single-column"],
        hide_index=True,
        placeholder="",
        row_height=ROW_HEIGHT,
        height=min(len(sessions), MAX_ROWS) * ROW_HEIGHT + 36,
    )
    priced = [session for session in sessions if session.cost_usd is not None]
    show_price_notes(note for session in priced for note in session.price_notes)
    if cells := event["selection"].get("cells"):
        open_session(sessions[cells[0][0]])
    return [sessions[row] for row in event["selection"].get("rows", [])]


def actions(shelf: Library, sessions: Sequence[Summary], ticked: Sequence[Summary]) -> None:
    first = (ticked or sessions)[0]
    if st.button("Open" if ticked else "Open the first", type="primary", icon=":material/play_circle:"):
        open_session(first)
    own = [row for row in ticked if row.id in shelf.own]
    if shelf.store and shelf.own:
        label_button(shelf.store, own)
    if shelf.store and shelf.own and st.button("Delete", icon=":material/delete:", disabled=not own):
        _confirm_delete(shelf.store, own)
    with st.popover("Export", icon=":material/download:"):
        logs = partial(_native_logs, shelf, [row.id for row in ticked])
        st.download_button("Ticked sessions, native format", logs, "sessions.jsonl", disabled=not ticked)
        store = shelf.holder(first.id)
        st.download_button("All tables, Parquet", partial(_zipped, store, "parquet"), "ctxlab-parquet.zip")
        st.download_button("All tables, CSV", partial(_zipped, store, "csv"), "ctxlab-csv.zip")


@dialog("Delete from ctxlab?")
def _confirm_delete(store: Store, sessions: Sequence[Summary]) -> None:
    session_ids = [row.id for row in sessions]
    st.text("\n".join(row.title or row.id for row in sessions[:5]) + "\n…" * (len(sessions) > 5))
    st.markdown(
        f"{counted(len(session_ids), 'session')} will be removed, with the answers of any live runs. "
        "The log files are left alone."
    )
    if st.button(f"Delete {counted(len(session_ids), 'session')}", type="primary"):
        try:
            store.delete(session_ids)
        except CtxlabError as error:  # a dialog is outside the page's own handler
            quoted(str(error), "error")
            return
        if selection().session in session_ids:
            selection().open("")
        st.rerun()


def _native_logs(shelf: Library, session_ids: Sequence[str]) -> bytes:
    return b"".join(line for key in session_ids for line in write_native(shelf.holder(key).load(key)))


def _zipped(store: Store, table_format: TableFormat) -> bytes:
    packed = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for path in export_tables(store, Path(folder), table_format):
            archive.write(path, path.name)
    return packed.getvalue()
