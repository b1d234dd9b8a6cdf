"""Edits and records one call of a held session, for the proxy and the adapters alike."""

from datetime import datetime

from ctxlab.integrations.recordings.sessions import Caller, Sessions
from ctxlab.runtime.call import call_of
from ctxlab.runtime.log import log_errors, logger
from ctxlab.runtime.manager import Manager, Pending
from ctxlab.wire.types import Reply, Request

INVALID_REQUEST = (400, 422)
"""The statuses with which a provider may be refusing our edits."""


class SessionCall:
    """Call `prepare` before the request is sent, and `record` with its reply."""

    def __init__(self, sessions: Sessions, caller: Caller, request: Request, started: datetime) -> None:
        self._sessions, self._caller, self._request, self._started = sessions, caller, request, started
        self._session = sessions.find(caller, request)

    def prepare(self, may_edit: bool = True) -> Pending | None:
        """Returns the request under the policy, or None if the session is only recorded."""
        with self._sessions.locked(self._session.id):
            if not isinstance(manager := self._session.handler(), Manager):
                return None
            if may_edit:
                return prepare_leniently(manager, self._request, is_subagent=self._caller.is_subagent)
            return manager.prepare(self._request, may_edit=False, is_subagent=self._caller.is_subagent)

    def record(self, sent: Pending | None, reply: Reply, raw_request: bytes) -> None:
        """Adds the call to its recording. `sent` is None if the request went as it came."""
        with self._sessions.locked(self._session.id):
            if isinstance(handler := self._session.handler(), Manager):
                handler.commit(self._as_sent(handler, sent), reply)
            else:
                handler.record(call_of(self._request, reply, raw_request, self._started.timestamp()))
        self._sessions.note_reply(self._session, self._caller, self._request, reply)

    def _as_sent(self, manager: Manager, sent: Pending | None) -> Pending:
        """Returns the call as `manager` must commit it.

        It is prepared again if the recording was deleted or extended since, as its block ids are out of date.
        """
        if sent and sent.manager is manager:
            return sent
        again = manager.prepare(
            self._request,
            may_edit=sent is not None and sent.draft.supplied.may_edit,
            is_subagent=self._caller.is_subagent,
            time=sent.draft.time if sent else self._started,
        )
        if not sent or sent.draft.supplied.stops_editing:
            again = manager.stop_editing(again)
        if sent and again.params != sent.params:
            raise ValueError("another process changed its recording meanwhile")
        return again


def prepare_leniently(
    manager: Manager, request: Request, is_subagent: bool = False, time: datetime | None = None
) -> Pending:
    """Prepares a request. If new edits fail, as when a summary does, the earlier ones keep the cache warm."""
    with log_errors("make new edits"):
        return manager.prepare(request, is_subagent=is_subagent, time=time)
    return manager.prepare(request, may_edit=False, is_subagent=is_subagent, time=time)


def without_edits(refused: Pending) -> Pending:
    """Returns what to send after the provider refused an edited request, and warns of it."""
    logger.warning("The provider refused an edited request, so it was sent again without the edits.")
    return refused.manager.stop_editing(refused)
