"""Runs every rule and the checklist on one thread."""

from collections.abc import Iterable
from dataclasses import replace

from ctxlab.audit.checklist import checklist
from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Audit, CacheRewrite, Finding
from ctxlab.audit.fixes import try_fixes
from ctxlab.audit.gaps import NO_CONTENT, can_check, can_try_fixes
from ctxlab.audit.rewrites import find_rewrites
from ctxlab.audit.rule import DraftFinding, Rule, impact_of
from ctxlab.audit.rules import RULES
from ctxlab.errors import CtxlabError
from ctxlab.replay import Replayer
from ctxlab.replay.results import ThreadResult
from ctxlab.text import counted, money, percent, size

DEFAULT_USABLE_WINDOW = 100_000
"""A default until the user gives their own. It is not a measured property of any model."""
MIN_SHARE = 0.005
"""The share of the thread's bill below which a cost finding is minor."""
NOTHING_HELPED = " No policy that was tried would have helped on this log."


def audit(
    replayer: Replayer,
    thread_id: str | None = None,
    *,
    usable_window: int | None = None,
    wrong: Iterable[int] = (),
    evaluated_at: int | None = None,
) -> Audit:
    """Audits a thread as it was logged: the main one, unless another is named.

    `wrong` has the ids of blocks that the user marked as wrong, and `evaluated_at` the longest prompt on
    which they have evaluated the agent.
    """
    result = _result(replayer, thread_id)
    if usable_window is None:
        usable_window = default_usable_window(result)
    if usable_window < 1:
        raise CtxlabError("The usable window must be at least 1 token.")
    context = AuditContext(replayer, result, usable_window, tuple(dict.fromkeys(wrong)), evaluated_at)
    findings, minor = [], []
    session = replayer.session
    unchecked = tuple(rule.id for rule in RULES if not can_check(session, rule.id))
    for rule in RULES:
        if rule.id in unchecked or not (draft := rule.find(context)):
            continue
        finding, share = _finding(context, rule, draft), context.share_of_bill(impact_of(draft.occurrences))
        if rule.concern == "cost" and not rule.is_always_shown and share < MIN_SHARE:
            minor.append(finding)
        else:
            findings.append(_with_fix(context, finding, draft) if can_try_fixes(session) else finding)
    is_priced = bool(result.totals.cost_usd)
    findings.sort(key=lambda finding: -((finding.cost_usd or 0) if is_priced else finding.tokens))
    practices = checklist(context, findings, minor)
    if session.lacks("content"):
        practices = tuple(
            replace(each, status="unknown", evidence=NO_CONTENT, turn=None) for each in practices
        )
    bill, rewrites = _bill(context), _rewrites(context)
    return Audit(
        tuple(findings), practices, usable_window, bill, tuple(minor), rewrites, session.gaps, unchecked
    )


def cache_rewrites(replayer: Replayer, thread_id: str | None = None) -> tuple[CacheRewrite, ...]:
    """Returns an audit's `cache_rewrites` alone, which is much faster than a whole audit."""
    result = _result(replayer, thread_id)
    return _rewrites(AuditContext(replayer, result, default_usable_window(result)))


def _rewrites(context: AuditContext) -> tuple[CacheRewrite, ...]:
    return find_rewrites(context) if can_check(context.replayer.session, "cache-miss") else ()


def default_usable_window(result: ThreadResult) -> int:
    """Returns the default usable window, or the model's own window if that is smaller."""
    return min(
        DEFAULT_USABLE_WINDOW, max((turn.limit or DEFAULT_USABLE_WINDOW for turn in result.turns), default=1)
    )


def _result(replayer: Replayer, thread_id: str | None) -> ThreadResult:
    thread_id = thread_id or replayer.session.main.id
    for result in replayer.baseline.threads:
        if result.thread.id == thread_id:
            return result
    raise CtxlabError(f"This session has no thread {thread_id}.")


def _finding(context: AuditContext, rule: Rule, draft: DraftFinding) -> Finding:
    occurrences = sorted(draft.occurrences, key=lambda occurrence: occurrence.turn)
    lead = draft.lead or draft.occurrences[0]
    blocks = (lead.block, *draft.blocks, *(occurrence.block for occurrence in occurrences))
    impact = impact_of(occurrences)
    return Finding(
        rule=rule.id,
        title=rule.title,
        concern=rule.concern,
        message=f"{draft.summary} {draft.detail}".strip(),
        summary=draft.summary,
        evidence=draft.evidence,
        thread=context.thread.id,
        turn=lead.turn,
        turns=tuple(dict.fromkeys(occurrence.turn for occurrence in occurrences)),
        blocks=tuple(block for block in dict.fromkeys(blocks) if block is not None),
        tokens=impact.tokens,
        cost_usd=impact.cost_usd,
        stake=draft.stake,
        occurrences=tuple(occurrences),
        advice=draft.advice,
        fix=None,
    )


def _with_fix(context: AuditContext, finding: Finding, draft: DraftFinding) -> Finding:
    fix, tried = try_fixes(context, draft.candidates)
    advice = finding.advice
    if tried and not fix:
        advice += NOTHING_HELPED
    return replace(finding, fix=fix, tried=tried, advice=advice)


def _bill(context: AuditContext) -> str:
    """Says in one sentence what the thread's cost went on."""
    totals = context.result.totals
    sent = f"{counted(totals.turns, 'turn')} sent {size(totals.prompt_tokens)} prompt tokens"
    if not totals.cost_usd:
        return f"{sent}."
    turns = [(turn, rates) for turn, rates in zip(context.result.turns, context.rates, strict=True) if rates]
    read = sum(turn.usage.cache_read * rates.read for turn, rates in turns) / totals.cost_usd
    prompts = sum(rates.input_usd for _, rates in turns) / totals.cost_usd
    side = sum(turn.side_cost_usd for turn in context.result.turns if not turn.inherited) / totals.cost_usd
    shares = [
        f"{percent(read)} to read the cache",
        f"{percent(prompts - read)} for input that was not in it",
        *([f"{percent(side)} for side calls and server tools"] if side else []),
    ]
    return (
        f"{sent} and cost {money(totals.cost_usd, at_least=totals.cost_is_partial)}: {', '.join(shares)}, "
        f"and {percent(max(0, 1 - prompts - side))} for output."
    )
