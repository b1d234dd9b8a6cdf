"""The Rerun tab: what the policy's window would cost to send, and what the model did with it."""

from functools import partial

import streamlit as st

from ctxlab.live.cost_estimate import CostEstimate, max_usage
from ctxlab.live.reruns import HandEdits, Rerun, Windows, verdict
from ctxlab.text import counted, money, size
from ctxlab.ui.live.answers import show_answers
from ctxlab.ui.live.editing import show_editors, subject_of, windows_of
from ctxlab.ui.live.sending import export_button, request_section, send_button, show_problem, spent, watched
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import Job, kept, memory
from ctxlab.ui.selection import selection
from ctxlab.ui.text import figures, headline, quoted
from ctxlab.ui.what_if.trial import Trial

MAX_TURNS = 50
MAX_SAMPLES = 20
MAX_VALUES_NAMED = 4


def show_rerun(trial: Trial, setup: Setup) -> None:
    turn, subject = trial.view.turn, f"rerun {subject_of(trial)}"
    job = next((it for it in memory().about(subject) if turn in _plan(it).turns), None)
    windows = windows_of(trial, setup)
    request = windows.request(turn)
    quote = CostEstimate.of([max_usage(request.params)], setup.tariff)
    _answer(trial, quote, job)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        count = st.number_input("Turns from here", 1, MAX_TURNS, width=125, **kept("turns", 1))
        samples = st.number_input("Samples", 1, MAX_SAMPLES, width=125, **kept("samples", 1))
        longest = kept("max_tokens", request.params["max_tokens"])
        st.number_input("Longest answer", 1, 128_000, step=1024, width=140, **longest)
        control = st.toggle("Full-window control", **kept("control", False))
        turns = range(turn, min(turn + count, len(windows.thread.turns) + 1))
        send_button("Rerun", setup, subject, Rerun(windows, turns, samples, control))
        export_button(lambda: request.params, f"turn-{turn}")
    with st.container(gap="xsmall"):
        show_problem(job)
        if job and _settings(_plan(job).windows) != _settings(windows):
            quoted("The request has changed since these answers were given.", "warning")
    watched(job, partial(show_answers, windows, turn, job))
    with st.container(gap="xsmall"):
        for note in (*_missing(trial), *_edited(windows.edits), *request.notes):
            quoted(note)
        if control:
            quoted(windows.control_note(turn))
    show_editors(trial, windows)
    request_section("The exact request", f"turn-{turn}", lambda: request.params)


def next_miss_button(trial: Trial) -> None:
    """The turns most worth a rerun are those whose logged call used something that the policy had cut."""
    result, view = trial.result, trial.view
    used = (result.turns[miss.need.turn - 1] for miss in result.misses if not miss.need.in_prose)
    turns = sorted({it.number for it in used if it.thread == view.thread.id})
    following = next((it for it in turns if it > view.turn), turns[0] if turns else view.turn)
    tip = "The next turn whose logged call used a value that this policy had cut"
    st.button("Next miss", help=tip, disabled=not turns, on_click=selection().go_to, args=(following,))


def _plan(job: Job) -> Rerun:
    assert isinstance(job.run.plan, Rerun)
    return job.run.plan


def _settings(windows: Windows) -> tuple[object, ...]:
    return windows.model, windows.system, windows.tools, windows.edits, windows.outcome.totals.prompt_tokens


def _answer(trial: Trial, quote: CostEstimate, job: Job | None) -> None:
    view = trial.view
    now, was = size(trial.turn.assembly.tokens), size(view.result.turns[view.turn - 1].assembly.tokens)
    if job and job.run.is_over and job.run.results:
        headline(verdict(job.run.results))
        cost = ("Spent", spent(job.run.caller), f"on {counted(job.run.caller.calls, 'request')}")
    else:
        window = f"{now} tokens, as in the log" if now == was else f"{now} tokens instead of {was}"
        price = "is unpriced on this model" if quote.cost is None else f"costs {quote.price}"
        headline(f"Under this policy turn {view.turn:,} has {window}. A rerun {price}.")
        cost = ("One rerun", money(quote.cost), "at most, estimated")
    figures(
        ("Window", now, f"{was} as logged"),
        ("Request", size(quote.prompt_tokens), "can be sent, estimated"),
        ("Values missing", f"{len(_missed(trial)):,}", "that the logged call used"),
        cost,
    )


def _missed(trial: Trial) -> list[str]:
    needs = (miss.need for miss in trial.result.misses)
    return [need.value for need in needs if need.turn == trial.index and not need.in_prose]


def _missing(trial: Trial) -> list[str]:
    values = _missed(trial)
    named = ", ".join(f"“{it[:80]}”" for it in values[:MAX_VALUES_NAMED])
    named += ", …" * (len(values) > MAX_VALUES_NAMED)
    return [f"The logged call used what the policy has cut from this window: {named}"] * bool(values)


def _edited(edits: HandEdits) -> list[str]:
    note = f"By hand: {counted(len(edits.off), 'block')} switched off, {len(edits.texts):,} edited."
    return [note] * (edits != HandEdits())
