"""Edits the labels of the ticked sessions."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.labels import parse_labels
from ctxlab.store import Store
from ctxlab.store.labels import set_labels
from ctxlab.store.queries import Summary
from ctxlab.text import counted
from ctxlab.ui.dialogs import dialog
from ctxlab.ui.text import quoted


def label_button(store: Store, sessions: Sequence[Summary]) -> None:
    if st.button("Label", icon=":material/label:", disabled=not sessions):
        _edit(store, sessions)


@dialog("Labels")
def _edit(store: Store, sessions: Sequence[Summary]) -> None:
    shared = _shared_labels(sessions)
    with st.form("labels", border=False):
        text = st.text_area(
            "One key=value a line",
            "\n".join(f"{key}={value}" for key, value in shared.items()),
            placeholder="release=1.4",
            height=160,
        )
        if len(sessions) > 1:
            st.caption("These are the labels that the sessions share. The others stay unless you set them.")
        if not st.form_submit_button(f"Label {counted(len(sessions), 'session')}", type="primary"):
            return
    try:
        written = parse_labels(filter(str.strip, text.splitlines()))
        changes = {key: written.get(key) for key in shared | written if written.get(key) != shared.get(key)}
        set_labels(store, [session.id for session in sessions], changes)
    except CtxlabError as error:  # a dialog is outside the page's own handler
        quoted(str(error), "error")
    else:
        st.rerun()


def _shared_labels(sessions: Sequence[Summary]) -> dict[str, str]:
    first = sessions[0].labels
    return {key: text for key, text in first.items() if all(row.labels.get(key) == text for row in sessions)}
