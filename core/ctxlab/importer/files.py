"""Finds log files, and opens what is inside gzip, Zstandard and zip archives."""

import copy
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast

from ctxlab.formats.compression import COMPRESSED, decompressed
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.sqlite import WAL_SUFFIX, ReadWal, wal_bytes, wal_of
from ctxlab.importer.binary import ZIP
from ctxlab.paths import expanded

LOG_SUFFIXES = (
    *(".jsonl", ".ndjson", ".json", ".traj", ".har", ".yaml", ".yml", ".eval"),
    *(".db", ".sqlite", ".sqlite3", ".pb", ".binpb", ".parquet", ".gz", ".zst", ".zstd", ".zip"),
    # These are not read, but may hold logs, so the user is told.
    *(".vscdb", ".tar", ".tgz", ".xz", ".bz2", ".7z"),
)
NOT_LOGS = re.compile(
    r"\.(meta|runtime|worktree|pr)\.json$|\.ledger\.jsonl$|-(wal|shm)$|(^|/)(tool-results/|\._)"
    r"|(^|/)((sessions-index|tracking|meta|extract-cursor)\.json|workspace\.yaml|session\.db|\.DS_Store)$"
)
"""Side files of agents and operating systems. Nothing is said if they hold no log."""
SKIPPED_FOLDERS = {".ctxlab", ".git", "node_modules", "site-packages", "tool-results", "__MACOSX"}
MAX_UNPACKED_BYTES = 4 << 30
PACKED_SUFFIXES = (".gz", ".zst", ".zstd", ".zip", ".eval")
USUAL_EXPANSION, MAX_EXPANSION = 5, 200
"""Logs compress about fivefold, and captures that repeat their history up to a hundredfold."""
ALWAYS_UNPACKED_BYTES = 64 << 20
NO_CALL = "holds no model call"
ZIP_ZSTANDARD = 93
"""The compression method of newer Inspect logs, which `zipfile` knows only from Python 3.14."""
INSPECT_HEADERS = {"header.json", "_journal/start.json"}


class FilePart(NamedTuple):
    """A file, or one of the files packed in it."""

    name: str
    is_expected: bool
    open: Callable[[], io.BufferedReader]
    read_wal: ReadWal


@dataclass(frozen=True)
class LogFile:
    name: str
    content: Path | bytes
    size: int
    stamp: str = ""
    """Changes when the file does. Empty for an upload."""
    is_expected: bool = True
    """False for a file that merely lies in a chosen folder: if it is no log, nothing need be said."""
    brings_companions: bool = False
    """A file that was named by itself brings its sub-agents' files. A folder is taken as it is."""
    wal: bytes = b""
    """The write-ahead log that was uploaded with a SQLite database."""
    modified: float = 0
    """In seconds since 1970. Zero for an upload."""

    @classmethod
    def at(cls, path: Path, is_expected: bool = True, brings_companions: bool = False) -> "LogFile":
        status = path.stat()
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        with suppress(OSError):  # a SQLite database in use changes only in this file
            wal = wal_of(path).stat()
            stamp += f":{wal.st_size}:{wal.st_mtime_ns}"
        name = printable(path.resolve())
        return cls(name, path, status.st_size, stamp, is_expected, brings_companions, b"", status.st_mtime)

    @classmethod
    def uploaded(cls, name: str, data: bytes) -> "LogFile":
        return cls(name, data, len(data), is_expected=not _is_side_file(name))

    @property
    def likely_size(self) -> int:
        """The size of the logs in it, guessed without opening it."""
        return self.size * (USUAL_EXPANSION if self.name.lower().endswith(PACKED_SUFFIXES) else 1)

    def parts(self) -> Iterator[FilePart]:
        """Yields the file itself, or each file packed in it."""
        content = self.content
        read_wal = partial(wal_bytes, content) if isinstance(content, Path) else lambda: self.wal
        with content.open("rb") if isinstance(content, Path) else _buffered(content) as stream:
            magic = stream.peek(4)
            if magic.startswith(ZIP):
                yield from self._members(stream)
                return
            if magic.startswith(COMPRESSED):
                unpacked, size = decompressed(stream), 0
                while chunk := unpacked.read(1 << 20):  # the size that the file states cannot be trusted
                    _refuse_if_too_large(size := size + len(chunk), stream.tell())
                stream.seek(0)
            yield FilePart(self.name, self.is_expected, partial(decompressed, stream), read_wal)

    def _members(self, stream: IO[bytes]) -> Iterator[FilePart]:
        def wal(name: str) -> bytes:
            member = members.get(name + WAL_SUFFIX)
            return _open_member(archive, member).read() if member else b""

        with zipfile.ZipFile(stream) as archive:
            listed = [member for member in archive.infolist() if not member.is_dir()]
            members = {member.filename: member for member in listed}
            _refuse_if_too_large(sum(member.file_size for member in listed), self.size)
            if any(member.flag_bits & 1 for member in listed):
                raise UnreadableError("the archive is protected by a password; unpack it first")
            samples = [member for member in listed if member.filename.startswith("samples/")]
            is_inspect_log = samples and INSPECT_HEADERS & members.keys()  # its other members repeat these
            for member in samples if is_inspect_log else listed:
                name = member.filename
                if SKIPPED_FOLDERS.isdisjoint(name.split("/")):
                    opener = partial(_open_member, archive, member)
                    yield FilePart(f"{self.name}/{name}", _is_log_name(name), opener, partial(wal, name))


def with_wals(uploads: Sequence[LogFile]) -> Iterator[LogFile]:
    """Gives each uploaded SQLite database the write-ahead log that came with it."""
    contents = {file.name: file.content for file in uploads}
    for file in uploads:
        wal = contents.get(file.name + WAL_SUFFIX)
        yield replace(file, wal=wal) if isinstance(wal, bytes) else file


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> io.BufferedReader:
    if member.compress_type != ZIP_ZSTANDARD:
        return _buffered(archive.open(member))
    raw = copy.copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC  # which is of the decompressed bytes
    content = decompressed(_buffered(archive.open(raw))).read(member.file_size)
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile("wrong checksum")
    return _buffered(content)


def _refuse_if_too_large(unpacked: int, packed: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed))
    if unpacked > limit:
        raise UnreadableError(
            f"unpacks to more than the limit of {limit >> 20:,} MB for its size; unpack it first"
        )


def _buffered(content: bytes | IO[bytes]) -> io.BufferedReader:
    return io.BufferedReader(
        cast(io.RawIOBase, io.BytesIO(content) if isinstance(content, bytes) else content)
    )


def printable(path: str | Path) -> str:
    """Returns a path as text that can be stored, with any bytes that are not UTF-8 escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _is_side_file(name: str) -> bool:
    return bool(NOT_LOGS.search(name))


def _is_log_name(name: str) -> bool:
    return name.lower().endswith(LOG_SUFFIXES) and not _is_side_file(name)


def find_files(paths: Iterable[Path], report: Report) -> Iterator[LogFile]:
    """Yields the named files, and every file in the named folders. Reports the paths that it cannot use."""
    for chosen in map(expanded, paths):
        is_folder = os.path.isdir(chosen)  # noqa: PTH112 (`Path.is_dir` may raise)
        known_problems = len(report.problems)
        found = sorted(_walk(chosen, report), key=str) if is_folder else [chosen]
        if not found and len(report.problems) == known_problems:
            report.skip(printable(chosen), "the folder holds no files")
        for path in found:
            try:
                if not is_folder or path.is_file():
                    yield LogFile.at(path, not is_folder or _is_log_name(path.name), not is_folder)
                elif _is_log_name(path.name) or (path.is_symlink() and not path.suffix):
                    report.skip(
                        printable(path), "a broken link" if path.is_symlink() else "not a regular file"
                    )
            except OSError as error:
                report.skip(printable(path), error.strerror)


def _is_walked(target: Path, folder: Path) -> bool:
    return target.is_relative_to(folder) and SKIPPED_FOLDERS.isdisjoint(target.relative_to(folder).parts)


def _walk(folder: Path, report: Report) -> Iterator[Path]:
    for parent, children, names in os.walk(
        folder, onerror=lambda error: report.skip(printable(error.filename), error.strerror)
    ):
        children[:] = set(children) - SKIPPED_FOLDERS
        for child in (Path(parent, name) for name in sorted(children)):
            # Following a link could read far more than the user chose.
            if child.is_symlink() and not _is_walked(child.resolve(), folder.resolve()):
                report.skip(printable(child), "a link to another folder; import it by its own path")
        yield from (Path(parent, name) for name in names)
