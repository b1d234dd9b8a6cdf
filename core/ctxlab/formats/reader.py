"""The contract of a log format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.model import Session


class Reader(ABC):
    """Reads one format in two steps, because a file can hold many sessions and a session many files.

    `split` sorts a file's records into sources, which the store keeps. `read` builds a session from all its
    sources and nothing else, so the result is the same in any import order and after the files are gone.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when `read` gives a different result for the same sources."""
    snapshots: ClassVar[bool] = False
    """Whether each source is a whole session. If so, `read` gets only one: the fullest."""

    @abstractmethod
    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        """Whether a file whose first JSON objects are `head` (one at least) has this format."""

    @abstractmethod
    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        """Sorts a file's records into sources, named from their content and without credentials."""

    @abstractmethod
    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        """Builds the session, with blocks not yet sized. Raises `UnreadableError` if it cannot."""

    def companions(self, path: Path, session_id: str) -> Iterable[Path]:
        """Returns other files that hold parts of the session found in `path`."""
        return ()

    def record_keys(self, source: Source) -> Iterable[int]:
        """Hashes a source's records. A source is a fragment of any other that has all of its hashes."""
        return (record_key(msgspec.json.decode(encoded)) for _, encoded in source.lines())


def record_key(value: Any) -> int:
    """Hashes a JSON value, whatever the order of its keys."""
    return hash(msgspec.json.encode(value, order="sorted"))
