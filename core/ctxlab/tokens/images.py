"""Estimates an image's tokens from its size in pixels."""

import base64
import io
import math

from ctxlab.providers import ModelTraits

PATCH_PIXELS = 28


def image_tokens(data_url: str, model: ModelTraits) -> int:
    """Applies Claude's formula. A PDF, a link or an unreadable image counts as one full-size image."""
    from PIL import Image  # slow to load, and most logs have no image

    try:
        width, height = Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return model.image_tokens
    scale = min(1.0, model.image_edge / max(width, height))
    patches = math.ceil(width * scale / PATCH_PIXELS) * math.ceil(height * scale / PATCH_PIXELS)
    return min(patches, model.image_tokens)
