"""The folder of the proxy's recordings, the text that it pruned, and the collector's spans."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from ctxlab.private_files import make_private_folder


class ProxyFiles:
    """The files that belong to one database. They lie beside it, and only their owner can list them."""

    def __init__(self, database: Path) -> None:
        self.folder = database.resolve().with_suffix(".proxy")
        self.recordings = self.folder / "sessions"
        self.traces = self.folder / "traces"
        self.waiting = self.folder / "waiting"
        """Traces that have no model call yet."""
        self.reply_index = self.folder / "replies.sqlite"

    def create(self) -> None:
        for folder in (self.folder, self.recordings, self.traces, self.waiting):
            make_private_folder(folder)

    def recording(self, session_id: str) -> Path:
        return self.recordings / f"{session_id}.jsonl"

    def pruned(self, session_id: str) -> Path:
        """Returns the folder for a session's pruned text. Every pointer names it, so its name is short."""
        return self.folder / session_id[:8]

    def delete(self, session_ids: Collection[str], sources: Iterable[Path] = ()) -> None:
        """Deletes the sessions' recordings, and those of their `sources` that the collector wrote.

        Ids come from logs, so they are compared with the files' names and never made into a path.
        """
        for trace in (path for path in sources if path.parent == self.traces):
            trace.unlink(missing_ok=True)
        for recording in self.recordings.glob("*.jsonl"):
            if recording.stem in session_ids:
                shutil.rmtree(self.pruned(recording.stem), ignore_errors=True)
                recording.unlink()
