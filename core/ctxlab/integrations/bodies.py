"""Unpacks a compressed body, up to a limit."""

import gzip
import io
import zlib

import zstandard

MAX_BODY_BYTES = 64 * 2**20
"""A larger model request is refused. A larger reply, or a body that unpacks to more, is not read."""
ENCODINGS = ("", "identity", "gzip", "deflate", "zstd")


class TooLargeError(ValueError):
    """A body unpacks to more than the limit."""


def unpacked(body: bytes, encoding: str) -> bytes:
    """Returns the body without its `Content-Encoding`. Raises `ValueError` if it cannot."""
    try:
        content = _unpacked(body, encoding.lower(), MAX_BODY_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise ValueError(f"it is not valid {encoding}") from error
    if len(content) > MAX_BODY_BYTES:
        raise TooLargeError(f"it unpacks to more than {MAX_BODY_BYTES >> 20} MB")
    return content


def _unpacked(body: bytes, encoding: str, limit: int) -> bytes:
    match encoding:
        case "" | "identity":
            return body
        case "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit)
        case "deflate":
            content = (stream := zlib.decompressobj()).decompress(body, limit)
            if not stream.eof and len(content) < limit:
                raise EOFError
            return content
        case "zstd":
            return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(limit)
    raise ValueError("its encoding is not gzip, deflate or zstd")
