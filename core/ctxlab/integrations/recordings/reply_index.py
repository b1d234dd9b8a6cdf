"""Finds the session of a request that names none, by the replies in its history."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctxlab.errors import CtxlabError
from ctxlab.model import Block
from ctxlab.private_files import OWNER_ONLY, make_private_folder
from ctxlab.runtime.tracker import MIN_DISTINCT_ID, MIN_DISTINCT_TEXT, dialogue_of
from ctxlab.wire.types import Reply, Request

FORMAT_VERSION = 1
REPLIES_TRIED = 20


class ReplyIndex:
    """Digests of replies, with the session of each. It is on disk, so it outlasts a restart.

    A reply is found only in the `scope` in which it was added.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def find(self, scope: str, request: Request) -> str | None:
        """Returns the session of a reply that the request names or repeats, or None.

        A named reply comes first, then the newest. A whole history is preferred to a reply alone.
        """
        replies = list(_digests(scope, request.blocks))[-REPLIES_TRIED:]
        replies += [[_id_digest(scope, request.continues)]] if request.continues else []
        with self._database() as database:
            for digest in (digest for digests in reversed(replies) for digest in digests):
                query = "SELECT session FROM replies WHERE digest = ?"
                if row := database.execute(query, [digest]).fetchone():
                    return str(row[0])
        return None

    def add(self, scope: str, request: Request, reply: Reply, session_id: str) -> None:
        """Remembers the session of a reply."""
        replies = list(_digests(scope, [*request.blocks, *reply.blocks]))
        digests = replies[-1] if replies else []
        digests += [_id_digest(scope, reply.id)] if reply.can_be_continued else []
        with self._database() as database:
            rows = [(digest, session_id) for digest in digests]
            database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """Lends the connection to one thread at a time. The file is made when it is first needed."""
        try:
            with self._lock:
                self._connection = self._connection or _connect(self._path)
                yield self._connection
        except sqlite3.Error as error:
            raise CtxlabError(f"{self._path}: {error}") from error


def _connect(path: Path) -> sqlite3.Connection:
    make_private_folder(path.parent)
    path.touch(OWNER_ONLY)
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
        raise CtxlabError(f"{path} was written by a newer ctxlab.")
    connection.executescript(f"""
        PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {FORMAT_VERSION};
        CREATE TABLE IF NOT EXISTS replies (digest BLOB PRIMARY KEY, session TEXT NOT NULL) WITHOUT ROWID
    """)
    return connection


def _digests(scope: str, history: Iterable[Block]) -> Iterator[list[bytes]]:
    """Yields for each block of a reply a digest of all up to it, and one of it alone if it is distinctive."""
    so_far = hashlib.sha256(scope.encode())
    for block in dialogue_of(history):
        has_id = block.kind == "tool_call" and block.call_id
        identity = (block.call_id if has_id else block.text).encode()
        so_far.update(identity + b"\0")
        if block.kind in ("assistant", "tool_call"):
            is_distinct = len(identity) >= (MIN_DISTINCT_ID if has_id else MIN_DISTINCT_TEXT)
            alone = [hashlib.sha256(scope.encode() + identity).digest()[:16]] if is_distinct else []
            yield [so_far.digest()[:16], *alone]


def _id_digest(scope: str, reply_id: str) -> bytes:
    return hashlib.sha256(f"{scope}\0{reply_id}".encode()).digest()[:16]
