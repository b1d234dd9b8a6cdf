"""Options that commands share, and what they stand for."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctxlab.cli.terminal import progress_bar, tell, tell_some
from ctxlab.errors import CtxlabError
from ctxlab.paths import default_database, expanded, experiment_logs, sample_logs
from ctxlab.text import counted

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ctxlab.assembler.policy import Policy
    from ctxlab.audit.thresholds import Breach
    from ctxlab.formats.report import Report
    from ctxlab.importer import Imported
    from ctxlab.model import Session, Thread
    from ctxlab.replay import Replayer
    from ctxlab.replay.results import Outcome
    from ctxlab.store import Store
    from ctxlab.store.summaries import StoredSummary


def option(name: str, metavar: str | None, help: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, **limits)


Db = Annotated[Path | None, option("--db", "FILE", "The database. Default: CTXLAB_DB, or your data folder.")]
Json = Annotated[bool, option("--json", None, "Print one JSON value.")]
Demo = Annotated[bool, option("--demo", None, "Use the scripted samples, and not your own sessions.")]
PresetOrFile = Annotated[str, option("--policy", "PRESET_OR_FILE", "The policy. See `ctxlab presets`.")]
Settings = Annotated[list[str] | None, option("--set", "KEY.PATH=VALUE", "Set a policy key. Repeatable.")]
ThreadId = Annotated[str | None, option("--thread", "ID", "The thread, by id. Default: the main thread.")]
Labels = Annotated[list[str] | None, option("--label", "KEY=VALUE", "Label the sessions. Repeatable.")]
Workers = Annotated[int | None, option("--workers", "N", "Processes. Default: one a core.", min=1, max=512)]
Scheduler = Annotated[
    str | None, option("--scheduler", "ADDRESS", "Run on this Dask cluster, which is sent the sessions.")
]
Log = Annotated[
    str, typer.Argument(metavar="LOG", help="A stored session's id, the start of one, or a path.")
]
UsableWindow = Annotated[
    str | None,
    option("--usable-window", "TOKENS", "The longest prompt that the model handles well. Default: 100k."),
]
BREACHED = 3
"""The exit code when a limit is exceeded. 1 is an error, and 2 a wrong command line."""
OPTIONAL_WAIT_SECONDS = 0.9


def parse_token_option(name: str, given: str | None) -> int | None:
    """Reads an option's token count, such as 150k."""
    from ctxlab.assembler.strategy import parse_tokens

    try:
        return None if given is None else parse_tokens(given)
    except ValueError as error:
        raise CtxlabError(f"{name} {given}: {error}.") from error


def open_store(db: Path | None) -> "Store":
    """Opens the user's database for a command that writes, creating it if need be."""
    from ctxlab.store import Store

    return Store(database_path(db), on_wait=tell)


def existing_store(db: Path | None) -> "Store":
    """Opens the database without creating it. A missing one is an error if --db names it, or else empty."""
    from ctxlab.store import Store

    if database_path(db).exists():
        return open_store(db)
    if db:
        raise CtxlabError(f"There is no database at {database_path(db)}. `ctxlab import` creates one.")
    return Store()


def demo_store(logs: Sequence[Path]) -> "Store":
    """Reads samples into memory, so that they never meet the user's own sessions."""
    from ctxlab.importer import import_logs
    from ctxlab.store import Store

    tell("These samples are scripted: no model ran, and nobody paid their bills.")
    import_logs(store := Store(), logs)
    return store


def store_for(db: Path | None, *logs: str, saves: bool = False) -> "Store":
    """Opens the database for a command on `logs`. Paths and samples do not need it.

    A command that `saves` its work on paths, in order to resume it, creates the database if it can.
    """
    is_needed = not logs or not all(is_path(log) or log.startswith("sample-") for log in logs)
    return existing_store(db) if is_needed else optional_store(db, saves and any(map(is_path, logs)))


def optional_store(db: Path | None, creates: bool = False) -> "Store":
    """Opens the database if it is there and free, and else an empty one in memory."""
    from ctxlab.store import Store

    if not (creates or database_path(db).exists()):
        return Store()
    try:
        store = Store(database_path(db), on_wait=tell, max_wait=OPTIONAL_WAIT_SECONDS)
    except CtxlabError as error:
        tell(f"Going on without the database, and so without any prices of your own. {error}")
        return Store()
    store.database.max_wait = None
    return store


def database_path(db: Path | None) -> Path:
    return expanded(db) if db else default_database()


def is_path(log: str) -> bool:
    """Whether a file or folder of this name exists."""
    return os.path.exists(expanded(log))  # noqa: PTH110 (`Path.exists` may raise)


def run_import(
    store: "Store",
    paths: Sequence[Path],
    processes: "bool | Executor" = True,
    labels: Mapping[str, str] | None = None,
    model: str = "",
) -> "Imported":
    from ctxlab.importer import import_logs

    with stoppable(store, "Importing") as progress:
        imported = import_logs(store, paths, progress, processes, labels=labels, model=model)
    tell_problems(imported.report)
    return imported


@contextmanager
def stoppable(store: "Store", label: str) -> Iterator[Callable[[float], object]]:
    """Shows the progress of an import or rebuild, and says what Ctrl+C leaves."""
    try:
        with progress_bar(label) as progress:
            yield progress
    except KeyboardInterrupt:
        if store.database.path:
            tell("Stopped. Nothing stored was lost, and the same command goes on from here.")
        raise


def tell_about_store(store: "Store") -> None:
    """Warns of what makes the store's totals wrong: outdated sessions, and runs that are stored twice."""
    from ctxlab.store.duplicates import runs_stored_twice

    _tell_if_outdated(store)
    if runs := runs_stored_twice(store):
        tell(
            f"Counted twice: {counted(len(runs), 'run')} stored from two kinds of log, such as "
            f"{' and '.join(runs[0])}. Import only one kind, and `ctxlab delete` the other's sessions."
        )


def _tell_if_outdated(store: "Store", session_id: str | None = None) -> None:
    """Suggests a rebuild if it would improve this session or, without one, any."""
    from ctxlab.importer import outdated

    ids = outdated(store)
    if ids and (session_id is None or session_id in ids):
        which = "this session" if session_id else counted(len(ids), "stored session")
        tell(f"An earlier version read {which}. `ctxlab rebuild` would improve the figures.")


def tell_problems(report: "Report") -> None:
    skipped = [f"Skipped {problem.path}: {problem.reason}" for problem in report.problems]
    tell_some(skipped, "`ctxlab import --json`")
    if report.unknown_records:
        kinds = ", ".join(f"{name} ({count:,})" for name, count in report.unknown_records.most_common(10))
        tell(f"Passed over {counted(report.unknown_records.total(), 'record')} of unknown types: {kinds}")


def open_log(db: Path | None, log: str, thread_id: str | None = None) -> "tuple[Store, Session, Thread]":
    """Finds a log's session and thread, opening the database only if that needs it."""
    session = find_session(store := store_for(db, log), log)
    return store, session, find_thread(session, thread_id)


def replay_stored(
    store: "Store", session: "Session", policy: "Policy"
) -> "tuple[Replayer, Outcome, list[StoredSummary]]":
    """Replays with the store's prices, vectors and summaries. Also returns the summaries that it used."""
    from ctxlab.live.summaries import replay_with
    from ctxlab.store.summaries import written_summaries
    from ctxlab.store.vectors import stored_replayer

    replayer = stored_replayer(store, session)
    return replayer, *replay_with(replayer, policy, written_summaries(store, session.id))


def exit_if_breached(breaches: "Sequence[Breach]") -> None:
    for breach in breaches:
        tell(f"Failed --{breach.threshold}: {breach.message}")
    if breaches:
        raise typer.Exit(BREACHED)


def tell_caveats(replayer: "Replayer") -> None:
    """Says what the log leaves uncertain, and which of its prices are assumed or missing."""
    from ctxlab.explain.verdicts import caveats

    notes = (note.text for note in replayer.baseline.price_notes)
    for sentence in (*caveats(replayer.session, replayer.prices), *notes):
        tell(sentence)


def find_session(store: "Store", log: str) -> "Session":
    """Returns the session that an id, a path or a sample's name stands for. A path is not stored."""
    from ctxlab.importer import import_logs
    from ctxlab.store import Store

    if not expanded(log).is_file() and (session_id := store.resolve(log)):
        _tell_if_outdated(store, session_id)
        return store.load(session_id)
    in_memory = Store()
    if is_path(log):
        ids = run_import(in_memory, [Path(log)]).session_ids
        if len(ids) == 1:
            return in_memory.load(ids[0])
        advice = " Import it, then name one by its id." if ids else ""
        raise CtxlabError(f"{log} holds {counted(len(ids), 'session')}.{advice}")
    for samples in (sample_logs(), experiment_logs()) if log.startswith("sample-") else ():
        import_logs(in_memory, samples)
        if sample := in_memory.resolve(log):
            return in_memory.load(sample)
    advice = "`ctxlab sessions` lists the ids."
    if log.isalpha() and f"sample-{log}" in import_logs(in_memory, sample_logs()).session_ids:
        advice = f"Did you mean sample-{log}?"
    raise CtxlabError(f"{log} is neither a file nor a stored session. {advice}")


def find_thread(session: "Session", thread_id: str | None) -> "Thread":
    """Returns the thread with this id or start of one, or the main thread if none is named."""
    if thread_id is None:
        return session.main
    matches = [thread for thread in session.agents if thread.id.startswith(thread_id)]
    matches = [thread for thread in matches if thread.id == thread_id] or matches
    if len(matches) != 1:
        known = ", ".join(thread.id for thread in session.agents)
        raise CtxlabError(f"{thread_id} does not name one thread. This session has: {known}.")
    return matches[0]
