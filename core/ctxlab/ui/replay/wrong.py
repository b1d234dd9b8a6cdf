"""Lets the user mark a block as wrong, and shows where its values spread."""

import streamlit as st

from ctxlab.audit.tracing import spread
from ctxlab.model import Block
from ctxlab.text import counted
from ctxlab.ui.block_names import name_of
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import at_turn, follow
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled, table, turn_column


def wrong_switch(view: SessionView, block: Block) -> None:
    chosen = selection()

    def mark(is_wrong: bool) -> None:
        chosen.wrong = [other for other in chosen.wrong if other != block.id] + [block.id] * is_wrong

    switch = controlled("wrong", block.id in chosen.wrong, mark)
    if not block.text or not st.toggle("This block is wrong: show where it spread", **switch):
        return
    repeats = spread(view.result, block.id)
    if not repeats:
        st.caption("Nothing later repeats its values. A paraphrase would not be seen.")
        return
    st.caption(f"Its values were repeated {counted(len(repeats), 'time')}. Findings now includes this.")
    rows = [
        {
            "Turn": repeat.turn,
            "In": name_of(view.thread.blocks[repeat.block]),
            "Values": ", ".join(repeat.values),
        }
        for repeat in repeats
    ]
    places = [at_turn(view.result, repeat.turn, repeat.block, repeat.values[0]) for repeat in repeats]
    table(rows, f"spread-{block.id}", lambda row: follow(places[row]), 5, Turn=turn_column())
