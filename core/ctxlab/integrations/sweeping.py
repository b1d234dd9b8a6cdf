"""Deletes the files in a folder that have gone unused."""

import time
from contextlib import suppress
from pathlib import Path

DAY = 24 * 3600
PAUSE_SECONDS = 3600


class Sweeper:
    """Deletes files that match `pattern` and were last changed more than `max_age` seconds ago."""

    def __init__(self, folder: Path, pattern: str, max_age: float) -> None:
        self._folder, self._pattern, self._max_age = folder, pattern, max_age
        self._due = 0.0

    def sweep(self) -> None:
        """Looks through the folder, unless it has done so within the hour."""
        if (now := time.time()) < self._due:
            return
        self._due = now + PAUSE_SECONDS
        for path in self._folder.glob(self._pattern):
            with suppress(FileNotFoundError):  # another process was quicker
                if now - path.stat().st_mtime > self._max_age:
                    path.unlink()
