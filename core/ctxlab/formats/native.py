"""ctxlab's own log format: JSON Lines that hold everything in the model. See docs/native-format.md."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.model import Block, LoggedEdit, Session, Thread, Turn, renumbered, window_ids
from ctxlab.runtime.log import FORMAT_VERSION, native_line, turn_line
from ctxlab.runtime.threads import settle
from ctxlab.runtime.tracker import MatchNote
from ctxlab.wire.blocks import moment
from ctxlab.wire.parsing import mapping

T = TypeVar("T")
LARGEST_INTEGER = 2**31 - 1


def write_native(session: Session) -> Iterator[bytes]:
    """Yields the lines of a native log that reads back as this session."""
    yield native_line(replace(session, threads=()), ctxlab=FORMAT_VERSION, type="session")
    for thread in session.threads:
        yield native_line(replace(thread, blocks=(), turns=()), type="thread")
        for block in thread.blocks:
            yield native_line(block, type="block", id=block.id)
        for turn in thread.turns:
            yield turn_line(replace(turn, inherited=False))


class Native(Reader):
    name = "native"
    version = 2
    snapshots = True

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return "ctxlab" in head[0] and head[0].get("type") == "session"

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        sessions: list[list[Record]] = []
        for record in records:
            if mapping(record.value).get("type") == "session":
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
        facts = {"id": session_id, "threads": (), "proxied": header.get("proxied") is True}
        session = _converted(header | facts | {"labels": _labels(header.get("labels"))}, Session, line)
        logged = read_threads(records, sources[0].path, report)
        threads = tuple(thread.build() for thread in logged.values())
        if header.get("tracked") is True:
            threads = settle(threads, dict(_summary_notes(logged)))
        return replace(session, threads=threads)


def _labels(stated: object) -> dict[str, str]:
    """Returns the labels with every value as text. Any other form is ignored, as an unknown field is."""
    pairs = sorted(mapping(stated).items())
    return {key: text if isinstance(text, str) else msgspec.json.encode(text).decode() for key, text in pairs}


def read_threads(
    records: Iterable[tuple[int, dict[str, Any]]], path: str, report: Report
) -> dict[str, "LoggedThread"]:
    """Returns the threads, by id, in the numbered lines that follow a session's first."""
    threads: dict[str, LoggedThread] = {}
    current = "main"
    for line, record in records:
        try:
            if record.get("type") == "thread":
                thread = msgspec.convert(record, Thread, strict=False)
                _check_range("late_compactions", thread.late_compactions)
                threads.setdefault(current := thread.id, LoggedThread(thread))
            elif record.get("type") in ("block", "turn"):
                threads.setdefault(current, LoggedThread(Thread(current))).take(line, record)
            else:
                report.unknown(record.get("type"))
        except ValueError as error:
            report.skip(path, error, line)
    return threads


def _summary_notes(threads: dict[str, "LoggedThread"]) -> Iterator[tuple[tuple[str, int], MatchNote]]:
    """Yields each turn's note, with the turn numbers that the built threads have."""
    for name, thread in threads.items():
        for number, (line, record) in enumerate(thread.turn_lines.items(), 1):
            note = _converted(record, MatchNote, line)
            source, turn = note.summarised_by or ("", 0)
            found = threads[source].number_of.get(turn) if source in threads else None
            yield (name, number), replace(note, summarised_by=(source, found) if found else None)


def _converted(record: dict[str, Any], shape: type[T], line: int) -> T:
    try:
        return msgspec.convert(record, shape)
    except msgspec.ValidationError as error:
        raise UnreadableError(f"line {line}: {error}") from error


def _check_range(name: str, value: int) -> None:
    if not 0 <= value <= LARGEST_INTEGER:
        raise ValueError(f"`{name}` must be from 0 to {LARGEST_INTEGER:,}")


@dataclass
class LoggedThread:
    """A thread as the file numbers it. Ids may have gaps, and a lost line costs only what it held."""

    thread: Thread
    blocks: list[Block] = field(default_factory=list)
    index_of: dict[int, int] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    number_of: dict[int, int] = field(default_factory=lambda: {0: 0})
    window: set[int] = field(default_factory=set)
    turn_lines: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By line number, as they were written, with the fields that a recording adds."""

    def take(self, line: int, record: dict[str, Any]) -> None:
        if record["type"] == "block":
            self._take_block(msgspec.convert(record, Block, strict=False))
        else:
            self._take_turn(line, {"parent": next(reversed(self.number_of))} | record)

    def _take_block(self, block: Block) -> None:
        _check_range("message", block.message)
        if block.id in self.index_of:
            raise ValueError(f"block id {block.id} is used twice")
        self.index_of[block.id] = len(self.blocks)
        self.blocks.append(block)

    def _take_turn(self, line: int, record: dict[str, Any]) -> None:
        turn = msgspec.convert(record, Turn, strict=False)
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
        own = tuple(
            LoggedEdit(edit.cause, self._indices(edit.removed), self._indices(edit.added))
            for edit in turn.agent_edits
        )
        self.turns.append(
            replace(renamed, output=self._indices(turn.output), inherited=False, agent_edits=own)
        )
        self.turn_lines[line] = record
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
            replace(block, answers=index(block.answers), replaces=index(block.replaces))
            for block in self.blocks
        )
        return renumbered(replace(self.thread, blocks=blocks, turns=tuple(self.turns)))
