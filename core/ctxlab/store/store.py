"""Saves, finds, loads and deletes sessions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import msgspec

from ctxlab.errors import CtxlabError
from ctxlab.formats.report import Problem
from ctxlab.formats.source import Source, StoredSources
from ctxlab.labels import ASSUMED_MODEL
from ctxlab.model import Session
from ctxlab.prices import Override, Prices
from ctxlab.prices.table import Download
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store.database import Connection, Database
from ctxlab.store.owners import ASSIGN_OWNERS, RECORDED_CALLS
from ctxlab.store.rows import (
    BLOCK_COLUMNS,
    IN_LIST,
    SESSION_TABLES,
    Columns,
    insert,
    insert_labels,
    rows_of,
    session_from_rows,
)


@dataclass(frozen=True)
class SeenFile:
    """What importing a file gave, so that it need not be read again until it changes."""

    path: str
    stamp: str
    reader: str
    """Empty if it is no log."""
    session_ids: tuple[str, ...]
    """Every session that it has sources of."""
    problems: tuple[Problem, ...]


class Store:
    """The stored sessions, their sources and the user's prices. Other tables have a module each."""

    def __init__(
        self,
        path: Path | None = None,
        on_wait: Callable[[str], object] | None = None,
        max_wait: float | None = None,
    ) -> None:
        """Opens or creates the database at `path`. Without one, the store lives in memory. See `Database`."""
        self.database = Database(path, on_wait, max_wait)

    def revision(self) -> str:
        """Returns a digest of the sessions, labels, prices and summaries, but not of jobs and scores."""
        return str(self.database.rows(REVISION)[0][0])

    def resolve(self, prefix: str) -> str | None:
        """Returns the id that equals `prefix`, or else the only one that starts with it."""
        query = "SELECT id FROM sessions WHERE starts_with(id, ?) ORDER BY id LIMIT 6"
        ids: list[str] = [found for (found,) in self.database.rows(query, [prefix])]
        if len(ids) > 1 and prefix not in ids:
            raise CtxlabError(f"Several sessions start with {prefix!r}: {', '.join(ids)}.")
        return ids[0] if ids else None

    def load(self, session_id: str) -> Session:
        if not (found := self.load_many([session_id])):
            raise CtxlabError(f"No stored session has the id {session_id!r}.")
        return found[0]

    def load_many(self, session_ids: Sequence[str]) -> list[Session]:
        """Loads those of one or more sessions that are stored, reading each table once."""
        # Listed one by one, the ids let DuckDB skip the row groups that hold none of them.
        chosen, listed = list(session_ids), f"IN ({', '.join('?' * len(session_ids))})"
        of_them = f"WHERE session_id {listed} ORDER BY thread"
        with self.database.reading() as connection:
            about = rows_of(connection, f"{LABELLED_SESSIONS} WHERE id {listed}", chosen)
            threads = rows_of(connection, f"SELECT * FROM threads {of_them}", chosen)
            turns = rows_of(connection, f"SELECT * FROM turns {of_them}, number", chosen)
            query = f"SELECT session_id, thread, {BLOCK_COLUMNS} FROM blocks {of_them}, id"
            blocks = connection.execute(query, chosen).fetchall()
        return [
            session_from_rows(
                session,
                [row for row in threads if row["session_id"] == session["id"]],
                (row[1:] for row in blocks if row[0] == session["id"]),
                [row for row in turns if row["session_id"] == session["id"]],
            )
            for session in about
        ]

    def source_paths(self, session_id: str) -> list[Path]:
        """Returns the files that the session was imported from and that still exist. Uploads have none."""
        query = "SELECT path FROM files WHERE list_contains(session_ids, ?) ORDER BY path"
        paths = [Path(path) for (path,) in self.database.rows(query, [session_id])]
        return [path for path in paths if path.is_file()]

    def save(
        self,
        sessions: Mapping[str, Mapping[str, Sequence[Columns]]],
        files: Sequence[SeenFile] = (),
        superseded: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Stores sessions in place of those of the same ids, in one transaction.

        Each `superseded` session is deleted, and what referred to it passes to the session that it maps to.
        The sessions get the user's `labels`, except where they have a value from the user already.
        """
        superseded = superseded or {}
        if not sessions and not files and not superseded:
            return
        with self.database.writing() as connection:
            if sessions or superseded:
                _delete(connection, [*sessions, *superseded])
                for table in SESSION_TABLES:
                    runs = [run for tables in sessions.values() for run in tables.get(table, ())]
                    insert(connection, table, runs)
                connection.execute(f"INSERT INTO touched_calls {CALLS_OF}", [list(sessions)])
                connection.execute(ASSIGN_OWNERS)
            connection.execute(f"DELETE FROM files WHERE path {IN_LIST}", [[file.path for file in files]])
            connection.execute(INSERT_FILES, [msgspec.json.encode(files).decode()])
            if superseded:
                _redirect(connection, superseded)
            insert_labels(connection, sessions, labels or {})

    def delete(self, session_ids: Collection[str]) -> None:
        """Erases sessions from the file. Calls that they owned pass to the next session that holds them."""
        with self.database.exclusive():
            files = self.database.rows(FILES_OF, [list(session_ids)])
            # Not only the session's own tables: what was worked out from a session may quote it.
            tables = self.database.rows(TABLES_BY_SESSION)
            conditions = {table: f"session_id {IN_LIST}" for (table,) in tables}
            conditions |= {"sessions": f"id {IN_LIST}", "files": "list_has_any(session_ids, ?)"}
            # A folder's audits have no session to be deleted with.
            conditions["audits"] += " OR NOT is_stored"
            with self.database.erasing(conditions, [list(session_ids)]) as connection:
                connection.execute(
                    "CREATE OR REPLACE TEMP TABLE touched_calls AS SELECT call_key FROM turns WHERE inherited"
                )
                connection.execute(ASSIGN_OWNERS)
            if self.database.path:
                ProxyFiles(self.database.path).delete(session_ids, [Path(path) for (path,) in files])

    def unbuilt(self) -> set[str]:
        """Returns the ids that have sources but no model call yet. Another file may bring one."""
        query = "SELECT session_id FROM sources EXCEPT SELECT id FROM sessions"
        return {session for (session,) in self.database.rows(query)}

    def session_ids_by_reader(self) -> dict[str, set[str]]:
        query = "SELECT reader, list(DISTINCT id) FROM sources JOIN sessions ON id = session_id GROUP BY 1"
        return {reader: set(ids) for reader, ids in self.database.rows(query)}

    def sources_of(self, session_ids: Collection[str]) -> dict[str, StoredSources]:
        """Returns the stored records of each session, from which it can be built again."""
        query = f"""
            SELECT sources.*, coalesce(labels->>'{ASSUMED_MODEL}', '') AS assumed_model
            FROM sources LEFT JOIN sessions ON id = session_id WHERE session_id {IN_LIST}
        """
        with self.database.reading() as connection:
            rows = rows_of(connection, query, [list(session_ids)])
        rows.sort(key=itemgetter("session_id", "digest", "piece"))
        sources = defaultdict(list)
        for (session_id, path, digest, count), group in groupby(
            rows, itemgetter("session_id", "path", "digest", "records")
        ):
            pieces = list(group)
            source = Source(session_id, path, digest, count, tuple(piece["data"] for piece in pieces))
            read_as = itemgetter("reader", "reader_version", "assumed_model")(pieces[0])
            sources[session_id, *read_as].append(source)
        return {
            session_id: StoredSources(reader, version, tuple(group), model)
            for (session_id, reader, version, model), group in sources.items()
        }

    def read_by(self) -> dict[str, tuple[str, int]]:
        """Returns the name and version of the reader that built each session."""
        query = "SELECT DISTINCT session_id, reader, reader_version FROM sources ORDER BY ALL"
        return {session: (reader, version) for session, reader, version in self.database.rows(query)}

    def seen_files(self) -> dict[str, SeenFile]:
        with self.database.reading() as connection:
            rows = rows_of(connection, "SELECT * FROM files")
        return {file.path: file for file in msgspec.convert(rows, list[SeenFile])}

    def prices(self) -> Prices:
        """Returns the price table, as downloaded or installed, with the user's overrides."""
        with self.database.reading() as connection:
            rows = connection.execute("SELECT * FROM model_overrides").fetchall()
            table = connection.execute("SELECT source, fetched, providers FROM price_table").fetchone()
        download = Download(table[0], table[1].replace(tzinfo=UTC), table[2]) if table else None
        return Prices({model: Override(*figures) for model, *figures in rows}, download)

    def save_price_table(self, download: Download | None) -> None:
        """Replaces the downloaded price table. None goes back to the one that is installed."""
        with self.database.writing() as connection:
            connection.execute("DELETE FROM price_table")
            if download:
                row = download.source, download.fetched.replace(tzinfo=None), download.providers
                connection.execute("INSERT INTO price_table VALUES (?, ?, ?)", row)

    def override(self, model: str, figures: Override) -> None:
        """Sets the user's figures for a model. An empty override restores the listed ones."""
        with self.database.writing() as connection:
            connection.execute("DELETE FROM model_overrides WHERE model = ?", [model])
            if figures != Override():
                connection.execute(
                    "INSERT INTO model_overrides VALUES (?,?,?,?,?,?,?)", [model, *astuple(figures)]
                )


CALLS_OF = f"""
SELECT call_key FROM turns WHERE call_key != '' AND session_id {IN_LIST}
UNION ALL SELECT call_key FROM ({RECORDED_CALLS})
"""
"""The calls whose owner may change with these sessions. A recording's have other keys in a client's log."""
LABELLED_SESSIONS = """
SELECT sessions.* REPLACE (session_labels.labels AS labels)
FROM sessions JOIN session_labels ON session_id = id
"""
FILES_OF = "SELECT path FROM files WHERE list_has_any(session_ids, ?)"
TABLES_BY_SESSION = """
SELECT table_name FROM duckdb_tables() JOIN duckdb_columns() USING (database_name, schema_name, table_name)
WHERE column_name = 'session_id' AND NOT temporary
"""
REDIRECT_FILES = """
UPDATE files SET session_ids = [coalesce($new[list_position($old, id)], id) FOR id IN session_ids]
WHERE list_has_any(session_ids, $old)
"""
REDIRECT_ROWS = """
UPDATE {} SET session_id = $new[list_position($old, session_id)] WHERE list_contains($old, session_id)
"""
DROP_OLDER_LABELS = """
DELETE FROM user_labels WHERE rowid NOT IN (SELECT max(rowid) FROM user_labels GROUP BY session_id, key)
"""
REVISION = """
SELECT hash(
    (SELECT sum(hash(sessions)) FROM sessions),
    (SELECT sum(hash(session_id, digest, reader, reader_version)) FROM sources),
    (SELECT sum(hash(user_labels)) FROM user_labels),
    (SELECT sum(hash(model_overrides)) FROM model_overrides),
    (SELECT max(fetched) FROM price_table),
    (SELECT sum(hash(summaries)) FROM summaries)
)
"""
INSERT_FILES = """
INSERT INTO files BY NAME SELECT unnest(?::JSON::STRUCT(
    path VARCHAR, stamp VARCHAR, reader VARCHAR, session_ids VARCHAR[],
    problems STRUCT(path VARCHAR, reason VARCHAR)[]
)[], max_depth := 2)
"""


def _delete(connection: Connection, session_ids: list[str]) -> None:
    """Deletes the sessions' rows, and leaves their call keys in `touched_calls` for `ASSIGN_OWNERS`."""
    query = f"SELECT DISTINCT session_id FROM sources WHERE session_id {IN_LIST}"
    stored = [session for (session,) in connection.execute(query, [session_ids]).fetchall()]
    connection.execute("CREATE OR REPLACE TEMP TABLE touched_calls (call_key VARCHAR)")
    if stored:  # most are new, and each of these scans a table
        connection.execute(f"INSERT INTO touched_calls {CALLS_OF}", [stored])
        for table in SESSION_TABLES:
            column = "id" if table == "sessions" else "session_id"
            connection.execute(f"DELETE FROM {table} WHERE {column} {IN_LIST}", [stored])


def _redirect(connection: Connection, new_ids: Mapping[str, str]) -> None:
    """Passes what was kept about each superseded session to its successor, or deletes it."""
    ids = {"old": list(new_ids), "new": list(new_ids.values())}
    connection.execute(REDIRECT_FILES, ids)
    for table in ("summaries", "jobs", "job_entries", "user_labels"):  # these cannot be made again
        connection.execute(REDIRECT_ROWS.format(table), ids)
    connection.execute(DROP_OLDER_LABELS)
    for table in ("tuning_scores", "audits", "preferences", "vectors"):
        connection.execute(f"DELETE FROM {table} WHERE session_id {IN_LIST}", [ids["old"]])
