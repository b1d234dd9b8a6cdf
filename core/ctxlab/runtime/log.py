"""Writes the native log format, and appends to such a log while an agent runs."""

import logging
import os
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ctxlab.model import Block, Thread, Turn

FORMAT_VERSION = 1
logger = logging.getLogger("ctxlab")


def native_line(record: msgspec.Struct | None = None, /, **extra: Any) -> bytes:
    """One line of a native log: the `extra` fields, then those of the record that are not empty."""
    fields = {key: value for key, value in msgspec.to_builtins(record or {}).items() if value != ()}
    return msgspec.json.encode(extra | fields) + b"\n"


def turn_line(turn: Turn, **extra: Any) -> bytes:
    """A missing parent reads as the turn before, so a later fresh start has to say 0."""
    fresh_start = {"parent": 0} if turn.number > 1 and not turn.parent else {}
    return native_line(turn, type="turn", **fresh_start, **extra)


@contextmanager
def log_errors() -> Iterator[None]:
    """Turns a failure to record into a warning, so that it never reaches the agent."""
    try:
        yield
    except Exception as error:
        logger.warning("ctxlab could not record a call: %s: %s", type(error).__name__, error)


class Log:
    """One session. In a folder it gets a file of its own; in a file, it follows what is there.

    `tracked` says that a tracker sorts its calls, so that the reader has yet to settle its threads.
    """

    def __init__(self, path: str | Path, tracked: bool = False) -> None:
        self._path, self.id = Path(path), str(uuid.uuid4())
        self._numbers = count(1)
        self._lock = threading.Lock()
        flags = {"tracked": True} if tracked else {}
        self._unwritten = bytearray(native_line(ctxlab=FORMAT_VERSION, type="session", id=self.id, **flags))
        """Kept until a write succeeds, as later turns name earlier blocks."""
        self._has_begun = False

    def thread_id(self, role: str) -> str:
        return f"{role}-{next(self._numbers)}"

    def append(self, thread: Thread, blocks: Iterable[Block], turn: Turn, **extra: Any) -> None:
        """Writes one call, with the blocks that are new in it. `extra` goes on the turn's line."""
        lines = [
            native_line(thread, type="thread"),
            *(native_line(block, type="block", id=block.id) for block in blocks),
            turn_line(turn, **extra),
        ]
        with self._lock:
            self._unwritten += b"".join(lines)
            self._flush()

    def _flush(self) -> None:
        path = self._path.expanduser()
        path = path / f"{self.id}.jsonl" if path.is_dir() else path
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if not self._has_begun and file.tell():
                file.write(b"\n")  # an earlier writer may have died within a line
            self._has_begun = True
            while self._unwritten:
                del self._unwritten[: file.write(self._unwritten)]
