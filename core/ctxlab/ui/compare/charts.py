"""The changes with their intervals, and the cost of each session behind them."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from ctxlab.compare import wording
from ctxlab.compare.groups import Grouping
from ctxlab.compare.measures import COST, MEASURES
from ctxlab.compare.results import Group, Reading
from ctxlab.palette import NEUTRAL, SERIES
from ctxlab.store.queries import Summary
from ctxlab.text import signed
from ctxlab.ui.block_names import one_line
from ctxlab.ui.chart import Figure, label, show_chart
from ctxlab.ui.search import open_session

HEIGHT = 250
LARGEST_CHANGE = 2
"""An interval that reaches further runs off the chart, or it would squeeze the others into a corner."""
JITTER = 0.25
LAYOUT: dict[str, Any] = {
    "margin": {"l": 8, "r": 16, "t": 28, "b": 40},
    "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0, "font": {"size": 11}},
    "showlegend": True,
    "hovermode": "closest",
}


def show_changes(group: Group) -> None:
    relative = {
        measure.title: group.measures[name] for name, measure in MEASURES.items() if measure.is_relative
    }
    show_chart(changes_figure(relative), "changes", HEIGHT)


def changes_figure(by_row: Mapping[str, Reading]) -> Figure:
    """Draws each relative change with its interval, and its prediction if it has one."""
    readings, rows = list(by_row.values()), range(len(by_row))
    traces = [
        {
            "name": "95% interval",
            "mode": "lines",
            "x": [end for reading in readings for end in (reading.low, reading.high, None)],
            "y": [row for row in rows for _ in range(3)],
            "line": {"color": SERIES[0], "width": 3},
            "hoverinfo": "skip",
        },
        _marks("Change", [reading.change for reading in readings], {"color": SERIES[0], "size": 11}),
    ]
    if any(reading.predicted is not None for reading in readings):
        diamond = {"color": SERIES[1], "size": 13, "symbol": "diamond-open", "line": {"width": 2}}
        traces.append(_marks("Predicted", [reading.predicted for reading in readings], diamond))
    drawn = [
        0,
        *(
            x
            for reading in readings
            for x in (reading.low, reading.high, reading.change, reading.predicted)
            if x is not None
        ),
    ]
    right = min(max(drawn), max(LARGEST_CHANGE, *(reading.change or 0 for reading in readings)))
    margin = max(0.02, 0.06 * (right - min(drawn)))
    zero = {"type": "line", "layer": "below", "x0": 0, "x1": 0, "yref": "paper", "y0": 0, "y1": 1}
    layout = {
        "xaxis": {
            "title": {"text": "Change from the baseline"},
            "tickformat": "+.0%",
            "range": [min(drawn) - margin, right + margin],
        },
        "yaxis": _rows(list(by_row)),
        "shapes": [zero | {"line": {"color": NEUTRAL, "width": 1, "dash": "dot"}}],
    }
    return {"data": traces, "layout": LAYOUT | layout}


def _marks(name: str, changes: Sequence[float | None], marker: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "mode": "markers",
        "x": changes,
        "y": list(range(len(changes))),
        "marker": marker,
        "hovertext": [f"{name}: {signed(change)}" for change in changes],
        "hoverinfo": "text",
    }


def show_costs(grouping: Grouping, groups: Sequence[Group]) -> None:
    """Draws a dot for each session, which a click opens in Replay."""
    dots = [
        (row, session)
        for row, group in enumerate(groups)
        for session in grouping.groups[group.label]
        if session.cost_usd
    ]
    sessions = {
        "name": "Session (click to open)",
        "mode": "markers",
        "x": [session.cost_usd for _, session in dots],
        "y": [row + random.Random(session.id).uniform(-JITTER, JITTER) for row, session in dots],
        "marker": {"color": NEUTRAL, "size": 8, "opacity": 0.6},
        "customdata": list(range(len(dots))),
        "hovertext": [_hover(session) for _, session in dots],
        "hoverinfo": "text",
    }
    means = {
        "name": "Mean",
        "mode": "markers",
        "x": [group.cost.value for group in groups],
        "y": list(range(len(groups))),
        "marker": {"symbol": "line-ns-open", "size": 36, "color": SERIES[0], "line": {"width": 3}},
        "hoverinfo": "skip",
    }
    layout = {
        # With more ticks, Plotly labels every digit of a decade, and $80, $90 and $100 overlap.
        "xaxis": {"title": {"text": "Cost per session"}, "type": "log", "tickformat": "$,.3~r", "nticks": 4},
        "yaxis": _rows([label(one_line(group.label, 24)) for group in groups]),
    }

    def pick(dot: int) -> None:
        if dot in range(len(dots)):
            open_session(dots[dot][1])

    show_chart({"data": [sessions, means], "layout": LAYOUT | layout}, "costs", HEIGHT, pick)


def _hover(session: Summary) -> str:
    return f"<b>{wording.value_of(COST, session.cost_usd)}</b><br>{label(one_line(session.title, 60))}"


def _rows(names: Sequence[str]) -> dict[str, Any]:
    return {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "range": [len(names) - 0.5, -0.5],
        "automargin": True,
        "zeroline": False,
        "showgrid": False,
    }
