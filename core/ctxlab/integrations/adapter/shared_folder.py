"""The folder that an adapter records to, which several processes may share."""

from pathlib import Path

from filelock import BaseFileLock, FileLock

from ctxlab.integrations.recordings.sessions import Sessions, Settings
from ctxlab.private_files import OWNER_ONLY, make_private_folder
from ctxlab.proxy_files import ProxyFiles

LOCK_SECONDS = 120
"""Another call of the conversation holds the lock while its summary is written."""


class SharedSessions(Sessions):
    """Sessions whose files are read and written only under a file lock."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(_Files(folder, settings), settings)

    def locked(self, name: str) -> BaseFileLock:
        self.files.create()
        return FileLock(self.files.folder / f"{name}.lock", LOCK_SECONDS, OWNER_ONLY, poll_interval=0.005)


class _Files(ProxyFiles):
    """The recordings lie in the user's folder, and all else in one that imports skip."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.recordings, self.folder = folder, folder / ".ctxlab"
        self.reply_index = self.folder / "replies.sqlite"
        self._recall = settings.policy and settings.policy.recall

    def create(self) -> None:
        make_private_folder(self.recordings)
        make_private_folder(self.folder)

    def pruned(self, session_id: str) -> Path:
        return Path(self._recall.folder) if self._recall else self.folder
