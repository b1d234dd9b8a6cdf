"""One model call, in the form that every capture, trace and live adapter hands to the tracker."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ctxlab.model import Block, SideCall, Usage

TURN_FIELDS = (
    *("time", "usage", "extra_usage", "model", "limit", "call_key", "tier", "side_calls", "server_tools"),
    *("cache_miss_reason", "events", "settings"),
)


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
        return {name: getattr(self, name) for name in TURN_FIELDS}

    @property
    def written(self) -> list[Block]:
        """All that the call added to the history, in order."""
        return [*self.compacted_to, *self.earlier_passes, *self.output]

    @property
    def blocks(self) -> Iterator[Block]:
        """The request's blocks, in order."""
        return (block for message in (self.head, *self.messages) for block in message)
