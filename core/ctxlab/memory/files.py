"""Versioned JSON files that are never seen half-written."""

import json
from pathlib import Path

from ctxlab.errors import CtxlabError
from ctxlab.private_files import write_atomically
from ctxlab.wire.types import Json


def write_versioned(path: Path, kind: str, version: int, data: Json) -> None:
    """Writes the file atomically, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"type": kind, "version": version} | data, indent=1)
    write_atomically(path, text.encode(), sync=True)


def read_versioned(path: Path, kind: str, version: int) -> Json:
    """Reads the file. Raises `CtxlabError` if it is damaged, or of another kind or version."""
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or data.get("type") != kind:
        raise CtxlabError(f"{path} is not a {kind} file, or is damaged.")
    if data.get("version") != version:
        raise CtxlabError(f"{path} is not of version {version}, which this ctxlab reads. Upgrade ctxlab.")
    return data
