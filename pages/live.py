from functools import partial

import streamlit as st

from ctxlab.assembler.policy_files import PolicyError
from ctxlab.ui.library import opened
from ctxlab.ui.live.counts import show_counts
from ctxlab.ui.live.history import show_history
from ctxlab.ui.live.playbook import show_playbook
from ctxlab.ui.live.rerun import next_miss_button, show_rerun
from ctxlab.ui.live.setup import setup_form
from ctxlab.ui.live.status import show_activity
from ctxlab.ui.live.summaries import show_summaries
from ctxlab.ui.live.usable import show_usable
from ctxlab.ui.pickers import session_and_thread
from ctxlab.ui.prices import prices_button
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted
from ctxlab.ui.what_if.trial import chosen_policy, trial_of
from ctxlab.ui.widgets import controlled, views

view = opened()
data = chosen_policy(view)
try:
    trial = trial_of(view, data)
except PolicyError as error:
    quoted(f"This policy cannot run, so the session is shown as logged.\n{error}", "error")
    trial = trial_of(view, data := {})

with st.sidebar, st.container(gap="xsmall"):
    setup = setup_form(view, data)

with st.container(horizontal=True, vertical_alignment="center"):
    session_and_thread(view)
    st.markdown("Turn", width="content")
    turn_field = controlled("live-turn", view.turn, selection().go_to)
    st.number_input("Turn", 1, len(view.thread.turns), label_visibility="collapsed", width=130, **turn_field)
    next_miss_button(trial)
    prices_button([setup.model])

with st.container():
    show_activity(setup)

views(
    {
        "Rerun": partial(show_rerun, trial, setup),
        "Summaries": partial(show_summaries, trial, setup, data),
        "Token counts": partial(show_counts, trial, setup),
        "Usable window": partial(show_usable, view, setup, data),
        "Playbook": partial(show_playbook, view, setup),
        "History": partial(show_history, setup),
    },
    "live-view",
)
