"""Applies a policy with a recording of each conversation, which several processes may share."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import msgspec
from filelock import FileLock

from ctxlab.integrations.adapter.recomputed import prepared
from ctxlab.integrations.proxy.callers import Caller
from ctxlab.integrations.proxy.sessions import Sessions, Settings
from ctxlab.private_files import OWNER_ONLY
from ctxlab.proxy_files import ProxyFiles
from ctxlab.runtime.call import call_of
from ctxlab.runtime.conversation import now
from ctxlab.runtime.manager import Manager, Pending
from ctxlab.wire.types import Reply, Request

LOCK_SECONDS = 120
"""Another call of the conversation holds the lock while its summary is written."""


class _Files(ProxyFiles):
    """The recordings lie in the user's folder, and all else in one that imports skip."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.recordings, self.folder = folder, folder / ".ctxlab"
        self.reply_index = self.folder / "replies.sqlite"
        self._recall = settings.policy and settings.policy.recall

    def create(self) -> None:
        for folder in (self.recordings, self.folder):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def pruned(self, session_id: str) -> Path:
        return Path(self._recall.folder) if self._recall else self.folder


def sessions_in(folder: Path, settings: Settings) -> Sessions:
    return Sessions(_Files(folder, settings), settings)


class RecordedCall:
    """One call of a recorded conversation. Its file is read and written only under the file's lock."""

    def __init__(self, sessions: Sessions, caller: Caller, request: Request) -> None:
        self._sessions, self._caller, self._request, self._started = sessions, caller, request, now()
        with self._index_locked():
            self._session = sessions.find(caller, request)

    def prepare(self) -> tuple[Manager, Pending] | None:
        """Returns None if the conversation is only recorded."""
        with self._locked(self._session.id):
            handler = self._session.handler()
            return (handler, prepared(handler, self._request)) if isinstance(handler, Manager) else None

    def record(self, sent: tuple[Manager, Pending] | None, reply: Reply) -> None:
        request = self._request
        with self._locked(self._session.id):
            if isinstance(handler := self._session.handler(), Manager):
                handler.commit(self._as_sent(handler, sent), reply)
            else:
                body = msgspec.json.encode(request.body)
                handler.record(call_of(request, reply, body, self._started.timestamp()))
        with self._index_locked():
            self._sessions.note_reply(self._session, self._caller, request, reply)

    def _as_sent(self, manager: Manager, sent: tuple[Manager, Pending] | None) -> Pending:
        """Prepares the call again if another process has extended the recording since."""
        if sent and sent[0] is manager:
            return sent[1]
        supplied = sent and sent[1].draft.supplied
        again = manager.prepare(
            self._request, may_edit=bool(supplied and supplied.may_edit), time=self._started
        )
        if not supplied or supplied.stops_editing:
            again = manager.stop_editing(again)
        if sent and again.params != sent[1].params:
            raise ValueError("another process changed its recording meanwhile")
        return again

    def _index_locked(self) -> AbstractContextManager[None]:
        """Only a conversation without a name is looked up by its replies."""
        return nullcontext() if self._caller.session else self._locked("replies")

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        files = self._sessions.files
        files.create()
        with FileLock(files.folder / f"{name}.lock", LOCK_SECONDS, OWNER_ONLY, poll_interval=0.005):
            yield
