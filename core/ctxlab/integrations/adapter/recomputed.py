"""Applies a policy without a recording, so that its edits depend on the history alone.

Any process gets the same edits by running the policy over the history's earlier calls. The clock is not
used, and bills only if the history has them. Only summaries cannot be made again, and are kept in files.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import groupby

import msgspec
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.integrations.adapter.pieces import BILL
from ctxlab.integrations.adapter.saved_summaries import SavedSummaries
from ctxlab.integrations.recordings.session_call import prepare_leniently
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Usage
from ctxlab.paths import default_database
from ctxlab.runtime.log import log_errors
from ctxlab.runtime.manager import Manager, Pending
from ctxlab.runtime.summaries import Summariser
from ctxlab.runtime.tracker import MAX_LIVE_THREADS
from ctxlab.wire.types import Billing, Json, Message, Reply, Request

ALWAYS = datetime(2000, 1, 1, tzinfo=UTC)
"""The time of every call, so that the cache never seems to have expired."""


class Recomputed:
    """Prepares requests from their history alone. Recent conversations stay in memory, to save work."""

    def __init__(self, policy: Policy, summarise: Callable[[Json], Reply], limit: int | None) -> None:
        self._policy, self._summarise, self._limit = policy, summarise, limit
        self._summaries = SavedSummaries(default_database().with_suffix(".summaries"))
        self._managers: dict[bytes, Manager] = {}
        """By a digest of the history that each has gone through. The least recently used comes first."""
        self._lock = threading.Lock()

    def prepare(self, request: Request, conversation: str) -> Pending:
        """Runs the policy over the earlier calls that no manager has seen, and then over this one."""
        replies = list(_replies(request, conversation))
        manager, done = self._take([digest for *_, digest in replies])
        for start, end, _ in replies[done:]:
            body = request.body | {"input": request.body["input"][:start]}
            earlier = replace(request, body=body, messages=request.messages[:start])
            pending = prepare_leniently(manager, earlier, time=ALWAYS)
            manager.commit(pending, _reply_to(pending, request.messages[start:end]))
        pending = prepare_leniently(manager, request, time=ALWAYS)
        if replies:
            self._keep(replies[-1][-1], manager)
        return pending

    def _take(self, digests: list[bytes]) -> tuple[Manager, int]:
        """Returns a manager that no other call is using, and how many of the replies it has gone through."""
        with self._lock:
            for done in range(len(digests), 0, -1):
                if manager := self._managers.pop(digests[done - 1], None):
                    return manager, done
        return Manager(self._policy, summariser=Summariser(self._summary), limit=self._limit), 0

    def _keep(self, digest: bytes, manager: Manager) -> None:
        with self._lock:
            self._managers[digest] = manager
            if len(self._managers) > MAX_LIVE_THREADS:
                del self._managers[next(iter(self._managers))]

    def _summary(self, params: Json) -> str:
        key = fingerprint(params)
        with log_errors("read a saved summary"):
            if (saved := self._summaries.get(key)) is not None:
                return saved
        reply = self._summarise(params)
        text = "" if reply.is_refusal else reply.text
        with log_errors("save a summary"):
            return self._summaries.setdefault(key, text)  # another process may have been quicker
        return text


def _reply_to(pending: Pending, messages: list[Message]) -> Reply:
    """Returns an earlier reply with its bill, scaled down if the call seems to predate the policy."""
    usage, written = msgspec.convert(messages[0].json[BILL], Usage | None), pending.draft.written
    share = min(1, _characters(written.blocks) / _characters(written.request.blocks))
    # An estimate that earlier bills set too low must not make a true bill look too large.
    expected = pending.report.tokens / min(1, pending.conversation.sizer.scale)
    if usage and usage.prompt * math.sqrt(share) > expected:
        usage = Usage(round(usage.prompt * share), output=usage.output, reasoning=usage.reasoning)
    return Reply(messages, billing=Billing(usage=usage))


def _characters(blocks: list[Block]) -> int:
    return 1 + sum(len(block.text) for block in blocks)


def _replies(request: Request, conversation: str) -> Iterator[tuple[int, int, bytes]]:
    """Yields where each earlier call's reply starts and ends, and a digest of the history up to its end."""
    digest = hashlib.sha256(ascii((conversation, request.model)).encode())
    spoken = [(at, message) for at, message in enumerate(request.messages) if message.blocks]
    runs = [list(run) for _, run in groupby(spoken, lambda pair: pair[1].is_reply)]
    for number, run in enumerate(runs[:-1]):
        blocks = [block for _, message in run for block in message.blocks if block.kind != "system"]
        digest.update(msgspec.json.encode([blocks, run[0][1].json[BILL]]))
        if number and run[0][1].is_reply:
            yield run[0][0], run[-1][0] + 1, digest.digest()
