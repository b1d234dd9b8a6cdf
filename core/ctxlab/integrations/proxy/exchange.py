"""One model call through the proxy. A fault in here is reported, and never fails the call."""

import re
import time
from collections.abc import Mapping
from functools import cached_property

import msgspec

from ctxlab.integrations.proxy.bodies import MAX_BODY_BYTES, unpacked
from ctxlab.integrations.proxy.callers import Caller, caller_of
from ctxlab.integrations.proxy.sessions import HeldSession, Sessions
from ctxlab.json_text import parse_json
from ctxlab.runtime.call import call_of
from ctxlab.runtime.log import log_errors, logger
from ctxlab.runtime.manager import Manager, Pending
from ctxlab.wire.protocols import counted_protocol, ends_stream, protocol_at, read_reply
from ctxlab.wire.sse import EventStream, events_in
from ctxlab.wire.types import Json, Reply, Request, WireError

CHAT_END = re.compile(rb"[\r\n]data: ?\[DONE\]\s*$")


class Exchange:
    """Under a policy, call `edited` before sending. Then `begin_reply`, `feed` each chunk, `record` once."""

    def __init__(self, sessions: Sessions, path: str, headers: Mapping[str, str], body: bytes) -> None:
        self._sessions, self._path, self._headers, self._body = sessions, path, headers, body
        self._started = time.time()
        self.is_billed = protocol_at(path) is not None
        """False for a token count."""
        self._pending: tuple[Manager, Pending] | None = None
        self._reply, self._events = bytearray(), EventStream()
        self._reply_encoding, self._reply_length = "", -1

    def edited(self) -> bytes | None:
        """Returns the body under the policy, or None if that is the caller's own.

        If new edits fail, as when a summary does, the earlier ones alone keep the cache intact.
        """
        with log_errors("edit a call, so it was sent as it came"):
            request, caller = self._request, self._caller
            if not isinstance(manager := self._session.handler(), Manager):
                return None
            # A coding agent offers no tools when it asks for a title, a summary or a safety check.
            has_tools = any(block.kind == "tool_schema" for block in request.blocks)
            is_side_call = caller.is_side_call or (caller.agent and not has_tools) or not self.is_billed
            if not is_side_call:
                with log_errors("make new edits"):
                    return self._hold(manager, manager.prepare(request, is_subagent=caller.is_subagent))
            return self._hold(
                manager, manager.prepare(request, may_edit=False, is_subagent=caller.is_subagent)
            )
        return None

    def unedited(self) -> bytes | None:
        """Returns the body without the edits that were refused. If this succeeds, no more are made."""
        refused, self._pending = self._pending, None
        logger.warning("The provider refused an edited request, so it was sent again without the edits.")
        with log_errors():
            assert refused
            manager, pending = refused
            return self._hold(manager, manager.stop_editing(pending))
        return None

    def begin_reply(self, encoding: str, length: int | None) -> None:
        self._reply_encoding, self._reply_length = encoding, length or -1

    def feed(self, chunk: bytes) -> bool:
        """Returns whether the chunk ends the reply."""
        if len(self._reply) > MAX_BODY_BYTES:
            return False
        self._reply += chunk
        if len(self._reply) == self._reply_length or CHAT_END.search(self._reply[-32:]):
            return True
        with log_errors("follow a reply"):
            return any(map(ends_stream, self._events.feed(chunk)))
        return False

    def record(self) -> None:
        """Records the call with as much of its reply as has come."""
        with log_errors():
            if len(self._reply) > MAX_BODY_BYTES:
                raise ValueError(f"the reply is larger than {MAX_BODY_BYTES >> 20} MB")
            request = self._request
            if not (reply := _reply_in(unpacked(bytes(self._reply), self._reply_encoding), request)):
                return
            if isinstance(handler := self._session.handler(), Manager):
                handler.commit(self._as_sent(handler), reply)
            else:
                handler.record(call_of(request, reply, self._body, self._started))
            self._sessions.note_reply(self._session, self._caller, request, reply)

    def _as_sent(self, manager: Manager) -> Pending:
        """Returns the call as `manager` must commit it. If editing failed, that is without any edits."""
        if not self._pending:
            return manager.stop_editing(manager.prepare(self._request, may_edit=False))
        preparer, pending = self._pending
        if preparer is manager:
            return pending
        # The recording was deleted, or extended by another proxy, so the call's block ids are out of date.
        may_edit, is_subagent = pending.draft.supplied.may_edit, self._caller.is_subagent
        again = manager.prepare(self._request, may_edit=may_edit, is_subagent=is_subagent)
        if again.params != pending.params:
            raise ValueError("another process changed its recording meanwhile")
        return again

    def _hold(self, manager: Manager, pending: Pending) -> bytes | None:
        body = None if pending.params is self._request.body else msgspec.json.encode(pending.params)
        self._pending = manager, pending
        return body

    @cached_property
    def _caller(self) -> Caller:
        return caller_of(self._headers)

    @cached_property
    def _request(self) -> Request:
        protocol = protocol_at(self._path) or counted_protocol(self._path)
        body = parse_json(unpacked(self._body, self._headers.get("content-encoding", "")).decode())
        if not (protocol and isinstance(body, dict)):
            raise WireError("the request is not a JSON object")
        request = protocol.request(body, self._path)
        request.summarises |= self._caller.summarises
        request.thread_id = self._caller.thread or request.thread_id
        return request

    @cached_property
    def _session(self) -> HeldSession:
        return self._sessions.find(self._caller, self._request)


def _reply_in(body: bytes, request: Request) -> Reply | None:
    """Returns None for a stream that failed or was dropped before its reply began, which is no fault."""
    try:
        return read_reply(body, request)
    except WireError:
        is_stream = body.startswith((b"data:", b"event:", b":")) or not body
        if is_stream and all(map(_is_error_or_ping, events_in(body))):
            return None
        raise


def _is_error_or_ping(event: Json) -> bool:
    return "error" in event or event.get("type") in ("error", "ping")
