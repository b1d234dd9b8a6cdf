"""The summaries of conversations that have no recording, in files that processes share."""

import os
from contextlib import suppress
from pathlib import Path

from ctxlab.integrations.sweeping import DAY, Sweeper
from ctxlab.memory.scratch import FILE_PATTERN, ScratchStore

KEPT_SECONDS = 30 * DAY


class SavedSummaries(ScratchStore):
    """Summaries by a digest of their request. Saving one deletes those that have long gone unread."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._sweeper = Sweeper(self.folder, FILE_PATTERN, KEPT_SECONDS)

    def __getitem__(self, key: str) -> str:
        text = super().__getitem__(key)
        with suppress(OSError):  # a folder that is read-only still serves
            os.utime(self._path(key))
        return text

    def __setitem__(self, key: str, text: str) -> None:
        super().__setitem__(key, text)
        self._sweeper.sweep()
