"""Follows any text through a thread: when it entered, where it sat, and when and why it left."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.audit.tracing import Sighting, TextPosition, has_unknown_summary, positions, trace
from ctxlab.location import Location, holders, thread_name
from ctxlab.model import Session, Thread
from ctxlab.palette import ALERT, NEUTRAL, SERIES
from ctxlab.replay.results import ThreadResult
from ctxlab.search import Search
from ctxlab.text import counted, percent
from ctxlab.ui.block_names import name_of
from ctxlab.ui.blocks import show_excerpt
from ctxlab.ui.chart import Figure, show_chart, whole_ticks
from ctxlab.ui.library import library
from ctxlab.ui.links import at_turn, follow, landing, link_button
from ctxlab.ui.rows import choice_table
from ctxlab.ui.selection import selection
from ctxlab.ui.timeline import thinned
from ctxlab.ui.widgets import controlled, table, turn_column


def show_trace(result: ThreadResult, index: int, key: str, is_what_if: bool = False) -> None:
    """Draws the Trace tab. `index` is the chosen turn's number in `result`, and `key` changes with it."""
    chosen = selection()

    def search(text: str) -> None:
        chosen.find = text.strip()

    hint = "Any text: a few words of an instruction, a path, an id"
    st.text_input(
        "Trace",
        placeholder=hint,
        icon=":material/search:",
        label_visibility="collapsed",
        **controlled("find", chosen.find, search),
    )
    if not chosen.find:
        st.caption("Did the model still see my instruction on this turn? Type a part of it to find out.")
        return
    sightings, places = _traced(result, key, chosen.find)
    with landing("trace", chosen.find):
        if sightings:
            saw, did_not = ("would see", "would not see") if is_what_if else ("saw", "did not see")
            st.markdown(_answer(result, places[index - 1], sightings, saw, did_not))
            chart = _depths(places, index)
            show_chart(chart, "trace-depths", 170, on_pick=lambda at: follow(at_turn(result, at), "Trace"))
            _show_sightings(result, sightings)
        _show_rest(result, key, sightings)


def _show_sightings(result: ThreadResult, sightings: Sequence[Sighting]) -> None:
    def logged(index: int | None) -> int | None:
        return index and result.turns[index - 1].number

    listing, detail = st.columns([3, 2], gap="medium")
    with listing:
        rows = [
            {"Block": name_of(stay.entry.block), "Entered": logged(stay.entered), "Left": logged(stay.left)}
            | {"What became of it": stay.reason}
            for stay in sightings
        ]
        ids = [f"{stay.entered}.{stay.block}" for stay in sightings]
        row = choice_table(rows, "sighting", ids, 7, Entered=turn_column(width=65), Left=turn_column())
    with detail:
        sighting, text = sightings[row], selection().find
        show_excerpt(sighting.entry.block, text)
        place = at_turn(result, sighting.entered, sighting.block, text)
        link_button(f"Open it on turn {place.turn:,}", place)


def _show_rest(result: ThreadResult, key: str, sightings: Sequence[Sighting]) -> None:
    """Points to the text where this thread's windows do not show it: in a last answer, or another thread."""
    text, session = selection().find, library().replayer(selection().session).session
    others = _other_threads(session, result, key, text)
    if not sightings and (unread := holders(session.id, result.thread, Search(text))):
        block, index = result.thread.blocks[unread[0].block or 0], unread[0].turn or 1
        place = at_turn(result, index, block.id, text)
        if block.id in result.thread.turn(index).output:
            st.markdown(f"**The model wrote that text on turn {place.turn:,}.** No later window held it.")
        else:
            st.markdown("**That text is in the log, but no window of this thread held it.**")
        show_excerpt(block, text)
        link_button(f"Open it on turn {place.turn:,}", place)
    elif not sightings and others:
        st.markdown("**No window of this thread held that text, but another thread has it.**")
    elif not sightings:
        st.markdown("No thread of this session holds that text. Try fewer words.")
    if others:
        rows = [
            {"Other thread": thread_name(session, thread), "Blocks": len(places), "From turn": places[0].turn}
            for thread, places in others
        ]
        table(rows, f"other-threads-{hash((key, text))}", lambda row: follow(others[row][1][0]), 5)
        st.caption("Click a thread to open the text there.")


@st.cache_resource(max_entries=8, show_spinner="Tracing")
def _other_threads(
    _session: Session, _result: ThreadResult, key: str, text: str
) -> list[tuple[Thread, list[Location]]]:
    search, replayed = Search(text), {turn.thread for turn in _result.turns}
    others = (thread for thread in _session.agents if thread.id not in replayed)
    return [(thread, places) for thread in others if (places := holders(_session.id, thread, search))]


@st.cache_resource(max_entries=8, show_spinner="Tracing")
def _traced(_result: ThreadResult, key: str, text: str) -> tuple[list[Sighting], list[TextPosition]]:
    return trace(_result, text), positions(_result, text)


def _answer(
    result: ThreadResult, here: TextPosition, sightings: Sequence[Sighting], saw: str, did_not: str
) -> str:
    number = result.turns[here.turn - 1].number
    if here.present:
        copies = f" That is the last of {counted(here.copies, 'block')} that hold it." * (here.copies > 1)
        depth = f"{percent(here.depth)} of the way into the window"
        return f"**Yes, the model {saw} it on turn {number:,}**, {depth}.{copies}"
    no = f"**No, the model {did_not} it on turn {number:,}.**"
    if gone := [(seen.left, seen.reason) for seen in sightings if seen.left and seen.left <= here.turn]:
        left, reason = max(gone)
        if "ummarised" in reason and has_unknown_summary(result, here.turn):
            no = f"**On turn {number:,}, only if the summary kept it**, and its text is not known."
        return f"{no} It left on turn {left:,}: {reason[0].lower()}{reason[1:]}."
    return f"{no} It first came in on turn {sightings[0].entered:,}."


def _depths(places: Sequence[TextPosition], index: int) -> Figure:
    absent = -0.25
    depths = [absent if place.depth is None else place.depth for place in places]
    shown = thinned(depths)
    trace = {
        "mode": "markers",
        "x": [at + 1 for at in shown],
        "y": [round(depths[at], 3) for at in shown],
        "customdata": [at + 1 for at in shown],
        "marker": {
            "size": 6,
            "symbol": ["circle" if places[at].present else "x" for at in shown],
            "color": [SERIES[0] if places[at].present else ALERT for at in shown],
        },
        "hovertemplate": "Turn %{x}<extra></extra>",
    }
    ticks = {"tickvals": [absent, 0, 0.5, 1], "ticktext": ["Absent ", "Start ", "Middle ", "End "]}
    layout = {
        "margin": {"l": 48, "r": 8, "t": 4, "b": 22},
        "xaxis": {"range": [0.5, len(places) + 0.5], "showgrid": False} | whole_ticks(len(places)),
        "yaxis": ticks | {"range": [absent - 0.1, 1.1]},
        "shapes": [
            {
                "type": "line",
                "x0": index,
                "x1": index,
                "yref": "paper",
                "y0": 0,
                "y1": 1,
                "line": {"color": NEUTRAL, "width": 1},
            }
        ],
    }
    return {"data": [trace], "layout": layout}
