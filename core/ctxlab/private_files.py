"""Files that hold log text, and that only their owner may read."""

import os
import stat
import tempfile
from pathlib import Path

OWNER_ONLY = 0o600


def private_opener(path: str | Path, flags: int) -> int:
    """An `opener` for `open`. Creates a file for its owner alone, and makes an existing one so."""
    descriptor = os.open(path, flags, OWNER_ONLY)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):  # not a pipe or a terminal
        Path(path).chmod(OWNER_ONLY)
    return descriptor


def write_private(path: Path, content: bytes) -> None:
    with open(path, "wb", opener=private_opener) as file:
        file.write(content)


def write_atomically(path: Path, content: bytes, *, sync: bool) -> None:
    """Writes a private file that is never seen half-written. With `sync`, it also outlasts a power cut."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def make_private_folder(path: Path) -> None:
    """Makes a folder that only its owner can list. One that exists stays as it is."""
    path.mkdir(parents=True, exist_ok=True, mode=0o700)
