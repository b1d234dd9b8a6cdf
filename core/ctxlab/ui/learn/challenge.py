"""The challenge's screen: the What-if form, scored."""

import streamlit as st

from ctxlab.assembler.policy_files import Data, PolicyError
from ctxlab.learn import challenge
from ctxlab.learn.lesson import Link, WindowChart
from ctxlab.text import money, size
from ctxlab.ui.chart import show_chart
from ctxlab.ui.learn.charts import figure_of
from ctxlab.ui.learn.lesson import open_button
from ctxlab.ui.library import Library, SessionView
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import compact, decoded
from ctxlab.ui.text import figures, headline, quoted
from ctxlab.ui.what_if.editor import policy_editor
from ctxlab.ui.what_if.trial import WhatIfTrial, trial_of


def show_challenge(shelf: Library) -> None:
    replayer = shelf.replayer(challenge.SAMPLE)
    sizes = replayer.session.main.prompt_sizes()
    # The form shows each budget's use on the open turn, and the goal is about the fullest.
    view = SessionView(shelf, replayer, replayer.session.main, sizes.index(max(sizes)) + 1)
    data, trial = _attempt(), None
    headline(
        f"Bring the coding sample under {size(challenge.PEAK)} tokens and {money(challenge.PRICE)}, and miss "
        "nothing. Build the policy on the left."
    )
    try:
        trial = trial_of(view, data)
    except PolicyError as error:
        quoted(str(error), "error")
    else:
        _score(trial)
    with st.container(horizontal=True, vertical_alignment="center"):
        open_button(challenge.SAMPLE, Link(data or {"logged_edits": "keep"}, "Lost evidence"))
        st.button("Start again", on_click=_keep, args=({},))
        for label, hint in challenge.HINTS.items():
            st.popover(label).markdown(hint)
    with st.sidebar, st.container(gap="xsmall"):
        policy_editor(view, _attempt, _keep, trial)


def _attempt() -> Data:
    """Returns the policy so far. It is kept apart from What-if's, which is the user's own work."""
    return decoded(recall("attempt", ""), dict) or {}


def _keep(data: Data) -> None:
    keep("attempt", compact(data))


def _score(trial: WhatIfTrial) -> None:
    goals = challenge.score(trial.outcome)
    marks = {True: ":green[:material/check_circle:]", False: ":red[:material/cancel:]"}
    figures(*((f"{marks[goal.is_met]} {goal.name}", goal.reached, f"goal: {goal.target}") for goal in goals))
    main = trial.view.thread.id
    turns = (trial.outcome.turns(main), trial.baseline.turns(main))
    show_chart(
        figure_of(WindowChart("Your window by turn", *turns, {"Goal": challenge.PEAK})),
        "challenge-chart",
        310,
    )
    met = sum(goal.is_met for goal in goals)
    with st.container(border=True, key="takeaway"):
        if met == len(goals):
            st.markdown(":green[**Solved.**] Every goal is met, with re-fetching in the cost.")
        else:
            totals = trial.outcome.totals
            doubt = " A summary counts as keeping nothing." * (totals.misses_at_best < totals.misses)
            st.markdown(f"{met} of {len(goals)} goals met.{doubt}")
