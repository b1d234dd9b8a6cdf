"""The one set of filters that commands and pages choose sessions by."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PureWindowsPath
from typing import NamedTuple, Protocol, TypeVar

from ctxlab.errors import CtxlabError
from ctxlab.labels import values_of
from ctxlab.names import AGENTS, agent_name

AGO = re.compile(r"(\d{1,4})([hdw])")
HOURS = {"h": 1, "d": 24, "w": 7 * 24}
MAX_VALUES_NAMED = 8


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


class Facet(NamedTuple):
    """One filter on text. A session passes if any of its values equals any pattern, where `*` is any text."""

    name: str
    patterns: Sequence[str]
    values_in: Callable[[Filterable], Sequence[str]]
    fold: Callable[[str], str] = str
    """Applied to both sides."""

    def passes(self, session: Filterable) -> bool:
        escaped = [self.fold(pattern).replace("[", "[[]").replace("?", "[?]") for pattern in self.patterns]
        values = map(self.fold, self.values_in(session))
        return any(fnmatchcase(value, pattern) for value in values for pattern in escaped)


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

    def __post_init__(self) -> None:
        # An unset shell variable must not choose every session that has no project.
        for name, values in (("agent", self.agents), ("model", self.models), ("project", self.projects)):
            if not all(map(str.strip, values)):
                raise CtxlabError(f"--{name} is empty. Give it a value, or leave it out.")

    def __bool__(self) -> bool:
        return self != Filters()

    def apply(self, sessions: Iterable[F]) -> list[F]:
        """Returns the sessions that pass, in the order given."""
        facets = list(self._facets())
        passed = [
            session
            for session in filter(self._is_in_span, sessions)
            if all(facet.passes(session) for facet in facets)
        ]
        if self.sample is None:
            return passed
        ids = (session.id for session in passed if not session.is_duplicate)
        drawn = set(sorted(ids, key=lambda key: hashlib.sha256(key.encode()).digest())[: self.sample])
        return [session for session in passed if session.id in drawn]

    def why_none_pass(self, sessions: Collection[Filterable]) -> str:
        """Names the filter that matches no session, with what it could match. May quote the log."""
        return f"No session passes the filters. {self._cause(sessions)}"

    def _cause(self, sessions: Collection[Filterable]) -> str:
        if not sessions:
            return "None is stored."
        keys = [key for session in sessions for key in session.labels]
        if unknown := [key for key, _ in self.labels if key not in keys]:
            return f"None has the label {unknown[0]}. Labels in use: {_commonest(keys)}."
        for facet in self._facets():
            if not any(map(facet.passes, sessions)):
                values = _commonest(value for session in sessions for value in facet.values_in(session))
                return f"None has the {facet.name}{' or '.join(facet.patterns)}. Values in use: {values}."
        if not any(map(self._is_in_span, sessions)):
            starts = [session.started for session in sessions if session.started]
            span = (
                f"from {min(starts):%Y-%m-%d} to {max(starts):%Y-%m-%d}, UTC"
                if starts
                else "at no known time"
            )
            return f"None started then. They started {span}."
        return "Each filter matches some, but none passes them all."

    def _facets(self) -> Iterator[Facet]:
        if self.agents:
            names = [name for agent in self.agents for name in _agent_names(agent)]
            yield Facet("agent ", names, lambda session: [session.agent_name], str.lower)
        if self.models:
            yield Facet("model ", self.models, lambda session: session.models, str.lower)
        if self.projects:
            yield Facet("project ", self.projects, _folder_names, _without_last_slash)
        for key in dict(self.labels):
            wanted = [value for other, value in self.labels if other == key]
            yield Facet(f"label {key}=", wanted, partial(_label_values, key))

    def _is_in_span(self, session: Filterable) -> bool:
        if session.started is None:
            return not (self.since or self.until)
        return (self.since or datetime.min) <= session.started <= (self.until or datetime.max)


def _agent_names(given: str) -> list[str]:
    """Returns the names that `--agent` stands for. A first word is enough, as in `claude` or `gemini`."""
    return [agent_name(given), *(name for name in AGENTS if name.lower().startswith(f"{given.lower()} "))]


def _folder_names(session: Filterable) -> list[str]:
    return [PureWindowsPath(session.project).name, session.project]


def _without_last_slash(folder: str) -> str:
    return folder.rstrip("/\\") or folder


def _label_values(key: str, session: Filterable) -> list[str]:
    return values_of(session.labels, key)


def _commonest(values: Iterable[str]) -> str:
    names = [name for name, _ in Counter(filter(None, values)).most_common()]
    return ", ".join(names[:MAX_VALUES_NAMED] or ["none"]) + " and more" * (len(names) > MAX_VALUES_NAMED)


def parse_time(text: str, ends_day: bool = False) -> datetime:
    """Reads a date, an ISO time or an age such as `7d`. With `ends_day`, a date is its last moment."""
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
