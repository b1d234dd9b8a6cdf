"""One model call through the proxy. A fault in here is reported, and never fails the call."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property

import msgspec

from ctxlab.integrations.bodies import MAX_BODY_BYTES, unpacked
from ctxlab.integrations.proxy.callers import WORKING_CALLS, caller_of
from ctxlab.integrations.recordings.session_call import SessionCall, without_edits
from ctxlab.integrations.recordings.sessions import Caller, Sessions
from ctxlab.json_text import parse_json
from ctxlab.runtime.log import log_errors
from ctxlab.runtime.manager import Pending
from ctxlab.wire.protocols import counted_protocol, ends_stream, protocol_at, read_reply
from ctxlab.wire.sse import EventStream, events_in
from ctxlab.wire.types import Json, Reply, Request, WireError

CHAT_END = re.compile(rb"[\r\n]data: ?\[DONE\]\s*$")


class Exchange:
    """A request's bytes and its reply's, as the relay passes them on.

    Under a policy, call `edited` before sending. Then `begin_reply`, `feed` each chunk, and `record` once.
    """

    def __init__(self, sessions: Sessions, path: str, headers: Mapping[str, str], body: bytes) -> None:
        self._sessions, self._path, self._headers, self._body = sessions, path, headers, body
        self._started = datetime.now(UTC)
        self.is_billed = protocol_at(path) is not None
        """False for a token count."""
        self._pending: Pending | None = None
        self._reply, self._events = bytearray(), EventStream()
        self._reply_encoding, self._reply_length = "", -1

    def edited(self) -> bytes | None:
        """Returns the body under the policy, or None if that is the caller's own."""
        with log_errors("edit a call, so it was sent as it came"):
            return self._hold(self._call.prepare(may_edit=not self._is_side_call))
        return None

    def unedited(self) -> bytes | None:
        """Returns the body without the edits that were refused. If this succeeds, no more are made."""
        refused, self._pending = self._pending, None
        with log_errors("take the edits out of a call"):
            assert refused
            return self._hold(without_edits(refused))
        return None

    def begin_reply(self, encoding: str, length: int | None) -> None:
        self._reply_encoding, self._reply_length = encoding, length or -1

    def feed(self, chunk: bytes) -> bool:
        """Keeps a chunk of the reply, and returns whether it is the last."""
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
            if reply := _reply_in(unpacked(bytes(self._reply), self._reply_encoding), self._request):
                self._call.record(self._pending, reply, self._body)

    def _hold(self, pending: Pending | None) -> bytes | None:
        """Keeps the call for `record`, and returns its body unless that is the caller's own."""
        body = msgspec.json.encode(pending.params) if pending and pending.is_edited else None
        self._pending = pending
        return body

    @property
    def _is_side_call(self) -> bool:
        # A coding agent offers no tools when it asks for a title, a summary or a safety check.
        lacks_tools = bool(self._caller.agent) and not self._request.has_tools
        return lacks_tools or self._caller.purpose not in WORKING_CALLS or not self.is_billed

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
        request.summarises |= self._caller.purpose == "compaction"
        request.thread_id = self._caller.thread or request.thread_id
        return request

    @cached_property
    def _call(self) -> SessionCall:
        return SessionCall(self._sessions, self._caller, self._request, self._started)


def _reply_in(body: bytes, request: Request) -> Reply | None:
    """Parses a reply. Returns None for a stream that failed or was dropped before its reply began."""
    try:
        return read_reply(body, request)
    except WireError:
        is_stream = body.startswith((b"data:", b"event:", b":")) or not body
        if is_stream and all(map(_is_error_or_ping, events_in(body))):
            return None
        raise


def _is_error_or_ping(event: Json) -> bool:
    return "error" in event or event.get("type") in ("error", "ping")
