"""Finds the policy to ship, or sweeps one or two settings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxlab.cli.filters import with_filters
from ctxlab.cli.options import (
    Db,
    Demo,
    Json,
    Scheduler,
    Workers,
    demo_store,
    find_session,
    parse_token_option,
    run_import,
    store_for,
)
from ctxlab.cli.terminal import progress_bar, tell
from ctxlab.errors import CtxlabError
from ctxlab.filters import Filters
from ctxlab.paths import sample_logs
from ctxlab.text import counted, parse_share

if TYPE_CHECKING:
    from ctxlab.model import Session
    from ctxlab.store import Store
    from ctxlab.tune.cohort import Cohort
    from ctxlab.tune.results import SearchResult

INTERRUPTED = 130
TURNS_PER_SECOND = 10_000
"""Roughly how many turns one core replays in a search."""
WORD = re.compile(rb'[^\d\s{}:,"=]+')


@with_filters
def tune(
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LOG]...", help="Stored sessions, files or folders. Default: all stored."),
    ] = None,
    max_miss_rate: Annotated[
        str,
        typer.Option(
            metavar="R", help="The share of needs, and of edited lines, that may be missed: 0.02 or 2%."
        ),
    ] = "2%",
    max_peak: Annotated[
        str | None, typer.Option(metavar="TOKENS", help="The largest window allowed.")
    ] = None,
    target: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="What will run it: ctxlab, anthropic, claude-code, codex or langchain."
        ),
    ] = "ctxlab",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the target's settings here.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="Policies to try.")] = 200,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32, metavar="N", help="The same seed, the same result.")
    ] = 0,
    swept: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep", metavar="KEY.PATH=A,B,...", help="Try these values and do not search. Up to twice."
        ),
    ] = None,
    preset_or_file: Annotated[
        str | None, typer.Option("--policy", metavar="PRESET_OR_FILE", help="The policy that a sweep varies.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change one key of that policy."),
    ] = None,
    worker_count: Workers = None,
    scheduler: Scheduler = None,
    *,
    filters: Filters,
    demo: Demo = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Search for the cheapest policy within your limits, and export it."""
    from ctxlab.assembler.policy_files import AS_LOGGED, load_policy, policy_data
    from ctxlab.cli.tune_output import print_search, print_sweep
    from ctxlab.tune.axes import Axis
    from ctxlab.tune.cohort import Cohort
    from ctxlab.tune.figures import Limits
    from ctxlab.tune.results import SearchPlan
    from ctxlab.tune.scorer import Scorer
    from ctxlab.tune.search import searched
    from ctxlab.tune.sweep import grid, sweep
    from ctxlab.tune.targets import target_named
    from ctxlab.workers import workers

    limits = Limits(_share(max_miss_rate), parse_token_option("--max-peak", max_peak) or None)
    plan = SearchPlan(target_named(target), limits, trials, seed)
    axes = [Axis.parse(text) for text in swept or ()]
    base = policy_data(load_policy(preset_or_file or AS_LOGGED, settings or ()))
    if axes:
        grid(base, axes)  # a wrong key should not have to wait for the sessions to load
    elif preset_or_file or settings:
        raise CtxlabError("--policy and --set give the policy that --sweep varies. A search takes neither.")
    if out and axes:
        raise CtxlabError("A sweep recommends nothing, so it has nothing for --out. Use --json to keep it.")
    if out and (out.expanduser().is_dir() or not out.expanduser().parent.is_dir()):
        raise CtxlabError(f"Cannot write {out}: name a file in a folder that exists.")
    if demo and logs:
        raise CtxlabError("--demo tunes on all the samples. Leave out either it or the logs.")
    store = demo_store(sample_logs()) if demo else store_for(db, *(logs or ()), saves=True)
    cohort = Cohort.of(_sessions(store, logs or [], filters), store.prices())
    if not axes:
        _tell_duration(trials, cohort)
    try:
        with (
            workers(worker_count, scheduler) as executor,
            progress_bar("Tuning") as progress,
            Scorer(cohort, executor, store, progress) as scorer,
        ):
            if axes:
                swept_grid = sweep(scorer, base, axes)
            else:
                result = searched(scorer, plan)
    except KeyboardInterrupt:
        tell("Stopped. The same command goes on from what was saved.")
        raise typer.Exit(INTERRUPTED) from None
    if axes:
        for note in (*cohort.notes, *swept_grid.notes):
            tell(note)
        print_sweep(swept_grid, cohort, as_json)
        return
    print_search(result, str(out.expanduser()) if out else "", as_json)
    if out:
        _write(result, out.expanduser())


def _tell_duration(trials: int, cohort: "Cohort") -> None:
    turns = sum(session.turns for session in cohort.sessions)
    if minutes := round(trials * turns / TURNS_PER_SECOND / 60):
        tell(
            f"Trying up to {trials:,} policies on {turns:,} turns: about {counted(minutes, 'minute')} of "
            "work for one idle core. --trials and --sample shorten it, and the `recommended` preset needs "
            "no tuning."
        )


def _share(text: str) -> float:
    if not 0 <= (share := parse_share(text)) <= 1:
        raise CtxlabError(f"--max-miss-rate {text}: give a share between 0 and 1, such as 0.02 or 2%.")
    return share


def _sessions(store: "Store", logs: Sequence[str], filters: Filters) -> Iterator["Session"]:
    """Yields the sessions to tune on.

    Paths are read together, so that a call that two of them hold counts once. They are not stored.
    """
    from ctxlab.store import Store
    from ctxlab.store.selecting import session_facts

    if not logs and not store.read_by():
        raise CtxlabError("No session is stored. Import some, name a file or folder, or try --demo.")
    paths = [log for log in logs if Path(log).expanduser().is_file()]
    paths += [log for log in logs if Path(log).expanduser().is_dir() and not store.resolve(log)]
    if filters and len(paths) < len(logs):
        raise CtxlabError("Give either sessions' ids or filters, not both.")
    yield from (find_session(store, log) for log in logs if log not in paths)
    if paths or not logs:
        if paths:
            run_import(store := Store(), list(map(Path, paths)))
        stored = session_facts(store)
        if not (chosen := filters.apply(stored)) and filters:
            raise CtxlabError(filters.why_none_pass(stored))
        yield from (store.load(session.id) for session in chosen)


def _write(result: "SearchResult", out: Path) -> None:
    from ctxlab.assembler.policy import Policy
    from ctxlab.tune.targets import CTXLAB

    target, text = result.plan.target, result.export()
    if result.status == "limits unmet":
        raise CtxlabError(f"{out} was not written: no policy meets the limits.")
    if text is None and target is not CTXLAB:
        tell(f"{out} was not written: keep your settings as they are.")
        return
    if text and target.shares_file and _holds_more(out, text):
        raise CtxlabError(f"{out} was not written: it holds other settings. Add these to it:\n{text.strip()}")
    out.write_text(text or target.export(Policy()), encoding="utf-8")
    tell(f"Wrote {out}. {target.advice if text else 'It is the as-logged policy, which changes nothing.'}")


def _holds_more(file: Path, export: str) -> bool:
    """Whether the file has any word that the export lacks. An earlier export has none."""
    held = file.read_bytes() if file.is_file() else b""
    return not set(WORD.findall(held)) <= set(WORD.findall(export.encode()))
