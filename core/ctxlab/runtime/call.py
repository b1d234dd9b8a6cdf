"""One model call, in the form that every capture, trace and live adapter hands to the tracker."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec import Raw

from ctxlab.json_text import fingerprint
from ctxlab.model import Block, SideCall, Turn, Usage
from ctxlab.wire.anthropic.usage import split_at_last_pass
from ctxlab.wire.blocks import moment
from ctxlab.wire.types import Reply, Request

FACTS = {*Turn.__struct_fields__, "settings"} - {"output"}


@dataclass
class Call:
    """One model call and all that its request held."""

    head: list[Block]
    """Tools and instructions that were sent apart from the messages."""
    messages: list[list[Block]]
    output: list[Block]
    time: datetime | None = None
    usage: Usage | None = None
    extra_usage: Usage | None = None
    model: str = ""
    limit: int | None = None
    call_key: str = ""
    reply_id: str = ""
    agent: str = ""
    """Calls of differently named agents never share a thread."""
    id: str = ""
    continues: str = ""
    """The `id` of the call whose window and output come before `messages`."""
    summarises: bool = False
    compacted_to: list[Block] = field(default_factory=list)
    """The summary with which the provider replaced `messages` before it answered."""
    tier: str = ""
    side_calls: tuple[SideCall, ...] = ()
    server_tools: tuple[tuple[str, int], ...] = ()
    cache_miss_reason: str = ""
    events: tuple[str, ...] = ()
    settings: dict[str, object] = field(default_factory=dict)
    """The request's settings whose change may break the cache."""
    earlier_passes: list[Block] = field(default_factory=list)
    """What the call wrote and its server tools returned before the last pass, which read them."""
    cost_usd: float | None = None
    """As a gateway states it."""
    thread_id: str = ""
    """The client's own name for the conversation. A forked one repeats its parent's history."""

    @property
    def facts(self) -> dict[str, Any]:
        """The call's keyword arguments to `ThreadBuilder.turn`."""
        return {name: value for name, value in vars(self).items() if name in FACTS}

    @property
    def written(self) -> list[Block]:
        """All that the call added to the history, in order."""
        return [*self.compacted_to, *self.earlier_passes, *self.output]

    @property
    def blocks(self) -> Iterator[Block]:
        """The request's blocks, in order."""
        return (block for message in (self.head, *self.messages) for block in message)


def call_of(request: Request, reply: Reply, raw_request: bytes | Raw, time: float | None = None) -> Call:
    """Joins a request and its reply. `raw_request` goes into the call's key."""
    call = Call(
        request.head.blocks,
        reply.seen or [message.blocks for message in request.messages if message.blocks],
        reply.blocks,
        time=moment(time) or moment(reply.created),
        reply_id=reply.id,
        id=reply.id if reply.can_be_continued else "",
        continues=request.continues,
        summarises=request.summarises or reply.summarises,
        cost_usd=reply.cost_usd,
        thread_id=request.thread_id,
        cache_miss_reason=reply.cache_miss_reason,
        events=request.events,
        settings=request.settings,
        **reply.billing._asdict(),
    )
    # Mocks and gateways reuse ids, so the request tells calls apart as well.
    call.call_key = fingerprint(
        reply.id or None, None if reply.id else call.time, *reply.key, Raw(raw_request)
    )
    if reply.compacts:
        call.compacted_to = [block for block in call.output if block.kind == "summary"]
        rest = [block for block in call.output if block.kind != "summary"]
        call.earlier_passes, call.output = split_at_last_pass(rest, reply.billing)
    return call
