"""What the policy cut from one turn's window, and why."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from ctxlab.assembler.window import Edit
from ctxlab.model import Block
from ctxlab.replay.results import TurnResult
from ctxlab.text import counted, size
from ctxlab.ui.block_names import one_line, reason_for, title_of
from ctxlab.ui.blocks import block_browser, show_block
from ctxlab.ui.selection import selection
from ctxlab.ui.what_if.trial import WhatIfTrial
from ctxlab.ui.widgets import table, tokens_column


def show_cuts(trial: WhatIfTrial) -> None:
    view, thread = trial.view, trial.result.thread
    logged = trial.baseline.turns(view.thread.id)[view.turn - 1].assembly.tokens
    cuts = _cuts(trial.result.path(trial.index))
    new = sum(turn is trial.turn for turn, _ in cuts)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"**Turn {view.turn:,}** holds {size(trial.turn.assembly.tokens)} tokens, against "
            f"{size(logged)} in the log. The policy has cut {counted(len(cuts), 'block')} so far, "
            f"{new:,} on this turn.",
            width="stretch",
        )
        _jumps(trial)
    _budget_report(trial)
    if not cuts:
        return
    entries = {entry.block.id: entry for entry in trial.result.window(trial.index)}
    rows = [
        {"Tokens": edit.tokens_removed, "Turn": turn.number, "Edit": edit.action, "Why": reason_for(edit)}
        for turn, edit in cuts
    ]
    blocks = [edit.entry.block for _, edit in cuts]
    originals = [thread.blocks[block.id] if block.id >= 0 else block for block in blocks]
    made = {edit.entry.block.id: edit.entry for _, edit in cuts if edit.entry.block.id < 0}

    def show(block: Block) -> None:
        if (rest := entries.get(block.id)) and rest.tokens < block.tokens:
            st.text(f"What stays, {size(rest.tokens)} tokens: {one_line(rest.block.text, 160)}")
        show_block(thread, block, made.get(block.id), height=300 if rest else 360)

    # There is no room for a block's content beside these columns, so its name says what it is.
    titled = [{"Block": title_of(block, thread)} | row for block, row in zip(originals, rows, strict=True)]
    columns: dict[str, Any] = {
        "Block": st.column_config.TextColumn(width=230),
        "Tokens": tokens_column("Cut"),
        "Why": st.column_config.TextColumn(width=175),
        "Content": None,
    }
    block_browser(thread, originals, f"cuts-{view.turn}", titled, show, **columns)


def _is_cut(edit: Edit) -> bool:
    return bool(edit.before) and not edit.reason.logged


def _cuts(path: Sequence[TurnResult]) -> list[tuple[TurnResult, Edit]]:
    """Each block that is not as it came, with the last edit to it: the newest and largest first."""
    last: dict[int, tuple[TurnResult, Edit]] = {}
    for turn in path:
        for edit in turn.assembly.changes:
            block = edit.entry.block.id
            if _is_cut(edit):
                before = last[block][1].before if block in last else edit.before
                last[block] = (turn, Edit(edit.action, edit.reason, before, edit.after))
            elif not edit.before:
                last.pop(block, None)
    return sorted(last.values(), key=lambda cut: (-cut[0].number, -cut[1].tokens_removed))


def _jumps(trial: WhatIfTrial) -> None:
    here = trial.view.turn
    edited = [
        row.number
        for row in trial.outcome.turns(trial.view.thread.id)
        if any(map(_is_cut, row.assembly.changes))
    ]
    earlier = max((number for number in edited if number < here), default=None)
    later = min((number for number in edited if number > here), default=None)
    for label, icon, turn in (("Previous cut", "skip_previous", earlier), ("Next cut", "skip_next", later)):
        st.button(
            label, icon=f":material/{icon}:", disabled=not turn, on_click=selection().go_to, args=(turn,)
        )


def _budget_report(trial: WhatIfTrial) -> None:
    budget, assembly = trial.policy.budget, trial.turn.assembly
    if not budget or not budget.limits:
        return
    rows = [
        {
            "Cap": name.replace("_", " ").capitalize(),
            "Used": used,
            "Limit": (limit := budget.limits[name]),
            "Share": 100 * used / max(1, limit),
            "Note": "Over: the rest cannot be cut" if name in assembly.over_budget else "",
        }
        for name, used in budget.used(assembly.components).items()
    ]
    share = st.column_config.ProgressColumn("Share of the limit", format="%.0f%%", min_value=0, max_value=100)
    table(rows, Used=tokens_column(), Limit=tokens_column(), Share=share)
