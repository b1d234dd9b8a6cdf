"""The agent's own compactions: what went in, what the summary kept, and what was then read again."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.replay.compactions import LoggedCompaction, logged_compactions
from ctxlab.text import counted, size
from ctxlab.ui.blocks import block_browser, show_block
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import at_turn, follow
from ctxlab.ui.selection import selection
from ctxlab.ui.text import figures
from ctxlab.ui.widgets import controlled, kept, table


def show_compactions(view: SessionView) -> None:
    found = {event.turn: event for event in _compactions(view, view.key)}
    if not found:
        st.caption("The log holds nothing of what the agent compacted.")
        return
    # The one that shaped the chosen turn's window.
    compaction = found[max((turn for turn in found if turn <= view.turn), default=min(found))]
    if len(found) > 1:
        box = controlled("compaction", compaction.turn, selection().go_to)
        st.selectbox("Compaction before turn", found, width=220, **box)
    values = len(compaction.kept_values) + len(compaction.lost_values)
    sizes = f"{size(compaction.before_tokens)} → {size(compaction.after_tokens)}"
    reinjected = size(view.thread.tokens(compaction.reinjected))
    is_known = _has_summary(view, compaction)
    figures(
        (
            f"Window, on turn {compaction.turn:,}",
            sizes,
            f"{counted(len(compaction.removed), 'block')} went in",
        ),
        (
            "Summary",
            size(view.thread.tokens(compaction.summary)) if is_known else "not in the log",
            f"{reinjected} tokens put back beside it",
        ),
        (
            "Values kept",
            f"{'at least ' * (not is_known)}{len(compaction.kept_values):,} of {values:,}",
            "paths, names and numbers",
        ),
        ("Read again", size(compaction.reread_tokens), f"in {counted(len(compaction.rereads), 'call')}"),
    )
    parts = {"Kept and lost": _kept, "What went in": _went_in, "What was read again": _read_again}
    choice = kept("part", next(iter(parts)), parts)
    part = st.segmented_control("Show", parts, required=True, label_visibility="collapsed", **choice)
    parts[part](view, compaction)


@st.cache_resource(max_entries=4, show_spinner="Reading the compactions")
def _compactions(_view: SessionView, key: str) -> Sequence[LoggedCompaction]:
    return logged_compactions(_view.replayer, _view.thread.id)


def _has_summary(view: SessionView, compaction: LoggedCompaction) -> bool:
    return any(view.thread.blocks[at].text for at in compaction.summary)


def _kept(view: SessionView, compaction: LoggedCompaction) -> None:
    absent = "lost" if _has_summary(view, compaction) else "unknown"
    fates = [(value, absent) for value in compaction.lost_values]
    fates += [(value, "kept") for value in compaction.kept_values]
    fates.sort(key=lambda fate: fate[0] not in compaction.later_used)

    def trace(row: int) -> None:
        selection().find = fates[row][0]
        follow(at_turn(view.result, compaction.turn), "Trace")

    values, summary = st.columns(2, gap="medium")
    with values:
        rows = [
            {"Fate": fate, "Used later": value in compaction.later_used, "Value": value}
            for value, fate in fates
        ]
        if rows:
            table(
                rows,
                f"values-{compaction.turn}",
                trace,
                Fate=st.column_config.TextColumn(width=75),
                Value=st.column_config.TextColumn(width=340),
            )
            st.caption("Click a value to trace it.")
    with summary:
        if _has_summary(view, compaction):
            show_block(view.thread, view.thread.blocks[compaction.summary[0]])
        else:
            st.caption("The log does not hold the summary.")


def _went_in(view: SessionView, compaction: LoggedCompaction) -> None:
    blocks = [view.thread.blocks[at] for at in compaction.removed]
    block_browser(view.thread, sorted(blocks, key=lambda block: -block.tokens), f"went-in-{compaction.turn}")


def _read_again(view: SessionView, compaction: LoggedCompaction) -> None:
    if not compaction.rereads:
        st.caption("The agent read nothing again that this compaction removed.")
        return
    blocks = [view.thread.blocks[reread.result] for reread in compaction.rereads]
    block_browser(
        view.thread,
        blocks,
        f"rereads-{compaction.turn}",
        [{"Turn": read.turn} for read in compaction.rereads],
    )
