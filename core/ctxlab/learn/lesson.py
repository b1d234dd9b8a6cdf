"""What a lesson is: words and controls as data, and one function that plays it on a session."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctxlab.assembler.policy_files import Data, validated
from ctxlab.compare.results import Reading
from ctxlab.errors import CtxlabError
from ctxlab.explain import verdicts
from ctxlab.learn.published import Published
from ctxlab.replay import Replayer, Totals
from ctxlab.replay.results import Outcome, TurnResult
from ctxlab.replay.savings import NOTICEABLE, cost_change
from ctxlab.text import money, percent, size


class UnsuitableSession(CtxlabError):
    """The session lacks what a lesson is about."""


@dataclass(frozen=True)
class Control:
    name: str
    """The argument of `play` that it sets."""
    label: str
    options: Sequence[int] | Sequence[str]
    default: int | str


class Figure(NamedTuple):
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class WindowChart:
    """A chart of the window by component over all turns, with the logged one in outline."""

    title: str
    turns: Sequence[TurnResult]
    logged: Sequence[TurnResult] = ()
    levels: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Bars:
    """A chart of stacked bars: tokens by row and part. A part named as a component has its colour."""

    rows: Mapping[str, Mapping[str, int]]
    title: str


@dataclass(frozen=True)
class Lines:
    """A chart of values from step 1 on."""

    series: Mapping[str, Sequence[float | None]]
    title: str
    ticks: Mapping[float, str] = field(default_factory=dict)
    """Names for places on a scale from 0 to 1."""
    is_money: bool = False


@dataclass(frozen=True)
class Intervals:
    """A chart of measured changes, each with its interval and its prediction."""

    rows: Mapping[str, Reading]
    title: str


Chart = WindowChart | Bars | Lines | Intervals


@dataclass(frozen=True)
class Link:
    """The same state on another page: What-if if there is a policy, else Replay."""

    policy: Data | None = None
    view: str = ""
    turn: int | None = None
    block: int | None = None
    find: str = ""
    is_experiment: bool = False
    """Leads to the scripted arms in Compare instead."""


@dataclass(frozen=True)
class Scene:
    """A lesson played with one setting of its controls. Only `exhibit` and `link` may quote the log."""

    facts: Mapping[str, object]
    """What the lesson's question and takeaway are filled in with."""
    answer: int
    """Which of the lesson's guesses came true."""
    figures: Sequence[Figure]
    chart: Chart
    link: Link | None
    exhibit: str = ""
    notes: Sequence[str] = ()
    """Small print, beside the link."""


@dataclass(frozen=True)
class Lesson:
    title: str
    sample: str
    """The id of the session that it is written for."""
    background: str
    """What a newcomer needs to know in order to guess."""
    question: str
    """About the controls' defaults."""
    guesses: Sequence[str]
    controls: Sequence[Control]
    takeaway: str
    """Two sentences. A clause that holds only at some settings is chosen by `play`, as a fact."""
    play: Callable[..., Scene]
    """Takes a `Replayer` and each control's value. May raise `UnsuitableSession`."""
    published: Published | None = None
    scripted: str = ""
    """What the lesson scripts itself, if it does not read the session."""

    @property
    def defaults(self) -> dict[str, Any]:
        return {control.name: control.default for control in self.controls}


class Run:
    """A session's main thread under a policy, with the words and figures that lessons share."""

    def __init__(self, replayer: Replayer, **policy: Any) -> None:
        self.policy, self._main = policy, replayer.session.main.id
        self.baseline = replayer.baseline
        self.outcome: Outcome = replayer.replay(validated(policy)).result
        self.result = self.outcome.holding(self._main)
        self.was: Totals = self.baseline.totals
        self.now: Totals = self.outcome.totals
        self._baseline_name = "as logged"

    def compare_with(self, other: "Run", name: str) -> None:
        """Makes another run the baseline of every figure and sentence, in place of the log."""
        self.baseline, self.was, self._baseline_name = other.outcome, other.now, name

    @property
    def peaks(self) -> tuple[int, int]:
        """The peak window of the baseline and of this run, in the main thread, which charts show."""
        was, now = (
            max(turn.assembly.tokens for turn in outcome.holding(self._main).turns)
            for outcome in (self.baseline, self.outcome)
        )
        return was, now

    @property
    def cost_change(self) -> float:
        if (change := cost_change(self.was, self.now)) is None:
            raise UnsuitableSession("This lesson needs a session with a cost. Prices are set in Replay.")
        return change

    @property
    def bill(self) -> str:
        return moves(self.cost_change)

    @property
    def tokens(self) -> Figure:
        now, was = size(self.now.prompt_tokens), size(self.was.prompt_tokens)
        return Figure("Prompt tokens", now, f"{was} {self._baseline_name}")

    @property
    def cost(self) -> Figure:
        now, was = money(self.now.full_cost_usd), money(self.was.full_cost_usd)
        return Figure("Cost", now, f"{was} {self._baseline_name}")

    @property
    def peak(self) -> Figure:
        was, now = map(size, self.peaks)
        return Figure("Peak window", now, f"{was} {self._baseline_name}")

    @property
    def misses(self) -> Figure:
        return Figure("Values missing", verdicts.miss_range(self.now), f"of {self.now.needs:,} used later")

    @property
    def missing(self) -> str:
        """The misses in words, such as "12 of the values used later go missing"."""
        best, worst = self.now.misses_at_best, self.now.misses
        count = f"up to {worst:,}" if worst and not best else self.misses.value if worst else "none"
        return f"{count} of the values used later {'goes' if worst == 1 else 'go'} missing"

    @property
    def warnings(self) -> list[str]:
        return verdicts.warnings(self.was, self.now)

    def windows(self, title: str, **levels: int) -> WindowChart:
        return WindowChart(title, self.outcome.turns(self._main), self.baseline.turns(self._main), levels)


def moves(change: float) -> str:
    """Puts a change in words, such as "falls by 31%"."""
    if abs(change) < NOTICEABLE:
        return "stays the same"
    return f"{'rises' if change > 0 else 'falls'} by {percent(abs(change))}"


def band(value: float, *bounds: float) -> int:
    """How many of the rising bounds a value has reached."""
    return bisect_right(bounds, value)
