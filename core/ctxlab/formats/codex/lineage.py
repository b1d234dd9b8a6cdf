"""How rollouts relate: copies and fragments of one file, and files that continue another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxlab.formats.codex.files import UNREADABLE, Header, HistoryBase, Meta, header_of, rollouts_named
from ctxlab.formats.compression import open_log
from ctxlab.formats.parts.common import as_text, moment
from ctxlab.formats.records import Record, read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source

COPYING_TIME = timedelta(milliseconds=200)
"""A fork writes its parent's lines in less time than any model takes to answer."""


@dataclass
class Clues:
    """What the lines of a file tell of its session, where its own header is cut off."""

    session_id: str = ""
    """Newer versions name it in every usage record."""
    first_bill: datetime | None = None

    def noted(self, record: Record) -> Record:
        match record.value:
            case {"type": "token_usage_record", "payload": dict(usage)}:
                self.session_id = as_text(usage.get("session_id") or usage.get("thread_id"))
            case {"payload": {"type": "token_count", "info": dict()}, "timestamp": time}:
                self.first_bill = self.first_bill or moment(time)
        return record

    def is_copy(self, header: dict[str, Any], meta: Meta) -> bool:
        """Whether the header that opens the file is the parent's, as a fork copies and restamps it."""
        if "ordinal" in header:
            return not meta.opens_at(header["ordinal"])
        begun, written = moment(meta.timestamp), moment(header.get("timestamp"))
        if not (begun and written and self.first_bill):
            return False
        return self.first_bill - written < COPYING_TIME < written - begun


def inherited_lines(path: Path, meta: Meta) -> Iterator[Any]:
    """The lines of other threads that a fork continues, oldest first. None if their files are not at hand."""
    bases: dict[Path, int] = {}
    base, end = meta.history_base, meta.first_ordinal
    while base and (found := _file_of(base, path)) and found[0] not in bases:
        file, header = found
        if header.id == meta.id:  # a revert, whose earlier files are part of the session anyway
            return
        bases[file] = end = min(end, base.end_ordinal_exclusive)
        base = header.history_base
    for file, end in reversed(bases.items()):
        yield from _lines_before(file, end)


def _file_of(base: HistoryBase, near: Path) -> tuple[Path, Meta] | None:
    for file in rollouts_named(near, base.thread_id):
        if f"{base.thread_id}." in file.name and (header := header_of(file)):
            return file, header
    return None


def _lines_before(file: Path, end: int) -> Iterator[Any]:
    """Damage ends or thins the history, and sizing then shows the rest as unlogged."""
    try:
        with open_log(file) as stream:
            for _, value in read_records(str(file), stream, Report()):
                match value:
                    case {"ordinal": int(ordinal)} if ordinal >= end:
                        return
                    case {"ordinal": int(), "type": line_type} if line_type != "session_meta":
                        yield value
    except (*UNREADABLE, UnreadableError):
        return


def by_file(sources: Sequence[Source]) -> list[list[Source]]:
    """Sources that are copies or fragments of one file, in the order in which the files were begun."""
    files: dict[tuple[object, ...], list[Source]] = defaultdict(list)
    fragments = []
    for source in sources:
        if meta := _header(source):
            # Migrating a file to the paginated mode changes every line, so that counts as a new file.
            is_paginated = meta.history_mode == "paginated"
            files[is_paginated, as_text(meta.timestamp), meta.first_ordinal, meta.id].append(source)
        else:
            fragments.append(source)
    groups = [files[key] for key in sorted(files)]
    for fragment in sorted(fragments, key=lambda source: (_first_ordinal(source), source.digest)):
        if group := _overlapping(fragment, groups):
            group.append(fragment)
        else:
            groups.append([fragment])
    return groups


def _overlapping(fragment: Source, groups: list[list[Source]]) -> list[Source] | None:
    if not groups:
        return None
    lines = {hash(line) for _, line in fragment.lines()}
    for group in groups:
        if any(hash(line) in lines for source in group for _, line in source.lines()):
            return group
    return None


class _Opening(Struct):
    type: Any = None
    ordinal: Any = None


def _header(source: Source) -> Meta | None:
    _, line = next(source.lines())
    try:
        opening, meta = (
            msgspec.json.decode(line, type=_Opening),
            msgspec.json.decode(line, type=Header).payload,
        )
    except msgspec.ValidationError:
        return None
    return meta if opening.type == "session_meta" and meta.opens_at(opening.ordinal) else None


def _first_ordinal(source: Source) -> int:
    match msgspec.json.decode(next(source.lines())[1]):
        case {"ordinal": int(ordinal)}:
            return ordinal
    return 0
