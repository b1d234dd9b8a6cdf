"""The animated picture of one turn passing through the four moves."""

import streamlit as st

from ctxlab.learn import journey as source
from ctxlab.learn.journey import Journey, journey
from ctxlab.learn.lesson import Link
from ctxlab.palette import COLOURS, NAMES
from ctxlab.text import size
from ctxlab.ui.components import add_style
from ctxlab.ui.learn.lesson import open_button
from ctxlab.ui.library import Library
from ctxlab.ui.text import headline

STAGES = {
    "As it came": "Everything that the agent has",
    "Write": "Large results go to a store",
    "Select": "The best chunks and tools stay",
    "Compress": "Old turns become a summary",
    "Isolate": "An errand returns a conclusion",
}


def show_journey(shelf: Library) -> None:
    found = _journey(shelf, shelf.revision)
    headline(f"Four moves take one turn from {size(found.totals[0])} tokens to {size(found.totals[-1])}.")
    used = {tile.component for tile in found.tiles}
    keys = "".join(
        f'<span><i style="background:{colour}"></i>{NAMES[component]}</span>'
        for component, colour in COLOURS.items()
        if component in used
    )
    add_style("journey")
    rows = "".join(_row(found, at) for at in range(len(STAGES)))
    # Any change to the text makes the browser build it anew, and so start the animation again.
    showing = st.session_state["showings"] = st.session_state.get("showings", 0) + 1
    st.html(f'<div class="journey" id="showing-{showing}">{rows}<p>{keys}</p></div>')
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.button("Play again", icon=":material/replay:")
        open_button(source.SAMPLE, Link(source.POLICY, "Cuts", found.turn))
        st.caption(
            f"Each tile is a block of turn {found.turn} of the scripted support sample, and each change a "
            "real edit by the assembler."
        )


@st.cache_resource(max_entries=1, show_spinner=False)
def _journey(_shelf: Library, revision: str) -> Journey:
    return journey(_shelf.replayer(source.SAMPLE))


def _row(found: Journey, at: int) -> str:
    """Each tile starts as wide as it was in the row above."""
    (name, what), whole = list(STAGES.items())[at], max(found.totals)
    tiles = "".join(
        f'<i class="{"kept" if before == after else "edited"}" style="background:{COLOURS[tile.component]};'
        f'--from:{before / whole:.3%};--to:{after / whole:.3%}"></i>'
        for tile in found.tiles
        if (before := tile.sizes[max(0, at - 1)]) + (after := tile.sizes[at])
    )
    cells = f"<div><b>{name}</b><br>{what}</div><figure>{tiles}</figure><b>{size(found.totals[at])}</b>"
    return f'<section style="--stage:{at}">{cells}</section>'
