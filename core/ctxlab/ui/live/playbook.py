"""The Playbook tab: a reflector and a curator learn from the open thread, and the playbook grows."""

import math
from collections.abc import Sequence
from functools import partial

import streamlit as st

from ctxlab.live.cost_estimate import CostEstimate
from ctxlab.live.playbooks import Learning, Stage
from ctxlab.palette import COLOURS, NEUTRAL
from ctxlab.text import counted, size
from ctxlab.ui.chart import Figure, show_chart
from ctxlab.ui.library import Opened
from ctxlab.ui.live.sending import request_section, send_button, show_problem, spent, watched
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import Job, kept, memory
from ctxlab.ui.selection import selection
from ctxlab.ui.text import headline, quoted
from ctxlab.ui.widgets import table, turn_column

METHOD = (
    "Agentic Context Engineering, with the logged agent as the generator. For each stretch of turns a "
    "reflector draws lessons and marks bullets helpful or harmful, and a curator proposes small edits. "
    "Plain code merges them, removes duplicates and prunes to the budget. Read a playbook before an agent "
    "does: a model wrote it from the log's text."
)


def show_playbook(view: Opened, setup: Setup) -> None:
    subject = f"playbook {view.replayer.session.id} {view.thread.id}"
    job, top = next(iter(memory().about(subject)), None), st.container()
    turns = len(view.thread.turns) - len(view.thread.abandoned())
    with st.container(horizontal=True, vertical_alignment="bottom"):
        stretch = st.number_input("Turns in a step", 1, 200, width=130, **kept("stretch", 10))
        steps = st.number_input("Steps, at most", 1, 1000, width=130, **kept("steps", 6))
        budget = st.number_input("Budget, tokens", 50, 100_000, step=500, width=140, **kept("budget", 2_000))
        plan = Learning(view.thread, setup.model, min(steps, math.ceil(turns / stretch)), stretch, budget)
        send_button("Learn", setup, subject, plan)
        stages: list[Stage] = job.run.results if job and job.run.is_over else []
        for label, data, name in _files(stages):
            st.download_button(label, data, name, on_click="ignore", icon=":material/download:")
    with top:
        if job and stages:
            last, read = stages[-1].growth, counted(sum(len(it.growth.turns) for it in stages), "turn")
            size_now = f"{counted(len(last.bullets), 'bullet')} in {size(last.tokens)} tokens"
            headline(f"From {read} the playbook grew to {size_now}, for {spent(job.run.caller)}.")
        else:
            quote = CostEstimate.of(plan.calls(), setup.tariff)
            price = "is unpriced on this model" if quote.cost is None else f"costs {quote.price}"
            headline(
                f"Learning a playbook from {min(turns, steps * stretch):,} of {counted(turns, 'turn')} "
                f"{price}."
            )
    with st.container(gap="xsmall"):
        show_problem(job)
    if job:
        watched(job, partial(_show_growth, job))
    st.caption(METHOD)
    request_section("The first request", "reflector", plan.first_request)


def _files(stages: Sequence[Stage]) -> list[tuple[str, bytes, str]]:
    if not stages or not stages[-1].growth.bullets:
        return []
    last = stages[-1]
    return [("Playbook", last.file, "playbook.json"), ("As text", last.text.encode(), "playbook.md")]


def _show_growth(job: Job) -> None:
    stages: list[Stage] = list(job.run.results)
    if not stages:
        st.caption("No step is through yet.")
        return
    chosen, row = selection(), selection().row
    step = row if job.run.is_over and row is not None and 0 <= row < len(stages) else len(stages) - 1
    growth = stages[step].growth
    chart, changes = st.columns([2, 3], gap="medium")
    with chart:
        show_chart(_growth_chart(stages, step), "live-growth", 220, chosen.show_row)
    with changes.container(height=220, gap="xsmall"):
        st.markdown(f"**Step {step + 1}: turns {growth.turns[0]:,} to {growth.turns[-1]:,}**")
        if growth.problem:
            quoted(growth.problem, "warning")
        for change in growth.changes:
            bullet = f"[{change.bullet.id}] {change.bullet.text}" if change.bullet else ""
            st.text(f"{change.action.capitalize()} {bullet}" + f" ({change.reason})" * bool(change.reason))
        if not growth.changes:
            st.caption("This step changed nothing.")
    rows = [
        {"Id": it.id, "Section": it.section, "Helpful": it.helpful, "Harmful": it.harmful, "Bullet": it.text}
        for it in growth.bullets
    ]
    if rows:
        counters = dict.fromkeys(("Helpful", "Harmful"), turn_column(width=70))
        table(rows, Id=turn_column(width=40), Bullet=st.column_config.TextColumn(width="large"), **counters)


def _growth_chart(stages: Sequence[Stage], step: int) -> Figure:
    bars = {
        "type": "bar",
        "x": list(range(1, len(stages) + 1)),
        "y": [it.growth.tokens for it in stages],
        "customdata": list(range(len(stages))),
        "hovertext": [counted(len(it.growth.bullets), "bullet") for it in stages],
        "hovertemplate": "Step %{x}: %{hovertext}, %{y:,} tokens<extra></extra>",
        "marker": {"color": [COLOURS["memory"] if at == step else NEUTRAL for at in range(len(stages))]},
    }
    layout = {
        "margin": {"l": 48, "r": 8, "t": 8, "b": 36},
        "xaxis": {"title": {"text": "Step (click one)"}, "dtick": math.ceil(len(stages) / 10)},
        "yaxis": {"title": {"text": "Playbook, tokens"}, "rangemode": "tozero"},
    }
    return {"data": [bars], "layout": layout}
