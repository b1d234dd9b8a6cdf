"""The logged answer beside the reruns of it."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.live.comparing import arguments, calls_in
from ctxlab.live.reruns import Arm, Attempt, Rerun, Windows
from ctxlab.model import Block, Thread
from ctxlab.text import money, size
from ctxlab.ui.blocks import show_content
from ctxlab.ui.labels import name_of, one_line
from ctxlab.ui.live.state import Job, memory
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted
from ctxlab.ui.widgets import table, tokens_column, turn_column

TITLES: dict[Arm, str] = {"policy": "Rerun under the policy", "control": "Control: the full window"}
COLOURS = {"same call": "green", "same tool": "blue", "both in words": "gray", "not in the log": "gray"}
HEIGHT = 270
MAX_CHARACTERS = 20_000
LATEST_CHARACTERS = 3_000


def show_answers(windows: Windows, turn: int, job: Job | None) -> None:
    plan = job.run.plan if job and isinstance(job.run.plan, Rerun) else None
    attempts: list[Attempt] = list(job.run.results) if job else []
    arms: Sequence[Arm] = plan.arms if plan else ("policy",)
    sample = min(memory().values.get("sample", 1), plan.samples if plan else 1)
    under_way = plan.order[len(attempts) :][:1] if job and plan and not job.run.is_over else []
    if under_way:
        turn, _, sample = under_way[0]
    shown = {it.arm: it for it in attempts if (it.turn, it.sample) == (turn, sample)}
    logged, (first, *others) = windows.logged_answer(turn), st.columns(1 + len(arms))
    with first.container(height=HEIGHT, gap="xsmall"):
        st.markdown(f"**Logged on turn {turn:,}**")
        st.text(windows.thread.turn(turn).model)
        _show_blocks(windows.thread, logged, "The log does not hold this turn's answer.")
    for column, arm in zip(others, arms, strict=True):
        with column.container(height=HEIGHT, gap="xsmall", key=f"live-answer-{arm}"):
            if plan and arm in shown:
                _show_attempt(plan, shown[arm])
                continue
            st.markdown(f"**{TITLES[arm]}**")
            if job and under_way == [(turn, arm, sample)]:
                st.text(job.run.caller.arriving[-LATEST_CHARACTERS:] or "Waiting for the first words…")
            else:
                st.caption("Not sent." if job else "Nothing is sent until you press Rerun and confirm.")
    _argument_table(logged, shown)
    if len(attempts) > len(arms):
        _attempt_table(attempts)


def _show_attempt(plan: Rerun, attempt: Attempt) -> None:
    answer = attempt.answer
    colour = "red" if answer.failure else COLOURS.get(attempt.outcome, "orange")
    st.markdown(f"**{TITLES[attempt.arm]}** :{colour}-badge[{attempt.outcome}]")
    facts = [plan.model, *[f"sample {attempt.sample}"] * (plan.samples > 1)]
    st.text(" · ".join([*facts, size(answer.usage.prompt), money(answer.cost)] if answer.usage else facts))
    if answer.failure:
        quoted(answer.failure.message, "warning")
    _show_blocks(plan.windows.thread, answer.blocks, "" if answer.failure else "The answer is empty.")


def _show_blocks(thread: Thread, blocks: Sequence[Block], otherwise: str) -> None:
    said = [block for block in blocks if block.kind != "thinking"]
    for block in said:
        if block.kind == "tool_call":
            st.text(name_of(block))
        show_content(thread, block, MAX_CHARACTERS)
    if not said and otherwise:
        st.caption(otherwise)


def _argument_table(logged: Sequence[Block], shown: dict[Arm, Attempt]) -> None:
    """Only for tools that both sides called. The other calls are in the answers above."""
    rows = [
        {"Window": arm, "Tool": it.tool, "Argument": it.name, "Same": it.is_same}
        | {"Logged": one_line(it.logged or "", 300), "Rerun": one_line(it.rerun or "", 300)}
        for arm, attempt in shown.items()
        if attempt.agreement
        for it in arguments(logged, attempt.answer.blocks)
        if all(
            any(call.tool == it.tool for call in calls_in(side)) for side in (logged, attempt.answer.blocks)
        )
    ]
    if rows:
        wide = st.column_config.TextColumn(width=250)
        table(rows, most_rows=8, Logged=wide, Rerun=wide)


def _attempt_table(attempts: Sequence[Attempt]) -> None:
    def show(row: int) -> None:
        selection().go_to(attempts[row].turn)
        memory().values["sample"] = attempts[row].sample

    rows = [
        {"Turn": it.turn, "Window": it.arm, "Sample": it.sample, "Against the log": it.outcome}
        | {"Prompt": it.answer.usage.prompt if it.answer.usage else None, "Cost": money(it.answer.cost)}
        | {"Answer": one_line(", ".join(call.tool for call in calls_in(it.answer.blocks)) or it.answer.text)}
        for it in attempts
    ]
    table(
        rows,
        "live-attempts",
        show,
        8,
        Turn=turn_column(),
        Sample=turn_column(width=65),
        Prompt=tokens_column(),
    )
