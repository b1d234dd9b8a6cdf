"""One setting as curves, or two as heat maps."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import streamlit as st

from ctxlab.assembler.policy_files import Data, validated
from ctxlab.errors import CtxlabError
from ctxlab.palette import ALERT, NEUTRAL, SERIES
from ctxlab.ranking.models import models_of
from ctxlab.store.queries import Summary
from ctxlab.text import percent, size
from ctxlab.tune import wording
from ctxlab.tune.axes import Axis, sizes_between
from ctxlab.tune.figures import Figures, Limits
from ctxlab.tune.results import SearchResult
from ctxlab.tune.spaces import PRUNING, RESULTS_KEPT
from ctxlab.tune.sweep import Sweep, grid, sweep
from ctxlab.ui.chart import Figure, label, show_chart
from ctxlab.ui.library import asked_models
from ctxlab.ui.ranking import ask_to_run
from ctxlab.ui.selection import preset_data, selection
from ctxlab.ui.text import md, quoted
from ctxlab.ui.tune.choices import Choices
from ctxlab.ui.tune.points import CELL, Point, open_numbered, show_open_point
from ctxlab.ui.tune.tuning_job import job_for, show_progress
from ctxlab.ui.widgets import kept, select

NOTHING, RECOMMENDATION, LOG = "nothing else", "the recommendation", "log"
WHAT_IF = "the policy in What-if"
COLOURED_CHANGE = 0.5
LEGEND = (
    "Click a value to see its sessions. A star marks the best. A hollow point or ! marks one that is not "
    "safely within the miss limit. A cross or † marks one at which a turn would not fit. Misses are those "
    "of later-used values or of edited lines, whichever rate is higher."
)


class Measure(NamedTuple):
    title: str
    of: Callable[[Figures], float]
    shown: Callable[[float], str]
    tick_format: str


class SweepMarker(NamedTuple):
    symbol: str
    size: int
    suffix: str
    """Follows the figure in a heat map."""


MARKS = {
    "best": SweepMarker("star", 15, "★"),
    "infeasible": SweepMarker("x", 8, "†"),
    "lossy": SweepMarker("circle-open", 8, "!"),
    "allowed": SweepMarker("circle", 7, ""),
}


def _rounded_change(change: float) -> str:
    if change >= 1:
        return f"{1 + change:.1f}×"
    return f"{change:+.0%}".replace("-", "−") if abs(change) >= 0.005 else "0%"


MEASURES = (
    Measure("Cost against the log", lambda figures: figures.cost_change, _rounded_change, "+.0%"),
    Measure("Peak window", lambda figures: figures.peak_prompt_tokens, size, "~s"),
    Measure("Values or edited lines missed", lambda figures: figures.higher_miss_rate, percent, ".1~%"),
)


def show_sweep(choices: Choices, searched: SearchResult, recommended: Data | None) -> None:
    suggested = _suggested(choices.sessions.values())
    if "embedder" in (selection().policy or {}):
        suggested["embedder.weight"] = "0.25, 0.5, 0.75, 1"
    own = {RECOMMENDATION: recommended, WHAT_IF: selection().policy}
    bases: dict[str, Data] = (
        {NOTHING: {}} | {name: data for name, data in own.items() if data} | preset_data()
    )
    across, down, beneath = st.columns(3)
    try:
        with across:
            axes = [_axis("Setting", "x", suggested, "compaction.threshold")]
        with down:
            axes.append(_axis("Against", "y", {NOTHING: ""} | suggested, NOTHING))
        with beneath:
            base = bases[select("On top of", "base", list(bases), NOTHING)]
        swept = [axis for axis in axes if axis]
        trials = grid(base, swept).values()
    except CtxlabError as error:
        quoted(str(error), "error")
        return
    for model in (model for trial in trials for model in models_of(validated(trial.data)).values()):
        if any(model not in asked_models(session_id) for session_id in choices.sessions):
            ask_to_run(model, choices.sessions)
            return
    job = job_for("sweep", choices, (base, swept), lambda scorer: [sweep(scorer, base, swept)])
    with st.container():
        show_progress("sweep", job)
    if result := job.result:
        limits = choices.plan.limits
        st.text(result.verdict(limits))
        _show_charts(result, limits)
        st.caption(md(" ".join([LEGEND, *result.notes])))
        points = (Point(cell.policy, cell.figures, cell.scores) for cell in result.cells)
        show_open_point(searched, CELL, points, is_final=True)


def _suggested(sessions: Collection[Summary]) -> dict[str, str]:
    """Values at which each setting acts on these sessions: between their first prompts and their peak."""
    peak = max(session.peak_prompt_tokens for session in sessions)
    turns = max(session.turns for session in sessions)
    start = median(min(filter(None, session.sparkline), default=0) for session in sessions)
    growth = max(0, peak - start)
    levels = [size(tokens) for tokens in sizes_between(start + growth / 10, start + 0.85 * growth)]
    values: dict[str, Sequence[Any]] = {
        "compaction.threshold": levels,
        "compaction.keep_recent": [count for count in (0, 3, 6, 12, 20, 35) if count < max(4, turns)],
        "compaction.summary_tokens": ["1k", "3k", "6k", "12k"],
        "clear_tool_results.trigger": levels,
        "clear_tool_results.keep": [count for count in RESULTS_KEPT if count < max(6, turns)],
        "clear_tool_results.at_least": [size(tokens) for tokens in sizes_between(growth / 50, growth / 3)],
        "cap_tool_output.tokens": ["1k", "2k", "4k", "8k", "16k"],
        "budget.total": levels,
        "retrieval.max_chunks": [1, 2, 3, 5, 10],
        "select_tools.keep": [1, 2, 3, 5, 10],
        "select_history.tokens": [size(tokens) for tokens in sizes_between(growth / 20, growth / 2)],
        "cache.lifetime": ["5m", "1h"],
    }
    return {
        key: ", ".join("off" if value is None else str(value) for value in choices)
        for key, choices in (values | PRUNING).items()
    }


def _axis(title: str, name: str, suggested: dict[str, str], default: str) -> Axis | None:
    key = select(title, name, list(suggested), default)
    if key == NOTHING:
        return None
    text = st.text_input("Values" if name == "x" else "Its values", **kept(key, suggested[key]))
    return Axis.parse(f"{key}={text or suggested[key]}")


def _show_charts(result: Sweep, limits: Limits) -> None:
    draw, height = (_curve, 260) if len(result.axes) == 1 else (_heat_map, 320)
    on_pick = partial(open_numbered, [cell.policy for cell in result.cells], CELL)
    for column, measure in zip(st.columns(len(MEASURES)), MEASURES, strict=True):
        with column:
            show_chart(
                draw(result, measure, limits), f"sweep-{len(result.axes)}-{measure.title}", height, on_pick
            )


def _standings(result: Sweep, limits: Limits) -> Iterator[str]:
    """Each cell's key in `MARKS`."""
    best = result.best(limits)
    for cell in result.cells:
        if cell.figures.infeasible_turns:
            yield "infeasible"
        else:
            yield "best" if cell is best else "lossy" if limits.excess_misses(cell.figures) else "allowed"


def _hover(result: Sweep) -> list[str]:
    return [f"{label(', '.join(cell.values))}: {wording.outcome(cell.figures)}" for cell in result.cells]


def _layout(result: Sweep, measure: Measure) -> dict[str, Any]:
    across = result.axes[0]
    categories = {"type": "category", "categoryarray": [LOG, *map(label, across.values)], "showgrid": False}
    return {
        "title": {"text": measure.title, "x": 0, "xref": "paper", "font": {"size": 14}},
        "margin": {"l": 44, "r": 8, "t": 30, "b": 40},
        "showlegend": False,
        "hovermode": "closest",
        "xaxis": categories | {"title": {"text": across.key}},
    }


def _curve(result: Sweep, measure: Measure, limits: Limits) -> Figure:
    logged = measure.of(result.logged)
    marks = [MARKS[standing] for standing in _standings(result, limits)]
    curve = {
        "x": [label(cell.values[0]) for cell in result.cells],
        "y": [measure.of(cell.figures) for cell in result.cells],
        "mode": "lines+markers",
        "marker": {
            "color": SERIES[0],
            "size": [mark.size for mark in marks],
            "symbol": [mark.symbol for mark in marks],
            "opacity": 1,
            "line": {"width": 1.5, "color": SERIES[0]},
        },
        "customdata": list(range(len(result.cells))),
        "hovertext": _hover(result),
        "hoverinfo": "text",
    }
    mark: dict[str, Any] = {
        "x": [LOG],
        "y": [logged],
        "marker": {"color": NEUTRAL, "size": 10, "symbol": "diamond"},
        "cliponaxis": False,
    }
    mark |= {"hovertext": f"As logged: {measure.shown(logged)}", "hoverinfo": "text"}
    level = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": logged, "y1": logged}
    layout: dict[str, Any] = _layout(result, measure) | {
        "yaxis": {"tickformat": measure.tick_format, "rangemode": "tozero"},
        "shapes": [level | {"line": {"color": NEUTRAL, "width": 1, "dash": "dot"}}],
    }
    if measure is MEASURES[-1]:
        limit = limits.miss_rate
        layout["shapes"].append(
            level | {"y0": limit, "y1": limit, "line": {"color": ALERT, "width": 1, "dash": "dash"}}
        )
        layout["annotations"] = [
            {"text": "your limit", "xref": "paper", "x": 0, "y": limit, "showarrow": False}
            | {"xanchor": "left", "yanchor": "bottom", "font": {"color": ALERT}}
        ]
    return {"data": [curve, mark], "layout": layout}


def _heat_map(result: Sweep, measure: Measure, limits: Limits) -> Figure:
    """Green is better than the log, and red worse. The log has a corner cell of its own."""
    across, down = result.axes
    logged = measure.of(result.logged)
    values = [measure.of(cell.figures) for cell in result.cells]

    # One very expensive cell must not wash out the differences among the rest.
    spread = min(COLOURED_CHANGE if logged == 0 else logged, max(abs(cell - logged) for cell in values)) or 1

    def cells(corner: Any, flat: Sequence[Any], blank: Any = None) -> list[list[Any]]:
        rows = [[blank, *flat[row :: len(down.values)]] for row in range(len(down.values))]
        return [[corner, *[blank] * len(across.values)], *rows]

    texts = [
        measure.shown(value) + MARKS[standing].suffix
        for value, standing in zip(values, _standings(result, limits), strict=True)
    ]
    heat = {
        "type": "heatmap",
        "x": [LOG, *map(label, across.values)],
        "y": [LOG, *map(label, down.values)],
        "z": cells(logged, values),
        "text": cells(measure.shown(logged), texts, ""),
        "customdata": cells(None, range(len(values))),
        "hovertext": cells("As logged", _hover(result), ""),
        "colorscale": [[0, SERIES[1]], [0.5, "#d9dbe1"], [1, SERIES[2]]],
        "zmin": logged - spread,
        "zmax": logged + spread,
    }
    style: dict[str, Any] = {
        "texttemplate": "%{text}",
        "textfont": {"color": "#1a1c23", "size": 9 if len(across.values) > 5 else 11},
        "hoverinfo": "text",
    }
    style |= {"showscale": False, "hoverongaps": False, "xgap": 2, "ygap": 2}
    rows = {"type": "category", "title": {"text": down.key}, "showgrid": False}
    return {"data": [heat | style], "layout": _layout(result, measure) | {"yaxis": rows}}
