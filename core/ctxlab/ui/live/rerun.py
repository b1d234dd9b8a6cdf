"""The Rerun tab: what the policy's window would cost to send, and what the model did with it."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from ctxlab.live.cost_estimate import CostEstimate, max_usage
from ctxlab.live.describing import spent
from ctxlab.live.reruns import Rerun, RerunSettings, verdict
from ctxlab.live.runs import LiveRun
from ctxlab.live.windows import Windows, request_digest
from ctxlab.text import counted, money, size
from ctxlab.ui.live.answers import EarlierRun, first_answer, show_answers
from ctxlab.ui.live.editing import show_editors, windows_of
from ctxlab.ui.live.sending import export_button, request_section, send_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.status import run_to_show, show_status, watched
from ctxlab.ui.selection import selection
from ctxlab.ui.text import figures, headline, quoted
from ctxlab.ui.what_if.trial import WhatIfTrial

MAX_TURNS = 50
MAX_SAMPLES = 20
MAX_VALUES_NAMED = 4
MAX_TURNS_NAMED = 12


def show_rerun(trial: WhatIfTrial, setup: Setup) -> None:
    turn, windows, saved = trial.view.turn, windows_of(trial, setup), setup.preferences
    request = windows.request(turn)
    of_thread = [
        run for run in setup.runs_of(RerunSettings) if run.settings.window.thread == windows.thread.id
    ]
    of_turn, digest = [run for run in of_thread if run.settings.turn(turn)], request_digest(request.params)
    runs = [run for run in of_turn if run.settings.turn(turn).request == digest]
    run, earlier = (
        run_to_show(runs),
        _earlier([other for other in of_turn if other not in runs], windows, turn),
    )
    _answer(
        trial, windows, CostEstimate.of([max_usage(request.params, setup.api)], setup.pricing), run, earlier
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        count = st.number_input("Turns from here", 1, MAX_TURNS, width=125, **saved.field("turns", 1))
        samples = st.number_input("Samples", 1, MAX_SAMPLES, width=125, **saved.field("samples", 1))
        longest = saved.field("max_tokens", setup.api.max_tokens(request.params))
        st.number_input("Longest answer", 1, 128_000, step=1024, width=140, **longest)
        control = st.toggle("Full-window control", **saved.field("control", False))
        turns = range(turn, min(turn + count, len(windows.thread.turns) + 1))
        send_button("Rerun", setup, RerunSettings, Rerun(windows, turns, samples, control))
        export_button(lambda: request.params, f"turn-{turn}")
    show_status(setup, runs)
    with st.container():
        watched(setup, run, partial(show_answers, setup, windows, turn, earlier))
    with st.container(gap="xsmall"):
        edited = windows.edits_on(turn).title
        by_hand = edited and f"By hand: {edited}."
        elsewhere = "" if of_turn else _elsewhere(of_thread)
        for note in filter(None, (elsewhere, *_missing(trial), by_hand, *request.notes)):
            quoted(note)
        if control:
            quoted(windows.control_note(turn))
    show_editors(trial, setup, windows)
    request_section("The exact request", f"turn-{turn}", lambda: request.params)


def next_miss_button(trial: WhatIfTrial) -> None:
    """Goes to the next turn whose logged call used what the policy had cut: the most worth a rerun."""
    result, view = trial.result, trial.view
    used = (result.turns[miss.need.turn - 1] for miss in result.misses if not miss.need.in_prose)
    turns = sorted({turn.number for turn in used if turn.thread == view.thread.id})
    following = next((number for number in turns if number > view.turn), turns[0] if turns else view.turn)
    tip = "The next turn whose logged call used a value that this policy had cut"
    st.button("Next miss", help=tip, disabled=not turns, on_click=selection().go_to, args=(following,))


def _earlier(others: list[LiveRun], windows: Windows, turn: int) -> EarlierRun | None:
    """Picks the answered run to compare with: best, one that differs only by the user's edits."""
    if not (answered := [run for run in others if first_answer(run, turn)]):
        return None
    now = replace(windows.settings, edits=windows.edits_on(turn))

    def is_before_edit(run: LiveRun) -> bool:
        was = run.settings.window
        return bool(now.edits.title and was.edits != now.edits and replace(was, edits=now.edits) == now)

    run = max(answered, key=is_before_edit)
    return EarlierRun(run, is_before_edit(run))


def _elsewhere(runs: list[LiveRun]) -> str:
    turns = sorted({turn.number for run in runs for turn in run.settings.turns})
    named = ", ".join(map(str, turns[:MAX_TURNS_NAMED])) + ", …" * (len(turns) > MAX_TURNS_NAMED)
    return f"Other turns have stored reruns: {named}" * bool(turns)


def _answer(
    trial: WhatIfTrial,
    windows: Windows,
    estimate: CostEstimate,
    run: LiveRun | None,
    earlier: EarlierRun | None,
) -> None:
    view = trial.view
    now = sum(entry.tokens for entry in windows.entries(view.turn))
    was = view.result.turns[view.turn - 1].assembly.tokens
    if run and not run.is_running and run.answers:
        before = earlier.run.results if earlier and earlier.is_before_edit else []
        headline(verdict(run.results, [attempt for attempt in before if run.settings.turn(attempt.turn)]))
        cost = ("Spent", spent(run), f"on {counted(len(run.sent_calls), 'request')}")
    else:
        is_edited = bool(windows.edits_on(view.turn).title)
        if now != was:
            shown = size if size(now) != size(was) else "{:,}".format
            window = f"{shown(now)} tokens instead of {shown(was)}"
        else:
            window = f"{size(now)} tokens" + ", as in the log" * (not is_edited)
        lead = "With your edits" if is_edited else "Under this policy"
        price = "is unpriced on this model" if estimate.cost is None else f"costs {estimate.price}"
        headline(f"{lead} turn {view.turn:,} has {window}. A rerun {price}.")
        cost = ("One rerun", money(estimate.cost), "at most, estimated")
    figures(
        ("Window", size(now), f"{size(was)} as logged"),
        ("Request", size(estimate.prompt_tokens), "can be sent, estimated"),
        ("Values missing", f"{len(_missed(trial)):,}", "used, but cut by the policy"),
        cost,
    )


def _missed(trial: WhatIfTrial) -> list[str]:
    needs = (miss.need for miss in trial.result.misses)
    return [need.value for need in needs if need.turn == trial.index and not need.in_prose]


def _missing(trial: WhatIfTrial) -> list[str]:
    values = _missed(trial)
    named = ", ".join(f"“{value[:80]}”" for value in values[:MAX_VALUES_NAMED])
    named += ", …" * (len(values) > MAX_VALUES_NAMED)
    return [f"The logged call used what the policy has cut from this window: {named}"] * bool(values)
