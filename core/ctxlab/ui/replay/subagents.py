"""Sub-agents as lanes: when each ran, what it consumed, and what it returned."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.audit.lanes import Lane, lanes
from ctxlab.location import Location, thread_of
from ctxlab.palette import SERIES
from ctxlab.text import counted, money, size
from ctxlab.ui.block_names import one_line
from ctxlab.ui.blocks import show_block
from ctxlab.ui.chart import Figure, label, show_chart, whole_ticks
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import follow, link_button
from ctxlab.ui.options import keep
from ctxlab.ui.rows import kept_row, marked_table
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import dollars_column, tokens_column, turn_column

MAX_DRAWN = 40
LANE_HEIGHT = 34


def show_subagents(view: SessionView) -> None:
    """Draws the lanes. The open one is the sub-agent being replayed, or else the one last open."""
    found = _lanes(view, view.session_key)
    ids = [lane.thread for lane in found]
    is_inside = view.thread.id in ids
    if is_inside:
        keep("agent", view.thread.id)
        selection().row = None

    def pick(row: int) -> None:
        keep("agent", ids[row])
        if is_inside:
            selection().open(selection().session, ids[row])

    row = kept_row("agent", ids)
    consumed = sum(lane.prompt_tokens for lane in found)
    returned = sum(lane.returned_tokens for lane in found)
    st.markdown(
        f"{counted(len(found), 'sub-agent')} read {size(consumed)} tokens and returned {size(returned)}."
    )
    drawn = found[:MAX_DRAWN]
    show_chart(_chart(view, drawn, row), "lanes", 56 + LANE_HEIGHT * len(drawn), on_pick=pick)
    listing, detail = st.columns([3, 2], gap="medium")
    with listing:
        rows = [
            {"Sub-agent": lane.title or lane.thread, "Launched": lane.launched_turn, "Turns": lane.turns}
            | {"Consumed": lane.prompt_tokens, "Returned": lane.returned_tokens, "Cost": lane.cost_usd}
            for lane in found
        ]
        columns = {
            "Sub-agent": st.column_config.TextColumn(width=240),
            "Launched": turn_column(width=75),
            "Turns": turn_column(),
            "Cost": dollars_column(),
        }
        marked_table(
            rows,
            "subagents",
            row,
            pick,
            Consumed=tokens_column(width=85),
            Returned=tokens_column(),
            **columns,
        )
    with detail:
        _show_lane(view, found[row])


def _show_lane(view: SessionView, lane: Lane) -> None:
    session = view.replayer.session
    parent = thread_of(session, lane.parent)
    st.text(lane.title or lane.thread)
    if lane.thread == view.thread.id:
        st.caption("The page now replays this sub-agent. Below is the answer that it returned.")
    with st.container(horizontal=True, gap="xsmall"):
        if lane.thread != view.thread.id:
            link_button("Replay this sub-agent", Location(session.id, lane.thread), "Sub-agents")
        if lane.launched_turn:
            link_button(f"Launched on turn {lane.launched_turn:,}", _launch(view, lane), type="tertiary")
        if lane.returned_turn:
            place = Location(session.id, lane.parent, lane.returned_turn, lane.returned_block)
            link_button(f"Returned on turn {lane.returned_turn:,}", place, type="tertiary")
    if parent is None or lane.returned_block is None:
        st.caption("The log does not show what it returned.")
    else:
        show_block(parent, parent.blocks[lane.returned_block], height=260)


def switch_thread(view: SessionView, thread_id: str) -> None:
    """Opens a thread. One that launched the open thread, itself or through others, opens at that launch."""
    by_thread = {lane.thread: lane for lane in _lanes(view, view.session_key)}
    lane = by_thread.pop(view.thread.id, None)
    while lane and lane.parent != thread_id:
        lane = by_thread.pop(lane.parent, None)
    if lane and lane.launched_turn:
        follow(_launch(view, lane), selection().view)
    else:
        selection().open(view.replayer.session.id, thread_id)


def _launch(view: SessionView, lane: Lane) -> Location:
    return Location(view.replayer.session.id, lane.parent, lane.launched_turn, lane.launch_block)


@st.cache_resource(max_entries=4, show_spinner=False)
def _lanes(_view: SessionView, session: str) -> list[Lane]:
    return lanes(_view.replayer)


def _chart(view: SessionView, found: Sequence[Lane], opened: int) -> Figure:
    """Draws each sub-agent's own window over its turns, on one scale. The `opened` row stands out."""
    peak = max(1, *(child.peak_prompt_tokens for child in found))
    traces, notes = [], []
    for row, lane in enumerate(found):
        sizes = [turn.assembly.tokens for turn in view.replayer.baseline.turns(lane.thread)]
        traces.append(
            {
                "type": "bar",
                "x": list(range(1, len(sizes) + 1)),
                "y": [0.85 * tokens / peak for tokens in sizes],
            }
            | {
                "base": -row,
                "customdata": [row] * len(sizes),
                "hoverinfo": "none",
                "marker": {"color": SERIES[0], "opacity": 1 if row == opened else 0.45},
            }
        )
        span = f"launched on turn {lane.launched_turn:,}, " if lane.launched_turn else ""
        spent = f"peak {size(lane.peak_prompt_tokens)}, {money(lane.cost_usd)}"
        text = f" {span}{spent} → returned {size(lane.returned_tokens)}"
        notes.append(
            {
                "x": len(sizes) + 0.5,
                "y": 0.3 - row,
                "text": label(text),
                "xanchor": "left",
                "showarrow": False,
            }
        )
    ticks = [f"{label(one_line(child.title or child.thread, 36))} " for child in found]
    longest = max(len(view.replayer.baseline.turns(child.thread)) for child in found)
    layout = {
        "margin": {"l": 48, "r": 8, "t": 0, "b": 42},
        "xaxis": {
            "range": [0.5, 1.6 * longest + 1],
            "title": {"text": "The sub-agent's own turns", "standoff": 4, "font": {"size": 12}},
            "showgrid": False,
            **whole_ticks(longest),
        },
        "yaxis": {
            "tickvals": [0.3 - row for row in range(len(found))],
            "ticktext": ticks,
            "showgrid": False,
            "range": [1 - len(found), 1],
        },
        "barmode": "overlay",
        "showlegend": False,
        "annotations": notes,
    }
    return {"data": traces, "layout": layout}
