"""The Token counts tab: the server's own count against our estimates."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from ctxlab.live.counting import Count, Counting, CountSettings, count_verdict, spread
from ctxlab.live.failures import OF_ONE_ANSWER
from ctxlab.live.runs import LiveRun
from ctxlab.text import signed, size
from ctxlab.ui.live.editing import windows_of
from ctxlab.ui.live.sending import send_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.status import run_to_show, show_status, watched
from ctxlab.ui.text import headline, quoted
from ctxlab.ui.what_if.trial import WhatIfTrial
from ctxlab.ui.widgets import table, tokens_column, turn_column

MAX_TURNS = 50
EXPLANATION = (
    "Window is replay's size, fitted to the log's bills. Sendable leaves out what no request can hold: "
    "unlogged tokens, and thinking that this model would not accept. It is in the logged model's tokens, "
    "and has neither derived schemas nor your own system prompt. Estimate is the request itself, from the "
    "chosen model's known ratios; prices are quoted from it. Counted is the server's own count."
)


def show_counts(trial: WhatIfTrial, setup: Setup) -> None:
    view, saved = trial.view, setup.preferences
    plan = Counting(
        windows_of(trial, setup), spread(len(view.thread.turns), saved.get("counted", 5), view.turn)
    )
    runs = [run for run in setup.runs_of(CountSettings) if run.settings.window == plan.settings.window]
    run, here = run_to_show(runs), plan.estimate(view.turn)
    can_count = bool(setup.api.count_path)
    if run and run.answers:
        headline(count_verdict(run.results))
    else:
        headline(
            f"We estimate turn {view.turn:,}'s request at {size(here.estimated)} tokens. "
            + ("The server can count it." if can_count else f"{setup.api.title} has no way to count it.")
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        tip = "The open turn, and others spread evenly over the thread"
        st.number_input("Turns to count", 1, MAX_TURNS, help=tip, width=140, **saved.field("counted", 5))
        send_button("Count", setup, CountSettings, plan if can_count else None)
    show_status(setup, runs)
    watched(setup, run, partial(_show_counts, here))
    st.caption(EXPLANATION)


def _show_counts(here: Count, run: LiveRun | None) -> None:
    count_table(run.results if run and run.results else [here])
    for count in run.results if run else ():
        if count.failure and count.failure.kind in OF_ONE_ANSWER:
            quoted(f"Turn {count.turn:,}: {count.failure.message}", "warning")


def count_table(counts: Sequence[Count]) -> None:
    rows = [
        {"Turn": count.turn, "Window": count.window, "Sendable": count.replayed, "Estimate": count.estimated}
        | {
            "Counted": count.exact,
            "Sendable is off by": _off(count, count.replayed),
            "Estimate is off by": _off(count, count.estimated),
        }
        for count in counts
    ]
    numbers = dict.fromkeys(("Window", "Sendable", "Estimate", "Counted"), tokens_column(width=None))
    table(rows, Turn=turn_column(), **numbers)


def _off(count: Count, estimate: int) -> str:
    error = count.error(estimate)
    return "" if error is None else signed(error)
