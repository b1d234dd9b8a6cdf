"""Where tokens and money go across some sessions."""

from collections import Counter
from collections.abc import Callable, Sequence

import streamlit as st

from ctxlab.names import tool_name
from ctxlab.palette import COLOURS, NAMES, NEUTRAL
from ctxlab.store.queries import Spending, Summary, spending
from ctxlab.text import money, size
from ctxlab.ui.chart import Figure, label, show_chart
from ctxlab.ui.library import Library, sample_store
from ctxlab.ui.widgets import kept

MAX_BARS = 8
MEASURES = ("Money", "Tokens")
OTHERS = {"output": "Model output", "side_calls": "Side calls", "server_tools": "Server tools"}


def show_spending(shelf: Library, sessions: Sequence[Summary]) -> None:
    rows = _spending(shelf, shelf.revision, tuple(session.id for session in sessions))
    measure = st.segmented_control(
        "Measure",
        MEASURES,
        **kept("measure", MEASURES[0], MEASURES),
        required=True,
        label_visibility="collapsed",
    )
    by_money = measure == "Money" and any(row.cost_usd for row in rows)
    names = {str(component): name for component, name in NAMES.items()} | OTHERS
    by_component, by_tool = st.columns(2, gap="medium")
    with by_component:
        st.markdown("**By component**")
        figure = _bars(rows, lambda row: names[row.component], by_money)
        show_chart(figure, "spending-components", 250)
    with by_tool:
        st.markdown("**By tool**: its calls, results and schema")
        if tools := [row for row in rows if row.tool]:
            show_chart(_bars(tools, lambda row: tool_name(row.tool), by_money), "spending-tools", 250)
        else:
            st.caption("These sessions use no tools.")
    st.caption(
        "Tokens count once for each turn that carried them. What a turn paid outside the cache falls on "
        "its new blocks first. Unpriced turns add tokens but no money."
    )


@st.cache_resource(max_entries=4, show_spinner="Adding up")
def _spending(_shelf: Library, revision: str, session_ids: tuple[str, ...]) -> list[Spending]:
    groups = ((_shelf.store, _shelf.own), (sample_store(), _shelf.samples))
    chosen = [(store, [key for key in session_ids if key in held]) for store, held in groups]
    return [row for store, ids in chosen if store and ids for row in spending(store, _shelf.prices, ids)]


def _bars(rows: Sequence[Spending], name_of: Callable[[Spending], str], by_money: bool) -> Figure:
    tokens: Counter[str] = Counter()
    costs: dict[str, float] = {}
    for row in rows:
        tokens[name_of(row)] += row.tokens
        if row.cost_usd is not None:
            costs[name_of(row)] = costs.get(name_of(row), 0) + row.cost_usd
    partial = {name_of(row) for row in rows if row.unpriced_tokens}
    values = {name: costs.get(name, 0) if by_money else tokens[name] for name in tokens}
    names = sorted(values, key=values.__getitem__)[-MAX_BARS:]
    colours = {NAMES[component]: colour for component, colour in COLOURS.items()} | dict.fromkeys(
        OTHERS.values(), NEUTRAL
    )
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [values[name] for name in names],
        "text": [
            f"{money(costs.get(name), name in partial)} · {size(tokens[name])} tokens" for name in names
        ],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": [colours.get(name, COLOURS["tool_output"]) for name in names]},
    }
    ticks = {"tickvals": list(range(len(names))), "ticktext": [f"{label(name[:28])} " for name in names]}
    layout = {
        "margin": {"l": 90, "r": 180 if partial else 140, "t": 0, "b": 0},
        "xaxis": {"visible": False},
        "yaxis": ticks | {"showgrid": False, "range": [len(names) - MAX_BARS - 0.5, len(names) - 0.5]},
    }
    return {"data": [trace], "layout": layout}
