"""Keeps a session up to date while its agent is still writing the log."""

from pathlib import Path

import streamlit as st

from ctxlab.importer import refresh
from ctxlab.location import thread_of
from ctxlab.store import Store
from ctxlab.ui.dialogs import is_dialog_open
from ctxlab.ui.library import SessionView, library
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import kept

INTERVAL_SECONDS = 2


def follow_switch(view: SessionView) -> None:
    store, session_id = view.library.store, view.replayer.session.id
    if not store or session_id not in view.library.own:
        return
    paths = [path for path in _source_paths(store, view.session_key, session_id) if path.exists()]
    tip = "Rereads the log as the agent writes it" if paths else "Needs a log that was imported from a path"
    if st.toggle("Follow", help=tip, disabled=not paths, **kept("follow", False)) and paths:
        _watch(store, view)


@st.cache_resource(max_entries=4, show_spinner=False)
def _source_paths(_store: Store, key: str, session_id: str) -> list[Path]:
    return _store.source_paths(session_id)


def _watch(store: Store, view: SessionView) -> None:
    """Imports what is new, and redraws. The cursor moves with the log only if it was on the last turn."""
    session_id, is_page_run = view.replayer.session.id, True

    @st.fragment(run_every=INTERVAL_SECONDS)
    def poll() -> None:
        nonlocal is_page_run
        # Starting the page again would lose the click that began this run, or close the dialog.
        if is_page_run or is_dialog_open():
            is_page_run = False
            return
        refresh(store, session_id)
        if (shelf := library()).revision == view.library.revision:
            return
        if session_id in shelf.own and selection().turn == len(view.thread.turns):
            thread = thread_of(shelf.replayer(session_id).session, selection().thread)
            selection().turn = len(thread.turns) if thread else None
        st.rerun()

    poll()
