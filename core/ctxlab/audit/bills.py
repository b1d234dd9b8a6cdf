"""Adds up many sessions' bills, in all and over time. It needs no audit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import Literal

from ctxlab.replay.results import known
from ctxlab.store.queries import Summary
from ctxlab.text import counted, money

Unit = Literal["hour", "day", "week", "month"]
LONGEST_SPANS: dict[Unit, timedelta] = {
    "hour": timedelta(days=2),
    "day": timedelta(days=92),
    "week": timedelta(weeks=104),
    "month": timedelta.max,
}


@dataclass(frozen=True)
class Bill:
    sessions: int
    turns: int
    prompt_tokens: int
    cache_read_tokens: int
    cost_usd: float | None
    """The known part. None if no part is known."""
    cost_is_partial: bool
    median_cost_usd: float | None
    """Of the sessions that have a price."""
    caveats: list[str]
    """What the cost rests on, if not on logged usage and listed prices."""

    @classmethod
    def of(cls, sessions: Sequence[Summary]) -> "Bill":
        costs = [session.cost_usd for session in sessions if session.cost_usd is not None]
        counts = {
            "estimated": sum(session.is_approximate for session in sessions),
            "at assumed prices": sum(map(has_assumed_price, sessions)),
            "partly priced": sum(session.cost_is_partial for session in sessions),
            "with calls missing": sum(session.lacks("usage") for session in sessions),
            "without cache counts": sum(session.lacks("cache") for session in sessions),
            "unpriced": len(sessions) - len(costs) if costs else 0,
        }
        caveats = [f"{count:,} {caveat}" for caveat, count in counts.items() if count]
        if guessed := sum(session.guessed_turns for session in sessions):
            caveats.append(f"{counted(guessed, 'turn')} without usage left out")
        return cls(
            sessions=len(sessions),
            turns=sum(session.turns for session in sessions),
            prompt_tokens=sum(session.prompt_tokens for session in sessions),
            cache_read_tokens=sum(session.cache_read_tokens for session in sessions),
            cost_usd=known(session.cost_usd for session in sessions) if costs else None,
            cost_is_partial=bool(
                counts["partly priced"] or counts["unpriced"] or counts["with calls missing"]
            ),
            median_cost_usd=median(costs) if costs else None,
            caveats=caveats,
        )

    @property
    def cost(self) -> str:
        return money(self.cost_usd, self.cost_is_partial)

    @property
    def in_words(self) -> str:
        return f"{counted(self.sessions, 'session')}: {counted(self.turns, 'turn')}, {self.cost}"


@dataclass(frozen=True)
class Period:
    """The sessions that started in one hour, day, week or month."""

    start: datetime
    """In UTC."""
    sessions: int
    prompt_tokens: int
    cost_usd: float | None
    cost_is_partial: bool


def has_assumed_price(session: Summary) -> bool:
    return any(note.kind == "assumed" for note in session.price_notes)


def over_time(sessions: Sequence[Summary]) -> tuple[Unit, list[Period]]:
    """Groups the sessions that have a date, in a unit that suits their span. Empty periods are left out."""
    dated = [(session.started, session) for session in sessions if session.started]
    times = [started for started, _ in dated]
    span = max(times) - min(times) if times else timedelta()
    unit = next(unit for unit, longest in LONGEST_SPANS.items() if span <= longest)
    groups = defaultdict(list)
    for started, session in dated:
        groups[_start_of(unit, started)].append(session)
    return unit, [_period(start, groups[start]) for start in sorted(groups)]


def _start_of(unit: Unit, time: datetime) -> datetime:
    hour = time.hour if unit == "hour" else 0
    days_in = {"week": time.weekday(), "month": time.day - 1}.get(unit, 0)
    return datetime(time.year, time.month, time.day, hour) - timedelta(days_in)


def _period(start: datetime, sessions: Sequence[Summary]) -> Period:
    bill = Bill.of(sessions)
    is_partial = bill.cost_is_partial and bill.cost_usd is not None
    return Period(start, bill.sessions, bill.prompt_tokens, bill.cost_usd, is_partial)
