"""Versioned JSON files that are never seen half-written."""

import json
import os
import tempfile
from pathlib import Path

from ctxlab.errors import CtxlabError
from ctxlab.wire.types import Json


def write_versioned(path: Path, kind: str, version: int, data: Json) -> None:
    """Writes the file atomically, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "w", encoding="ascii") as file:
            json.dump({"type": kind, "version": version} | data, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def read_versioned(path: Path, kind: str, version: int) -> Json:
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or data.get("type") != kind:
        raise CtxlabError(f"{path} is not a {kind} file, or is damaged.")
    if data.get("version") != version:
        raise CtxlabError(f"{path} is not of version {version}, which this ctxlab reads. Upgrade ctxlab.")
    return data
