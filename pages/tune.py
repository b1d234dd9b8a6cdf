from functools import partial

import streamlit as st

from ctxlab.tune.search import search
from ctxlab.ui.library import library
from ctxlab.ui.text import headline
from ctxlab.ui.tune.adapters import show_adapter_lines
from ctxlab.ui.tune.answer import sentence, show_answer
from ctxlab.ui.tune.choices import choose
from ctxlab.ui.tune.jobs import job_for, show_progress
from ctxlab.ui.tune.points import POINT, Point, show_open_point
from ctxlab.ui.tune.proxy import show_proxy_command
from ctxlab.ui.tune.sweeps import show_sweep
from ctxlab.ui.tune.tables import show_comparison, show_frontier_rows, show_sessions
from ctxlab.ui.widgets import views

if st.session_state.pop("to-what-if", False):
    st.switch_page("pages/what_if.py")

with st.sidebar:
    choices = choose(library())

job = job_for("search", choices, choices.plan, partial(search, plan=choices.plan))
# In this order: the job may finish in between, and must not then seem to have stopped short.
is_running, is_complete, findings = job.is_running, job.is_complete, job.result

headline("Tuning could not finish." if job.error else sentence(choices, findings, is_complete, is_running))
with st.container():
    show_progress("search", job, findings, is_running)

if findings:
    show_answer(choices, findings, is_complete)
    show_proxy_command(findings)
    show_adapter_lines(findings)
    recommended = findings.recommended if is_complete else None
    views(
        {
            "Presets and references": partial(show_comparison, findings),
            "Sessions": partial(show_sessions, findings),
            "Frontier": partial(show_frontier_rows, findings),
            "Sweep": partial(show_sweep, choices, findings, recommended.data if recommended else None),
        },
        "tune-view",
    )
    points = (Point.of(findings, trial) for trial in findings.scores if not trial.reference)
    show_open_point(findings, POINT, points, is_complete)
