"""Images and documents as request content."""

import base64
import io
from functools import lru_cache

from ctxlab.wire.types import Json

IMAGE_TYPES = {"JPEG": "image/jpeg", "PNG": "image/png", "GIF": "image/gif", "WEBP": "image/webp"}
PDF = "application/pdf"
MOST_IMAGE_CHARACTERS = 5 * 2**20
LONGEST_EDGE = 8000
MOST_IMAGES = 100


def media_content(data_url: str) -> Json | None:
    """None for what the API would refuse: logs hold images that are cut off, redacted or of other types."""
    data = data_url.partition(";base64,")[2]
    if not (media_type := _media_type(data)):
        return None
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "document" if media_type == PDF else "image", "source": source}


@lru_cache(maxsize=MOST_IMAGES)
def _media_type(data: str) -> str | None:
    """Judged by the bytes, as the API refuses a stated type that differs from them."""
    from PIL import Image  # slow to load, and most windows have no image

    try:
        content = base64.b64decode(data, validate=True)
        if content.startswith(b"%PDF-"):
            return PDF
        if len(data) > MOST_IMAGE_CHARACTERS:
            return None
        with Image.open(io.BytesIO(content), formats=list(IMAGE_TYPES)) as image:
            if max(image.size) > LONGEST_EDGE:
                return None
            image.load()
            return IMAGE_TYPES.get(image.format or "", "image/jpeg")  # a camera's JPEG reads as MPO
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
