"""`ctxlab audit`: one session's findings. For many sessions, it hands over to `overview`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctxlab.cli.filters import with_filters
from ctxlab.cli.options import (
    BREACHED,
    Db,
    Demo,
    Json,
    Scheduler,
    ThreadId,
    UsableWindow,
    Workers,
    exit_if_breached,
    find_thread,
    open_log,
    option,
    optional_store,
    parse_token_option,
    tell_caveats,
)
from ctxlab.cli.overview import INDENT, audit_many, read_logs, say_fix
from ctxlab.cli.terminal import print_json, print_table, say, say_wrapped
from ctxlab.errors import CtxlabError
from ctxlab.filters import Filters
from ctxlab.text import money, size

if TYPE_CHECKING:
    from ctxlab.audit import Audit, CacheRewrite, Finding, Fix

STATUS = {"pass": "pass", "fail": "FAIL", "unknown": "cannot tell"}


@with_filters
def audit(
    log: Annotated[
        str | None, typer.Argument(metavar="[LOG]", help="A stored session's id, a log, or a folder of logs.")
    ] = None,
    everything: Annotated[
        bool, option("--all", None, "Audit every stored session, or every one in LOG, and add them up.")
    ] = False,
    thread_id: ThreadId = None,
    usable_window: UsableWindow = None,
    wrong: Annotated[
        list[int] | None, option("--wrong", "BLOCK", "Trace where a wrong block's values spread, by id.")
    ] = None,
    evaluated_at: Annotated[
        str | None, option("--evaluated-at", "TOKENS", "The longest prompt that you have evaluated.")
    ] = None,
    max_cost: Annotated[float | None, option("--max-cost", "USD", "Fail if a session cost more.")] = None,
    max_peak: Annotated[str | None, option("--max-peak", "TOKENS", "Fail if any prompt was larger.")] = None,
    max_finding_cost: Annotated[
        float | None, option("--max-finding-cost", "USD", "Fail if any finding cost more.")
    ] = None,
    rules: Annotated[list[str] | None, option("--fail-on", "RULE", "Fail on this finding, or `any`.")] = None,
    practices: Annotated[
        list[str] | None,
        option("--fail-on-practice", "PRACTICE", "Fail if this checklist item fails, or `any`."),
    ] = None,
    *,
    filters: Filters,
    worker_count: Workers = None,
    scheduler: Scheduler = None,
    demo: Demo = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Find what went wrong in one session or many, and what fixes it. Exits with 3 if a limit is exceeded."""
    from ctxlab import audit as auditing
    from ctxlab.audit.results import AuditOptions
    from ctxlab.audit.thresholds import Thresholds
    from ctxlab.replay import Replayer

    if demo and log:
        raise CtxlabError("--demo audits all the samples. Leave out either it or the log.")
    if not (log or everything or filters or demo):
        raise typer.BadParameter("name a session, a log or a folder, or give --all.")
    peak = parse_token_option("--max-peak", max_peak)
    thresholds = Thresholds(max_cost, peak, max_finding_cost, _names(rules), _names(practices))
    usable = parse_token_option("--usable-window", usable_window)
    evaluated = parse_token_option("--evaluated-at", evaluated_at)
    logs = read_logs(db, log)
    if log and not (logs or everything or filters):
        store, session, thread = open_log(db, log, thread_id)
    elif logs and len(logs.imported.session_ids) == 1 and not (everything or filters):
        store, session = optional_store(db), logs.store.load(logs.imported.session_ids[0])
        thread = find_thread(session, thread_id)
    elif log and not logs:
        raise CtxlabError(f"{log} is not a file or a folder. A session's id takes no --all and no filters.")
    elif thread_id or wrong:
        raise CtxlabError("--thread and --wrong are for one session.")
    else:
        options = AuditOptions(usable, evaluated)
        breached = audit_many(db, demo, logs, filters, options, thresholds, worker_count, scheduler, as_json)
        raise typer.Exit(BREACHED if breached else 0)
    replayer = Replayer(session, store.prices())
    if unknown := [block for block in wrong or () if not 0 <= block < len(thread.blocks)]:
        raise CtxlabError(f"There is no block {unknown[0]}. Ids run from 0 to {len(thread.blocks) - 1}.")
    found = auditing.audit(
        replayer, thread.id, usable_window=usable, wrong=wrong or (), evaluated_at=evaluated
    )
    totals = replayer.baseline.totals
    breaches = list(thresholds.breaches(found, totals))
    tell_caveats(replayer)
    if as_json:
        print_json(
            {
                "session": session.id,
                "thread": thread.id,
                "estimated": session.estimated,
                "cost_usd": totals.cost_usd,
                "cost_is_partial": totals.cost_is_partial,
                "price_notes": replayer.baseline.price_notes,
                "peak_prompt_tokens": totals.peak_prompt_tokens,
                "usable_window": found.usable_window,
                "findings": [_finding_json(finding) for finding in found.findings],
                "minor": [_finding_json(finding) for finding in found.minor],
                "cache_rewrites": found.cache_rewrites,
                "checklist": found.checklist,
                "gaps": found.gaps,
                "unchecked": found.unchecked,
                "breaches": breaches,
            }
        )
    else:
        if len(session.threads) > 1:
            cost = money(totals.cost_usd, totals.cost_is_partial)
            say(f"The whole session cost {cost}. This is thread {thread.id}.")
        _print(found)
    exit_if_breached(breaches)


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",")]


def _finding_json(finding: "Finding") -> dict[str, Any]:
    fix = _fix_json(finding.fix) if finding.fix else None
    return vars(finding) | {"fix": fix, "tried": list(map(_fix_json, finding.tried))}


def _fix_json(fix: "Fix") -> dict[str, Any]:
    from ctxlab.assembler.policy_files import policy_data
    from ctxlab.explain.proxy_command import set_arguments

    policy = policy_data(fix.policy)
    return vars(fix) | {"policy": policy, "arguments": set_arguments(policy)}


def _print(found: "Audit") -> None:
    from ctxlab.assembler.policy_files import policy_data
    from ctxlab.explain.verdicts import ASSUMPTION

    say_wrapped(found.bill)
    for rank, finding in enumerate(found.lossless_first, 1):
        cost, tokens = finding.cost_usd, size(finding.tokens)
        stake = f"{tokens} tokens at stake" if cost is None else f"{money(cost)} {finding.stake}"
        say(f"\n{rank}. {finding.title} ({finding.rule}, turn {finding.turn:,}): {stake}")
        say_wrapped(f"{finding.message} {finding.advice}", INDENT)
        if fix := finding.fix:
            say_fix(fix, policy_data(fix.policy))
    if found.unchecked:
        say()
        say_wrapped(found.not_checked)
    say("" if found.findings or found.unchecked else "\nNo findings.\n")
    if found.cache_rewrites:
        _print_rewrites(found.cache_rewrites)
    columns = ["Practice", "Status", "Evidence"]
    rows = [(practice.id, STATUS[practice.status], practice.evidence) for practice in found.checklist]
    print_table(columns, rows, words=columns)
    say(f"\nThe usable window is set to {size(found.usable_window)}. {ASSUMPTION}")


def _print_rewrites(rewrites: Sequence["CacheRewrite"]) -> None:
    from ctxlab.audit.rewrites import by_cause

    totals = by_cause(rewrites)
    rows = [(total.cause, f"{total.turns:,}", size(total.tokens), money(total.cost_usd)) for total in totals]
    print_table(["Cache rewrites", "Turns", "Tokens", "Cost"], rows, words=["Cache rewrites"])
    say("")
    for total in totals:
        say_wrapped(f"{total.cause.capitalize()}: {total.advice}", hanging=INDENT)
    seen = [rewrite for rewrite in rewrites if rewrite.difference]
    if (largest := max(seen, key=lambda rewrite: rewrite.tokens, default=None)) and largest.difference:
        say(f"\nThe first difference on turn {largest.turn:,}, in block {largest.difference.block}:")
        for name, text in (("was", largest.difference.before), ("now", largest.difference.after)):
            say(f"   {name} {json.dumps(text, ensure_ascii=False) if text else '(absent)'}")
    say("")
