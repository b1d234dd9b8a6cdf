from functools import partial

import streamlit as st

from ctxlab.assembler.policy_files import PolicyError
from ctxlab.ranking.models import NotAskedError
from ctxlab.ui.library import opened
from ctxlab.ui.pickers import session_and_thread
from ctxlab.ui.prices import prices_button
from ctxlab.ui.ranking import ask_to_run
from ctxlab.ui.report import report_button
from ctxlab.ui.selection import selection
from ctxlab.ui.text import headline, quoted
from ctxlab.ui.timeline import Panel, show_timeline
from ctxlab.ui.trace import show_trace
from ctxlab.ui.what_if.answer import show_answer
from ctxlab.ui.what_if.applying import show_ways_to_run
from ctxlab.ui.what_if.cost import show_cost
from ctxlab.ui.what_if.cuts import show_cuts
from ctxlab.ui.what_if.editor import policy_editor
from ctxlab.ui.what_if.misses import show_misses
from ctxlab.ui.what_if.pins import pin_button, show_pins
from ctxlab.ui.what_if.policy_file import show_policy_file
from ctxlab.ui.what_if.start import first_session, starting_note
from ctxlab.ui.what_if.trial import WhatIfTrial, chosen_policy, trial_of
from ctxlab.ui.widgets import views
from ctxlab.ui.window import show_window

view = opened(first_session)
data = chosen_policy(view)
trial: WhatIfTrial | None = None

with st.container(horizontal=True):
    session_and_thread(view)
    pin_button(data)
    report_button(view, data)
    prices_button([*view.summary.models, *([str(data["model"])] if "model" in data else [])])

try:
    trial = trial_of(view, data)
except PolicyError as error:
    if isinstance(error, NotAskedError):
        headline(f"This policy needs its {error.model.kind} to run first.")
        ask_to_run(error.model, [view.replayer.session.id])
    else:
        headline("This policy cannot run.")
        quoted(str(error), "error")
    show_timeline(view.thread, [Panel("As logged", view.result.turns)], "logged-timeline", 300)
else:
    show_answer(trial)
    views(
        {
            "Cuts": partial(show_cuts, trial),
            "Lost evidence": partial(show_misses, trial),
            "Window": partial(show_window, trial.result, trial.index, "what-if"),
            "Trace": partial(
                show_trace, trial.result, trial.index, f"{view.key} {trial.key}", is_what_if=True
            ),
            "Cost": partial(show_cost, trial),
            "Pinned": partial(show_pins, trial, data),
            "Policy file": partial(show_policy_file, trial.policy),
            "Run it": partial(show_ways_to_run, trial),
        },
        "what-if-view",
    )

with st.sidebar, st.container(gap="xsmall"):
    with st.container():
        if selection().policy is None:
            st.caption(starting_note(view))
    policy_editor(view, lambda: chosen_policy(view), partial(setattr, selection(), "policy"), trial)
