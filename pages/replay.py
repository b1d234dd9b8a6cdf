from functools import partial

import streamlit as st

from ctxlab.ui.blocks import chosen_block
from ctxlab.ui.library import opened
from ctxlab.ui.pickers import session_and_thread
from ctxlab.ui.prices import prices_button
from ctxlab.ui.replay.answer import show_answer
from ctxlab.ui.replay.changes import show_changes
from ctxlab.ui.replay.compactions import show_compactions
from ctxlab.ui.replay.findings import show_checklist, show_findings
from ctxlab.ui.replay.follow import follow_switch
from ctxlab.ui.replay.lifetimes import show_lifetimes
from ctxlab.ui.replay.origin import show_origin
from ctxlab.ui.replay.policy_edits import show_policy_edits
from ctxlab.ui.replay.rewrites import rewrites_of, show_rewrites
from ctxlab.ui.replay.side_by_side import show_side_by_side
from ctxlab.ui.replay.startup import show_startup
from ctxlab.ui.replay.subagents import show_subagents
from ctxlab.ui.replay.transcript import show_transcript
from ctxlab.ui.replay.wrong import wrong_switch
from ctxlab.ui.report import report_button
from ctxlab.ui.trace import show_trace
from ctxlab.ui.widgets import views
from ctxlab.ui.window import show_window

view = opened()
chosen_block(view.result)  # reports a missing block, whichever tab is open

with st.container(horizontal=True, vertical_alignment="center"):
    session_and_thread(view)
    follow_switch(view)
    report_button(view)
    prices_button(view.summary.models)

show_origin(view)
show_answer(view)

tabs = {
    "Findings": partial(show_findings, view),
    "Window": partial(show_window, view.result, view.turn, "replay", partial(wrong_switch, view)),
    "Changes": partial(show_changes, view),
    "Transcript": partial(show_transcript, view),
    "Trace": partial(show_trace, view.result, view.turn, view.key),
    "Costliest blocks": partial(show_lifetimes, view),
    "Start-up": partial(show_startup, view),
}
if view.thread.was_edited:
    tabs = {"Policy edits": partial(show_policy_edits, view)} | tabs
if rewrites_of(view):
    tabs["Cache rewrites"] = partial(show_rewrites, view)
if any(turn.compactions for turn in view.thread.turns):
    tabs["Compactions"] = partial(show_compactions, view)
if any(thread.role == "subagent" for thread in view.replayer.session.threads):
    tabs["Sub-agents"] = partial(show_subagents, view)
tabs |= {"Checklist": partial(show_checklist, view), "Side by side": partial(show_side_by_side, view)}
views(tabs, "replay-view")
