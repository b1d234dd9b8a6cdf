"""Applies a policy to the calls of an agent that sends its whole history each time, in any protocol."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from ctxlab.assembler.policy import Policy
from ctxlab.model import Block
from ctxlab.ranking.cache import require_models
from ctxlab.runtime.call import call_of
from ctxlab.runtime.conversation import Conversation, Draft, RequestReport, window_limit
from ctxlab.runtime.log import Log
from ctxlab.runtime.recording import Recording
from ctxlab.runtime.routines import run
from ctxlab.runtime.summaries import Summariser
from ctxlab.runtime.tracker import MAX_LIVE_THREADS, Match, TrackedThread, Tracker
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.types import Json, Reply, Request


class Pending(NamedTuple):
    """A request that is ready to be sent. Nothing changes until it is committed, so it may be dropped."""

    manager: "Manager"
    match: Match
    conversation: Conversation
    draft: Draft

    @property
    def params(self) -> Json:
        """The body to send. It is the caller's own object if nothing was edited."""
        return self.draft.written.params

    @property
    def is_edited(self) -> bool:
        return self.params is not self.draft.written.request.body

    @property
    def report(self) -> RequestReport:
        return self.draft.report


class Manager:
    """Sorts calls into conversations, and keeps each under the policy. It may be shared between threads.

    `log` must be a tracked one. `limit` is the model's window, if the price table lacks it.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        summariser: Summariser | None = None,
        log: Log | None = None,
        limit: int | None = None,
    ) -> None:
        require_models(policy)
        self.policy, self.log, self.tracker = policy, log, Tracker(MAX_LIVE_THREADS)
        self._summariser, self._limit = summariser, limit
        self._lock = threading.Lock()
        self._conversations: WeakKeyDictionary[TrackedThread, Conversation] = WeakKeyDictionary()

    def prepare(
        self,
        request: Request,
        *,
        may_edit: bool = True,
        is_subagent: bool = False,
        time: datetime | None = None,
    ) -> Pending:
        """Patches the request with its conversation's earlier edits and, if `may_edit`, with new ones.

        Requests with different `thread_id`s never share a conversation. Unless the policy applies to all
        threads, it spares one that a tool call launched, or that opens with `is_subagent`. The call's `time`,
        by default now, shows whether the cache has expired.
        """
        call = replace(call_of(request, Reply(), b""), model=request.model, time=time)
        with self._lock:
            match = self.tracker.match(call)
            if not (conversation := self._conversations.get(thread := match.thread)):
                if is_subagent:
                    thread.header = msgspec.structs.replace(thread.header, role="subagent")
                is_spared = self.policy.apply_to == "main" and (is_subagent or thread.header.parent)
                conversation = self.open(thread, Policy() if is_spared else self.policy)
        match.call.limit = (
            window_limit(conversation.policy, call.model, self._limit) if may_edit else self._limit
        )
        return self._pending(match, conversation, request, may_edit, stops_editing=False)

    def stop_editing(self, pending: Pending) -> Pending:
        """Returns the same call without edits, for when the provider refused the edited one.

        Only thinking that was signed under edits is left out. Committing it ends all edits of the thread.
        """
        _, match, conversation, draft = pending
        return self._pending(match, conversation, draft.written.request, may_edit=False, stops_editing=True)

    def commit(self, pending: Pending, response: Any) -> None:
        """Makes the call a turn of its conversation. `response` is what `read_reply` takes."""
        _, match, conversation, draft = pending
        request = draft.written.request
        reply = read_reply(response, request)
        call = call_of(request, reply, msgspec.json.encode(request.body), draft.time.timestamp())
        match = replace(match, call=replace(call, messages=match.call.messages))
        turn = conversation.commit(draft, match.call, reply, match.note)
        with self._lock:
            self.tracker.add(match, turn)

    def open(self, thread: TrackedThread, policy: Policy, summaries: Iterable[Block] = ()) -> Conversation:
        """Starts to manage a thread, with any summaries that were written for it before."""
        recording = Recording(self.log, thread.header, policy) if self.log else None
        scratch: dict[str, str] = {}  # the agent has no tool to read it
        self._conversations[thread] = Conversation(
            policy, thread.history, scratch, self._summariser, recording, summaries
        )
        return self._conversations[thread]

    def _pending(
        self, match: Match, conversation: Conversation, request: Request, may_edit: bool, stops_editing: bool
    ) -> Pending:
        call, parent, head = match.call, match.parent_turn, match.previous_head
        draft = run(conversation.prepare(call, parent, request, request.parts, may_edit, head, stops_editing))
        return Pending(self, match, conversation, draft)
