"""What entered and left the window between two turns, the largest block first."""

from collections.abc import Mapping, Sequence

import streamlit as st

from ctxlab.assembler.window import Entry
from ctxlab.replay.results import TurnResult
from ctxlab.text import counted, size
from ctxlab.ui.block_names import reason_for
from ctxlab.ui.blocks import block_browser
from ctxlab.ui.library import SessionView
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled


def show_changes(view: SessionView) -> None:
    chosen, result = selection(), view.result
    parent = view.thread.turn(view.turn).parent
    since = chosen.since if chosen.since in range(1, len(result.turns) + 1) else None
    earlier = parent if since is None else since
    before = {entry.block.id: entry for entry in result.window(earlier)}
    now = {entry.block.id: entry for entry in result.window(view.turn)}
    entered = [entry for block, entry in now.items() if block not in before]
    left = [entry for block, entry in before.items() if block not in now]
    with st.container(horizontal=True, vertical_alignment="center"):
        start = f"From turn {earlier:,} to" if earlier else "On"
        rewound = (
            " The conversation was rewound to there." if since is None and 0 < parent != view.turn - 1 else ""
        )
        st.markdown(
            f"**{start} turn {view.turn:,}**: {_amount(entered)} entered, and {_amount(left)} left.{rewound}",
            width="stretch",
        )
        st.number_input(
            "Compare with turn",
            1,
            len(result.turns),
            placeholder="Compare with turn…",
            label_visibility="collapsed",
            width=220,
            **controlled("since", since, lambda turn: setattr(chosen, "since", turn)),
        )
    usage = result.turns[view.turn - 1].usage
    st.caption(
        f"Turn {view.turn:,} read {size(usage.cache_read)} tokens from the cache, wrote "
        f"{size(usage.cache_write)} to it, and sent {size(usage.input)} "
        f"uncached{' (simulated)' * view.thread.estimated}."
    )
    if not entered and not left:
        return
    reasons = _reasons(result.path(view.turn))
    changed = sorted((*entered, *left), key=lambda entry: -entry.tokens)
    rows = [_row(entry, entry.block.id in now, reasons) for entry in changed]
    if not any(row["Why"] for row in rows):
        rows = [{name: cell for name, cell in row.items() if name != "Why"} for row in rows]
    block_browser(view.thread, [entry.block for entry in changed], f"changes-{earlier}-{view.turn}", rows)


def _row(entry: Entry, has_entered: bool, reasons: Mapping[tuple[int, bool], str]) -> dict[str, object]:
    reason = reasons.get((entry.block.id, has_entered))
    if has_entered:
        return {"Change": "entered", "Tokens": entry.tokens, "Why": reason or ""}
    return {"Change": "left", "Tokens": -entry.tokens, "Why": reason or "Not on this branch"}


def _amount(entries: Sequence[Entry]) -> str:
    tokens = size(sum(entry.tokens for entry in entries))
    return f"{counted(len(entries), 'block')} ({tokens} tokens)" if entries else "nothing"


def _reasons(path: Sequence[TurnResult]) -> dict[tuple[int, bool], str]:
    """By block, and by whether it entered."""
    return {
        (edit.entry.block.id, edit.after is not None): reason_for(edit)
        for turn in path
        for edit in turn.assembly.edits
    }
