"""Applies a policy to the calls of an agent that sends its whole history each time, in any protocol."""

import threading
from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from ctxlab.assembler.policy import Policy
from ctxlab.runtime.call import call_of
from ctxlab.runtime.clients import Routine, arun, run
from ctxlab.runtime.conversation import Conversation, Draft, Report, window_limit
from ctxlab.runtime.log import Log
from ctxlab.runtime.recording import Recording
from ctxlab.runtime.summaries import Summariser
from ctxlab.runtime.tracker import MAX_LIVE_THREADS, Match, TrackedThread, Tracker
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.types import Json, Reply, Request


class Pending(NamedTuple):
    """A request that is ready to be sent. If the call fails, drop it."""

    match: Match
    conversation: Conversation
    draft: Draft

    @property
    def params(self) -> Json:
        """The body to send. It is the caller's own object if nothing was edited."""
        return self.draft.written.params

    @property
    def report(self) -> Report:
        return self.draft.report


class Manager:
    """Sorts calls into conversations, and keeps each under the policy. It may be shared between threads.

    `log` must be a tracked one. `limit` is the model's window, if the price table lacks it.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        scratch: MutableMapping[str, str],
        summariser: Summariser | None = None,
        log: Log | None = None,
        limit: int | None = None,
    ) -> None:
        self.policy, self._scratch, self._summariser = policy, scratch, summariser
        self._log, self._limit = log, limit
        self._tracker, self._lock = Tracker(MAX_LIVE_THREADS), threading.Lock()
        self._conversations: WeakKeyDictionary[TrackedThread, Conversation] = WeakKeyDictionary()

    def prepare(self, request: Request, *, agent: str = "", may_edit: bool = True) -> Pending:
        """Patches the request with its conversation's earlier edits and, if `may_edit`, with new ones.

        Calls of different `agent`s never share a conversation. Nothing changes until `commit`.
        """
        return run(self._prepare(request, agent, may_edit))

    async def aprepare(self, request: Request, *, agent: str = "", may_edit: bool = True) -> Pending:
        """The same, with an asynchronous summariser."""
        return await arun(self._prepare(request, agent, may_edit))

    def commit(self, pending: Pending, response: Any) -> None:
        """Makes the call a turn of its conversation. `response` is a `Reply`, or what `read_reply` takes."""
        match, conversation, draft = pending
        request = draft.written.request
        reply = response if isinstance(response, Reply) else read_reply(response, request)
        call = call_of(request, reply, msgspec.json.encode(request.body), draft.time.timestamp())
        match = replace(match, call=replace(call, messages=match.call.messages, agent=match.call.agent))
        turn = conversation.commit(draft, match.call, reply, match.note)
        with self._lock:
            self._tracker.add(match, turn)

    def _prepare(self, request: Request, agent: str, may_edit: bool) -> Routine[Pending]:
        limit = window_limit(self.policy, request.model, self._limit)
        call = replace(call_of(request, Reply(), b""), agent=agent, model=request.model, limit=limit)
        with self._lock:
            match = self._tracker.match(call)
            conversation = self._conversations.get(match.thread) or self._open(match.thread)
        draft = yield from conversation.prepare(
            match.call, match.parent_turn, request, request.parts, may_edit, match.previous_head
        )
        return Pending(match, conversation, draft)

    def _open(self, thread: TrackedThread) -> Conversation:
        recording = Recording(self._log, thread.header, self.policy) if self._log else None
        conversation = Conversation(self.policy, thread.history, self._scratch, self._summariser, recording)
        self._conversations[thread] = conversation
        return conversation
