"""Names the binary files that are mistaken for logs."""

import re

from ctxlab.formats.compression import COMPRESSED
from ctxlab.formats.sqlite import SQLITE

ZIP = b"PK\x03\x04"
SQLITE_WAL = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
OTHER_ARCHIVES = re.compile(rb"\xfd7zXZ\0|BZh\d1AY&SY|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18")
CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a]")
VARINT = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")
PROTOBUF_SUFFIXES = (".pb", ".binpb")
PROTOBUF = "protobuf, which ctxlab does not read; export it as JSON (for traces, OTLP/JSON)"


def binary_kind(name: str, opening: bytes) -> str:
    """Says what a file with these first bytes is and what to do about it. Empty if it may be a text log."""
    if opening.startswith((*COMPRESSED, ZIP)) or opening[257:262] == b"ustar":
        return "a tar file, or an archive inside another; unpack it first"
    if OTHER_ARCHIVES.match(opening):
        return "an archive that is not gzip, Zstandard or zip; unpack it first"
    if opening.startswith(SQLITE_WAL):
        return "the write-ahead log of a SQLite database; it is read when the database beside it is imported"
    if opening[8:12] == b"DUCK":
        return "a DuckDB database, not a log; if it is ctxlab's, open it with --db"
    if opening.startswith(b"PAR1"):
        return "a Parquet file, which ctxlab does not read; save its rows as JSON Lines"
    if not is_binary(opening):
        return ""
    # The OpenTelemetry Collector's file exporter puts a four-byte length before each message.
    if name.lower().endswith(PROTOBUF_SUFFIXES) or _is_protobuf(opening) or _is_protobuf(opening[4:]):
        return PROTOBUF
    return ""


def is_binary(opening: bytes) -> bool:
    """Whether the bytes hold control characters, and are neither UTF-16 text nor a SQLite database."""
    return bool(CONTROL_BYTE.search(opening)) and not opening.startswith((b"\xff\xfe", b"\xfe\xff", SQLITE))


def _is_protobuf(opening: bytes) -> bool:
    """Whether the bytes start with a nested message in field 1 or 2, whose own first field is valid too."""
    if opening[:1] not in (b"\x0a", b"\x12") or not (length := VARINT.match(opening, 1)):
        return False
    return opening[length.end() : length.end() + 1] in (b"\x08", b"\x0a", b"\x10", b"\x12", b"\x1a")
