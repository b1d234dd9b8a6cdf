"""One turn's window: as a treemap, in order, and down to each block's text."""

from collections.abc import Callable, Sequence

import streamlit as st

from ctxlab.assembler.window import Entry
from ctxlab.audit.tracing import edit_in_words
from ctxlab.model import Block
from ctxlab.palette import NAMES
from ctxlab.replay.results import ThreadResult
from ctxlab.search import Search
from ctxlab.ui.block_names import one_line, title_of
from ctxlab.ui.blocks import block_table, chosen_block, show_block
from ctxlab.ui.links import at_turn, landing, link_button
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted
from ctxlab.ui.treemap import show_treemap
from ctxlab.ui.widgets import controlled

ABSENT = "This block is not in the window on this turn."


def show_window(
    result: ThreadResult, index: int, key: str, below: Callable[[Block], None] | None = None
) -> None:
    """Opens the chosen block, even if this window lacks it, or else the largest. `below` adds to its pane."""
    chosen, thread, entries = selection(), result.thread, result.window(index)
    block = chosen_block(result)
    if block is None and entries:
        largest = max(entries, key=lambda entry: (bool(entry.block.text), entry.tokens)).block
        block = largest if largest.id < 0 else thread.blocks[largest.id]
    entry = next((entry for entry in entries if block and entry.block.id == block.id), None)
    overview, detail = st.columns([3, 2], gap="medium")
    with overview:
        if entries:
            _overview(result, entries, entry, key)
        else:
            st.caption("The window is empty on this turn.")
    if block is None:
        return
    with detail, landing("block", (block.id, chosen.text)):
        names = {
            listed.block.id: f"{at}. {title_of(listed.block, thread)}" for at, listed in enumerate(entries, 1)
        }
        box = controlled(f"{key}-block", entry and entry.block.id, chosen.show_block)
        st.selectbox(
            "Block",
            names,
            format_func=names.__getitem__,
            placeholder="Blocks of this window",
            label_visibility="collapsed",
            **box,
        )
        if not entry:
            _explain_absence(result, index, block)
        _show_copy(result, block, entry)
        if below:
            below(block)


def _overview(result: ThreadResult, entries: Sequence[Entry], opened: Entry | None, key: str) -> None:
    chosen, thread = selection(), result.thread
    show_treemap(thread, entries, opened, key, chosen.show_block)
    st.caption("Click a tile or a row to open a block. Rows are in the order that the model read them.")
    places = [{"#": at, "Component": NAMES[entry.component]} for at, entry in enumerate(entries, 1)]
    columns = {"#": st.column_config.NumberColumn(width=45, pinned=True)}
    blocks = [entry.block for entry in entries]
    block_table(
        thread, blocks, f"{key}-order-{chosen.turn}", places, 9, opened.block if opened else None, **columns
    )


def _show_copy(result: ThreadResult, block: Block, entry: Entry | None) -> None:
    """Shows the window's copy of a block, or the logged one if only that holds the linked text."""
    search = Search(selection().text)
    if search.pattern and not search.first(entry.block.text if entry else block.text):
        if entry and search.first(block.text):
            quoted(
                f"Shown as logged. On this turn the policy leaves {entry.tokens:,} tokens of this block, "
                "without the highlighted text."
            )
            entry = None
        else:
            quoted(f"This block does not hold “{one_line(selection().text, 80)}”.", "warning")
    show_block(result.thread, block, entry, height=440 if entry else 390)


def _explain_absence(result: ThreadResult, index: int, block: Block) -> None:
    """Says why a window lacks a block, and links to a turn that has it."""
    if block.id in result.thread.turn(index).output:
        quoted(f"The model wrote this on turn {result.turns[index - 1].number:,}, after reading this window.")
        return
    edits = [
        (at, edit)
        for at, turn in enumerate(result.turns, 1)
        for edit in turn.assembly.changes
        if (edit.before or edit.after) and edit.entry.block.id == block.id
    ]
    remaining = {at: edit.after for at, edit in edits}
    first = next((at for at, entry in remaining.items() if entry), None)
    writer = next((turn.number for turn in result.thread.turns if block.id in turn.output), None)
    path = {turn.number for turn in result.thread.lineage(index)}
    if gone := [(at, edit) for at, edit in edits if at in path and not edit.after]:
        at, edit = gone[-1]
        reason = edit_in_words(edit)
        quoted(f"{ABSENT} It left on turn {result.turns[at - 1].number:,}: {reason[0].lower()}{reason[1:]}.")
    elif first or writer:
        quoted(ABSENT)
    else:
        quoted("This block is in the log, but no logged model call read it.")
    if target := first or writer:
        place = at_turn(result, target, block.id, selection().text)
        link_button(f"Open it on turn {place.turn:,}", place, type="tertiary")
