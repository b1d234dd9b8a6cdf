"""The window by component over all turns, with cost below it and a scrubber."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log10
from statistics import median
from typing import Any

from ctxlab.assembler.window import RECORDED, Reason
from ctxlab.audit import CacheRewrite
from ctxlab.audit.jumps import Jump, largest_jumps
from ctxlab.model import Thread
from ctxlab.palette import ALERT, COLOURS, NAMES, NEUTRAL, SERIES
from ctxlab.replay.results import TurnResult
from ctxlab.text import money, size
from ctxlab.ui.chart import Figure, show_chart, whole_ticks
from ctxlab.ui.jumps import JUMP_KEY, jump_marks, show_jumps
from ctxlab.ui.rewrite_marks import REWRITE_KEY, cause_in_words, rewrite_labels, rewrite_marks
from ctxlab.ui.selection import selection

MAX_POINTS = 700
MAX_BARS = 70
LIMIT_IN_VIEW = 1.6
"""A limit further above the peak than this would flatten the chart, so it is named but not drawn."""
COST_SHARE = 0.24
GAP = 0.075
EVENTS = {
    Reason(logged="compaction"): ("Compaction", "triangle-down"),
    Reason(logged="clearing"): ("Results cleared", "square"),
    Reason(logged="truncation"): ("Silent truncation", "x"),
    Reason(logged="shrink"): ("Unexplained shrink", "diamond"),
    Reason(detail=RECORDED, logged="compaction"): ("Compaction", "triangle-down"),
    Reason(detail=RECORDED, logged="clearing"): ("Policy edit", "square"),
    Reason(detail=RECORDED, logged="truncation"): ("Policy edit", "square"),
    Reason("compaction"): ("Compaction", "triangle-down"),
    Reason("rolling_summary"): ("Compaction", "triangle-down"),
}


@dataclass(frozen=True)
class Panel:
    label: str
    turns: Sequence[TurnResult]
    line: tuple[str, int] | None = None
    """A named level to draw across it, such as a threshold."""
    rewrites: Sequence[CacheRewrite] = ()


def show_timeline(thread: Thread, panels: Sequence[Panel], key: str, height: int) -> None:
    """Draws the panels with a scrubber. A lone panel is the log itself, so its largest jumps are shown."""
    chosen, jumps = selection(), largest_jumps(thread) if len(panels) == 1 else []
    scrubber = {"first": 1, "last": len(thread.turns), "rows": [_readout(thread, panel) for panel in panels]}
    figure = timeline(panels, thread, jumps)
    show_chart(figure, key, height, scrubber=scrubber, turn=chosen.turn or 1, on_turn=chosen.go_to)
    show_jumps(jumps, thread)


def timeline(panels: Sequence[Panel], thread: Thread | None = None, jumps: Sequence[Jump] = ()) -> Figure:
    """Plots panels on one scale. With a `thread`, its abandoned and inherited turns are shaded."""
    peak = max(turn.assembly.tokens for panel in panels for turn in panel.turns)
    limits = [
        turn.limit
        for panel in panels
        for turn in panel.turns
        if turn.limit and turn.limit <= LIMIT_IN_VIEW * peak
    ]
    top = 1.12 * max([1, peak, *limits])
    length = max(len(panel.turns) for panel in panels)
    share = (1 - COST_SHARE) / len(panels)
    layout: dict[str, Any] = {
        "margin": {"l": 48, "r": 8, "t": 20, "b": 22},
        "xaxis": {"range": [0.5, length + 0.5], "anchor": "y9", "showgrid": False} | whole_ticks(length),
        "yaxis9": {"domain": [0, COST_SHARE - 0.04], "tickprefix": "$"} | _cost_scale(panels),
        "showlegend": False,
        "hovermode": "x",
        "barmode": "relative",
        "bargap": 0.15 if length <= MAX_BARS else 0,
        "dragmode": False,
        "annotations": [_caption(_cost_caption(panels), "y9")],
        "shapes": _shaded(thread) if thread else [],
    }
    data = []
    for index, panel in enumerate(panels):
        axis = f"y{index + 1}" if index else "y"
        upper = 1 - index * share
        layout[axis.replace("y", "yaxis")] = {
            "domain": [upper - share + GAP, upper],
            "range": [0, top],
            "tickformat": "~s",
            "nticks": 5,
        }
        layout["annotations"] += [
            _caption(f"<b>{panel.label}</b>", axis),
            *_legend(panel, axis, top, bool(jumps)),
        ]
        layout["annotations"] += rewrite_labels(panel.rewrites, panel.turns, axis)
        marks = (*_markers(panel.turns), *rewrite_marks(panel.rewrites, panel.turns))
        data += [trace | {"yaxis": axis} for trace in (*stack(panel.turns), *_lines(panel, top), *marks)]
        data.append(_costs(panel, is_last=index == len(panels) - 1, is_alone=len(panels) == 1))
    if thread and jumps:
        data.append(jump_marks(jumps, thread, panels[0].turns))
    return {"data": data, "layout": layout}


def thinned(values: Sequence[float]) -> list[int]:
    """Indices to draw: of each run of turns its lowest and its highest, so that no peak or drop is lost."""
    if len(values) <= MAX_POINTS:
        return list(range(len(values)))
    step = -(-2 * len(values) // MAX_POINTS)
    runs = [range(start, min(start + step, len(values))) for start in range(0, len(values), step)]
    extremes = {pick(run, key=values.__getitem__) for run in runs for pick in (min, max)}
    return sorted({0, len(values) - 1, *extremes})


def stack(turns: Sequence[TurnResult]) -> list[dict[str, Any]]:
    shown = [turns[index] for index in thinned([turn.assembly.tokens for turn in turns])]
    numbers = [turn.number for turn in shown]
    traces = []
    for component, colour in COLOURS.items():
        if any(tokens := [turn.assembly.components[component] for turn in shown]):
            shape = (
                {"type": "bar", "marker": {"color": colour}}
                if len(turns) <= MAX_BARS
                else {"mode": "none", "stackgroup": "window", "fillcolor": colour}
            )
            traces.append({"name": NAMES[component], "x": numbers, "y": tokens, "hoverinfo": "skip"} | shape)
    return traces


def _lines(panel: Panel, top: float) -> list[dict[str, Any]]:
    turns, ends = panel.turns, [0.5, len(panel.turns) + 0.5]
    changes = [turn for at, turn in enumerate(turns) if not at or turn.limit != turns[at - 1].limit]
    steps = {
        "x": [turn.number - 0.5 for turn in changes] + ends[1:],
        "y": [turn.limit for turn in (*changes, turns[-1])],
    }
    lines = [
        steps
        | {"name": "Window limit", "line": {"color": ALERT, "width": 1.5, "dash": "dash", "shape": "hv"}}
    ]
    if panel.line and panel.line[1] <= top:
        name, level = panel.line
        lines.append(
            {
                "name": name,
                "x": ends,
                "y": [level] * 2,
                "line": {"color": NEUTRAL, "width": 1.5, "dash": "dot"},
            }
        )
    return [line | {"mode": "lines", "hoverinfo": "skip"} for line in lines]


def _events(turn: TurnResult) -> list[tuple[str, str]]:
    changes = turn.assembly.changes
    return list(dict.fromkeys(EVENTS[edit.reason] for edit in changes if edit.reason in EVENTS))


def _markers(turns: Sequence[TurnResult]) -> list[dict[str, Any]]:
    """Each event, above the window that it cut."""
    marked = [(at, event) for at, turn in enumerate(turns) for event in _events(turn)]
    marker = {
        "symbol": [symbol for _, (_, symbol) in marked],
        "size": 10 if len(marked) < 40 else 5,
        "color": ALERT,
    }
    return [
        {
            "name": "Events",
            "mode": "markers",
            "x": [turns[at].number for at, _ in marked],
            "y": [
                1.05 * max(turns[at].assembly.tokens, turns[max(0, at - 1)].assembly.tokens)
                for at, _ in marked
            ],
            "hovertemplate": [f"{name} on turn %{{x}}<extra></extra>" for _, (name, _) in marked],
            "marker": marker,
            "cliponaxis": False,
        }
    ]


def _costs(panel: Panel, is_last: bool, is_alone: bool) -> dict[str, Any]:
    costs = [turn.cost_usd and round(turn.cost_usd, 5) for turn in panel.turns]
    shown = thinned([cost or 0 for cost in costs])
    colour = NEUTRAL if is_alone or not is_last else SERIES[0]
    shape = (
        {"type": "bar", "marker": {"color": colour}}
        if is_alone and len(costs) <= MAX_BARS
        else {
            "mode": "lines",
            "line": {"color": colour, "width": 1.4},
            "fill": "tozeroy" if colour == NEUTRAL else "none",
        }
    )
    points = {"x": [panel.turns[at].number for at in shown], "y": [costs[at] for at in shown]}
    return points | shape | {"name": f"{panel.label} cost", "yaxis": "y9", "hoverinfo": "skip"}


def _cost_scale(panels: Sequence[Panel]) -> dict[str, Any]:
    """Logarithmic if a few cache misses would flatten every other turn."""
    costs = [turn.cost_usd for panel in panels for turn in panel.turns if turn.cost_usd]
    if not costs:
        return {"showticklabels": False, "showgrid": False}
    if len(costs) <= MAX_BARS or max(costs) < 8 * median(costs):
        return {"nticks": 3, "rangemode": "tozero"}
    return {
        "type": "log",
        "dtick": 1,
        "tickformat": "~f",
        "range": [log10(max(0.8 * min(costs), median(costs) / 50)), log10(1.2 * max(costs))],
    }


def _cost_caption(panels: Sequence[Panel]) -> str:
    if all(turn.cost_usd is None for panel in panels for turn in panel.turns):
        return f"<b>Cost per turn</b>: {money(None)}"
    keys = zip(panels, (NEUTRAL, SERIES[0]), strict=False) if len(panels) > 1 else ()
    scale = ", log scale" if "type" in _cost_scale(panels) else ""
    return f"<b>Cost per turn</b>{scale}" + "".join(
        f'   <span style="color:{colour}">━</span> {line.label}' for line, colour in keys
    )


def _caption(text: str, axis: str, side: str = "left") -> dict[str, Any]:
    place = {"xref": "paper", "x": int(side == "right"), "xanchor": side, "yref": f"{axis} domain", "y": 1}
    return place | {"text": text, "yanchor": "bottom", "showarrow": False}


def _legend(panel: Panel, axis: str, top: float, has_jumps: bool) -> list[dict[str, Any]]:
    glyphs = {"triangle-down": "▼", "square": "■", "x": "✕", "diamond": "◆"}
    events = dict.fromkeys(event for turn in panel.turns for event in _events(turn))
    keys = [(ALERT, glyphs[symbol], name) for name, symbol in events]
    if panel.rewrites:
        keys.append(REWRITE_KEY)
    if has_jumps:
        keys.append(JUMP_KEY)
    if panel.line:
        keys.append((NEUTRAL, "┈┈", _level(*panel.line, top)))
    if limits := sorted({turn.limit for turn in panel.turns if turn.limit}):
        name = "Window limit" + f" {size(limits[0])} to" * (len(limits) > 1)
        keys.append((ALERT, "╌╌", _level(name, limits[-1], top)))
    text = "    ".join(f'<span style="color:{colour}">{glyph}</span> {name}' for colour, glyph, name in keys)
    return [_caption(text, axis, "right")] if keys else []


def _level(name: str, tokens: int, top: float) -> str:
    return f"{name} {size(tokens)}" + " (above the chart)" * (tokens > top)


def _aside(thread: Thread) -> dict[int, str]:
    """Turns that are not simply part of the conversation, and why."""
    notes = dict.fromkeys(thread.abandoned(), "abandoned by a rewind")
    return notes | {turn.number: "billed in another session" for turn in thread.turns if turn.inherited}


def _shaded(thread: Thread) -> list[dict[str, Any]]:
    aside = _aside(thread)
    starts = sorted(number for number in aside if number - 1 not in aside)
    ends = sorted(number for number in aside if number + 1 not in aside)
    style = {
        "type": "rect",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": f"{NEUTRAL}55",
        "line": {"width": 0},
    }
    return [style | {"x0": start - 0.5, "x1": end + 0.5} for start, end in zip(starts, ends, strict=True)]


def _readout(thread: Thread, panel: Panel) -> dict[str, Any]:
    """Returns what the scrubber says of each turn: its components, cost and events."""
    turns, aside, notes = panel.turns, _aside(thread), {}
    causes = {rewrite.turn: f"cache rewrite: {cause_in_words(rewrite)}" for rewrite in panel.rewrites}
    for turn in turns:
        said = [name.lower() for name, _ in _events(turn)]
        said += [aside[turn.number]] if turn.number in aside else []
        said += ["over budget"] * bool(turn.assembly.over_budget) + ["beyond the window"] * turn.is_infeasible
        said += [causes[turn.number]] if turn.number in causes else []
        if said:
            notes[turn.number] = ", ".join(said)
    parts = [
        {"name": NAMES[component], "colour": colour, "tokens": tokens}
        for component, colour in COLOURS.items()
        if any(tokens := [turn.assembly.components[component] for turn in turns])
    ]
    costs = [turn.cost_usd and round(turn.cost_usd, 4) for turn in turns]
    return {"label": panel.label, "parts": parts, "costs": costs, "notes": notes}
