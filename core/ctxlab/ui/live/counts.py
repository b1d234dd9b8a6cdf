"""The Token counts tab: the server's own count against our estimates."""

from collections.abc import Sequence
from functools import partial
from statistics import median

import streamlit as st

from ctxlab.live.counting import Count, Counting, spread
from ctxlab.text import counted, percent, size
from ctxlab.ui.live.editing import subject_of, windows_of
from ctxlab.ui.live.sending import send_button, show_problem, watched
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import Job, kept, memory
from ctxlab.ui.text import headline, quoted
from ctxlab.ui.what_if.trial import Trial
from ctxlab.ui.widgets import table, tokens_column, turn_column

MAX_TURNS = 50
EXPLANATION = (
    "Window is replay's size, fitted to the log's bills. Sendable leaves out what no request can hold: "
    "unlogged tokens, and thinking that this model would not accept. It is in the logged model's tokens, "
    "and has neither derived schemas nor your own system prompt. Estimate is the request itself, from the "
    "chosen model's known ratios; prices are quoted from it. Counted is the answer of the server's "
    "count_tokens."
)


def show_counts(trial: Trial, setup: Setup) -> None:
    view, subject = trial.view, f"counts {subject_of(trial)} {setup.model}"
    job = next(iter(memory().about(subject)), None)
    most = memory().values.get("counted", 5)
    plan = Counting(windows_of(trial, setup), spread(len(view.thread.turns), most, view.turn))
    here = plan.estimate(view.turn)
    if counts := [it for it in job.run.results if it.exact] if job else []:
        estimate, replay = (
            percent(median(abs(it.error(getattr(it, name))) for it in counts))
            for name in ("estimated", "replayed")
        )
        turns = counted(len(counts), "turn")
        headline(f"On {turns}, our estimate is off by a median of {estimate}, and replay's size by {replay}.")
    else:
        headline(
            f"We estimate turn {view.turn:,}'s request at {size(here.estimated)} tokens. The server can "
            "count it."
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        tip = "The open turn, and others spread evenly over the thread"
        st.number_input("Turns to count", 1, MAX_TURNS, help=tip, width=140, **kept("counted", 5))
        send_button("Count", setup, subject, plan, is_free=True)
    show_problem(job)
    watched(job, partial(_show_table, job, here))
    st.caption(EXPLANATION)


def _show_table(job: Job | None, here: Count) -> None:
    counts: Sequence[Count] = list(job.run.results) if job and job.run.results else [here]
    rows = [
        {"Turn": it.turn, "Window": it.window, "Sendable": it.replayed, "Estimate": it.estimated}
        | {
            "Counted": it.exact,
            "Sendable is off by": _off(it, it.replayed),
            "Estimate is off by": _off(it, it.estimated),
        }
        for it in counts
    ]
    numbers = dict.fromkeys(("Window", "Sendable", "Estimate", "Counted"), tokens_column(width=None))
    table(rows, Turn=turn_column(), **numbers)
    for count in counts:
        if count.failure and job and count.failure.message != job.run.problem:
            quoted(f"Turn {count.turn:,}: {count.failure.message}", "warning")


def _off(count: Count, estimate: int) -> str:
    error = count.error(estimate)
    return "" if error is None else f"{'−' if error < 0 else '+'}{percent(abs(error))}"
