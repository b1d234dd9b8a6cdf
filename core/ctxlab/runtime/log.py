"""Writes the native log format, and appends to such a log while an agent runs."""

import logging
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Self

import msgspec

from ctxlab.model import Block, Component, Thread, Turn
from ctxlab.private_files import private_opener
from ctxlab.tokens.sizing import apportion

FORMAT_VERSION = 1
logger = logging.getLogger("ctxlab")


def native_line(record: msgspec.Struct | None = None, /, **extra: Any) -> bytes:
    """Writes a line of a native log: the `extra` fields, then the record's that are not empty."""
    fields = {key: value for key, value in msgspec.to_builtins(record or {}).items() if value != ()}
    return msgspec.json.encode(extra | fields) + b"\n"


def turn_line(turn: Turn, **extra: Any) -> bytes:
    """Writes a turn's line. A parent of 0 is stated, as a missing one reads as the turn before."""
    fresh_start = {"parent": 0} if turn.number > 1 and not turn.parent else {}
    return native_line(turn, type="turn", **fresh_start, **extra)


@contextmanager
def log_errors(work: str = "record a call") -> Iterator[None]:
    """Turns a failure into a warning, so that it never reaches the agent."""
    try:
        yield
    except Exception as error:
        logger.warning("ctxlab could not %s: %s: %s", work, type(error).__name__, error)


class LogEnd(msgspec.Struct, frozen=True):
    """How far a session had been written: enough for another process to go on with it."""

    id: str
    size: int
    threads: int
    """No thread's id has a higher number."""


class Log:
    """Appends one session to a file, or to a file of its own in a folder.

    `header` has more fields for the session's first line, such as its `id`. With `tracked=True`, a tracker
    sorts the calls, and the reader settles their threads.
    """

    def __init__(self, path: str | Path, **header: Any) -> None:
        self.header = {"ctxlab": FORMAT_VERSION, "type": "session", "id": str(uuid.uuid4())} | header
        self._target = Path(path).expanduser().absolute()  # an agent's tools may change the directory
        self._numbers, self._lock = count(1), threading.Lock()
        self._unwritten = bytearray(native_line(**self.header))
        """Kept until a write succeeds, as later turns name earlier blocks."""
        self._size: int | None = None
        """The file's size if nobody else has written to it since this log began."""

    def resume(self, size: int, threads: int) -> None:
        """Goes on with a session that fills the file's first `size` bytes, and cuts off what follows."""
        os.truncate(self.path, size)
        self._unwritten, self._size, self._numbers = bytearray(), size, count(threads + 1)

    def end(self) -> LogEnd | None:
        """Returns None unless all of the session is in the file."""
        with self._lock:
            is_whole = self._size and not self._unwritten
            return LogEnd(str(self.header["id"]), self._size or 0, next(self._numbers)) if is_whole else None

    @classmethod
    def continued(cls, path: str | Path, end: LogEnd) -> Self | None:
        """Returns a log that goes on from `end`, or None if the file no longer ends there."""
        log = cls(path, id=str(uuid.UUID(end.id)))  # checked, as it may become a file's name
        content = log.path.read_bytes() if log.path.is_file() else b""
        if len(content) != end.size or native_line(**log.header) not in content:
            return None
        log.resume(end.size, end.threads)
        return log

    @property
    def path(self) -> Path:
        return self._target / f"{self.header['id']}.jsonl" if self._target.is_dir() else self._target

    @property
    def is_current(self) -> bool:
        """False once someone else has written to the file, or deleted it."""
        with self._lock:
            return (self.path.stat().st_size if self.path.exists() else 0) == (self._size or 0)

    def thread_id(self, role: str) -> str:
        return f"{role}-{next(self._numbers)}"

    def append(
        self,
        thread: Thread,
        blocks: Iterable[Block],
        turn: Turn,
        components: Mapping[Component, float],
        *notes: msgspec.Struct,
    ) -> None:
        """Writes one call and its new blocks. The turn gets `notes`, and `components` scaled to its bill."""
        sizes = {name: size for name, size in components.items() if size}
        total = (turn.usage and turn.usage.prompt) or round(sum(sizes.values()))
        scaled = dict(zip(sizes, apportion(total, list(sizes.values())), strict=True))
        extra = {key: value for note in notes for key, value in msgspec.to_builtins(note).items()}
        lines = [
            native_line(thread, type="thread"),
            *(native_line(block, type="block", id=block.id) for block in blocks),
            turn_line(turn, components=scaled, **extra),
        ]
        with self._lock:
            self._unwritten += b"".join(lines)
            self._flush()

    def _flush(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "ab", buffering=0, opener=private_opener) as file:
            if self._size is None:
                self._size = file.tell()
                if self._size:  # an earlier writer may have died within a line
                    self._unwritten[:0] = b"\n"
            while self._unwritten:
                written = file.write(self._unwritten)
                self._size += written
                del self._unwritten[:written]
