"""A rule is a function that gives at most one finding for a thread, however often the fault occurs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxlab.audit.case import Case, Stake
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
class Draft:
    """A rule's finding, before fixes are tried. Only `detail`, notes and policies may quote the log."""

    summary: str
    evidence: str
    advice: str
    stake: str
    occurrences: Sequence[Occurrence]
    """Their tokens and costs must not overlap, since the finding reports the sum."""
    lead: Occurrence
    """The one to look at first."""
    detail: str = ""
    blocks: Sequence[int] = ()
    """Blocks to show besides those of the occurrences."""
    candidates: Sequence[Candidate] = ()


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    concern: Concern
    find: Callable[[Case], Draft | None]
    is_always_shown: bool = False
    """Whether to rank a cost finding even when little is at stake."""


def stake_of(occurrences: Sequence[Occurrence]) -> Stake:
    return Stake.of(Stake(it.tokens, it.cost_usd) for it in occurrences)


def costliest(occurrences: Sequence[Occurrence]) -> Occurrence:
    return max(occurrences, key=lambda it: (it.cost_usd or 0, it.tokens))
