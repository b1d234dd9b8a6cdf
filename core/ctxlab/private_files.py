"""Files that hold log text, and that only their owner may read."""

import os
import stat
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
