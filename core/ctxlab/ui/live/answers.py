"""The logged answer beside the reruns of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import streamlit as st

from ctxlab.live.comparing import arguments, calls_in
from ctxlab.live.describing import answer_cost
from ctxlab.live.reruns import Attempt, LoggedTurn, logged_turn, sending_order
from ctxlab.live.runs import LiveRun
from ctxlab.live.windows import Arm, Windows
from ctxlab.model import Block, Thread
from ctxlab.names import tool_name
from ctxlab.text import size
from ctxlab.ui.block_names import name_of, one_line
from ctxlab.ui.blocks import show_content
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.status import arriving
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted
from ctxlab.ui.widgets import table, tokens_column, turn_column

TITLES: dict[Arm, str] = {"policy": "Rerun under the policy", "control": "Control: the full window"}
COLOURS = {"same call": "green", "same tool": "blue", "both in words": "gray", "not in the log": "gray"}
HEIGHT = 270
MAX_CHARACTERS = 20_000


@dataclass(frozen=True)
class EarlierRun:
    """A run of another request for the same turn."""

    run: LiveRun
    is_before_edit: bool


def show_answers(
    setup: Setup, windows: Windows, turn: int, earlier: EarlierRun | None, run: LiveRun | None
) -> None:
    attempts: list[Attempt] = run.results if run else []
    arms: Sequence[Arm] = run.settings.arms if run else ("policy",)
    asked = recall("sample", 1)
    sample = asked if any(attempt.sample == asked for attempt in attempts) else 1
    under_way = _under_way(run)
    if under_way:
        turn, _, sample = under_way
    shown = {attempt.arm: attempt for attempt in attempts if (attempt.turn, attempt.sample) == (turn, sample)}
    logged = (run and run.settings.turn(turn)) or logged_turn(windows, turn)
    before = first_answer(earlier.run, turn) if earlier else None
    count = 1 + bool(before) + len(arms)
    places = iter([*st.columns(2), *st.columns(2)] if count == 4 else st.columns(count))
    with next(places).container(height=HEIGHT, gap="xsmall"):
        show_logged(windows.thread, logged)
    titles, compared = dict(TITLES), {}
    if earlier and before:
        with next(places).container(height=HEIGHT, gap="xsmall", key="live-answer-before"):
            title = "Before the edit" if earlier.is_before_edit else "Another request"
            show_attempt(windows.thread, title, earlier.run, before)
        compared["before" if earlier.is_before_edit else "another"] = before
        if earlier.is_before_edit:
            titles["policy"] = "After the edit"
    for place, arm in zip(places, arms, strict=True):
        with place.container(height=HEIGHT, gap="xsmall", key=f"live-answer-{arm}"):
            if run and under_way == (turn, arm, sample):
                st.markdown(f"**{titles[arm]}**")
                st.text(arriving(setup, run))
            elif run and arm in shown:
                show_attempt(windows.thread, titles[arm], run, shown[arm])
            else:
                st.markdown(f"**{titles[arm]}**")
                st.caption("Not sent." if run else "Nothing is sent until you press Rerun and confirm.")
    _argument_table(logged.answer, compared | {str(arm): attempt for arm, attempt in shown.items()})
    if len(attempts) > len(arms):
        attempt_table(attempts, "live-attempts", _open_attempt)


def first_answer(run: LiveRun, turn: int) -> Attempt | None:
    """Returns the first whole answer to a turn under the policy."""
    whole = (attempt for attempt in run.results if not attempt.answer.failure)
    return next((attempt for attempt in whole if (attempt.turn, attempt.arm) == (turn, "policy")), None)


def show_facts(*facts: str) -> None:
    """Draws a line of small print. Unlike a caption it is not Markdown, since it may quote a log."""
    st.html(f'<small style="opacity: 0.7">{escape(" · ".join(filter(None, facts)))}</small>')


def show_logged(thread: Thread, logged: LoggedTurn) -> None:
    st.markdown(f"**Logged on turn {logged.number:,}**")
    show_facts(logged.model)
    _show_blocks(thread, logged.answer, "The log does not hold this turn's answer.")


def show_attempt(thread: Thread, title: str, run: LiveRun, attempt: Attempt) -> None:
    answer = attempt.answer
    colour = "red" if answer.failure else COLOURS.get(attempt.outcome, "orange")
    st.markdown(f"**{title}** :{colour}-badge[{attempt.outcome}]")
    facts = [run.settings.model, run.settings.window.title if attempt.arm == "policy" else ""]
    facts.append(f"sample {attempt.sample}" * (run.settings.samples > 1))
    facts += [f"{size(answer.usage.prompt)} prompt tokens", answer_cost(answer)] if answer.usage else []
    show_facts(*facts)
    if answer.failure:
        quoted(answer.failure.message, "warning")
    _show_blocks(thread, answer.blocks, "" if answer.failure else "The answer is empty.")


def attempt_table(
    attempts: Sequence[Attempt], key: str, on_pick: Callable[[Attempt], object], is_narrow: bool = False
) -> None:
    rows = list(map(_attempt_row, attempts))
    columns = {"Turn": turn_column(), "Sample": turn_column(width=65), "Prompt": tokens_column()}
    columns |= {"Answer": None} if is_narrow else {}
    table(rows, key, lambda row: on_pick(attempts[row]), 8, **columns)


def _attempt_row(attempt: Attempt) -> dict[str, object]:
    answer = attempt.answer
    tools = ", ".join(tool_name(call.tool) for call in calls_in(answer.blocks))
    return {
        "Turn": attempt.turn,
        "Window": attempt.arm,
        "Sample": attempt.sample,
        "Against the log": attempt.outcome,
        "Prompt": answer.usage.prompt if answer.usage else None,
        "Cost": answer_cost(answer),
        "Answer": one_line(tools or answer.text),
    }


def _under_way(run: LiveRun | None) -> tuple[int, Arm, int] | None:
    """Returns the turn, arm and sample whose answer is arriving."""
    if not (run and run.is_running):
        return None
    order = sending_order(
        [turn.number for turn in run.settings.turns], run.settings.samples, run.settings.control
    )
    return order[round(run.job.progress * len(order))]


def _open_attempt(attempt: Attempt) -> None:
    selection().go_to(attempt.turn)
    keep("sample", attempt.sample, 1)


def _show_blocks(thread: Thread, blocks: Sequence[Block], otherwise: str) -> None:
    said = [block for block in blocks if block.kind != "thinking"]
    for block in said:
        if block.kind == "tool_call":
            st.text(name_of(block))
        show_content(thread, block, MAX_CHARACTERS)
    if not said and otherwise:
        st.caption(otherwise)


def _argument_table(logged: Sequence[Block], shown: Mapping[str, Attempt]) -> None:
    """Compares the arguments of the tools that both sides called."""
    rows = [
        {"Window": arm, "Tool": tool_name(argument.tool), "Argument": argument.name, "Same": argument.is_same}
        | {"Logged": one_line(argument.logged or "", 300), "Rerun": one_line(argument.rerun or "", 300)}
        for arm, attempt in shown.items()
        if attempt.agreement
        for argument in arguments(logged, attempt.answer.blocks)
        if all(
            any(call.tool == argument.tool for call in calls_in(side))
            for side in (logged, attempt.answer.blocks)
        )
    ]
    if rows:
        wide = st.column_config.TextColumn(width=250)
        table(rows, max_rows=8, Logged=wide, Rerun=wide)
