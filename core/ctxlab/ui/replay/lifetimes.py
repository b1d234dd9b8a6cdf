"""The costliest blocks, and how long each was carried."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.audit.block_costs import Lifetime
from ctxlab.audit.tracing import costliest_first
from ctxlab.palette import COLOURS
from ctxlab.text import counted, money, percent, size
from ctxlab.ui.block_names import name_of, preview
from ctxlab.ui.blocks import block_browser
from ctxlab.ui.chart import Figure, label, show_chart, whole_ticks
from ctxlab.ui.library import SessionView
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md
from ctxlab.ui.widgets import dollars_column, turn_column

MAX_DRAWN = 60
MAX_LISTED = 500


def show_lifetimes(view: SessionView) -> None:
    stays = _costliest_first(view, view.key)
    if not stays:
        st.caption("This thread's windows are empty.")
        return
    drawn, listed = stays[:MAX_DRAWN], stays[:MAX_LISTED]
    share = sum(stay.token_turns for stay in drawn) / max(1, sum(stay.token_turns for stay in stays))
    st.markdown(
        md(
            f"A block is paid for on every turn that carries it. These {len(drawn):,} of "
            f"{counted(len(stays), 'block')} make {percent(share)} of all prompt tokens. A bar is as thick "
            "as its block is large, and as long as it stayed."
        )
    )
    show_chart(_bars(view, drawn), "lifetimes", 280, on_pick=selection().show_block)
    rows = [{"From": stay.entered, "Turns": stay.turns_carried, "Cost": stay.cost_usd} for stay in listed]
    columns = {"From": turn_column(), "Turns": turn_column(), "Cost": dollars_column()}
    blocks = [stay.entry.block for stay in listed]
    readable = next((block for block in blocks if block.text), None)
    block_browser(view.thread, blocks, "costliest", rows, default=readable, **columns)


@st.cache_resource(max_entries=4, show_spinner="Pricing each block")
def _costliest_first(_view: SessionView, key: str) -> list[Lifetime]:
    return costliest_first(_view.result, _view.replayer.prices)


def _bars(view: SessionView, stays: Sequence[Lifetime]) -> Figure:
    """Draws a bar for each block, in order of entry. Its area is the block's tokens over all turns."""
    stays, end = sorted(stays, key=lambda bar: (bar.entered, bar.block)), len(view.thread.turns) + 1
    middles, height = [], 0
    for stay in stays:
        middles.append(height + stay.tokens / 2)
        height += stay.tokens
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": middles,
        "width": [bar.tokens for bar in stays],
        "base": [bar.entered - 0.5 for bar in stays],
        "x": [(bar.left or end) - bar.entered for bar in stays],
        "customdata": [bar.block for bar in stays],
        "marker": {
            "color": [COLOURS[bar.entry.component] for bar in stays],
            "line": {"color": "#fff9", "width": 0.7},
        },
        "hoverinfo": "text",
        "hovertext": [
            label(f"{name_of(bar.entry.block)}, {size(bar.tokens)} tokens, {money(bar.cost_usd)}")
            + f"<br>{label(preview(bar.entry.block, view.thread))}"
            for bar in stays
        ],
    }
    layout = {
        "margin": {"l": 8, "r": 8, "t": 0, "b": 22},
        "xaxis": {"range": [0.5, end - 0.5], "tickprefix": "Turn "} | whole_ticks(end),
        "yaxis": {"visible": False},  # the stack has blocks that never shared a window, so it is no size
    }
    return {"data": [trace], "layout": layout}
