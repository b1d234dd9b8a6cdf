"""`ctxlab compare`: sets groups of stored sessions side by side."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from ctxlab.cli.filters import NO_SESSIONS, with_filters
from ctxlab.cli.options import (
    Db,
    Demo,
    Json,
    Scheduler,
    Workers,
    demo_store,
    existing_store,
    exit_if_breached,
    option,
    tell_about_store,
)
from ctxlab.cli.overview import run_audits
from ctxlab.cli.terminal import print_json, print_table, progress_bar, say, tell
from ctxlab.errors import CtxlabError
from ctxlab.filters import Filters
from ctxlab.paths import experiment_logs
from ctxlab.text import parse_share

if TYPE_CHECKING:
    from ctxlab.compare.groups import Grouping
    from ctxlab.compare.results import Comparison
    from ctxlab.store import Store


@with_filters
def compare(
    key: Annotated[str, option("--by", "KEY", "The label to group by, or agent, model or project.")],
    baseline: Annotated[
        str | None,
        option("--baseline", "VALUE", "The group to compare with. Default: control, or the oldest."),
    ] = None,
    max_increase: Annotated[
        str | None, option("--max-increase", "SHARE", "Fail if cost per session rose by more: 0.1 or 10%.")
    ] = None,
    *,
    filters: Filters,
    worker_count: Workers = None,
    scheduler: Scheduler = None,
    demo: Demo = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Compare groups of sessions, to tell whether a change worked. Exits with 3 past --max-increase."""
    from ctxlab.compare import gate
    from ctxlab.compare.groups import grouped
    from ctxlab.store.queries import summaries

    limit = None if max_increase is None else _limit(max_increase)
    store = demo_store(experiment_logs()) if demo else existing_store(db)
    tell_about_store(store)
    stored = summaries(store, store.prices())
    if not (sessions := filters.apply(stored)):
        raise CtxlabError(filters.why_none_pass(stored) if stored else NO_SESSIONS)
    grouping = grouped(sessions, key, baseline)
    found = compared(store, grouping, worker_count, scheduler)
    breaches = [] if limit is None else list(gate.breaches(found, limit))
    price_notes = list(dict.fromkeys(note for session in grouping.sessions for note in session.price_notes))
    for note in (*found.notes, *(note.text for note in price_notes)):
        tell(note)
    if as_json:
        print_json(asdict(found) | {"price_notes": price_notes, "breaches": breaches})
    else:
        print_comparison(found)
    exit_if_breached(breaches)
    if limit is not None and gate.may_exceed(found, limit):
        tell("Passed --max-increase on the estimate. These sessions do not rule out a larger increase.")


def compared(
    store: "Store", grouping: "Grouping", worker_count: int | None = None, scheduler: str | None = None
) -> "Comparison":
    """Audits the groups' sessions for their re-reads, and compares the groups."""
    from ctxlab.audit.library import LibraryAudit
    from ctxlab.audit.results import AuditOptions
    from ctxlab.compare import comparison
    from ctxlab.compare.predictions import Predictor

    prices = store.prices()
    audits = LibraryAudit(store, grouping.sessions, prices, AuditOptions())
    run_audits(audits, grouping.sessions, worker_count, scheduler)
    with progress_bar("Predicting") as progress:
        return comparison.compare(
            grouping, audits.rereads(grouping.sessions), Predictor(store, prices, progress)
        )


def _limit(text: str) -> float:
    if not -1 < (share := parse_share(text)) < math.inf:
        raise CtxlabError(f"--max-increase {text}: give a share, such as 0.1 or 10%.")
    if share >= 1 and "%" not in text:
        tell(f"--max-increase {text} allows a rise of {share:,.0%}. If you meant {text}%, write that.")
    return share


def print_comparison(comparison: "Comparison") -> None:
    from ctxlab.compare import wording

    baseline, *others = comparison.groups
    for group in others:
        say(f"{comparison.by}={group.label} ({wording.sizes(group)})")
        say(f"against the baseline {comparison.by}={baseline.label} ({wording.sizes(baseline)})\n")
        say("\n".join([wording.verdict(group), *wording.details(group), ""]))
        rows = wording.table(comparison, group)
        names = {"Measure": "", "Baseline": baseline.label, "Group": group.label}
        print_table([names.get(name, name) for name in rows[0]], (list(row.values()) for row in rows), [""])
        say()
    say(wording.design(comparison))
    say(wording.BASIS)
