"""How rollouts relate: copies and fragments of one file, and files that continue another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from ctxlab.formats.codex.files import UNREADABLE, CodexHeader, HistoryBase, Meta, header_of, rollouts_named
from ctxlab.formats.compression import open_log
from ctxlab.formats.copies import first_record
from ctxlab.formats.records import Record, read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.wire.blocks import as_text, moment
from ctxlab.wire.parsing import field, mapping

MIN_CALL_TIME = timedelta(milliseconds=200)
"""No model answers sooner."""


class OpeningBurst:
    """The lines that open a file without a pause. A call billed among them is one that a fork copied."""

    def __init__(self) -> None:
        self.goes_on = True
        self._start: datetime | None = None
        self._latest: datetime | None = None

    def extend(self, timestamp: Any) -> None:
        if not self.goes_on:
            return
        time = moment(timestamp)
        self._start = self._start or time
        is_exact = self._start is not None and self._start.microsecond > 0  # whole seconds are too coarse
        self.goes_on = is_exact and time is not None and time - (self._latest or time) < MIN_CALL_TIME
        self._latest = time

    def restamps(self, meta: Meta) -> bool:
        """Whether the header is a parent's: no fork's own, and older than the burst."""
        begun = None if meta.forked_from_id else moment(meta.timestamp)
        return bool(begun and self._start and self._start - begun > MIN_CALL_TIME)


class SessionHints:
    """What the lines of a file tell of its session, where its own header is cut off."""

    def __init__(self) -> None:
        self.session_id = ""
        """Newer versions name it in every usage record."""
        self._burst, self._has_copied_call = OpeningBurst(), False

    def noted(self, record: Record) -> Record:
        if isinstance(record.value, dict):
            self._burst.extend(record.value.get("timestamp"))
        match record.value:
            case {"type": "token_usage_record", "payload": dict(usage)}:
                self.session_id = as_text(usage.get("session_id") or usage.get("thread_id"))
            case {"payload": {"type": "token_count", "info": dict()}}:
                self._has_copied_call |= self._burst.goes_on
        return record

    def is_copy(self, header: dict[str, Any], meta: Meta) -> bool:
        """Whether the header that opens the file is not its own, but a fork's copy of the parent's."""
        if "ordinal" in header:
            return not meta.opens_at(header["ordinal"])
        return self._has_copied_call and self._burst.restamps(meta)


def inherited_lines(path: Path, meta: Meta) -> Iterator[Any]:
    """Yields the lines of other threads that a fork continues, oldest first, if their files are at hand."""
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
    """Yields a rollout's lines before an ordinal. Stops at damage; sizing shows the rest as unlogged."""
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
    """Groups the copies and fragments of each file, in the order in which the files were begun."""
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


def _header(source: Source) -> Meta | None:
    """Returns the header that a source opens with, if it is its file's own."""
    opening = mapping(first_record(source))
    try:
        meta = msgspec.convert(opening, CodexHeader).payload
    except msgspec.ValidationError:
        return None
    return meta if opening.get("type") == "session_meta" and meta.opens_at(opening.get("ordinal")) else None


def _first_ordinal(source: Source) -> int:
    return ordinal if isinstance(ordinal := field(first_record(source), "ordinal"), int) else 0
