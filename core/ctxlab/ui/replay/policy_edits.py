"""A recording that was made under a policy: what the agent sent, what the model got, and what it missed."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.explain import recordings
from ctxlab.model import Thread
from ctxlab.palette import COLOURS
from ctxlab.replay.recorded import Comparison, Cut, RealMiss, TurnSizes, compare_windows
from ctxlab.ui.block_names import title_of
from ctxlab.ui.blocks import show_content
from ctxlab.ui.chart import Figure, show_chart
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import at_turn, link_button
from ctxlab.ui.rows import choice_table
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md
from ctxlab.ui.widgets import sub_views, tokens_column, turn_column

TEXT_HEIGHT = 320


def show_policy_edits(view: SessionView) -> None:
    if not (comparison := _comparison(view, view.key)):
        return
    st.markdown(f"**{md(recordings.summary(comparison))}**")
    show_chart(_sizes(comparison.sizes, view.turn), "sent-and-got", 190, on_pick=selection().go_to)
    _, sent, got = comparison.sizes[view.turn - 1]
    st.caption(
        f"On turn {view.turn:,} the agent sent {sent:,} tokens, and the model got {got:,}. {recordings.BASIS}"
    )
    lists = {"Misses": lambda: _show_misses(view, comparison.misses)} if comparison.misses else {}
    if comparison.cuts:
        sub_views(lists | {"Edited blocks": lambda: _show_cuts(view.thread, comparison.cuts)}, "edits")


@st.cache_resource(max_entries=4, show_spinner="Comparing the windows")
def _comparison(_view: SessionView, key: str) -> Comparison | None:
    return compare_windows(_view.thread)


def _sizes(sizes: Sequence[TurnSizes], open_turn: int) -> Figure:
    turns, sent, got = zip(*sizes, strict=True)
    shared = {"type": "scatter", "mode": "lines", "x": turns, "customdata": turns, "hovertemplate": "%{y:,}"}
    return {
        "data": [
            shared
            | {"name": "The agent sent", "y": sent, "line": {"color": COLOURS["unlogged"], "dash": "dot"}},
            shared | {"name": "The model got", "y": got, "line": {"color": COLOURS["history"]}},
        ],
        "layout": {
            "margin": {"l": 48, "r": 8, "t": 24, "b": 22},
            "xaxis": {"range": [0.5, len(turns) + 0.5], "showgrid": False, "tickformat": ",d"},
            "yaxis": {"rangemode": "tozero"},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "showlegend": True,
            "hovermode": "x unified",
            "dragmode": False,
            "shapes": [
                {"type": "line", "x0": open_turn, "x1": open_turn, "yref": "paper", "y0": 0, "y1": 1}
                | {"line": {"width": 1, "color": COLOURS["unlogged"]}}
            ],
        },
    }


def _show_misses(view: SessionView, misses: Sequence[RealMiss]) -> None:
    rows = [
        {
            "Turn": miss.turn,
            "The model": recordings.ACTIONS[miss.kind],
            "It lacked": recordings.missed(miss, view.thread),
            "Cut on": miss.cut.turn,
            "Then": recordings.aftermath(miss, view.thread),
        }
        for miss in misses
    ]
    ids = [f"{miss.turn}-{miss.call.id}" for miss in misses]
    miss = misses[choice_table(rows, "miss", ids, 6, Turn=turn_column(), **{"Cut on": turn_column()})]
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        st.text(f"Turn {miss.turn:,}: {title_of(miss.call, view.thread)}", width="stretch")
        link_button("Show the call", at_turn(view.result, miss.turn, miss.call.id), "Transcript")
    _show_both(view.thread, miss.cut, next(iter(miss.values), ""))


def _show_cuts(thread: Thread, cuts: Sequence[Cut]) -> None:
    rows = [
        {
            "Turn": cut.turn,
            "Block": title_of(cut.block, thread),
            "Sent": cut.sent.tokens if cut.sent else 0,
            "Got": cut.got.tokens if cut.got else 0,
        }
        for cut in cuts
    ]
    ids = [f"{cut.turn}-{cut.block.id}" for cut in cuts]
    row = choice_table(rows, "cut", ids, 6, Turn=turn_column(), Sent=tokens_column(), Got=tokens_column())
    _show_both(thread, cuts[row])


def _show_both(thread: Thread, cut: Cut, highlight: str = "") -> None:
    sides = {"The agent sent": cut.sent, f"From turn {cut.turn:,}, the model got": cut.got}
    for column, (heading, block) in zip(st.columns(2, gap="medium"), sides.items(), strict=True):
        column.caption(f"{heading} {f'{block.tokens:,} tokens' if block else 'nothing in its place'}.")
        if block:
            with column.container(height=TEXT_HEIGHT, border=False):
                show_content(thread, block, highlight=highlight)
