"""What many sessions cost, where it went, and what to fix first."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ctxlab.audit.auditor import DEFAULT_USABLE_WINDOW
from ctxlab.audit.findings import Concern, why_incomplete
from ctxlab.audit.library import Coverage, LibraryAudit
from ctxlab.audit.spending import DIMENSIONS, Dimension, Spending
from ctxlab.explain.verdicts import ASSUMPTION
from ctxlab.store.audits import audit_totals
from ctxlab.store.queries import Summary
from ctxlab.text import counted, money, size

WORST_SESSIONS = 3
MAX_NAMES = 20
"""How many tools, files and so on are kept: the most expensive, and those with the most tokens."""


@dataclass(frozen=True)
class WorstSession:
    session: str
    turn: int
    summary: str
    tokens: int
    cost_usd: float | None


@dataclass(frozen=True)
class SharedFix:
    """A fix, with what replaying it showed on all the sessions that it was tried on."""

    label: str
    is_lossless: bool
    sessions: int
    saving_usd: float | None
    """With re-fetching counted, and with the sessions whose bill it raises."""
    costlier_sessions: int
    """How many of the `sessions` those are."""
    misses: int
    """Of the `needs`, if simulated summaries keep nothing."""
    needs: int
    session: str
    """The session with the most at stake among those that offer it."""
    policy: dict[str, Any]
    """As that session offers it. May quote the log."""

    @property
    def effect(self) -> str:
        if self.saving_usd is None:
            cost = "has an unknown cost"
        elif self.saving_usd < 0:
            cost = f"adds {money(-self.saving_usd)}"
        else:
            cost = f"saves {money(self.saving_usd)}"
        replayed = f"Replayed on {counted(self.sessions, 'session')}, it {cost}"
        if 0 < self.costlier_sessions < self.sessions:
            replayed += f" in all, and costs more on {self.costlier_sessions:,} of them"
        if self.is_lossless:
            return f"{replayed}."
        if not self.needs:
            return f"{replayed}; the logs have no evidence of what is lost."
        missing = f"up to {self.misses:,}" if self.misses else "none"
        return f"{replayed}; {missing} of {self.needs:,} later-used values would have been missing."


@dataclass(frozen=True)
class SharedFinding:
    """One rule's findings, added up over the sessions."""

    rule: str
    title: str
    concern: Concern
    sessions: int
    tokens: int
    cost_usd: float | None
    cost_is_partial: bool
    stake: str
    advice: str
    worst: list[WorstSession]
    fix: SharedFix | None

    @property
    def worth(self) -> str:
        return worth(self.tokens, self.cost_usd, self.cost_is_partial)


@dataclass(frozen=True)
class Overview:
    """The findings and the spending are those of the sessions in `coverage.audited`."""

    coverage: Coverage
    findings: list[SharedFinding]
    """The most at stake first."""
    spending: dict[Dimension, list[Spending]]
    """The most expensive first."""
    usable_window: int
    stubs: Spending | None
    """The output that stubs leave out, in the sessions whose own audit notes it."""

    @property
    def stubs_note(self) -> str:
        if not (stubs := self.stubs):
            return ""
        note = f"Some output counts are stubs. We estimate {size(stubs.tokens)} more output tokens"
        if stubs.cost_usd is None:
            return f"{note}."
        return f"{note}, which would add {money(stubs.cost_usd, stubs.cost_is_partial)} to the total."

    @property
    def method(self) -> str:
        """Says what the findings' amounts are, and are not."""
        return (
            "Findings are ranked by what was spent on each fault, or under it, which is not a saving. A fix "
            f"may save less, or more if it cuts other tokens too.{self._largest_saving} Findings overlap, "
            "so their amounts do not add up. They are those of each session's main thread. The usable window "
            f"is set to {self.usable_window:,} tokens, and is not measured. {ASSUMPTION}"
        )

    @property
    def _largest_saving(self) -> str:
        fixes = [finding.fix for finding in self.findings if finding.fix]
        best = max(fixes, key=lambda fix: fix.saving_usd or 0, default=None)
        if not best or (best.saving_usd or 0) <= 0:
            return ""
        return f" The fix that saves most, {money(best.saving_usd)}, is “{best.label}”."

    @property
    def incomplete(self) -> list[Summary]:
        """The audited sessions whose logs lack something that some rules need."""
        return [session for session in self.coverage.audited if why_incomplete(session.gaps)]

    @property
    def coverage_in_words(self) -> str:
        audited, pending, problems = map(len, self.coverage)
        words = f"Audited {audited:,} of {counted(audited + pending + problems, 'session')}"
        words += f"; {problems:,} could not be audited" * bool(problems)
        if incomplete := len(self.incomplete):
            words += f"; {incomplete:,} only in part, as the log is incomplete"
        return f"{words}."

    def answer(self, opening: str) -> str:
        """Completes a sentence about the bill with what to fix first."""
        if self.findings:
            return (
                f"{opening}; {'so far, ' * bool(self.coverage.pending)}fix “{self.findings[0].title}” first."
            )
        is_whole = not (self.coverage.pending or self.coverage.problems or self.incomplete)
        return f"{opening}{', and no rule finds anything to fix' * is_whole}."


def overview(audits: LibraryAudit, sessions: Sequence[Summary]) -> Overview:
    """Adds up the audits that are saved. It audits nothing."""
    coverage = audits.coverage(sessions)
    fingerprints = [audits.fingerprints[session.id] for session in coverage.audited]
    totals = audit_totals(audits.results, fingerprints, WORST_SESSIONS, MAX_NAMES)
    findings = [finding | {"fix": _best_fix(finding, totals["fixes"])} for finding in totals["findings"]]
    spending = msgspec.convert(totals["spending"], list[Spending])
    return Overview(
        coverage,
        msgspec.convert(findings, list[SharedFinding]),
        {dimension: [part for part in spending if part.dimension == dimension] for dimension in DIMENSIONS},
        audits.options.usable_window or DEFAULT_USABLE_WINDOW,
        next((part for part in spending if part.dimension == "stubs"), None),
    )


def worth(tokens: int, cost_usd: float | None, at_least: bool = False) -> str:
    """Gives an amount in dollars or, if it is unpriced, in tokens."""
    return f"{size(tokens)} tokens" if cost_usd is None else money(cost_usd, at_least)


def _best_fix(finding: dict[str, Any], fixes: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Picks the fix that the sessions with the most at stake offer. One for cost must save in all."""
    for fix in fixes:
        does_harm = finding["concern"] == "cost" and (fix["saving_usd"] or 0) < 0
        if fix["rule"] == finding["rule"] and not does_harm:
            return fix | {"policy": json.loads(fix["policy"])}
    return None
