"""Cost against misses: every policy tried, the frontier, the presets and the references."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ctxlab.palette import NEUTRAL, SERIES
from ctxlab.text import percent, size
from ctxlab.tune import wording
from ctxlab.tune.describing import described
from ctxlab.tune.references import REFERENCES
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.results import SearchResult
from ctxlab.ui.chart import label, show_chart
from ctxlab.ui.tune.points import POINT, open_numbered

MAX_INCREASE, MAX_MISSED = 0.25, 0.12
"""Presets beyond these are drawn at the edge, or they would squeeze all the rest into a corner."""
MISS_TICKS = [0, 0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1]
LABEL_HEIGHT, LETTER_WIDTH = 0.04, 0.012
"""As shares of the plot, on a narrow screen."""
Trace = dict[str, Any]


def show_frontier(result: SearchResult, height: int) -> None:
    plot = _Plot(result)
    figure = {"data": plot.traces(), "layout": plot.layout()}
    show_chart(
        figure, "frontier", height, partial(open_numbered, [trial.data for trial in plot.clickable], POINT)
    )


class _Plot:
    """Misses are on a square-root scale, which spreads out the first few percent."""

    def __init__(self, result: SearchResult) -> None:
        self.result = result
        self.max_missed = max(MAX_MISSED, 2 * result.plan.limits.miss_rate)
        self.clickable = list(dict.fromkeys([*result.presets.values(), *result.candidates]))
        self.numbers = {trial: number for number, trial in enumerate(self.clickable)}
        places = [self.place(trial) for trial in (*self.clickable, *result.references)]
        self.right = 1.04 * max(0.25, math.sqrt(result.plan.limits.miss_rate), *(x for x, _ in places))
        self.bottom, self.top = min(y for _, y in places) - 0.04, max(y for _, y in places) + 0.06

    def place(self, trial: Trial) -> tuple[float, float]:
        figures = self.result.figures(trial)
        return math.sqrt(min(self.max_missed, figures.higher_miss_rate)), min(
            MAX_INCREASE, figures.cost_change
        )

    def traces(self) -> list[Trace]:
        result = self.result
        tried = [trial for trial in result.candidates if not self._edge(trial)]
        traces = [self._points("Tried", tried, {"color": NEUTRAL, "size": 5, "opacity": 0.3})]
        for name, colour, symbol in zip(REFERENCES, SERIES[1:], ("square", "x", "cross"), strict=False):
            trials = [trial for trial in result.references if trial.reference == name]
            lines = [f"{name.capitalize()}, at the budget of:<br>{described(trial.data)}" for trial in trials]
            traces.append(
                self._points(name.capitalize(), trials, {"color": colour, "size": 8, "symbol": symbol}, lines)
            )
        frontier = self._points(
            "Frontier",
            [trial for trial in result.frontier if not self._edge(trial)],
            {"color": SERIES[0], "size": 7},
        )
        traces += [frontier | {"mode": "lines+markers", "line": {"width": 2}}, self._presets()]
        if result.recommended:
            star = {"color": SERIES[0], "size": 18, "symbol": "star", "line": {"width": 1, "color": "#fff"}}
            traces.append(self._points("Tuned", [result.recommended], star))
        return traces

    def layout(self) -> dict[str, Any]:
        limit = math.sqrt(self.result.plan.limits.miss_rate)
        rule = {"type": "line", "layer": "below", "line": {"color": NEUTRAL, "width": 1, "dash": "dot"}}
        return {
            "margin": {"l": 56, "r": 8, "t": 28, "b": 40},
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0, "font": {"size": 11}},
            "hovermode": "closest",
            "xaxis": {
                "title": {"text": "Missed: values or edited lines, whichever is higher"},
                "range": [-0.03 * self.right, self.right],
                "tickvals": [math.sqrt(rate) for rate in MISS_TICKS],
                "ticktext": [f"{100 * rate:g}%" for rate in MISS_TICKS],
            },
            "yaxis": {
                "title": {"text": f"Cost against {wording.baseline_name(self.result)}"},
                "tickformat": "+.0%",
                "range": [self.bottom, self.top],
            },
            "shapes": [
                rule | {"x0": limit, "x1": limit, "yref": "paper", "y0": 0, "y1": 1},
            ],
            "annotations": [
                {"x": limit, "yref": "paper", "y": 0, "text": "your limit", "showarrow": False}
                | {"xanchor": "right", "yanchor": "bottom", "font": {"color": NEUTRAL}}
            ],
        }

    def _presets(self) -> Trace:
        presets = self.result.presets
        marker = {
            "color": SERIES[4],
            "size": 9,
            "symbol": [self._edge(trial) or "diamond" for trial in presets.values()],
        }
        trace = self._points(
            "Presets", list(presets.values()), marker, [f"Preset {name}" for name in presets]
        )
        texts, sides = zip(*self._labels(), strict=True)
        return trace | {"mode": "markers+text", "text": texts, "textposition": sides, "cliponaxis": False}

    def _edge(self, trial: Trial) -> str:
        """The marker of a point that lies beyond an edge."""
        figures = self.result.figures(trial)
        if figures.cost_change > MAX_INCREASE:
            return "triangle-up"
        return "triangle-right" if figures.higher_miss_rate > self.max_missed else ""

    def _labels(self) -> Iterator[tuple[str, str]]:
        """Each preset's name and its side. One that would run into something is left to the hover text."""
        result = self.result
        marked = [*result.presets.values(), *result.frontier, *result.references]
        taken = [(x, x, y) for x, y in map(self.place, marked)]
        height, gap = LABEL_HEIGHT * (self.top - self.bottom), LETTER_WIDTH * self.right
        for name, trial in result.presets.items():
            figures, (x, y) = result.figures(trial), self.place(trial)
            beyond = {
                "triangle-up": f" {1 + figures.cost_change:.1f}×",
                "triangle-right": f" {percent(figures.higher_miss_rate)}",
            }
            text = name + beyond.get(self._edge(trial), "")
            width = len(text) * gap
            spans = {
                "middle right": (x + gap, x + gap + width, y),
                "middle left": (x - gap - width, x - gap, y),
                "top center": (x - width / 2, x + width / 2, y + 1.01 * height),
                "bottom right": (x, x + width, y - 1.01 * height),
            }
            if trial == AS_LOGGED:  # the frontier runs from here, to the right and down
                spans = {"top right": (x, x + width, y + 1.01 * height)}
            elif (x, y) == self.place(AS_LOGGED):  # it changes nothing on these sessions
                spans = {}
            free = (
                side
                for side, (left, right, level) in spans.items()
                if left >= 0 and right <= self.right
                if all(abs(level - at) >= height or left > end or right < start for start, end, at in taken)
            )
            if side := next(free, None):
                taken.append(spans[side])
            yield (text, side) if side else ("", "top center")

    def _points(
        self, name: str, trials: Sequence[Trial], marker: dict[str, Any], lines: Sequence[str] = ()
    ) -> Trace:
        places = [self.place(trial) for trial in trials]
        lines = lines or [label(described(trial.data)) for trial in trials]
        return {
            "name": name,
            "mode": "markers",
            "marker": marker,
            "x": [x for x, _ in places],
            "y": [y for _, y in places],
            "customdata": [self.numbers.get(trial) for trial in trials],
            "hovertext": [self._hover(trial, line) for trial, line in zip(trials, lines, strict=True)],
            "hoverinfo": "text",
        }

    def _hover(self, trial: Trial, line: str) -> str:
        figures = self.result.figures(trial)
        facts = f"{wording.outcome(figures)}, peak {size(figures.peak_prompt_tokens)}"
        return (
            f"<b>{facts}{', infeasible' * bool(figures.infeasible_turns)}</b><br>{line.replace('; ', '<br>')}"
        )
