"""A rollout's header, and the other rollouts that belong to its session."""

import os
import re
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import date, timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ctxlab.formats.compression import decompressed, open_log
from ctxlab.model import Count
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import field, mapping

HEADER_BYTES = 4 << 20
TAIL_BYTES = 1 << 16
LINE_DAY = re.compile(rb'\n\{"timestamp": ?"([\d-]{10})')
SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.gz")
ROLLOUT_ID = re.compile(r"[0-9a-f-]{36}")
UNREADABLE = (OSError, EOFError, zlib.error)


class Instructions(Struct):
    text: str = ""


class HistoryBase(Struct):
    """The beginning of another rollout, which a revert or a fork continues without copying it."""

    thread_id: str = ""
    """Despite its name, the id that ends that rollout's file name."""
    end_ordinal_exclusive: Count = 0


class Meta(Struct):
    id: str = ""
    session_id: str | None = None
    """In newer versions, the id of the root thread."""
    timestamp: Any = None
    history_mode: Any = None
    history_base: HistoryBase | None = None
    cwd: str | None = None
    git: Any = None
    cli_version: Any = None
    base_instructions: Instructions | str | None = None
    dynamic_tools: list[dict[str, Any]] | dict[str, Any] | None = None
    source: Any = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    agent_nickname: str | None = None
    agent_role: str | None = None

    @property
    def system_prompt(self) -> str:
        system = self.base_instructions
        return system.text if isinstance(system, Instructions) else system or ""

    @property
    def first_ordinal(self) -> int:
        """Lines with lower ordinals belong to the rollout that this one continues."""
        return self.history_base.end_ordinal_exclusive if self.history_base else 0

    def opens_at(self, ordinal: Any) -> bool:
        """Whether a header with this ordinal is its file's own. A fork repeats its parent's further down."""
        return not isinstance(ordinal, int) or ordinal <= self.first_ordinal

    @property
    def spawn(self) -> dict[str, Any]:
        return mapping(field(self.source, "subagent", "thread_spawn"))

    @property
    def parent(self) -> str:
        """The thread that this sub-agent works for. A person's fork has none."""
        return as_text(self.spawn.get("parent_thread_id")) or self.parent_thread_id or ""

    @property
    def title(self) -> str:
        match self.source:
            case {"subagent": str(purpose)} | {"subagent": {"other": str(purpose)}}:
                return purpose
        return ", ".join(filter(None, (self.agent_nickname, self.agent_role)))


class CodexHeader(Struct):
    payload: Meta


def session_of(meta: Meta, path: Path) -> str:
    """Returns the root thread's id. Older nested sub-agents name only their parent, so this follows it."""
    seen = set()
    while meta.parent and meta.id not in seen:
        seen.add(meta.id)
        if meta.session_id and meta.session_id != meta.id:
            return meta.session_id
        if meta.spawn.get("depth", 1) == 1:
            break
        headers = (_listing(folder).headers.get(meta.parent) for folder in _folders_near(path))
        if (parent := next(filter(None, headers), None)) is None:
            break
        meta = parent
    return meta.parent or meta.id


def files_of_session(path: Path, session_id: str) -> Iterator[Path]:
    """Yields the files of the root thread, reverts included, and of its sub-agents at any depth."""
    own = (path, *rollouts_named(path, session_id))
    listings = [_listing(folder) for folder in sorted({near for file in own for near in _folders_near(file)})]
    found = {session_id}
    waiting = [session_id]
    while waiting:
        thread_id = waiting.pop()
        for listing in listings:
            for other, other_id in listing.related.get(thread_id, ()):
                if other_id not in found:
                    found.add(other_id)
                    waiting.append(other_id)
                if other_id == thread_id:
                    yield other


def rollouts_named(path: Path, rollout_id: str) -> list[Path]:
    """Returns the rollouts with an id in their names: beside `path`, or anywhere in its Codex folder."""
    if not (ROLLOUT_ID.fullmatch(rollout_id) and path.is_file()):
        return []
    name = f"*{rollout_id}*"
    found = set(path.parent.glob(name))
    root = path.parents[3] if _filing_day(path) else path.parent
    if root != path.parent or root.name == "archived_sessions":
        found.update(root.glob(f"*/*/*/{name}"), root.parent.glob(f"sessions/*/*/*/{name}"))
        found.update(root.parent.glob(f"archived_sessions/{name}"))
    return sorted(other for other in found if other.name.endswith(SUFFIXES))


def _filing_day(path: Path) -> date | None:
    return _day("-".join(path.parts[-4:-1]))


def _tail(path: Path) -> bytes:
    """Returns the end of a file's content. A compressed one has to be read through."""
    try:
        with path.open("rb") as file:
            if (content := decompressed(file)) is file:
                file.seek(max(0, path.stat().st_size - TAIL_BYTES))
            return b"".join(deque(iter(partial(content.read, TAIL_BYTES), b""), maxlen=2))
    except UNREADABLE:  # importing the file will say why
        return b""


def _folders_near(path: Path) -> list[Path]:
    """Returns the folders that may hold a session's rollouts: those from its first day to its last."""
    if not path.is_file():
        return []
    if (began := _filing_day(path)) is None:
        return [path.parent]
    ended = max(filter(None, (_day(day.decode()) for day in LINE_DAY.findall(_tail(path)))), default=began)
    # A day more on each side, because folders go by local time and lines by UTC.
    days = range(-1, max(0, (ended - began).days) + 2)
    folders = (path.parents[3] / f"{began + timedelta(days=day):%Y/%m/%d}" for day in days)
    return [folder for folder in folders if folder.is_dir()]


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if text.startswith("20") else None
    except ValueError:
        return None


class FolderListing(NamedTuple):
    headers: dict[str, Meta]
    """By thread id."""
    related: dict[str, list[tuple[Path, str]]]
    """By thread id, the files of that thread and of its children, each with its own thread's id."""


def _listing(folder: Path) -> FolderListing:
    """Lists a folder's rollouts. They are read again only when its file names change."""
    return _read_listing(folder, frozenset(os.listdir(folder)))  # noqa: PTH208 (names are the cheap key)


@lru_cache(maxsize=512)
def _read_listing(folder: Path, names: frozenset[str]) -> FolderListing:
    headers, related = {}, defaultdict(list)
    for path in (folder / name for name in sorted(names) if name.endswith(SUFFIXES)):
        if meta := header_of(path):
            headers[meta.id] = meta
            for thread_id in {meta.id, meta.parent} - {""}:
                related[thread_id].append((path, meta.id))
    return FolderListing(headers, related)


def header_of(path: Path) -> Meta | None:
    if not path.is_file():
        return None
    try:
        with open_log(path) as file:
            line = file.readline(HEADER_BYTES).decode("utf-8-sig")
        meta = msgspec.json.decode(line, type=CodexHeader).payload
    except (*UNREADABLE, ValueError, RecursionError):
        return None
    return msgspec.structs.replace(meta, base_instructions=None, dynamic_tools=None)
