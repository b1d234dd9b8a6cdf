"""Finds what has changed since the last import, and has only that read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ctxlab.formats.registry import readers
from ctxlab.formats.report import Report
from ctxlab.formats.source import fingerprint
from ctxlab.importer.files import NO_CALL, LogFile, find_files, printable, with_wals

if TYPE_CHECKING:  # worker processes import this package, and have no use for DuckDB
    from ctxlab.store.store import SeenFile, Store

Progress = Callable[[float], object]


@dataclass
class Imported:
    session_ids: list[str] = field(default_factory=list)
    """Every session that the files hold, stored now or before."""
    changed: list[str] = field(default_factory=list)
    report: Report = field(default_factory=Report)


class Files:
    """The files of one import, and what each has given: now, or when it was last read."""

    def __init__(self, store: "Store") -> None:
        self.before = store.seen_files()
        self.seen: list[SeenFile] = []
        self.report = Report()
        self._met: set[str] = set()
        self._versions = fingerprint([(name, reader.version) for name, reader in readers().items()])[:8]

    def stamp(self, file: LogFile) -> str:
        """Changes with the file, and with anything else that bears on what reading it gives."""
        return file.stamp and f"{file.stamp}:{self._versions}:{file.is_expected:d}"

    def unread(self, files: Iterable[LogFile]) -> Iterator[LogFile]:
        for file in files:
            if file.stamp and file.name in self._met:
                continue
            self._met.add(file.name)
            seen = self.before.get(file.name)
            if file.stamp and seen and seen.stamp == self.stamp(file):
                self.seen.append(seen)
                yield from self.unread_companions(file, seen.reader, seen.session_ids)
            else:
                yield file

    def unread_companions(self, file: LogFile, reader: str, session_ids: Iterable[str]) -> Iterator[LogFile]:
        if not (file.brings_companions and isinstance(file.content, Path)):
            return
        try:
            paths = [path for it in session_ids for path in readers()[reader].companions(file.content, it)]
        except OSError as error:
            self.report.skip(printable(error.filename or file.name), error.strerror)
        else:
            yield from self.unread(find_files(paths, self.report))


def import_logs(
    store: "Store",
    logs: Iterable[Path | LogFile],
    progress: Progress = lambda _: None,
    processes: bool = False,
) -> Imported:
    """Imports files, folders and uploads. `progress` gets the share of the bytes that is done.

    With `processes`, a large import starts worker processes, each of which imports `__main__` anew.
    """
    files, logs, changed = Files(store), list(logs), []
    on_disk = find_files((log for log in logs if isinstance(log, Path)), files.report)
    uploads = with_wals([log for log in logs if isinstance(log, LogFile)])
    if unread := list(files.unread([*on_disk, *uploads])):
        from ctxlab.importer.batches import read_files  # loads the tokenizer, NumPy and Arrow

        with store.database.exclusive():
            changed = read_files(store, files, unread, progress, processes)
    progress(1.0)
    unbuilt, report = store.unbuilt(), files.report
    for file in files.seen:
        report.problems += file.problems
        if file.session_ids and unbuilt.issuperset(file.session_ids):
            report.skip(file.path, NO_CALL)
    ids = dict.fromkeys(it for file in files.seen for it in file.session_ids if it not in unbuilt)
    if not ids and not report.problems:
        for folder in (log for log in logs if isinstance(log, Path)):
            report.skip(printable(folder), "no log was found in it")
    report.problems = list(dict.fromkeys(report.problems))
    return Imported(list(ids), list(dict.fromkeys(changed)), report)


def rebuild(
    store: "Store", everything: bool = False, progress: Progress = lambda _: None, processes: bool = False
) -> Imported:
    """Builds sessions again from the stored sources: those that a newer reader would read, or all."""
    from ctxlab.importer.batches import read_stored

    report = Report()
    with store.database.exclusive():
        due = [
            session_id
            for session_id, (name, version) in store.read_by().items()
            if name in readers() and (everything or version != readers()[name].version)
        ]
        changed = read_stored(store, due, report, progress, processes)
    return Imported(changed, changed, report)
