"""Draws a lesson's chart."""

from collections.abc import Sequence
from typing import Any

from ctxlab.learn.lesson import Bars, Chart, Intervals, Lines, WindowChart
from ctxlab.palette import ALERT, COLOURS, NAMES, NEUTRAL, SERIES
from ctxlab.text import money, size
from ctxlab.ui.chart import Figure, whole_ticks
from ctxlab.ui.compare.charts import changes_figure
from ctxlab.ui.timeline import stack, thinned

MAX_MARKERS = 40
LEGEND = {
    "orientation": "h",
    "x": 0,
    "y": 0,
    "yref": "container",
    "yanchor": "bottom",
    "traceorder": "normal",
}
NAMED_COLOURS = {NAMES[part]: colour for part, colour in COLOURS.items()} | {
    "The request": COLOURS["history"],
    "One tool result": COLOURS["tool_output"],
}


def figure_of(chart: Chart) -> Figure:
    match chart:
        case WindowChart():
            figure = _windows(chart)
        case Bars():
            figure = _bars(chart)
        case Lines():
            figure = _lines(chart)
        case Intervals():
            figure = changes_figure(chart.rows)
            figure["layout"] |= _titled(chart.title)
            figure["layout"]["margin"]["b"] = 56
            del figure["layout"]["xaxis"]["title"]
    figure["layout"] |= {
        "showlegend": True,
        "legend": LEGEND | {"itemclick": False, "itemdoubleclick": False},
    }
    return figure


def _windows(chart: WindowChart) -> Figure:
    traces = stack(chart.turns)
    if chart.logged:
        sizes = [turn.assembly.tokens for turn in chart.logged]
        traces.append(_line("As logged", sizes, NEUTRAL))
    for (name, level), colour in zip(chart.levels.items(), (SERIES[0], ALERT), strict=False):
        line = {"color": colour, "width": 2, "dash": "dash"}
        ends = {"x": [0.5, len(chart.turns) + 0.5], "y": [level] * 2, "hoverinfo": "skip"}
        traces.append(ends | {"name": f"{name} {size(level)}", "mode": "lines", "line": line})
    layout = _over_turns(chart.title, len(chart.turns)) | {
        "yaxis": {"tickformat": "~s", "rangemode": "tozero"},
        "barmode": "stack",
    }
    return {"data": traces, "layout": layout}


def _bars(chart: Bars) -> Figure:
    rows = list(chart.rows.values())
    parts = [part for part in rows[0] if any(row[part] for row in rows)]
    totals = [sum(row.values()) for row in rows]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": part,
            "y": list(chart.rows),
            "x": [row[part] for row in rows],
        }
        | {"text": [size(row[part]) if row[part] > max(totals) / 16 else "" for row in rows], "textangle": 0}
        | {"marker": {"color": NAMED_COLOURS.get(part, NEUTRAL)}, "textposition": "inside"}
        | {"insidetextanchor": "middle", "hovertemplate": f"{part}: %{{x:,}}<extra></extra>"}
        for part in parts
    ]
    sums = [
        {"x": total, "y": name, "text": f" <b>{size(total)}</b>", "xanchor": "left", "showarrow": False}
        for name, total in zip(chart.rows, totals, strict=True)
    ]
    layout: dict[str, Any] = _titled(chart.title) | {
        "barmode": "stack",
        "bargap": 0.3,
        "xaxis": {"visible": False, "range": [0, 1.1 * max(totals)]},
        "yaxis": {"autorange": "reversed", "ticksuffix": " ", "showgrid": False},
    }
    layout["annotations"] += sums
    return {"data": traces, "layout": layout}


def _lines(chart: Lines) -> Figure:
    series = zip(chart.series.items(), (NEUTRAL, *SERIES), strict=False)
    ticks = {"tickvals": list(chart.ticks), "ticktext": [f"{text} " for text in chart.ticks.values()]}
    axis: dict[str, Any]
    if chart.ticks:
        axis = ticks | {"range": [-0.05, 1.05]}
    elif chart.is_money:
        axis = {"rangemode": "tozero", "tickprefix": "$"}
    else:
        highest = max(value or 0 for values in chart.series.values() for value in values)
        axis = {"rangemode": "tozero"} | whole_ticks(highest)
    traces = [_line(name, values, colour) for (name, values), colour in series]
    length = max(map(len, chart.series.values()))
    layout: dict[str, Any] = _over_turns(chart.title, length) | {"yaxis": axis}
    if chart.is_money:
        layout["annotations"] += _end_labels(traces)
        layout["margin"]["r"] = 64
    return {"data": traces, "layout": layout}


def _end_labels(lines: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each line's last amount. The highest goes above its point and the others below, so that two fit."""
    highest = max(lines, key=lambda line: line["y"][-1])
    return [
        {"xref": "paper", "x": 1, "y": line["y"][-1], "text": f" <b>{money(line['y'][-1])}</b>"}
        | {"xanchor": "left", "yanchor": "bottom" if line is highest else "top", "showarrow": False}
        | {"font": {"color": line["line"]["color"]}}
        for line in lines
    ]


def _line(name: str, values: Sequence[float | None], colour: str) -> dict[str, Any]:
    shown = thinned([value or 0 for value in values])
    points = {"x": [at + 1 for at in shown], "y": [values[at] for at in shown], "hoverinfo": "skip"}
    mode = "lines+markers" if len(values) < MAX_MARKERS else "lines"
    return points | {"name": name, "mode": mode, "line": {"color": colour, "width": 2.5}}


def _over_turns(title: str, length: int) -> dict[str, Any]:
    layout = _titled(title)
    turns = {"showgrid": False} | whole_ticks(length)
    return layout | {"margin": layout["margin"] | {"b": 56}, "xaxis": turns}


def _titled(title: str) -> dict[str, Any]:
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "y": 1, "yanchor": "bottom"}
    return {
        "margin": {"l": 48, "r": 8, "t": 26, "b": 34},
        "annotations": [place | {"text": f"<b>{title}</b>", "showarrow": False}],
    }
