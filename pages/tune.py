from functools import partial

import streamlit as st

from ctxlab.tune.search import search
from ctxlab.ui.library import library
from ctxlab.ui.text import headline
from ctxlab.ui.tune.answer import sentence, show_answer
from ctxlab.ui.tune.applying import show_ways_to_run
from ctxlab.ui.tune.choices import choose
from ctxlab.ui.tune.points import POINT, Point, show_open_point
from ctxlab.ui.tune.sweeps import show_sweep
from ctxlab.ui.tune.tables import show_comparison, show_frontier_rows, show_sessions
from ctxlab.ui.tune.tuning_job import job_for, show_progress
from ctxlab.ui.widgets import views

with st.sidebar:
    choices = choose(library())

job = job_for("search", choices, choices.plan, partial(search, plan=choices.plan))
result, is_complete = job.result, job.is_complete

headline("Tuning could not finish." if job.error else sentence(choices, result, is_complete, job.is_running))
with st.container():
    show_progress("search", job)

if result:
    show_answer(choices, result, is_complete)
    show_ways_to_run(result, is_scripted=not choices.shelf.own)
    recommended = result.recommended if is_complete else None
    views(
        {
            "Presets and references": partial(show_comparison, result),
            "Sessions": partial(show_sessions, result),
            "Frontier": partial(show_frontier_rows, result),
            "Sweep": partial(show_sweep, choices, result, recommended.data if recommended else None),
        },
        "tune-view",
    )
    points = (Point.of(result, trial) for trial in result.scores if not trial.reference)
    show_open_point(result, POINT, points, is_complete)
