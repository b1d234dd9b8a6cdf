"""The conversation, readable, from the chosen turn on."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.model import Block, Thread, Turn
from ctxlab.text import size
from ctxlab.ui.block_names import name_of, one_line
from ctxlab.ui.blocks import linked_text, show_content
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import at_turn, follow, landing, link_button
from ctxlab.ui.selection import selection

TURNS_SHOWN = 4
MAX_BLOCKS = 12
MAX_CHARACTERS = 4000
MAX_LINES = 8
ICONS = {
    "user": "person",
    "assistant": "smart_toy",
    "thinking": "psychology",
    "tool_call": "build",
    "tool_result": "output",
}
BACKGROUND = ("system", "tool_schema", "overhead", "earlier", "residual")


def show_transcript(view: SessionView) -> None:
    thread = view.thread
    requests = [block for block in thread.window(view.turn) if block.kind == "user"]
    if requests and requests[-1].id not in thread.turn(view.turn).entered:
        st.text(f"Working on: {one_line(requests[-1].text, 300)}")
    for turn in thread.turns[view.turn - 1 :][:TURNS_SHOWN]:
        facts = [f"{size(view.result.turns[turn.number - 1].assembly.tokens)} tokens in the window"]
        facts += [f"{turn.time:%Y-%m-%d %H:%M:%S} UTC"] if turn.time else []
        heading = f"**Turn {turn.number:,}** :gray[{' · '.join(facts)}]"
        arrived, written = _arrivals(thread, turn), [thread.blocks[block] for block in turn.output]
        is_linked = any(block.id == selection().block for block in (*arrived, *written))
        with st.container(border=True, gap="xsmall"):
            if turn.number == view.turn and not is_linked:
                with landing("turn", turn.number):
                    st.markdown(heading)
            else:
                st.markdown(heading)
            _show_blocks(view, turn, arrived, "came in. Changes lists them all")
            _show_blocks(view, turn, written, "were written")
    if view.turn + TURNS_SHOWN <= len(thread.turns):
        following = (at_turn(view.result, view.turn + TURNS_SHOWN), "Transcript")
        st.button("Read on", icon=":material/arrow_downward:", on_click=follow, args=following)


def _arrivals(thread: Thread, turn: Turn) -> list[Block]:
    """What the model was given that it had not written itself."""
    own = thread.turn(turn.parent).output if turn.parent else ()
    blocks = (thread.blocks[at] for at in sorted(turn.entered) if at not in own)
    return [block for block in blocks if block.kind not in BACKGROUND and block.replaces is None]


def _show_blocks(view: SessionView, turn: Turn, blocks: Sequence[Block], rest: str) -> None:
    """Shows the first few blocks, and the chosen one wherever it is."""
    chosen = selection()
    shown = [block for at, block in enumerate(blocks) if at < MAX_BLOCKS or block.id == chosen.block]
    for block in shown:
        if block.id == chosen.block:
            with landing(f"block-{turn.number}", (block.id, chosen.text)):
                _show(view, turn, block)
        else:
            _show(view, turn, block)
    if len(shown) < len(blocks):
        st.caption(f"{len(blocks) - len(shown):,} more blocks {rest}.")


def _show(view: SessionView, turn: Turn, block: Block) -> None:
    if not (block.text.strip() or block.media or block.kind == "tool_result"):
        return
    with st.container(horizontal=True, wrap=False):
        st.markdown(f":gray[:material/{ICONS.get(block.kind, 'notes')}:]", width=20)
        st.text(f"{name_of(block)}\n{size(block.tokens)} tokens", width=130)
        with st.container(gap="xsmall"):
            show_content(view.thread, block, MAX_CHARACTERS, MAX_LINES, linked_text(block))
            if len(block.text) > MAX_CHARACTERS:
                place = at_turn(view.result, turn.number, block.id, linked_text(block))
                link_button(
                    "Open the whole block", place, key=f"whole-{turn.number}-{block.id}", type="tertiary"
                )
