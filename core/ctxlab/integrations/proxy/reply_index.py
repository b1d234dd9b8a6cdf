"""Finds the session of a request that names none, by the replies in its history."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctxlab.errors import CtxlabError
from ctxlab.model import Block
from ctxlab.private_files import OWNER_ONLY
from ctxlab.runtime.tracker import MIN_DISTINCT_ID, MIN_DISTINCT_TEXT

FORMAT_VERSION = 1
REPLIES_TRIED = 20


class ReplyIndex:
    """Digests of replies, with the session of each. It is on disk, so it outlasts a restart."""

    def __init__(self, path: Path, scope: str) -> None:
        """Only sessions of the same `scope` are found."""
        self._scope, self._lock = scope, threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.touch(OWNER_ONLY)
        self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise CtxlabError(f"{path} was written by a newer ctxlab.")
        self._database.executescript(f"""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {FORMAT_VERSION};
            CREATE TABLE IF NOT EXISTS replies (digest BLOB PRIMARY KEY, session TEXT NOT NULL) WITHOUT ROWID
        """)

    def find(self, history: Iterable[Block]) -> str | None:
        """Prefers the newest reply, and a whole history that matches to a reply that does."""
        replies = list(self._digests(history))[-REPLIES_TRIED:]
        with self._lock:
            for digest in (digest for digests in reversed(replies) for digest in digests):
                query = "SELECT session FROM replies WHERE digest = ?"
                if row := self._database.execute(query, [digest]).fetchone():
                    return str(row[0])
        return None

    def add(self, history: Iterable[Block], session_id: str) -> None:
        """Files the reply with which the history ends."""
        rows = [(digest, session_id) for digests in list(self._digests(history))[-1:] for digest in digests]
        with self._lock:
            self._database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)

    def _digests(self, history: Iterable[Block]) -> Iterator[list[bytes]]:
        """For each block of a reply: a digest of all up to it and, if it is distinctive, one of it alone."""
        so_far = hashlib.sha256(self._scope.encode())
        for block in history:
            if block.kind in ("system", "tool_schema", "thinking", "chunk"):
                continue  # clients change these from call to call
            has_id = block.kind == "tool_call" and block.call_id
            identity = (block.call_id if has_id else block.text).encode()
            so_far.update(identity + b"\0")
            if block.kind in ("assistant", "tool_call"):
                is_distinct = len(identity) >= (MIN_DISTINCT_ID if has_id else MIN_DISTINCT_TEXT)
                alone = [hashlib.sha256(self._scope.encode() + identity).digest()[:16]] * is_distinct
                yield [so_far.digest()[:16], *alone]
