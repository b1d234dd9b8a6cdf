"""Opens gzip and Zstandard files as streams of their content."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import zstandard

GZIP = b"\x1f\x8b"
ZSTANDARD = (b"\x28\xb5\x2f\xfd", *(bytes([0x50 + variant]) + b"\x2a\x4d\x18" for variant in range(16)))
"""The start of a frame, or of a skippable frame, which parallel compressors write first."""
COMPRESSED = (GZIP, *ZSTANDARD)
INPUT_BYTES = 1024
"""Decompressed at a time. Zstandard can expand this much to 32 MB."""


@contextmanager
def open_log(path: Path) -> Iterator[io.BufferedReader]:
    """Opens a log for reading bytes, decompressing it if needed. Damage raises `OSError` or `EOFError`."""
    with path.open("rb") as stream:
        yield decompressed(stream)


def decompressed(stream: io.BufferedReader) -> io.BufferedReader:
    """Returns the content of a compressed stream, and any other stream unchanged. Sets no size limit."""
    opening = stream.peek(4)
    if opening.startswith(GZIP):
        return io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=stream)))
    return io.BufferedReader(_ZstandardFrames(stream)) if opening.startswith(ZSTANDARD) else stream


class BadZstandardFileError(OSError):
    """The counterpart of `gzip.BadGzipFile`."""


class _ZstandardFrames(io.RawIOBase):
    """Reads consecutive frames. Unlike the library's own reader, raises if the last one is cut short."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._chunks = self._decompress(stream)
        self._pending = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._pending.readinto(buffer)):
            if (chunk := next(self._chunks, None)) is None:
                break
            self._pending = io.BytesIO(chunk)
        return count

    @staticmethod
    def _decompress(stream: IO[bytes]) -> Iterator[bytes]:
        decompressor, data = zstandard.ZstdDecompressor(), b""
        while data := data or stream.read(INPUT_BYTES):
            frame = decompressor.decompressobj()
            while data:
                try:
                    yield frame.decompress(data)
                except zstandard.ZstdError as error:
                    raise BadZstandardFileError(str(error)) from error
                data = b"" if frame.eof else stream.read(INPUT_BYTES)
            if not frame.eof:
                raise EOFError("the Zstandard file ends in the middle of a frame")
            data = frame.unused_data
