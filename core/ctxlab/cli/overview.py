"""`ctxlab audit` on many sessions: what they cost, where it went, and what to fix first."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxlab.cli.options import (
    demo_store,
    existing_store,
    is_path,
    optional_store,
    run_import,
    stoppable,
    tell_about_store,
)
from ctxlab.cli.terminal import print_json, print_table, say, say_wrapped, tell, tell_some
from ctxlab.errors import CtxlabError
from ctxlab.filters import Filters
from ctxlab.palette import UNLOGGED
from ctxlab.paths import expanded, sample_logs
from ctxlab.text import clipped, counted, money, size

if TYPE_CHECKING:
    from ctxlab.audit import Fix
    from ctxlab.audit.library import LibraryAudit
    from ctxlab.audit.overview import Overview, SharedFinding, SharedFix
    from ctxlab.audit.results import AuditOptions
    from ctxlab.audit.thresholds import Thresholds
    from ctxlab.formats.report import Problem
    from ctxlab.importer import Imported
    from ctxlab.store import Store
    from ctxlab.store.queries import Summary

INDENT = "   "
MAX_FINDINGS_IN_FULL = 5
MAX_NAMES_SHOWN = 8
MAX_TITLE = 45
MAX_PERIODS_SHOWN = 12
HOW_TO_COMPACT = (
    "To apply it, use your agent's own setting, such as CLAUDE_CODE_AUTO_COMPACT_WINDOW. `ctxlab tune "
    "--target claude-code` (or codex, or langchain) finds its value, if --max-miss-rate allows the misses. "
    "`ctxlab run` compacts only if CTXLAB_SUMMARY_KEY gives it a key."
)


class Logs(NamedTuple):
    """A file or a folder, read into a store in memory."""

    store: "Store"
    imported: "Imported"


def read_logs(db: Path | None, log: str | None) -> Logs | None:
    """Reads `log` if it is a path. As in every command, a stored session's id wins over a folder's name."""
    from ctxlab.store import Store

    if not log or not is_path(log):
        return None
    if expanded(log).is_dir() and optional_store(db).resolve(log):
        return None
    imported = run_import(store := Store(), [Path(log)])
    if not imported.session_ids:
        raise CtxlabError(f"{log} holds 0 sessions.")
    return Logs(store, imported)


def run_audits(
    audits: "LibraryAudit", sessions: Sequence["Summary"], worker_count: int | None, scheduler: str | None
) -> int:
    """Audits the sessions that need it, showing progress. Returns how many did."""
    from ctxlab.audit.library import is_quick
    from ctxlab.workers import workers

    if not (pending := audits.coverage(sessions).pending):
        return 0
    with (
        workers(worker_count or (1 if is_quick(pending) else None), scheduler) as executor,
        stoppable(audits.results, "Auditing") as progress,
    ):
        return audits.run(pending, executor, progress)


def audit_many(
    db: Path | None,
    demo: bool,
    logs: Logs | None,
    filters: Filters,
    options: "AuditOptions",
    thresholds: "Thresholds",
    worker_count: int | None,
    scheduler: str | None,
    as_json: bool,
) -> bool:
    """Prints the overview of the logs, or else of the stored sessions. Returns whether a limit failed."""
    from ctxlab.audit.library import LibraryAudit
    from ctxlab.audit.overview import overview
    from ctxlab.explain.gaps import gap_warnings
    from ctxlab.prices.notes import note_texts
    from ctxlab.store.queries import summaries

    if options.usable_window is not None and options.usable_window < 1:
        raise CtxlabError("The usable window must be at least 1 token.")
    if logs:
        results = optional_store(db, creates=True)
    else:
        results = demo_store(sample_logs()) if demo else existing_store(db)
    store, prices = logs.store if logs else results, results.prices()
    tell_about_store(store)
    if not (stored := [session for session in summaries(store, prices) if not session.is_duplicate]):
        raise CtxlabError("No session is stored. Import some, name a folder of logs, or try --demo.")
    if not (sessions := filters.apply(stored)):
        raise CtxlabError(filters.why_none_pass(stored))
    audits = LibraryAudit(store, sessions, prices, options, results)
    audited_now = run_audits(audits, sessions, worker_count, scheduler)
    found = overview(audits, sessions)
    breaches = [{"session": key, **vars(breach)} for key, breach in audits.breaches(sessions, thresholds)]
    if logs and thresholds:
        unread = {"session": None, "threshold": "not-audited"}
        breaches += [unread | {"message": f"{file.path}: {file.reason}"} for file in _unreadable(logs)]
    notes = note_texts(note for session in sessions for note in session.price_notes)
    gaps = gap_warnings(session.gaps for session in sessions)
    for note in filter(None, (*gaps, found.stubs_note, *notes)):
        tell(note)
    if as_json:
        skipped = logs.imported.report.problems if logs else []
        more = {"newly_audited": audited_now, "skipped": skipped, "breaches": breaches}
        print_json(_json(sessions, found) | more)
    else:
        _print(sessions, found, is_stored=not logs)
    tell_some([f"Could not audit {key}: {reason}" for key, reason in found.coverage.problems.items()])
    tell_some([_failure(**breach) for breach in breaches])
    return bool(breaches)


def say_fix(fix: "Fix | SharedFix", policy: dict[str, Any]) -> None:
    """Prints a fix with its effect, and the arguments that try its `policy`."""
    from ctxlab.explain.proxy_command import set_arguments

    say_wrapped(f"Fix{' that loses nothing' * fix.is_lossless}: {fix.label}. {fix.effect}", INDENT)
    say(INDENT + shlex.join(set_arguments(policy)))
    if "compaction" in policy:
        say_wrapped(HOW_TO_COMPACT, INDENT)


def _unreadable(logs: Logs) -> list["Problem"]:
    """Returns a problem for each file that may be a log, and from which no session could be read."""
    from ctxlab.formats.registry import NOT_A_LOG
    from ctxlab.importer.files import NO_CALL

    read = {file.path for file in logs.store.seen_files().values() if file.session_ids}
    problems = (problem for problem in logs.imported.report.problems if problem.path not in read)
    return list({each.path: each for each in problems if each.reason not in (NOT_A_LOG, NO_CALL)}.values())


def _failure(session: str | None, threshold: str, message: str) -> str:
    limit = "for lack of an audit" if threshold == "not-audited" else f"--{threshold}"
    return f"Failed {limit}: {f'{session}: ' if session else ''}{message}"


def _json(sessions: Sequence["Summary"], found: "Overview") -> dict[str, Any]:
    from ctxlab.audit.bills import Bill, over_time

    unit, periods = over_time(sessions)
    return vars(Bill.of(sessions)) | {
        "audited": len(found.coverage.audited),
        "not_audited": [{"session": key, "reason": why} for key, why in found.coverage.problems.items()],
        "incomplete": [session.id for session in found.incomplete],
        "usable_window": found.usable_window,
        "period": unit,
        "over_time": periods,
        "spending": found.spending,
        "findings": list(map(_finding_json, found.findings)),
    }


def _finding_json(finding: "SharedFinding") -> dict[str, Any]:
    from ctxlab.explain.proxy_command import set_arguments

    fix = finding.fix
    return vars(finding) | {"fix": fix and vars(fix) | {"arguments": set_arguments(fix.policy)}}


def _print(sessions: Sequence["Summary"], found: "Overview", is_stored: bool) -> None:
    from ctxlab.audit.bills import Bill

    bill = Bill.of(sessions)
    say(found.answer(bill.in_words))
    if bill.caveats:
        say(f"The cost: {', '.join(bill.caveats)}.")
    say(f"{found.coverage_in_words}\n")
    say_wrapped(found.method)
    titles = {session.id: session.title for session in sessions}
    for rank, finding in enumerate(found.findings[:MAX_FINDINGS_IN_FULL], 1):
        _print_finding(rank, finding, titles)
    if rest := found.findings[MAX_FINDINGS_IN_FULL:]:
        say()
        rows = [(f"{each.title} ({each.rule})", f"{each.sessions:,}", each.worth) for each in rest]
        print_table(["Other findings", "Sessions", "At stake"], rows, words=["Other findings"])
    _print_over_time(sessions)
    _print_spending(found)
    more = "`ctxlab audit ID` shows one session, and `ctxlab replay ID` with a fix's settings tries it"
    more += "." if is_stored else ". Import the logs first."
    say()
    say_wrapped(more)


def _print_finding(rank: int, finding: "SharedFinding", titles: Mapping[str, str]) -> None:
    from ctxlab.audit.overview import worth

    where = f"{finding.rule}, {counted(finding.sessions, 'session')}"
    say(f"\n{rank}. {finding.title} ({where}): {finding.worth} {finding.stake}")
    say_wrapped(finding.advice, INDENT)
    if finding.fix:
        say_fix(finding.fix, finding.fix.policy)
    for worst in finding.worst:
        title = clipped(titles[worst.session], MAX_TITLE)
        say(f"   {worth(worst.tokens, worst.cost_usd):>10}  {worst.session}  {title}")


def _print_over_time(sessions: Sequence["Summary"]) -> None:
    from ctxlab.audit.bills import over_time

    unit, periods = over_time(sessions)
    heading = f"By {unit}, UTC" + f" (the last {MAX_PERIODS_SHOWN})" * (len(periods) > MAX_PERIODS_SHOWN)
    rows = [
        (
            f"{period.start:%Y-%m-%d %H:%M}" if unit == "hour" else period.start.date(),
            f"{period.sessions:,}",
            size(period.prompt_tokens),
            money(period.cost_usd, period.cost_is_partial),
        )
        for period in periods[-MAX_PERIODS_SHOWN:]
    ]
    if rows:
        say()
        print_table([heading, "Sessions", "Tokens", "Cost"], rows, words=[heading])


def _print_spending(found: "Overview") -> None:
    from ctxlab.audit.spending import DIMENSIONS

    for dimension, name in DIMENSIONS.items():
        shown = found.spending[dimension][: None if dimension == "component" else MAX_NAMES_SHOWN]
        rows = [(row.shown_name, size(row.tokens), money(row.cost_usd, row.cost_is_partial)) for row in shown]
        if rows:
            say()
            print_table([f"By {name}", "Tokens", "Cost"], rows, words=[f"By {name}"])
        if dimension == "component" and any(row.name == "unlogged" for row in shown):
            say_wrapped(UNLOGGED)
