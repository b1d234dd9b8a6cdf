"""Keeps a session up to date while its agent is still writing the log."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.ui.library import Opened, library
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import kept

INTERVAL_SECONDS = 2


def follow_switch(view: Opened) -> None:
    store, session_id = view.library.store, view.replayer.session.id
    if not store or session_id not in view.library.own:
        return
    paths = [it for it in _source_paths(store, view.session_key, session_id) if it.exists()]
    tip = "Rereads the log as the agent writes it" if paths else "Needs a log that was imported from a path"
    if st.toggle("Follow", help=tip, disabled=not paths, **kept("follow", False)) and paths:
        _watch(store, paths, view.library.revision, is_at_end=view.turn == len(view.thread.turns))


@st.cache_resource(max_entries=4, show_spinner=False)
def _source_paths(_store: Store, key: str, session_id: str) -> list[Path]:
    return _store.source_paths(session_id)


@st.fragment(run_every=INTERVAL_SECONDS)
def _watch(store: Store, paths: Sequence[Path], shown: str, is_at_end: bool) -> None:
    """Imports what is new, and redraws. The cursor moves with the log only if it was on the last turn."""
    # Another tab may have imported the new lines first.
    if import_logs(store, paths).changed or library().revision != shown:
        if is_at_end:
            selection().turn = 10**9
        st.rerun()
