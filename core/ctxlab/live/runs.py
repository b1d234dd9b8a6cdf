"""A live run as it is stored: what was asked for, each request and answer, and the results."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import msgspec
from msgspec import Struct

from ctxlab.errors import CtxlabError
from ctxlab.live.client import Answer, ModelClient
from ctxlab.live.counting import Count, CountSettings
from ctxlab.live.failures import Failure
from ctxlab.live.playbooks import PlaybookSettings, PlaybookStep
from ctxlab.live.probes import Probe, ScoredTrial
from ctxlab.live.reruns import Attempt, RerunSettings
from ctxlab.live.summaries import SummarySettings, WrittenSummary
from ctxlab.model import Session, Usage
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord, load_jobs
from ctxlab.wire.protocols import api_named
from ctxlab.wire.types import Api

VERSION = 1
Settings: TypeAlias = RerunSettings | SummarySettings | CountSettings | Probe | PlaybookSettings
Result: TypeAlias = Attempt | WrittenSummary | Count | ScoredTrial | PlaybookStep


class Plan(Protocol):
    """Work for a model. Only `carry_out` sends anything, and the same answers lead to the same requests."""

    @property
    def settings(self) -> Settings:
        """What is stored. `settings.plan(...)` gives the plan back."""

    def calls(self) -> list[Usage]:
        """The highest bill that each call is expected to have, in the order of sending."""

    def carry_out(self, client: ModelClient, keep: Callable[[Result], object]) -> None:
        """Hands each result to `keep` as soon as it is there."""


class Header(Struct, frozen=True):
    settings: Settings
    session_title: str
    requests: int
    """As planned."""
    is_priced: bool


class RequestSent(Struct, frozen=True, tag="sent"):
    """Stored before the request leaves, so that a crash cannot hide a call that may be billed."""

    key: str
    """The request's digest, and which of the run's identical requests it is."""
    url: str
    max_usage: Usage | None
    """None for a request that is not billed."""
    max_cost: float | None


class AnswerReceived(Struct, frozen=True, tag="received"):
    answer: Answer


RunEntry: TypeAlias = RequestSent | AnswerReceived | Result


class SentCall(NamedTuple):
    sent: RequestSent
    answer: Answer | None
    """None while the call is under way."""


@dataclass(frozen=True)
class LiveRun:
    """A job's record, read as a run."""

    job: JobRecord

    @classmethod
    def new(cls, session: Session, settings: Settings, requests: int, is_priced: bool) -> "LiveRun":
        """Describes a run that is neither stored nor started yet."""
        header = msgspec.to_builtins(Header(settings, session.title, requests, is_priced), str_keys=True)
        return cls(JobRecord(secrets.token_hex(4), "live", session.id, VERSION, header))

    @property
    def id(self) -> str:
        return self.job.id

    @property
    def is_running(self) -> bool:
        return self.job.status == "running"

    @property
    def can_resume(self) -> bool:
        return self.job.status not in ("running", "finished")

    @cached_property
    def header(self) -> Header:
        return msgspec.convert(self.job.settings, Header, str_keys=True)

    @property
    def settings(self) -> Any:
        return self.header.settings

    @property
    def api(self) -> Api:
        return api_named(self.settings.api)

    @cached_property
    def entries(self) -> list[RunEntry]:
        return msgspec.convert(self.job.entries, list[RunEntry])

    @cached_property
    def results(self) -> list[Any]:
        """The latest result for each key, so that a resumed run's replace the failures that they repeat."""
        results = (entry for entry in self.entries if not isinstance(entry, RequestSent | AnswerReceived))
        return list({result.key: result for result in results}.values())

    @cached_property
    def sent_calls(self) -> list[SentCall]:
        """Every request that was sent, repeats included."""
        found: list[SentCall] = []
        for entry in self.entries:
            if isinstance(entry, RequestSent):
                lost = Answer(
                    failure=Failure("interrupted"),
                    possible_usage=entry.max_usage,
                    possible_cost=entry.max_cost,
                )
                found.append(SentCall(entry, lost))
            elif isinstance(entry, AnswerReceived):
                found[-1] = SentCall(found[-1].sent, entry.answer)
        if self.is_running and found and isinstance(self.entries[-1], RequestSent):
            found[-1] = SentCall(found[-1].sent, None)
        return found

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """The whole answers, by their request's key."""
        return {sent.key: answer for sent, answer in self.sent_calls if answer and not answer.failure}

    @property
    def outcomes(self) -> list[Answer]:
        """How each request ended, failures included."""
        return [answer for _, answer in self.sent_calls if answer]

    @property
    def usage(self) -> Usage:
        return sum((answer.usage for answer in self.outcomes if answer.usage), Usage())

    @property
    def possible_usage(self) -> Usage:
        return sum((answer.possible_usage for answer in self.outcomes if answer.possible_usage), Usage())

    @property
    def cost(self) -> float | None:
        """What the server says that it billed. None for a model without a price."""
        return self._total([answer.cost for answer in self.outcomes if answer.usage])

    @property
    def possible_cost(self) -> float | None:
        """What else may have been billed, at most."""
        return self._total([answer.possible_cost for answer in self.outcomes if answer.possible_usage])

    def _total(self, costs: Sequence[float | None]) -> float | None:
        return sum(filter(None, costs), 0.0) if self.header.is_priced and None not in costs else None


def stored_runs(store: Store, session_id: str | None = None) -> list[LiveRun]:
    """Returns the runs of one session or of all, the newest first."""
    return _load(store, "session_id = coalesce(?, session_id)", session_id)


def page_runs(store: Store, session_id: str) -> list[LiveRun]:
    """Returns a session's runs, and those of any other that may be spending now."""
    return _load(store, "session_id = ? OR status = 'running'", session_id)


def find_run(store: Store, prefix: str) -> LiveRun:
    found = _load(store, "starts_with(id, ?)", prefix) if prefix else []
    if len(found) != 1:
        raise CtxlabError(f"{prefix!r} does not name one stored run. `ctxlab runs` lists them.")
    return found[0]


def newer_runs_note(store: Store) -> str:
    count = len(load_jobs(store, "kind = 'live' AND version > ?", [VERSION]))
    return f"Runs that a newer ctxlab stored are not shown: {count:,}." if count else ""


def _load(store: Store, condition: str, value: str | None) -> list[LiveRun]:
    jobs = load_jobs(store, f"kind = 'live' AND version <= ? AND ({condition})", [VERSION, value])
    return [LiveRun(job) for job in jobs]
