"""The geometry of the report's charts. The template draws it as SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from ctxlab.model import Component
from ctxlab.palette import COLOURS
from ctxlab.replay.results import TurnResult

WIDTH, HEIGHT = 960, 224
LEFT, RIGHT, TOP, BOTTOM = 56, 940, 28, 196
MAX_COLUMNS = 440
BADGE = 20


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True)
class Axes:
    """Shared by the charts that are to be compared."""

    first: int
    last: int
    """Turn numbers."""
    highest: float

    def x(self, turn: float) -> float:
        """A turn's column runs from its own x to the next turn's."""
        return round(LEFT + (RIGHT - LEFT) * (turn - self.first) / (self.last + 1 - self.first), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / (self.highest or 1), 1)

    def turn_ticks(self) -> list[Tick]:
        step = max(1, int(_round_step((self.last - self.first + 1) / 9)))
        turns = (turn for turn in range(0, self.last + 1, step) if turn >= self.first)
        return [Tick(self.x(turn + 0.5), f"{turn:,}") for turn in turns]

    def value_ticks(self, label: Callable[[float], str], finest: float) -> list[Tick]:
        step = max(finest, _round_step(self.highest / 5))
        return [Tick(self.y(at * step), label(at * step)) for at in range(int(self.highest / step) + 1)]

    def marks(self, turns: Iterable[int]) -> list[float]:
        """The x of each of these turns, with at most one to a pixel."""
        return sorted({round(self.x(turn + 0.5)) for turn in turns if self.first <= turn <= self.last})

    def badges(self, turns: Sequence[int]) -> list[tuple[float, float]]:
        """The x of each turn, and of its label, which gives way to its neighbours."""
        places = [self.x(turn + 0.5) for turn in turns]
        labels, order = list(places), sorted(range(len(turns)), key=places.__getitem__)
        for left, right in pairwise(order):
            labels[right] = max(labels[right], labels[left] + BADGE)
        for rank, index in enumerate(reversed(order)):
            labels[index] = min(labels[index], RIGHT - rank * BADGE)
        return list(zip(places, labels, strict=True))


def _round_step(rough: float) -> float:
    if rough <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(rough))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)


def _columns(turns: Sequence[TurnResult]) -> list[Sequence[TurnResult]]:
    width = math.ceil(len(turns) / MAX_COLUMNS) or 1
    return [turns[at : at + width] for at in range(0, len(turns), width)]


def stacked_areas(turns: Sequence[TurnResult], axes: Axes) -> list[tuple[Component, str]]:
    """Polygons down to the axis, to be painted in this order. A column shows the largest of its turns."""
    outlines: dict[Component, list[str]] = {component: [] for component in COLOURS}
    used = {name for turn in turns for name, tokens in turn.assembly.components.items() if tokens}
    for column in _columns(turns):
        sizes = max(column, key=lambda turn: turn.assembly.tokens).assembly.components
        start, end = axes.x(column[0].number), axes.x(column[-1].number + 1)
        for component, top in zip(COLOURS, accumulate(sizes[part] for part in COLOURS), strict=True):
            outlines[component].append(f"{start:g},{axes.y(top):g} {end:g},{axes.y(top):g}")
    return [
        (component, f"{LEFT},{BOTTOM} {' '.join(outline)} {RIGHT},{BOTTOM}")
        for component, outline in reversed(outlines.items())
        if component in used
    ]


def running_cost(turns: Sequence[TurnResult], axes: Axes) -> str:
    columns = _columns(turns)
    sums = accumulate(sum(turn.cost_usd or 0 for turn in column) for column in columns)
    points = (
        f"{axes.x(column[-1].number + 1):g},{axes.y(cost):g}"
        for column, cost in zip(columns, sums, strict=True)
    )
    return f"{LEFT},{BOTTOM} {' '.join(points)}"
