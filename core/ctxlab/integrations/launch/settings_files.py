"""Reads a client's settings files. One that is missing has no settings."""

import json
import tomllib
from pathlib import Path
from typing import Any

from ctxlab.errors import CtxlabError


def read_settings(path: Path) -> dict[str, Any]:
    """Reads JSON or TOML. A damaged file is an error, as it may name a gateway that calls must use."""
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
        settings = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text or "{}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise CtxlabError(f"Cannot tell where the client sends its calls. {path}: {error}") from error
    return settings if isinstance(settings, dict) else {}
