"""ctxlab's own log format: JSON Lines that hold everything in the model. See docs/native-format.md."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.model import Block, LoggedEdit, Session, Thread, Turn, renumbered, window_ids
from ctxlab.wire.blocks import moment

FORMAT_VERSION = 1
LARGEST_INTEGER = 2**31 - 1


def write_native(session: Session) -> Iterator[bytes]:
    """The lines of a native log that reads back as this session."""
    yield _line({"ctxlab": FORMAT_VERSION, "type": "session"}, replace(session, threads=()))
    for thread in session.threads:
        yield _line({"type": "thread"}, replace(thread, blocks=(), turns=()))
        for block in thread.blocks:
            yield _line({"type": "block", "id": block.id}, block)
        for turn in thread.turns:
            # A missing parent reads as the turn before, so a later fresh start has to say 0.
            fresh_start = {"parent": 0} if turn.number > 1 and not turn.parent else {}
            yield _line({"type": "turn"} | fresh_start, replace(turn, inherited=False))


def _line(tag: dict[str, Any], record: msgspec.Struct) -> bytes:
    fields = {key: value for key, value in msgspec.to_builtins(record).items() if value != ()}
    return msgspec.json.encode(tag | fields) + b"\n"


class Native(Reader):
    name = "native"
    version = 2
    snapshots = True

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return "ctxlab" in head[0] and head[0].get("type") == "session"

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        sessions: list[list[Record]] = []
        for record in records:
            if isinstance(record.value, dict) and record.value.get("type") == "session":
                sessions.append([])
            if sessions:
                sessions[-1].append(record)
        for session in sessions:
            line, header = session[0]
            if (version := header.get("ctxlab")) != FORMAT_VERSION:
                is_newer = isinstance(version, int) and version > FORMAT_VERSION
                cause = f"native format version {version} needs a newer ctxlab"
                report.skip(
                    path, cause if is_newer else f"`ctxlab` must be the number {FORMAT_VERSION}", line
                )
            else:
                yield Source.of(str(header.get("id") or ""), path, session)

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        (line, header), *records = sources[0].records(dict[str, Any], report)
        try:
            session = msgspec.convert(header | {"id": session_id, "threads": ()}, Session)
        except msgspec.ValidationError as error:
            raise UnreadableError(f"line {line}: {error}") from error
        drafts: dict[str, _Draft] = {}
        current = "main"
        for line, record in records:
            try:
                if record.get("type") == "thread":
                    thread = msgspec.convert(record, Thread, strict=False)
                    _check_range("late_compactions", thread.late_compactions)
                    drafts.setdefault(current := thread.id, _Draft(thread))
                elif record.get("type") in ("block", "turn"):
                    drafts.setdefault(current, _Draft(Thread(current))).take(record)
                else:
                    report.unknown(record.get("type"))
            except ValueError as error:
                report.skip(sources[0].path, error, line)
        return replace(session, threads=tuple(draft.build() for draft in drafts.values()))


def _check_range(name: str, value: int) -> None:
    if not 0 <= value <= LARGEST_INTEGER:
        raise ValueError(f"`{name}` must be from 0 to {LARGEST_INTEGER:,}")


@dataclass
class _Draft:
    """A thread as the file numbers it. Ids may have gaps, and a lost line costs only what it held."""

    thread: Thread
    blocks: list[Block] = field(default_factory=list)
    index_of: dict[int, int] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    number_of: dict[int, int] = field(default_factory=lambda: {0: 0})
    window: set[int] = field(default_factory=set)

    def take(self, record: dict[str, Any]) -> None:
        if record["type"] == "block":
            self._take_block(msgspec.convert(record, Block, strict=False))
        else:
            previous = next(reversed(self.number_of))
            self._take_turn(msgspec.convert({"parent": previous} | record, Turn, strict=False))

    def _take_block(self, block: Block) -> None:
        _check_range("message", block.message)
        if block.id in self.index_of:
            raise ValueError(f"block id {block.id} is used twice")
        self.index_of[block.id] = len(self.blocks)
        self.blocks.append(block)

    def _take_turn(self, turn: Turn) -> None:
        if turn.number in self.number_of:
            raise ValueError(f"turn number {turn.number} is used twice, or is 0")
        parent = self.number_of.get(turn.parent, len(self.turns))
        if parent != len(self.turns):
            self.window = window_ids(Thread("", turns=tuple(self.turns)).lineage(parent))
        added = self._enter(turn.added)
        entered = [self._enter(edit.added) for edit in turn.edits]
        edits = tuple(
            LoggedEdit(edit.cause, self._leave(edit.removed), new)
            for edit, new in zip(turn.edits, entered, strict=True)
        )
        self.number_of[turn.number] = number = len(self.turns) + 1
        renamed = replace(
            turn, number=number, parent=parent, added=added, edits=edits, time=moment(turn.time)
        )
        self.turns.append(replace(renamed, output=self._indices(turn.output), inherited=False))
        if unknown := sorted({*turn.entered, *turn.left, *turn.output} - self.index_of.keys()):
            raise ValueError(f"turn {turn.number} names blocks that no earlier line defines: {unknown[:5]}")

    def _indices(self, ids: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.index_of[block] for block in dict.fromkeys(ids) if block in self.index_of)

    def _enter(self, ids: Iterable[int]) -> tuple[int, ...]:
        new = tuple(block for block in self._indices(ids) if block not in self.window)
        self.window.update(new)
        return new

    def _leave(self, ids: Iterable[int]) -> tuple[int, ...]:
        present = tuple(block for block in self._indices(ids) if block in self.window)
        self.window.difference_update(present)
        return present

    def build(self) -> Thread:
        def index(block: int | None) -> int | None:
            return None if block is None else self.index_of.get(block)

        blocks = tuple(
            replace(it, answers=index(it.answers), replaces=index(it.replaces)) for it in self.blocks
        )
        return renumbered(replace(self.thread, blocks=blocks, turns=tuple(self.turns)))
