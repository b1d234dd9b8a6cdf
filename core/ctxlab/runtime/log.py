"""Appends to a native log while the agent runs. Nothing that goes wrong here reaches the agent."""

import json
import logging
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ctxlab.formats.native import FORMAT_VERSION
from ctxlab.model import Block, Component, Thread, Turn
from ctxlab.tokens.sizing import apportion

logger = logging.getLogger("ctxlab")


@contextmanager
def forgiving() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("ctxlab could not record a call: %s: %s", type(error).__name__, error)


class Log:
    """One session. In a folder it gets a file of its own; in a file, it follows what is there."""

    def __init__(self, path: str | Path) -> None:
        self._path, self.id = Path(path), str(uuid.uuid4())
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._unwritten = bytearray(_line({"ctxlab": FORMAT_VERSION, "type": "session", "id": self.id}))
        """Kept until a write succeeds, as later turns name earlier blocks."""
        self._has_begun = False

    def thread_id(self, role: str) -> str:
        return f"{role}-{next(self._numbers)}"

    def append(
        self,
        thread: Thread,
        blocks: Iterable[Block],
        turn: Turn,
        components: Mapping[Component, float],
        thread_extras: Mapping[str, Any] | None = None,
        **turn_extras: Any,
    ) -> None:
        """One call, with the blocks that are new in it. `components` are scaled to its bill."""
        sizes = {name: size for name, size in components.items() if size}
        total = turn.usage.prompt if turn.usage else round(sum(sizes.values()))
        shares = dict(zip(sizes, apportion(total, list(sizes.values())), strict=True))
        lines = [
            _line({"type": "thread", **(thread_extras or {})}, thread),
            *(_line({"type": "block", "id": block.id}, block) for block in blocks),
            _line({"type": "turn", "components": shares, **turn_extras}, turn),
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


def _line(tag: Mapping[str, Any], record: msgspec.Struct | None = None) -> bytes:
    fields = {key: it for key, it in msgspec.to_builtins(record or {}).items() if it != ()}
    # The standard encoder escapes half a surrogate pair, which msgspec's refuses.
    return json.dumps(msgspec.to_builtins({"type": tag["type"], **fields, **tag})).encode() + b"\n"
