"""Tracks which files an import has met, so that it reads only those that have changed."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxlab.formats.registry import readers
from ctxlab.formats.report import Report
from ctxlab.importer.files import LogFile, find_files, printable
from ctxlab.json_text import fingerprint

if TYPE_CHECKING:  # worker processes import this package, and have no use for DuckDB
    from ctxlab.store.store import SeenFile, Store

Progress = Callable[[float], object]
"""Is told the share of the work that is done."""


class FileTracker:
    """The files of one import, and what each has given: now, or when it was last read."""

    def __init__(self, store: "Store") -> None:
        self.before = store.seen_files()
        self.seen: list[SeenFile] = []
        self.report = Report()
        self.wholes: dict[str, str] = {}
        """For each session that proved to be a fragment, the session that holds it."""
        self.met: dict[str, int] = {}
        """Each file's place in the order in which they were found."""
        self._versions = fingerprint([(name, reader.version) for name, reader in readers().items()])[:8]

    def stamp(self, file: LogFile) -> str:
        """Changes with the file, and with anything else that bears on what reading it gives."""
        return file.stamp and f"{file.stamp}:{self._versions}:{file.is_expected:d}"

    def unread(self, files: Iterable[LogFile]) -> Iterator[LogFile]:
        """Yields the files that are new or have changed, once each, and notes the others as seen."""
        for file in files:
            if file.stamp and file.name in self.met:
                continue
            self.met.setdefault(file.name, len(self.met))
            seen = self.before.get(file.name)
            if file.stamp and seen and seen.stamp == self.stamp(file):
                self.seen.append(seen)
                yield from self.unread_companions(file, seen.reader, seen.session_ids)
            else:
                yield file

    def unread_companions(self, file: LogFile, reader: str, session_ids: Iterable[str]) -> Iterator[LogFile]:
        """Likewise, of the sub-agents' files that belong with a file that was named by itself."""
        if not (file.brings_companions and isinstance(file.content, Path)):
            return
        try:
            paths = [path for key in session_ids for path in readers()[reader].companions(file.content, key)]
        except OSError as error:
            self.report.skip(printable(error.filename or file.name), error.strerror)
        else:
            yield from self.unread(find_files(paths, self.report))
