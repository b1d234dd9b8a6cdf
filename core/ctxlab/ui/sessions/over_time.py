"""The chart of cost over time."""

from collections.abc import Sequence
from datetime import timedelta

import streamlit as st

from ctxlab.audit.bills import Period, Unit, over_time
from ctxlab.palette import SERIES
from ctxlab.store.queries import Summary
from ctxlab.text import counted, money, size
from ctxlab.ui.chart import Figure, label, show_chart

HEIGHT = 285
MIN_BARS = 7
"""The axis has room for this many, so that a single period does not fill the chart."""
UNITS: dict[Unit, tuple[timedelta, str]] = {
    "hour": (timedelta(hours=1), "%d %b %Y, %H:00"),
    "day": (timedelta(days=1), "%d %b %Y"),
    "week": (timedelta(weeks=1), "Week of %d %b %Y"),
    "month": (timedelta(days=30), "%B %Y"),
}


def show_over_time(sessions: Sequence[Summary], by_money: bool) -> None:
    unit, periods = over_time(sessions)
    st.markdown(f"**{'Cost' if by_money else 'Prompt tokens'} over time**")
    if periods:
        show_chart(_figure(unit, periods, by_money), "over-time", HEIGHT)
    undated = len(sessions) - sum(period.sessions for period in periods)
    left_out = f" Left out: {counted(undated, 'session')} without a date." * bool(undated)
    st.caption(f"By the {unit} in which each session started, UTC.{left_out}")


def _figure(unit: Unit, periods: Sequence[Period], by_money: bool) -> Figure:
    length, date_format = UNITS[unit]
    trace = {
        "type": "bar",
        "x": [period.start for period in periods],
        "y": [period.cost_usd if by_money else period.prompt_tokens for period in periods],
        "width": 0.8 * length / timedelta(milliseconds=1),
        "hovertext": [
            f"{period.start:{date_format}}<br>{label(money(period.cost_usd, period.cost_is_partial))} · "
            f"{size(period.prompt_tokens)} tokens · {counted(period.sessions, 'session')}"
            for period in periods
        ],
        "hoverinfo": "text",
        "marker": {"color": SERIES[0]},
    }
    first, last = periods[0].start, periods[-1].start
    margin = max(length, (MIN_BARS * length - (last - first)) / 2)
    layout = {
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "xaxis": {"type": "date", "showgrid": False, "range": [first - margin, last + margin]},
        "yaxis": {"tickprefix": "$" * by_money, "rangemode": "tozero"},
    }
    return {"data": [trace], "layout": layout}
