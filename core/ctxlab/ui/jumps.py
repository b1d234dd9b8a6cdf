"""The window's largest jumps: marked on the timeline, and listed below it."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from ctxlab.audit.jumps import Jump
from ctxlab.model import Thread
from ctxlab.palette import SERIES
from ctxlab.replay.results import TurnResult
from ctxlab.text import size
from ctxlab.ui.block_names import title_of, topic_of
from ctxlab.ui.chart import label
from ctxlab.ui.selection import selection

COLOUR = SERIES[1]
JUMP_KEY = (COLOUR, "▲", "Largest jumps")


def jump_marks(jumps: Sequence[Jump], thread: Thread, turns: Sequence[TurnResult]) -> dict[str, Any]:
    """Marks each jump at its foot, which leaves the top to compactions and cache rewrites."""
    return {
        "name": "Largest jumps",
        "mode": "markers",
        "x": [jump.turn for jump in jumps],
        "y": [turns[jump.turn - 1].assembly.tokens - jump.tokens for jump in jumps],
        "hovertemplate": [
            f"+{size(jump.tokens)} tokens. {label(title_of(jump.block, thread))}<extra></extra>"
            for jump in jumps
        ],
        "marker": {
            "color": COLOUR,
            "symbol": "triangle-up",
            "size": 12,
            "line": {"color": "white", "width": 1},
        },
        "cliponaxis": False,
    }


def show_jumps(jumps: Sequence[Jump], thread: Thread) -> None:
    """Draws a button for each jump, which opens Changes on the largest block of that turn."""
    if not jumps:
        return
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="jumps"):
        for jump in jumps:
            st.button(
                f"▲ +{size(jump.tokens)} on turn {jump.turn:,}",
                type="tertiary",
                on_click=selection().go_to,
                args=(jump.turn, jump.block.id, "Changes"),
            )
            # The row is short, and a result's file or command says more than its tool.
            topic = topic_of(jump.block, thread) if jump.block.kind == "tool_result" else ""
            st.text(topic or title_of(jump.block, thread), width="stretch")
