"""The Playbook tab: a reflector and a curator learn from the open thread, and the playbook grows."""

import math
from collections.abc import Sequence

import streamlit as st

from ctxlab.live.cost_estimate import CostEstimate
from ctxlab.live.describing import spent
from ctxlab.live.playbooks import Learning, PlaybookSettings, PlaybookStep, playbook_verdict
from ctxlab.live.runs import LiveRun
from ctxlab.palette import COLOURS, NEUTRAL
from ctxlab.text import counted
from ctxlab.ui.chart import Figure, show_chart
from ctxlab.ui.library import SessionView
from ctxlab.ui.live.sending import request_section, send_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.status import run_to_show, show_status, watched
from ctxlab.ui.options import keep
from ctxlab.ui.rows import kept_row
from ctxlab.ui.text import headline, quoted
from ctxlab.ui.widgets import table, turn_column

METHOD = (
    "Agentic Context Engineering, with the logged agent as the generator. For each stretch of turns a "
    "reflector draws lessons and marks bullets helpful or harmful, and a curator proposes small edits. "
    "Plain code merges them, removes duplicates and prunes to the budget. Read a playbook before an agent "
    "does: a model wrote it from the log's text."
)


def show_playbook(view: SessionView, setup: Setup) -> None:
    runs = [run for run in setup.runs_of(PlaybookSettings) if run.settings.thread == view.thread.id]
    run, saved, top = run_to_show(runs), setup.preferences, st.container()
    turns = len(view.thread.turns) - len(view.thread.abandoned())
    with st.container(horizontal=True, vertical_alignment="bottom"):
        stretch = st.number_input("Turns in a step", 1, 200, width=130, **saved.field("stretch", 10))
        steps = st.number_input("Steps, at most", 1, 1000, width=130, **saved.field("steps", 6))
        budget = st.number_input(
            "Budget, tokens", 50, 100_000, step=500, width=140, **saved.field("budget", 2_000)
        )
        plan = Learning(
            view.thread, setup.model, min(steps, math.ceil(turns / stretch)), stretch, budget, setup.api
        )
        send_button("Learn", setup, PlaybookSettings, plan)
        stages: list[PlaybookStep] = run.results if run and not run.is_running else []
        if stages:
            playbook_downloads(stages[-1], "latest")
    with top:
        if run and stages:
            headline(f"{playbook_verdict(stages)} Spent: {spent(run)}.")
        else:
            quote = CostEstimate.of(plan.calls(), setup.pricing)
            price = "is unpriced on this model" if quote.cost is None else f"costs {quote.price}"
            headline(
                f"Learning a playbook from {min(turns, steps * stretch):,} of {counted(turns, 'turn')} "
                f"{price}."
            )
    show_status(setup, runs)
    if run:
        watched(setup, run, _show_growth)
    st.caption(METHOD)
    request_section("The first request", "reflector", plan.first_request)


def playbook_downloads(stage: PlaybookStep, key: str) -> None:
    files = (("Playbook", stage.file, "playbook.json"), ("As text", stage.text, "playbook.md"))
    for label, text, name in files if stage.bullets else ():
        st.download_button(
            label, text, name, key=f"live-{key}-{name}", on_click="ignore", icon=":material/download:"
        )


def _show_growth(run: LiveRun | None) -> None:
    stages: list[PlaybookStep] = run.results if run else []
    if not (run and stages):
        st.caption("No step has finished yet.")
        return
    numbers = [str(number) for number in range(1, len(stages) + 1)]
    step = len(stages) - 1 if run.is_running else kept_row("step", numbers, default=-1)
    stage = stages[step]
    chart, changes = st.columns([2, 3], gap="medium")
    with chart:
        show_chart(_growth_chart(stages, step), "live-growth", 220, lambda at: keep("step", at + 1))
    with changes.container(height=220, gap="xsmall"):
        st.markdown(f"**Step {step + 1}: turns {stage.turns[0]:,} to {stage.turns[-1]:,}**")
        if stage.problem:
            quoted(stage.problem, "warning")
        for change in stage.changes:
            st.text(change)
        if not stage.changes:
            st.caption("This step changed nothing.")
    rows = [
        {name.capitalize(): bullet[name] for name in ("id", "section", "helpful", "harmful")}
        | {"Bullet": bullet["text"]}
        for bullet in stage.bullets
    ]
    if rows:
        counters = dict.fromkeys(("Helpful", "Harmful"), turn_column(width=70))
        table(rows, Id=turn_column(width=40), Bullet=st.column_config.TextColumn(width="large"), **counters)


def _growth_chart(stages: Sequence[PlaybookStep], step: int) -> Figure:
    bars = {
        "type": "bar",
        "x": list(range(1, len(stages) + 1)),
        "y": [stage.tokens for stage in stages],
        "customdata": list(range(len(stages))),
        "hovertext": [counted(len(stage.bullets), "bullet") for stage in stages],
        "hovertemplate": "Step %{x}: %{hovertext}, %{y:,} tokens<extra></extra>",
        "marker": {"color": [COLOURS["memory"] if at == step else NEUTRAL for at in range(len(stages))]},
    }
    layout = {
        "margin": {"l": 48, "r": 8, "t": 8, "b": 36},
        "xaxis": {"title": {"text": "Step (click one)"}, "dtick": math.ceil(len(stages) / 10)},
        "yaxis": {"title": {"text": "Playbook, tokens"}, "rangemode": "tozero"},
    }
    return {"data": [bars], "layout": layout}
