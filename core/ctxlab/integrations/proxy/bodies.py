"""Unpacks a compressed body, up to a limit."""

import gzip
import io

import zstandard

MAX_BODY_BYTES = 64 * 2**20
"""A larger model request is refused. A larger reply, or a body that unpacks to more, is not read."""


def unpacked(body: bytes, encoding: str) -> bytes:
    """Returns the body without its `Content-Encoding`."""
    match encoding.lower():
        case "" | "identity":
            return body
        case "gzip":
            content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        case "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
            content = reader.read(MAX_BODY_BYTES + 1)
        case _:
            raise ValueError("its encoding is neither gzip nor zstd")
    if len(content) > MAX_BODY_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BODY_BYTES >> 20} MB")
    return content
