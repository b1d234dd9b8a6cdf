import io
import sqlite3
import tempfile
from contextlib import closing
from itertools import count

import pytest

from ctxlab.formats.records import Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.formats.sqlite import DatabaseReader, split_database, wal_bytes
from tests.formats.reading import split

TABLES = "CREATE TABLE chat (text); CREATE TABLE token (text); INSERT INTO chat VALUES ('a');"


class Chats(DatabaseReader):
    name, tables = "chats", frozenset({"chat"})
    recognises = split = read = None

    def __init__(self, query="SELECT text FROM chat"):
        self.query = query

    def recognises_database(self, schema):
        return schema.get("chat") == {"text"}

    def split_database(self, path, database, schema, report):
        yield Source.of("s", path, (Record(0, row["text"]) for row in database.execute(self.query)))


def database(script):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(script)
        return connection.serialize()


def texts(stream, reader=None, read_wal=bytes):
    _, (source,) = split_database("log", stream, [reader or Chats()], Report(), read_wal)
    return [text for _, text in source.records(str, Report())]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            database(TABLES),
            r"a SQLite database, but not of an agent that ctxlab knows \(tables: chat, token\)",
        ),
        (database("CREATE TABLE session (id); CREATE TABLE message (id)"), "not of an agent"),
        (database("CREATE TABLE gone (id); DROP TABLE gone"), "no tables; they may be in its -wal file"),
        (database(TABLES)[:200], "a SQLite database that cannot be read"),
    ],
    ids=["unknown", "look-alike", "empty", "cut short"],
)
def test_a_database_that_cannot_be_read_is_called_what_it_is(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        split(data, Report())


def test_a_reader_is_refused_the_tables_that_it_did_not_name():
    assert texts(io.BytesIO(database(TABLES))) == ["a"]
    with pytest.raises(UnreadableError, match="prohibited"):
        texts(io.BytesIO(database(TABLES)), Chats("SELECT text FROM token"))


def test_a_view_does_not_pass_for_a_table():
    with pytest.raises(UnreadableError, match="not of an agent"):
        texts(io.BytesIO(database("CREATE TABLE token (text); CREATE VIEW chat AS SELECT text FROM token")))


def test_the_copy_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert texts(io.BytesIO(database(TABLES))) == ["a"]
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_during_the_copy_loses_nothing(tmp_path):
    path, reads = tmp_path / "log.db", count()

    def read_wal():
        if next(reads) == 1:  # the main file has just been copied
            writer.executescript("PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO chat VALUES ('b')")
        return wal_bytes(path)

    with closing(sqlite3.connect(path)) as writer, path.open("rb") as stream:
        writer.executescript(f"PRAGMA journal_mode = WAL; {TABLES}")
        assert texts(stream, read_wal=read_wal) == ["a", "b"]


def test_a_database_that_never_settles_is_given_up():
    reads = count()
    with pytest.raises(UnreadableError, match="changes too fast"):
        texts(io.BytesIO(database(TABLES)), read_wal=lambda: b"%d" % next(reads))
