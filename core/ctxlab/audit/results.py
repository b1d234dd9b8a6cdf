"""Audits sessions on a worker, and reduces each audit to what is stored of it."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from ctxlab.assembler.policy_files import policy_data
from ctxlab.audit.auditor import DEFAULT_USABLE_WINDOW, NOTHING_HELPED, audit
from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Audit, Concern, Finding, Status
from ctxlab.audit.fixes import try_fixes
from ctxlab.audit.gaps import can_try_fixes
from ctxlab.audit.rules import RULES, fetched_again, repeated_reads
from ctxlab.audit.spending import Spending, spending
from ctxlab.errors import CtxlabError
from ctxlab.model import Gap, Session
from ctxlab.prices import Prices
from ctxlab.replay import Replayer
from ctxlab.workers import OTHER_VERSION, code_version

AUDIT_CODE = (
    *("audit/**/*.py", "assembler/**/*.py", "assembler/**/*.toml", "assembler/*.txt", "replay/*.py"),
    *("prices/*.py", "tokens/*.py", "explain/verdicts.py", "model.py", "names.py", "palette.py"),
    *("providers.py", "search.py", "shell.py", "subjects.py", "text.py", "tool_calls.py"),
)
REREADS = (fetched_again.RULE, repeated_reads.RULE)


def audit_version() -> str:
    """Hashes the code that decides an audit, so that a changed rule invalidates the saved ones."""
    return code_version(*AUDIT_CODE)


@dataclass(frozen=True)
class AuditOptions:
    """The arguments of `audit` that make sense for many sessions at once."""

    usable_window: int | None = None
    evaluated_at: int | None = None


@dataclass(frozen=True)
class SavedFinding:
    rule: str
    title: str
    concern: Concern
    summary: str
    advice: str
    stake: str
    turn: int
    tokens: int
    cost_usd: float | None


@dataclass(frozen=True)
class SavedFix:
    rule: str
    label: str
    policy: str
    """As JSON."""
    is_offered: bool
    is_lossless: bool
    saving_usd: float | None
    misses: int
    needs: int


@dataclass(frozen=True)
class SavedPractice:
    id: str
    status: Status
    evidence: str


@dataclass(frozen=True)
class SavedAudit:
    """The audit of a session's main thread, with the spending of all its threads."""

    session_id: str
    problem: str = ""
    """Why the session could not be audited."""
    findings: Sequence[SavedFinding] = ()
    fixes: Sequence[SavedFix] = ()
    checklist: Sequence[SavedPractice] = ()
    """Only the practices that failed."""
    spending: Sequence[Spending] = ()
    gaps: Sequence[Gap] = ()
    unchecked: Sequence[str] = ()
    rereads: int | None = None
    """Reads of what a window held or had dropped, in all threads. None if the log cannot show them."""


def audit_packed(packed: bytes, prices: Prices, options: AuditOptions, version: str) -> list[SavedAudit]:
    """Audits a MessagePack list of sessions. A session that fails does not stop the others."""
    if version != audit_version():
        raise CtxlabError(OTHER_VERSION)
    results = []
    for session in msgspec.msgpack.decode(packed, type=list[Session]):
        try:
            results.append(_audited(session, prices, options))
        except CtxlabError as error:
            results.append(SavedAudit(session.id, str(error)))
        except Exception as error:
            logging.exception("An audit failed")
            results.append(SavedAudit(session.id, f"It hit a fault in ctxlab ({type(error).__name__})."))
    return results


def _audited(session: Session, prices: Prices, options: AuditOptions) -> SavedAudit:
    replayer = Replayer(session, prices)
    found = audit(replayer, usable_window=options.usable_window, evaluated_at=options.evaluated_at)
    failed = [practice for practice in found.checklist if practice.status == "fail"]
    return SavedAudit(
        session.id,
        findings=list(map(_finding, found.findings)),
        fixes=list(_fixes(replayer, found)),
        checklist=[SavedPractice(practice.id, practice.status, practice.evidence) for practice in failed],
        spending=spending(replayer, found.cache_rewrites),
        gaps=found.gaps,
        unchecked=found.unchecked,
        rereads=None if any(rule.id in found.unchecked for rule in REREADS) else _rereads(replayer),
    )


def _rereads(replayer: Replayer) -> int:
    contexts = (AuditContext(replayer, result, DEFAULT_USABLE_WINDOW) for result in replayer.baseline.threads)
    drafts = (rule.find(context) for context in contexts for rule in REREADS)
    return sum(len(draft.occurrences) for draft in drafts if draft)


def _finding(finding: Finding) -> SavedFinding:
    fields = {name: getattr(finding, name) for name in SavedFinding.__dataclass_fields__}
    fields["advice"] = finding.advice.removesuffix(NOTHING_HELPED)
    return SavedFinding(**fields)


def _fixes(replayer: Replayer, found: Audit) -> Iterator[SavedFix]:
    """Yields each rule's fixes that act on the session, one for each label, by which they are added up."""
    if not can_try_fixes(replayer.session):
        return
    context = AuditContext(replayer, replayer.baseline.threads[0], found.usable_window)
    findings, needs = {finding.rule: finding for finding in found.findings}, replayer.baseline.totals.needs
    for rule in RULES:
        offered, tried = (finding.fix, finding.tried) if (finding := findings.get(rule.id)) else (None, ())
        labels = {fix.label for fix in tried}
        untried = (candidate for candidate in rule.shared_fixes(context) if candidate.label not in labels)
        fixes = (*try_fixes(context, untried)[1], *tried, *filter(None, [offered]))
        for label, fix in {fix.label: fix for fix in fixes}.items():
            policy = json.dumps(policy_data(fix.policy))
            yield SavedFix(
                rule.id, label, policy, fix is offered, fix.is_lossless, fix.saving_usd, fix.misses, needs
            )
