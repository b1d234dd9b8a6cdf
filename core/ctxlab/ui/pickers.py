"""Chooses the session and thread."""

from collections.abc import Callable, Mapping
from functools import partial

import streamlit as st

from ctxlab.location import thread_name
from ctxlab.store.queries import Summary
from ctxlab.text import counted
from ctxlab.ui.library import SessionView
from ctxlab.ui.replay.subagents import switch_thread
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled


def session_box(
    label: str, sessions: Mapping[str, Summary], value: str | None, on_change: Callable[[str], object]
) -> None:
    # The browser reports a choice by its name, so the id keeps sessions with one title apart.
    names = {row.id: f"{row.title} · {counted(row.turns, 'turn')} · {row.id}" for row in sessions.values()}

    st.selectbox(
        label,
        names,
        format_func=names.__getitem__,
        placeholder=label,
        label_visibility="collapsed",
        **controlled(label, value, on_change),
    )


def session_and_thread(view: SessionView) -> None:
    chosen, session = selection(), view.replayer.session
    session_box("Session", view.library.listed(session.id), session.id, chosen.open)
    if len(session.agents) > 1:
        names = {thread.id: thread_name(session, thread) for thread in session.agents}
        st.selectbox(
            "Thread",
            names,
            format_func=names.__getitem__,
            label_visibility="collapsed",
            width=260,
            **controlled("thread", view.thread.id, partial(switch_thread, view)),
        )
