"""The one set of filters that commands and pages choose sessions by."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import Protocol, TypeVar

from ctxlab.errors import CtxlabError
from ctxlab.labels import values_of
from ctxlab.names import agent_name

AGO = re.compile(r"(\d{1,4})([hdw])")
HOURS = {"h": 1, "d": 24, "w": 7 * 24}


class Filterable(Protocol):
    """What the filters look at in a session."""

    @property
    def id(self) -> str: ...
    @property
    def agent_name(self) -> str: ...
    @property
    def project(self) -> str: ...
    @property
    def models(self) -> Sequence[str]: ...
    @property
    def started(self) -> datetime | None: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def is_duplicate(self) -> bool: ...


F = TypeVar("F", bound=Filterable)


@dataclass(frozen=True)
class Filters:
    """A session must pass every filter. Several values of one filter, or of one label, are alternatives."""

    labels: tuple[tuple[str, str], ...] = ()
    agents: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    """Both in UTC without a time zone, as the store has them, and both included."""
    sample: int | None = None
    """How many to keep, at random but the same ones every time."""

    def __bool__(self) -> bool:
        return self != Filters()

    def apply(self, sessions: Iterable[F]) -> list[F]:
        """Returns the sessions that pass, in the order given."""
        passed = [session for session in sessions if self._passes(session)]
        if self.sample is None:
            return passed
        ids = (session.id for session in passed if not session.is_duplicate)
        drawn = set(sorted(ids, key=lambda key: hashlib.sha256(key.encode()).digest())[: self.sample])
        return [session for session in passed if session.id in drawn]

    def _passes(self, session: Filterable) -> bool:
        started, project = session.started, session.project
        return (
            (not self.since or (started is not None and started >= self.since))
            and (not self.until or (started is not None and started <= self.until))
            and (not self.agents or _matches([session.agent_name], list(map(agent_name, self.agents))))
            and (not self.models or _matches(session.models, self.models))
            and (not self.projects or _matches([project, PureWindowsPath(project).name], self.projects))
            and all(self._has_label(session, key) for key, _ in self.labels)
        )

    def _has_label(self, session: Filterable, key: str) -> bool:
        wanted = [value for other, value in self.labels if other == key]
        return _matches(values_of(session.labels, key), wanted)


def _matches(values: Collection[str], patterns: Collection[str]) -> bool:
    """Whether any value equals any pattern, whatever the case. `*` stands for any text."""
    escaped = [pattern.lower().replace("[", "[[]").replace("?", "[?]") for pattern in patterns]
    return any(fnmatchcase(value.lower(), pattern) for value in values for pattern in escaped)


def parse_time(text: str, ends_day: bool = False) -> datetime:
    """Reads a date, an ISO time or an age such as `7d`. A date is its first moment, or else its last."""
    if ago := AGO.fullmatch(text):
        return datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=int(ago[1]) * HOURS[ago[2]])
    try:
        if len(text) <= len("2026-01-31"):
            return datetime.combine(date.fromisoformat(text), time.max if ends_day else time.min)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise CtxlabError(
            f"{text!r} is not a time. Give a date (2026-01-31), a time (2026-01-31T14:00) or an age (7d)."
        ) from None
