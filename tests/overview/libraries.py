"""Stores to audit, and the checks that an overview must pass on any of them."""

from collections import defaultdict

import pytest

from ctxlab.audit import audit
from ctxlab.audit.auditor import default_usable_window
from ctxlab.audit.context import AuditContext
from ctxlab.audit.fixes import try_fixes
from ctxlab.audit.library import LibraryAudit
from ctxlab.audit.overview import overview
from ctxlab.audit.results import AuditOptions
from ctxlab.audit.rules import RULES
from ctxlab.replay import Replayer
from ctxlab.store.queries import summaries
from ctxlab.workers import workers


def run_audits(store, scheduler=None, **options):
    """Returns the overview of a whole store, and how many sessions had to be audited for it."""
    sessions = summaries(store, store.prices())
    audits = LibraryAudit(store, sessions, store.prices(), AuditOptions(**options))
    with workers(1, scheduler) as executor:
        count = audits.run(sessions, executor)
    return overview(audits, sessions), count


def amounts(found, dimension):
    return {part.name: (part.tokens, part.cost_usd) for part in found.spending[dimension]}


def assert_components_add_up(store, found):
    """Each session's, to the bill that SQL works out without a replay."""
    sessions = summaries(store, store.prices())
    query = """
        SELECT session_id, sum(part.cost_usd) FROM (SELECT session_id, unnest(spending) AS part FROM audits)
        WHERE part.dimension = 'component' GROUP BY ALL"""
    spent = dict(store.database.rows(query))
    assert found.coverage.audited == sessions
    for session in sessions:
        assert (spent.get(session.id) or 0) == pytest.approx(session.cost_usd or 0, abs=1e-6), session.id
    bill = sum(session.cost_usd or 0 for session in sessions)
    assert sum(part.cost_usd or 0 for part in found.spending["component"]) == pytest.approx(bill)


def _also_tried(store, found, rule_id, label, findings):
    """Yields the fix's effect on each session that it reaches, and whose own audit did not try it."""
    rule = next(rule for rule in RULES if rule.id == rule_id)
    for session in found.coverage.audited:
        own = findings[session.id].tried if session.id in findings else ()
        if label not in {fix.label for fix in own} and not session.lacks("content", "cache"):
            replayer = Replayer(store.load(session.id), store.prices())
            result = replayer.baseline.threads[0]
            context = AuditContext(replayer, result, default_usable_window(result))
            yield from try_fixes(context, (fix for fix in rule.shared_fixes(context) if fix.label == label))[
                1
            ]


def assert_findings_are_the_sessions_own(store, found):
    own, rewrites = defaultdict(dict), defaultdict(float)
    for session in found.coverage.audited:
        audited = audit(Replayer(store.load(session.id), store.prices()))
        for finding in audited.findings:
            own[finding.rule][session.id] = finding
        for rewrite in audited.cache_rewrites:
            rewrites[rewrite.cause] += rewrite.cost_usd or 0
    assert {finding.rule for finding in found.findings} == own.keys()
    for finding in found.findings:
        each = own[finding.rule]
        costs = sorted((one.cost_usd or 0 for one in each.values()), reverse=True)
        assert (finding.sessions, finding.tokens) == (len(each), sum(one.tokens for one in each.values()))
        assert (finding.cost_usd or 0) == pytest.approx(sum(costs))
        assert [each[worst.session].cost_usd or 0 for worst in finding.worst] == costs[:3]
        if fix := finding.fix:
            tried = [{other.label: other for other in one.tried}.get(fix.label) for one in each.values()]
            tried = [other for other in tried if other]
            tried += _also_tried(store, found, finding.rule, fix.label, each)
            assert each[fix.session].fix.label == fix.label
            assert (fix.sessions, fix.misses) == (len(tried), sum(other.misses for other in tried))
            assert (fix.saving_usd or 0) == pytest.approx(sum(other.saving_usd or 0 for other in tried))
            assert fix.costlier_sessions == sum(round(other.saving_usd or 0, 4) < 0 for other in tried)
    assert {part.name: part.cost_usd or 0 for part in found.spending["cache_rewrite"]} == pytest.approx(
        rewrites
    )
