"""The records of one file that belong to one session, in the form in which the store keeps them."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from types import SimpleNamespace
from typing import IO, TypeVar, cast

import msgspec
import zstandard

from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.tool_secrets import without_tool_secrets
from ctxlab.json_text import fingerprint

T = TypeVar("T")
CONTENT_ID = "[0-9a-f]{16}$"
"""Matches the id of a session that is named after its content, because its log states none."""
PIECE_BYTES = 16_000
"""A piece is a row. DuckDB holds thousands of rows in memory at a time, so they are kept small."""
COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    1, window_log=26, enable_ldm=True, ldm_hash_log=16, ldm_hash_rate_log=10
)
"""Finds repeats up to 64 MB apart: agents log their images again at each compaction."""


def content_id(*parts: object) -> str:
    """Names a session after some of its content, in the form that `CONTENT_ID` matches."""
    return fingerprint(*parts)[:16]


@dataclass(frozen=True)
class Source:
    session_id: str
    path: str
    digest: str
    """Of the records alone, so that the layout and name of the file make no difference."""
    count: int
    pieces: tuple[bytes, ...]
    """A Zstandard stream of lines, each the record's line number in the file, a tab, and its JSON."""

    @classmethod
    def of(cls, session_id: str, path: str, records: Iterable[Record]) -> "Source":
        """Packs records as they stream past. An empty `session_id` is taken from their content."""
        packer = zstandard.ZstdCompressor(compression_params=COMPRESSION).chunker(chunk_size=PIECE_BYTES)
        digest, count = hashlib.sha256(), 0
        pieces: list[bytes] = []
        for line, value in records:
            digest.update(encoded := without_tool_secrets(msgspec.json.encode(value)))
            pieces += packer.compress(b"%d\t%b\n" % (line, encoded))
            count += 1
        pieces += packer.finish()  # type: ignore[no-untyped-call]
        return cls(session_id or digest.hexdigest()[:16], path, digest.hexdigest(), count, tuple(pieces))

    def records(self, shape: type[T], report: Report) -> Iterator[tuple[int, T]]:
        """Yields each record that has the given shape, with its line. The others are reported."""
        decoder = msgspec.json.Decoder(shape, strict=False)
        for line, encoded in self.lines():
            try:
                yield line, decoder.decode(encoded)
            except msgspec.ValidationError as error:
                report.skip(self.path, error, line)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        pieces = iter(self.pieces)
        packed = cast(IO[bytes], SimpleNamespace(read=lambda _: next(pieces, b"")))
        for row in io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(packed), 1 << 16):
            line, _, encoded = row.partition(b"\t")
            yield int(line), encoded[:-1]

    def repacked(self) -> "Source":
        """Returns the source without the credentials that an earlier release left in it."""
        records = (Record(line, msgspec.Raw(encoded)) for line, encoded in self.lines())
        return self.of(self.session_id, self.path, records)

    def contains(self, other: "Source") -> bool:
        """Whether this is the other source, or what it grew into."""
        if other.count >= self.count:
            return other.digest == self.digest
        digest = hashlib.sha256()
        for _, encoded in islice(self.lines(), other.count):
            digest.update(encoded)
        return digest.hexdigest() == other.digest


@dataclass(frozen=True)
class StoredSources:
    """The sources from which a session was built, and by which reader."""

    reader: str
    reader_version: int
    sources: tuple[Source, ...]
    assumed_model: str = ""
    """The model that the user named for the calls that name none."""
