"""Mends the sessions that release 0.1.0 stored under the wrong reader, because it lacked the right one."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from ctxlab.formats.messages import MessageList
from ctxlab.formats.records import read_records
from ctxlab.formats.registry import HEAD_RECORDS, split_file
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source, StoredSources
from ctxlab.importer.files import LogFile

FORMER_READER = {"qwen-code": "claude-code", "cursor": MessageList.name, "inspect": MessageList.name}
FORMER_VERSION = 1


def may_be_misread(reader: str, version: int) -> bool:
    return version == FORMER_VERSION and reader in FORMER_READER.values()


def misread_files(kept: StoredSources) -> Iterator[LogFile]:
    """Yields, as files to import, the stored sources that another reader now recognises."""
    for source in kept.sources if may_be_misread(kept.reader, kept.reader_version) else ():
        head = b"".join(islice(_original_lines(kept.reader, source), HEAD_RECORDS))
        with suppress(UnreadableError):
            reader, _ = split_file(source.path, io.BufferedReader(io.BytesIO(head)), Report())
            if FORMER_READER.get(reader.name) == kept.reader:
                content = b"".join(_original_lines(kept.reader, source))
                yield LogFile(source.path, content, len(content))


def _original_lines(reader: str, source: Source) -> Iterable[bytes]:
    lines = (encoded + b"\n" for _, encoded in source.lines())
    return islice(lines, 1, None) if reader == MessageList.name else lines  # which put its settings first


def as_message_lists(file: LogFile) -> Iterator[Source]:
    """Yields the sources that the reader of message lists makes of a file."""
    for part in file.parts():
        with suppress(UnreadableError):
            yield from MessageList().split(
                part.name, read_records(part.name, part.open(), Report()), Report()
            )
