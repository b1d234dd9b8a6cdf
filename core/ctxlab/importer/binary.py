"""Names the binary files that are mistaken for logs."""

import re

from ctxlab.formats.compression import COMPRESSED
from ctxlab.formats.sqlite import SQLITE
from ctxlab.formats.traces.protobuf import is_protobuf

ZIP = b"PK\x03\x04"
SQLITE_WAL = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
OTHER_ARCHIVES = re.compile(rb"\xfd7zXZ\0|BZh\d1AY&SY|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18")
CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a]")
PROTOBUF_SUFFIXES = (".pb", ".binpb")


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
    if name.lower().endswith(PROTOBUF_SUFFIXES) and is_binary(opening) and not is_protobuf(opening):
        return "protobuf, but not OTLP traces or logs"
    return ""


def is_binary(opening: bytes) -> bool:
    """Whether the bytes hold control characters, and are neither UTF-16 text nor a SQLite database."""
    return bool(CONTROL_BYTE.search(opening)) and not opening.startswith((b"\xff\xfe", b"\xfe\xff", SQLITE))
