"""Logs kept in SQLite. They are read from a private copy, so the agent's file is never locked or changed."""

import shutil
import sqlite3
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, ClassVar

from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source

SQLITE = b"SQLite format 3\x00"
WAL_SUFFIX = "-wal"
WAL_HEADER_BYTES = 32
MAX_COPY_ATTEMPTS = 5
MAX_TABLES_NAMED = 8

Schema = Mapping[str, set[str]]
"""Column names by table."""
ReadWal = Callable[[], bytes]
"""Returns the database's write-ahead log as it is now: empty if there is none."""


class DatabaseReader(Reader):
    """A reader that also takes SQLite files. It turns rows into ordinary sources for `read`."""

    tables: ClassVar[frozenset[str]]
    """The tables that `split_database` may read. SQLite refuses it any other, such as one of credentials."""

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        """Recognises no JSON. A format that also comes as JSON overrides this and `split`."""
        return False

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        return ()

    @abstractmethod
    def recognises_database(self, schema: Schema) -> bool:
        """Whether a database with these tables and columns has this format."""

    @abstractmethod
    def split_database(
        self, path: str, database: sqlite3.Connection, schema: Schema, report: Report
    ) -> Iterable[Source]:
        """Sorts rows into sources, as `split` does records. Rows are `sqlite3.Row`."""


def wal_of(path: Path) -> Path:
    """Returns the file with a database's latest changes. The database itself may not change for hours."""
    return Path(f"{path.resolve()}{WAL_SUFFIX}")


def wal_bytes(path: Path) -> bytes:
    try:
        return wal_of(path).read_bytes()
    except FileNotFoundError:  # the last connection to close deletes it
        return b""


def split_database(
    path: str, stream: IO[bytes], readers: Iterable[Reader], report: Report, read_wal: ReadWal
) -> tuple[Reader, list[Source]]:
    """Recognises a database by its tables and sorts its rows by session."""
    try:
        with _private_copy(stream, read_wal) as database:
            schema = _schema(database)
            for reader in readers:
                if isinstance(reader, DatabaseReader) and reader.recognises_database(schema):
                    _allow_only(database, reader.tables)
                    return reader, list(reader.split_database(path, database, schema, report))
    except sqlite3.DatabaseError as error:
        raise UnreadableError(f"a SQLite database that cannot be read ({error})") from error
    if not schema:
        raise UnreadableError(f"a SQLite database with no tables; they may be in its {WAL_SUFFIX} file")
    names = ", ".join(sorted(schema)[:MAX_TABLES_NAMED]) + (", …" if len(schema) > MAX_TABLES_NAMED else "")
    raise UnreadableError(f"a SQLite database, but not of an agent that ctxlab knows (tables: {names})")


@contextmanager
def _private_copy(stream: IO[bytes], read_wal: ReadWal) -> Iterator[sqlite3.Connection]:
    with TemporaryDirectory(prefix="ctxlab-") as folder:
        copy = Path(folder, "log.db")
        _copy(stream, read_wal, copy)
        with closing(sqlite3.connect(copy)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database


def _copy(stream: IO[bytes], read_wal: ReadWal, copy: Path) -> None:
    """Copies a database that may be in use.

    Pages that change meanwhile are also in the write-ahead log, unless its header shows a restart.
    """
    for _ in range(MAX_COPY_ATTEMPTS):
        header = read_wal()[:WAL_HEADER_BYTES]
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        if (wal := read_wal())[:WAL_HEADER_BYTES] == header:
            wal_of(copy).write_bytes(wal)
            return
        stream.seek(0)
    raise UnreadableError("a SQLite database that changes too fast to copy; import it when the agent pauses")


def _schema(database: sqlite3.Connection) -> Schema:
    """Reads the schema, without views and virtual tables, which run code of the file's choosing."""
    schema: dict[str, set[str]] = {}
    for table, column in database.execute(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        " WHERE t.type = 'table' AND t.rootpage > 0"
    ):
        schema.setdefault(table, set()).add(column)
    return schema


def _allow_only(database: sqlite3.Connection, tables: frozenset[str]) -> None:
    def authorise(action: int, table: str | None, *_: str | None) -> int:
        is_query = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION)
        is_allowed = is_query or (action == sqlite3.SQLITE_READ and table in tables)
        return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY

    database.set_authorizer(authorise)
