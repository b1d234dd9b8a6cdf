"""What is measured in each session."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ctxlab.labels import SCORE, TASK
from ctxlab.model import Missing
from ctxlab.store.activity import Activity
from ctxlab.store.queries import Summary
from ctxlab.text import parse_share

OUTCOMES = {"true": 1.0, "pass": 1.0, "false": 0.0, "fail": 0.0}
MAX_SCORE = 1e12


@dataclass(frozen=True)
class Observation:
    """One session, with all that a comparison takes from it."""

    summary: Summary
    activity: Activity
    rereads: int | None
    """From its audit, if it has one."""

    @property
    def task(self) -> str:
        return self.summary.labels.get(TASK) or self.activity.first_request

    @property
    def cost_usd(self) -> float | None:
        """None unless it is known in full, since a part would pass for a saving."""
        is_partial = self.summary.cost_is_partial or self.summary.lacks("usage", "cache")
        return None if is_partial else self.summary.cost_usd

    @cached_property
    def score(self) -> float | None:
        text = self.summary.labels.get(SCORE, "").lower()
        number = parse_share(text)
        return number if abs(number) < MAX_SCORE else OUTCOMES.get(text)


@dataclass(frozen=True)
class Measure:
    """A group's value is the sum of its sessions' amounts over the sum of their bases."""

    title: str
    unit: Literal["dollars", "turns", "tokens", "share", "number", "score"]
    amount: Callable[[Observation], float | None]
    base: Callable[[Observation], float] = lambda _: 1
    needs: tuple[Missing, ...] = ()
    """What a log must not lack."""

    @property
    def is_relative(self) -> bool:
        """Whether a change is given as a percentage. The other measures are often zero."""
        return self.unit in ("dollars", "turns", "tokens")

    def of(self, session: Observation) -> tuple[float, float] | None:
        """Returns the session's amount and base, or None if it has no such figure."""
        amount, base = self.amount(session), self.base(session)
        return None if amount is None or not base or session.summary.lacks(*self.needs) else (amount, base)


COST = "cost_per_session"
MEASURES: Mapping[str, Measure] = {
    COST: Measure("Cost per session", "dollars", lambda session: session.cost_usd),
    "cost_per_user_message": Measure(
        "Cost per user message",
        "dollars",
        lambda session: session.cost_usd,
        lambda session: session.activity.user_messages,
        needs=("content",),
    ),
    "turns": Measure("Turns", "turns", lambda session: session.summary.turns, needs=("usage",)),
    "peak_prompt_tokens": Measure(
        "Peak", "tokens", lambda session: session.summary.peak_prompt_tokens, needs=("usage",)
    ),
    "cache_share": Measure(
        "Cache share",
        "share",
        lambda session: None if session.summary.is_approximate else session.summary.cache_read_tokens,
        lambda session: session.summary.prompt_tokens,
        needs=("cache",),
    ),
    "compactions": Measure(
        "Compactions", "number", lambda session: session.summary.compactions, needs=("content",)
    ),
    "rereads": Measure("Re-reads", "number", lambda session: session.rereads, needs=("content",)),
    "tool_errors": Measure(
        "Tool errors", "number", lambda session: session.activity.tool_errors, needs=("content",)
    ),
    "score": Measure("Score", "score", lambda session: session.score),
}
