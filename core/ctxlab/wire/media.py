"""Checks images and documents, since logs hold some that are cut off, redacted or of other types."""

import base64
import io
from functools import lru_cache

from ctxlab.model import Block

IMAGE_TYPES = {"JPEG": "image/jpeg", "PNG": "image/png", "GIF": "image/gif", "WEBP": "image/webp"}
PDF = "application/pdf"
MAX_IMAGE_CHARACTERS = 5 * 2**20
MAX_EDGE_PIXELS = 8000
MAX_IMAGES = 100


def media_of(block: Block) -> tuple[str, str]:
    """Returns the stated type and the base64 data of a block's data URL."""
    stated, _, data = block.media.removeprefix("data:").partition(";base64,")
    return stated, data


@lru_cache(maxsize=MAX_IMAGES)
def media_type(data: str) -> str | None:
    """Detects the type of base64 data. Returns None if an API would refuse the data."""
    from PIL import Image  # slow to load, and most windows have no image

    try:
        content = base64.b64decode(data, validate=True)
        if content.startswith(b"%PDF-"):
            return PDF
        if len(data) > MAX_IMAGE_CHARACTERS:
            return None
        with Image.open(io.BytesIO(content), formats=list(IMAGE_TYPES)) as image:
            if max(image.size) > MAX_EDGE_PIXELS:
                return None
            image.load()
            return IMAGE_TYPES.get(image.format or "", "image/jpeg")  # a camera's JPEG reads as MPO
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
