"""Opens the DuckDB file, briefly, and brings its schema up to date.

Any open connection keeps other processes from writing, so none is held between operations.
"""

import os
import random
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from ctxlab.errors import CtxlabError

T = TypeVar("T")
Connection = duckdb.DuckDBPyConnection
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
WRITER_SETTINGS: dict[str, Any] = {
    # A larger transaction goes straight into the file, not through the write-ahead log as well.
    "checkpoint_threshold": "1MB",
    # Each full row group leaves memory at once. The other cores are busy reading logs.
    "write_buffer_row_group_count": 1,
    "allocator_flush_threshold": "16MB",
    "allocator_bulk_deallocation_flush_threshold": "16MB",
    "threads": 1,
}
MIGRATIONS = Path(__file__).parent / "migrations"
LOCK_WAIT_SECONDS = 60
QUIET_WAIT_SECONDS = 1
MAX_RETRY_SECONDS = 1
ROW_GROUP_ROWS = 2048
DISK_FULL = ("No space left", "File too large", "quota exceeded", "not enough space")
TABLES = """
SELECT table_name, format('"{}"."{}"', replace(schema_name, '"', '""'), replace(table_name, '"', '""'))
FROM duckdb_tables() WHERE database_name = 'store'
"""
# Within a process, DuckDB refuses a read-only connection beside a writing one.
_one_at_a_time = threading.RLock()


class _BusyError(Exception):
    """Another process holds a lock. The message describes that process."""


def migrations() -> list[str]:
    """Returns the SQL scripts. The first N give schema version N."""
    return [script.read_text(encoding="utf-8") for script in sorted(MIGRATIONS.glob("*.sql"))]


def is_importing(database: Path | None) -> bool:
    """Whether any process is running a large import into the database. It does not open the file."""
    from filelock import FileLock, Timeout

    if not database or not (lock := Path(f"{database.resolve()}.import.lock")).exists():
        return False
    try:
        with FileLock(lock, timeout=0, mode=0o600):
            return False
    except Timeout:
        return True


class Database:
    """A file, or without a path a private database in memory."""

    def __init__(
        self, path: Path | None, on_wait: Callable[[str], object] | None = None, max_wait: float | None = None
    ) -> None:
        """`on_wait` is told what a long wait for another process is for. `max_wait` is in seconds."""
        # DuckDB gives relative names such as ":memory:" and "md:" meanings of their own.
        self.path = path and path.resolve()
        self._on_wait, self.max_wait = on_wait, max_wait
        self._memory = None if path else duckdb.connect(config=SETTINGS)
        self._memory_lock = threading.Lock()
        if self.path and _is_blank(self.path):
            with self.exclusive(), self._explaining():
                _create(self.path)
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explaining(), self._connected(read_only=True) as connection:
            yield connection

    def rows(self, query: str, parameters: Any = None) -> list[tuple[Any, ...]]:
        """Runs one query that only reads."""
        with self.reading() as connection:
            return connection.execute(query, parameters).fetchall()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Yields a connection in one transaction, which is stored whole or not at all."""
        with self._explaining(), self._sole_writer(), self._connected(read_only=False) as connection:
            connection.begin()
            yield connection
            connection.commit()

    @contextmanager
    def erasing(self, conditions: Mapping[str, str], parameters: Any = None) -> Iterator[Connection]:
        """Deletes the rows that meet their table's condition, then makes the caller's changes: all or none.

        DuckDB leaves deleted values in its file, so the other rows are copied to a new one.
        """
        if not self.path:
            with self.writing() as connection:
                for table, condition in conditions.items():
                    connection.execute(f"DELETE FROM {table} WHERE {condition}", parameters)
                yield connection
            return
        with (
            self._explaining(),
            self._sole_writer(),
            _replacement(self.path) as new,
            self._connected(read_only=False) as connection,
        ):
            shutil.rmtree(f"{self.path}.tmp", ignore_errors=True)  # what a killed process spilled
            connection.execute("CHECKPOINT")  # so that no write-ahead log outlives its file
            _attach(connection, new, "copy")
            connection.execute("COPY FROM DATABASE store TO copy (SCHEMA)")
            for table, name in connection.execute(TABLES).fetchall():
                rows = f"INSERT INTO copy.{name} FROM store.{name} WHERE NOT ({conditions.get(table, False)})"
                connection.execute(rows, parameters if table in conditions else None)
            yield connection
            connection.execute("CHECKPOINT")

    def vacuum(self) -> None:
        """Rewrites the file, so that it holds no trace of rows that were deleted or replaced."""
        with self.erasing({}):
            pass

    def exclusive(self) -> AbstractContextManager[object]:
        """Locks out other imports, from reading what is stored until writing what follows from it."""
        return self._locked("lock", "another import, rebuild or delete") if self.path else self._memory_lock

    def importing(self) -> AbstractContextManager[object]:
        """Shows to `is_importing`, in any process, that a large import is under way. A kill ends that too."""
        return self._locked("import.lock", "another import") if self.path else ExitStack()

    def _sole_writer(self) -> AbstractContextManager[object]:
        """Locks out other writers. DuckDB's own lock would let one write to a file that is being replaced."""
        return self._locked("write.lock", "another ctxlab process") if self.path else ExitStack()

    def _locked(self, suffix: str, holder: str) -> AbstractContextManager[object]:
        from filelock import FileLock, Timeout  # loads asyncio, which commands that only read do not need

        lock = FileLock(path := Path(f"{self.path}.{suffix}"), timeout=0, mode=0o600)

        def acquire() -> AbstractContextManager[object]:
            try:
                return lock.acquire()
            except Timeout:
                raise _BusyError(holder) from None

        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            return self._when_free(acquire)
        except OSError as error:
            raise CtxlabError(f"Cannot write to {self.path}: {error.strerror}.") from error

    @contextmanager
    def _connected(self, read_only: bool) -> Iterator[Connection]:
        def connect() -> tuple[Connection, ExitStack]:
            with ExitStack() as stack:
                stack.enter_context(_one_at_a_time)
                stack.enter_context(_private_files())
                connection = self._memory.cursor() if self._memory else _open(str(self.path), read_only)
                return stack.enter_context(connection), stack.pop_all()

        connection, held = self._when_free(connect)
        with held:
            yield connection

    def _when_free(self, attempt: Callable[[], T]) -> T:
        """Retries while another process holds a lock. Gives up once that has saved nothing for a while."""
        limit = LOCK_WAIT_SECONDS if self.max_wait is None else self.max_wait
        started = active = time.monotonic()
        pause, on_wait, modified = 0.02, self._on_wait, self._modified()
        while True:
            try:
                return attempt()
            except _BusyError as busy:
                now = time.monotonic()
                if self.max_wait is None and modified != (modified := self._modified()):
                    active = now
                if now - active >= limit:
                    raise CtxlabError(
                        f"{self.path} is locked by {busy}. Gave up after {now - started:.0f} s. "
                        "If that process is suspended (Ctrl+Z), resume or end it. Then try again."
                    ) from None
                if on_wait and now - started >= QUIET_WAIT_SECONDS:
                    on_wait(f"Waiting for {busy} to finish with the database.")
                    on_wait = None
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(MAX_RETRY_SECONDS, pause * 1.5)

    def _modified(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path and self.path.exists() else None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Turns DuckDB's errors into messages for the user, and its report of Ctrl+C back into Python's."""
        try:
            yield
        except (duckdb.Error, RuntimeError) as error:
            if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            if not isinstance(error, duckdb.Error):
                raise
            if any(sign in str(error) for sign in DISK_FULL):
                raise CtxlabError(
                    f"Cannot write to {self.path}: the disk is full. What was stored before is intact. "
                    "Free some space, or choose another database with --db, and try again."
                ) from error
            raise CtxlabError(f"Cannot use the database {self.path or 'in memory'}: {error}") from error

    def _migrate(self) -> None:
        scripts = migrations()
        with self.reading() as connection:
            version = self._version(connection)
        if version > len(scripts):
            raise CtxlabError(
                f"{self.path} was written by a newer ctxlab (schema version {version}; this one knows "
                f"{len(scripts)}). Upgrade ctxlab, or choose another database with --db."
            )
        if version < len(scripts):
            with self.writing() as connection:
                _upgrade(connection, scripts, self._version(connection))

    def _version(self, connection: Connection) -> int:
        query = "SELECT table_name FROM information_schema.tables"
        tables = {name for (name,) in connection.execute(query).fetchall()}
        if not tables:
            return 0
        if "ctxlab_migrations" not in tables:
            raise CtxlabError(f"{self.path} is not a ctxlab database. Choose another with --db.")
        return int(connection.execute("SELECT max(version) FROM ctxlab_migrations").fetchall()[0][0])


def _upgrade(connection: Connection, scripts: list[str], version: int) -> None:
    connection.execute("CREATE TABLE IF NOT EXISTS ctxlab_migrations (version INTEGER NOT NULL)")
    for number, script in enumerate(scripts[version:], version + 1):
        connection.execute(script)
        connection.execute("INSERT INTO ctxlab_migrations VALUES (?)", [number])


def _is_blank(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def _create(path: Path) -> None:
    if not _is_blank(path):  # another process was quicker
        return
    Path(f"{path}.wal").unlink(missing_ok=True)
    with (
        _one_at_a_time,
        _private_files(),
        _replacement(path) as new,
        duckdb.connect(new, config=SETTINGS) as connection,
    ):
        connection.begin()
        _upgrade(connection, migrations(), 0)
        connection.commit()
        connection.execute("CHECKPOINT")  # closing would do it, but would not report a failure


@contextmanager
def _replacement(path: Path) -> Iterator[Path]:
    """Yields a name to write a database under, then renames it, so that a kill cannot leave half of one."""
    new = Path(f"{path}.new")

    def remove_leftovers() -> None:
        new.unlink(missing_ok=True)
        Path(f"{new}.wal").unlink(missing_ok=True)

    remove_leftovers()
    try:
        yield new
        new.replace(path)
    finally:
        remove_leftovers()


@contextmanager
def _private_files() -> Iterator[None]:
    """Makes new files private, since DuckDB has no setting for the mode of its log and temporary files."""
    previous = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(previous)


def _attach(connection: Connection, path: str | Path, name: str) -> None:
    """Attaches a file with small row groups, since each save rewrites every table's last one."""
    literal = duckdb.ConstantExpression(str(path))
    connection.execute(
        f"ATTACH {literal} AS {name} (TYPE duckdb, ROW_GROUP_SIZE {ROW_GROUP_ROWS}); USE {name}"
    )


def _open(path: str, read_only: bool) -> Connection:
    try:
        if read_only:
            return duckdb.connect(path, read_only=True, config=SETTINGS)
        connection = duckdb.connect(config=SETTINGS | WRITER_SETTINGS | {"temp_directory": f"{path}.tmp"})
        _attach(connection, path, "store")
        return connection
    except duckdb.IOException as error:
        if not any(sign in str(error) for sign in ("set lock", "another process")):
            raise
        holder = re.search(r"\(PID \d+\)", str(error))
        raise _BusyError(f"another process {holder[0]}" if holder else "another process") from None
