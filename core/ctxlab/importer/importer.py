"""Imports, refreshes and rebuilds sessions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ctxlab.formats.registry import readers
from ctxlab.formats.report import Report
from ctxlab.importer.files import NO_CALL, LogFile, find_files, printable, with_wals
from ctxlab.importer.fragments import LOADED_TOGETHER, final_id
from ctxlab.importer.misread import may_be_misread, misread_files
from ctxlab.importer.tracking import FileTracker, Progress

if TYPE_CHECKING:  # worker processes import this package, and have no use for DuckDB
    from ctxlab.store.store import Store


@dataclass
class Imported:
    session_ids: list[str] = field(default_factory=list)
    """Every session that the files hold, stored now or before."""
    changed: list[str] = field(default_factory=list)
    report: Report = field(default_factory=Report)
    labelled_before: set[str] = field(default_factory=set)
    """The sessions that kept an earlier value in place of one of the import's labels."""


def import_logs(
    store: "Store",
    logs: Iterable[Path | LogFile],
    progress: Progress = lambda _: None,
    processes: bool | Executor = False,
    on_first: Callable[[], object] = lambda: None,
    labels: Mapping[str, str] | None = None,
    model: str = "",
) -> Imported:
    """Imports files, folders and uploads, newest first. `progress` gets the share of the bytes that is done.

    A large import calls `on_first` once its first sessions are stored. With `processes`, it runs in worker
    processes: new ones, or those of a `head_start`. Threads can share only the tokenising.

    `model` is assumed for the calls that name none. A session is stored together with that and its `labels`,
    so that it has them even if the import is interrupted.
    """
    files, logs, changed = FileTracker(store), list(logs), []
    on_disk = find_files((log for log in logs if isinstance(log, Path)), files.report)
    uploads = with_wals([log for log in logs if isinstance(log, LogFile)])
    if unread := list(files.unread([*on_disk, *uploads])):
        from ctxlab.importer.batches import read_files  # loads the pool of workers

        with store.database.exclusive():
            changed = read_files(store, files, unread, progress, processes, on_first, labels, model)
    progress(1.0)
    unbuilt, report = store.unbuilt(), files.report
    files.seen.sort(key=lambda file: files.met[file.path])
    for file in files.seen:
        report.problems += file.problems
        if file.session_ids and unbuilt.issuperset(file.session_ids):
            report.skip(file.path, NO_CALL)
    held = (final_id(key, files.wholes) for file in files.seen for key in file.session_ids)
    ids = dict.fromkeys(session_id for session_id in held if session_id not in unbuilt)
    if not ids and not report.problems:
        for folder in (log for log in logs if isinstance(log, Path)):
            report.skip(printable(folder), "no log was found in it")
    report.problems = list(dict.fromkeys(report.problems))
    imported = Imported(list(ids), [key for key in dict.fromkeys(changed) if key not in files.wholes], report)
    if model:  # the sessions that did not change get these two as well
        from ctxlab.importer.assuming import assume_model

        imported.changed = list(dict.fromkeys([*imported.changed, *assume_model(store, ids, model)]))
    if labels:
        from ctxlab.store.labels import add_labels

        imported.labelled_before = add_labels(store, ids, labels)
    return imported


def refresh(store: "Store", session_id: str) -> list[str]:
    """Imports what a stored session's log files have gained, and returns the ids of what changed.

    A session that has been deleted stays deleted, even if the deletion comes while the files are looked at.
    """
    files, paths = FileTracker(store), store.source_paths(session_id)
    if not (unread := list(files.unread(find_files(paths, files.report)))):
        return []
    from ctxlab.importer.batches import read_files

    with store.database.exclusive():
        is_still_stored = store.source_paths(session_id) == paths
        return read_files(store, files, unread, lambda _: None, False) if is_still_stored else []


def outdated(store: "Store") -> list[str]:
    """Returns the ids of the sessions that an older reader built, which `rebuild` would improve."""
    known, unbuilt = readers(), store.unbuilt()
    return [
        session_id
        for session_id, (name, version) in store.read_by().items()
        if name in known and version < known[name].version and session_id not in unbuilt
    ]


def rebuild(
    store: "Store", everything: bool = False, progress: Progress = lambda _: None, processes: bool = False
) -> Imported:
    """Builds sessions again from the stored sources: those that a newer reader would read, or all."""
    from ctxlab.importer.batches import read_files, read_stored

    files, changed = FileTracker(store), []
    with store.database.exclusive():
        if misread := list(_misread(store, files)):
            changed += read_files(store, files, misread, lambda _: None, processes)
            files.report.problems += [problem for file in files.seen for problem in file.problems]
        due = [
            session_id
            for session_id, (name, version) in store.read_by().items()
            if name in readers() and (everything or version != readers()[name].version)
        ]
        changed += read_stored(store, due, files.report, progress, processes)
        if misread or due:
            store.database.vacuum()  # the sources that were replaced may have held credentials
    ids = sorted(set(changed) & store.read_by().keys())
    return Imported(ids, ids, files.report)


def _misread(store: "Store", files: FileTracker) -> Iterator[LogFile]:
    """Yields the logs that an earlier release gave to the wrong reader."""
    suspects = [session_id for session_id, read_by in store.read_by().items() if may_be_misread(*read_by)]
    for start in range(0, len(suspects), LOADED_TOGETHER):
        for kept in store.sources_of(suspects[start : start + LOADED_TOGETHER]).values():
            yield from misread_files(kept)
    # Of an Inspect archive only the messages were stored, so its usage has to come from the file itself.
    for seen in files.before.values():
        if seen.path.endswith(".eval") and not set(seen.session_ids).isdisjoint(suspects):
            yield from find_files([Path(seen.path)], files.report)
