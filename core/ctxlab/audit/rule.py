"""The types of an audit rule, which gives at most one finding a thread however often its fault occurs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxlab.audit.context import AuditContext, Impact
from ctxlab.audit.findings import Concern, Occurrence
from ctxlab.replay.results import ThreadResult


class Candidate(NamedTuple):
    """A fix to try."""

    label: str
    """Describes the fix. Never quotes the log."""
    policy: Mapping[str, Any]
    """The policy's data, as in a policy file."""
    cures: Callable[[ThreadResult], bool] | None = None
    """Tests whether the replayed thread is free of the fault. Without it, a fix must save money."""


@dataclass(frozen=True)
class DraftFinding:
    """A rule's finding, before fixes are tried. Only `detail`, notes and policies may quote the log."""

    summary: str
    evidence: str
    advice: str
    stake: str
    occurrences: Sequence[Occurrence]
    """Their tokens and costs must not overlap, since the finding reports the sum."""
    lead: Occurrence | None = None
    """The one to look at first, if that is not the first of them."""
    detail: str = ""
    blocks: Sequence[int] = ()
    """Blocks to show besides those of the occurrences."""
    candidates: Iterable[Candidate] = ()


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    concern: Concern
    find: Callable[[AuditContext], DraftFinding | None]
    is_always_shown: bool = False
    """Whether to rank a cost finding even when little is at stake."""
    shared_fixes: Callable[[AuditContext], Iterable[Candidate]] = lambda _: ()
    """The fixes that would act on this thread if another session's finding led the user to adopt them.

    The overview replays them even where they are not proposed, so that a fix's total hides no harm.
    """


def impact_of(occurrences: Sequence[Occurrence]) -> Impact:
    return Impact.of(Impact(occurrence.tokens, occurrence.cost_usd) for occurrence in occurrences)


def costliest(occurrences: Sequence[Occurrence]) -> Occurrence:
    return max(occurrences, key=lambda occurrence: (occurrence.cost_usd or 0, occurrence.tokens))
