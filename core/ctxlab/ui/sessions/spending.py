"""Where tokens and money go across some sessions."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from ctxlab.audit.overview import Overview
from ctxlab.audit.spending import DIMENSIONS, Dimension, Spending
from ctxlab.palette import ALERT, COLOURS, NEUTRAL, UNLOGGED
from ctxlab.text import money, size
from ctxlab.ui.chart import Figure, label, show_chart
from ctxlab.ui.widgets import sub_views

HEIGHT = 215
MAX_BARS = 8
MAX_LABEL = 36
NOTES: dict[Dimension, tuple[str, str]] = {
    "component": ("Tokens count once for each turn that carried them.", "No call was billed."),
    "tool": ("A tool's calls, results and schema, on every turn that carried them.", "No tool was used."),
    "file_or_command": (
        "Calls and their results, by the file that they name, or else by the command.",
        "No call names a file or a command.",
    ),
    "mcp_server": (
        "A server's schemas and instructions, with the calls to it and their results.",
        "The logs name no MCP server.",
    ),
    "unused": (
        "What each MCP server or skill cost in the sessions that loaded it and never used it.",
        "No log shows a server or skill that went unused.",
    ),
    "cache_rewrite": (
        "What the main threads paid again for cached tokens, beyond the price of reading them.",
        "No cache rewrite was found.",
    ),
}
"""For each dimension, what its bars count, and what to say if there are none."""
BAR_COLOURS = {"mcp_server": COLOURS["tools"], "unused": COLOURS["tools"], "cache_rewrite": ALERT}


def show_spending(overview: Overview, by_money: bool) -> None:
    tabs = {f"By {name}": partial(_show, overview, key, by_money) for key, name in DIMENSIONS.items()}
    sub_views(tabs, "by")


def _show(overview: Overview, dimension: Dimension, by_money: bool) -> None:
    parts, (counts, if_empty) = overview.spending[dimension], NOTES[dimension]
    show_chart(_bars(parts, by_money), "spending", HEIGHT)
    if dimension == "component" and any(part.name == "unlogged" for part in parts):
        counts += f" {UNLOGGED}"
    is_whole = not (overview.coverage.pending or overview.coverage.problems)
    st.caption(f"{counts if parts else if_empty * is_whole} {overview.coverage_in_words * (not is_whole)}")


def _bars(parts: Sequence[Spending], by_money: bool) -> Figure:
    def value(part: Spending) -> float:
        return (part.cost_usd or 0) if by_money else part.tokens

    # Every component is shown, so that they add up to the bill.
    rows = max(MAX_BARS, sum(part.dimension == "component" for part in parts))
    shown = sorted(parts, key=value, reverse=True)[:rows]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": list(map(value, shown)),
        "text": [
            money(part.cost_usd, part.cost_is_partial) + f" · {size(part.tokens)} tokens" * bool(part.tokens)
            for part in shown
        ],
        "textposition": "outside",
        "cliponaxis": False,
        "hovertext": [label(part.shown_name) for part in shown],
        "hoverinfo": "text",
        "marker": {"color": list(map(_colour, shown))},
    }
    ticks = {"tickvals": list(range(len(shown))), "ticktext": [f"{label(_short(part))} " for part in shown]}
    layout = {
        "margin": {"l": 90, "r": 190 if any(part.cost_is_partial for part in shown) else 150, "t": 0, "b": 0},
        "xaxis": {"visible": False},
        "yaxis": ticks | {"showgrid": False, "range": [rows - 0.5, -0.5]},
    }
    return {"data": [trace], "layout": layout}


def _short(part: Spending) -> str:
    """Keeps a long name's end, which is what tells files apart."""
    name = part.shown_name
    return name if len(name) <= MAX_LABEL else f"…{name[1 - MAX_LABEL :]}"


def _colour(part: Spending) -> str:
    if part.dimension == "component":
        return next((colour for name, colour in COLOURS.items() if name == part.name), NEUTRAL)
    return BAR_COLOURS.get(part.dimension, COLOURS["tool_output"])
