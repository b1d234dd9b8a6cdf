"""Finds the earlier call that each call continues, from what it repeats of it."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from ctxlab.model import Block, SideCall, Usage
from ctxlab.wire.harness import with_commands

# Shorter texts, such as "Done.", and shorter ids, such as "call_0", recur in unrelated conversations.
TELLING_TEXT = 40
TELLING_ID = 16
# How many requests for a summary may be waiting for the history that they start.
PENDING_SUMMARIES = 4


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
    def scope(self) -> tuple[str, str]:
        """Only calls of one scope can share a thread."""
        return self.agent, self.thread_id

    @property
    def facts(self) -> dict[str, Any]:
        """The call's arguments to `ThreadBuilder.turn`. A usage of all zeros is none."""
        names = ("time", "extra_usage", "model", "limit", "call_key", "tier", "side_calls", "server_tools")
        cache = {
            "cache_miss_reason": self.cache_miss_reason,
            "events": self.events,
            "settings": self.settings,
        }
        usage = None if self.usage == Usage() else self.usage
        return {name: getattr(self, name) for name in names} | cache | {"usage": usage}

    @property
    def blocks(self) -> Iterator[Block]:
        return (block for message in (self.head, *self.messages) for block in message)


@dataclass(eq=False)
class Link:
    number: int
    call: Call
    system: int
    opening: Hashable
    size: int
    """Characters of conversation in the request."""
    summarises: bool
    parent: "Link | None" = None
    is_increment: bool = False
    after_summary: "Link | None" = None


def linked(calls: Iterable[Call]) -> list[Link]:
    linker = _Linker()
    return [linker.link(number, call) for number, call in enumerate(calls)]


class _Linker:
    def __init__(self) -> None:
        self._by_id: dict[str, Link] = {}
        self._by_prefix: dict[tuple[Hashable, int], list[Link]] = defaultdict(list)
        self._by_request: dict[tuple[Hashable, int, int], Link] = {}
        self._by_output: dict[tuple[Hashable, Hashable], Link] = {}
        self._by_system: dict[int, Link] = {}
        self._asked_for_summary: deque[tuple[Link, str]] = deque(maxlen=PENDING_SUMMARIES)
        self._summaries: set[str] = set()
        self._shared: dict[Block, Block] = {}

    def link(self, number: int, call: Call) -> Link:
        previous = self._by_id.get(call.continues)
        if previous and previous.summarises:
            call.messages, previous = [previous.call.output, *call.messages], None
        call.messages = with_commands(call.messages)
        self._share_blocks(call)
        said = _conversation(call.blocks)
        system = hash(tuple(block.text for block in call.blocks if block.kind == "system"))
        opening = _identity(said[0]) if said else None
        link = Link(number, call, system, opening, sum(len(block.text) for block in said), call.summarises)
        if previous:
            link.parent, link.is_increment, link.opening = previous, True, previous.opening
        else:
            link.parent = self._repeated(link, said)
            self._notice_summary(link, said)
        if link.parent and link.parent.summarises and link.parent.parent:
            link.after_summary, link.parent = link.parent, link.parent.parent
        self._remember(link, _conversation(call.blocks))
        return link

    def _share_blocks(self, call: Call) -> None:
        """Every request repeats the history. Holding each block once keeps memory near its true size."""

        def shared(block: Block) -> Block:
            if block.text in self._summaries and block.kind != "tool_result":
                block = replace(block, kind="summary")
            return self._shared.setdefault(block, block)

        call.head = [shared(block) for block in call.head]
        call.messages = [[shared(block) for block in message] for message in call.messages]

    def _repeated(self, link: Link, said: Sequence[Block]) -> Link | None:
        """The call whose part in this request ends latest. An edited history still repeats some output."""
        scope, prefixes = link.call.scope, _prefixes(said)
        for end in range(len(said), 0, -1):
            if alike := self._by_prefix.get((scope, prefixes[end])):
                # Identical runs are continued one each.
                return alike.pop() if len(alike) > 1 else alike[0]
            for anchor in _anchors(said[max(0, end - 2) : end]):
                if (writer := self._by_output.get((scope, anchor))) and _related(link, writer, said[end - 1]):
                    return writer
            if end < len(said) and (asker := self._by_request.get((scope, link.system, prefixes[end]))):
                return asker
        return None

    def _notice_summary(self, link: Link, said: Sequence[Block]) -> None:
        """A client compacts by asking for a summary, then starting a shorter history that quotes it."""
        for asker, probe in list(self._asked_for_summary):
            quote = next((it for it in said if it.component == "history" and probe in it.text), None)
            if quote is None:
                continue
            self._asked_for_summary.remove((asker, probe))
            summarised = asker.parent or self._by_system.get(link.system)
            if not summarised or summarised.number >= asker.number:
                continue
            if link.size < max(asker.size, summarised.size):
                asker.summarises, asker.parent, link.parent = True, summarised, asker
                self._summaries.add(quote.text)
                self._share_blocks(link.call)
                return

    def _remember(self, link: Link, said: list[Block]) -> None:
        call = link.call
        written = _conversation([*call.compacted_to, *call.earlier_passes, *call.output])
        if call.id:
            self._by_id[call.id] = link
        if not link.is_increment:
            prefixes = _prefixes(said + written)
            self._by_request[call.scope, link.system, prefixes[len(said)]] = link
            if written:
                self._by_prefix[call.scope, prefixes[-1]].append(link)
        for before, block in zip([said[-1:], *([it] for it in written)], written, strict=False):
            for anchor in _anchors([*before, block]):
                self._by_output[call.scope, anchor] = link
        lines = [line.strip() for it in written if it.kind == "assistant" for line in it.text.splitlines()]
        # Clients keep the end of what was written, and may drop the deliberation before it.
        probe = next((line for line in reversed(lines) if len(line) >= TELLING_TEXT), "")
        if probe and said and said[-1].kind in ("user", "injected") and _asks_for_summary(call, said[-1]):
            self._asked_for_summary.append((link, probe))
        else:
            self._by_system[link.system] = link


def _asks_for_summary(call: Call, request: Block) -> bool:
    instructions = (block.text[:300] for block in call.blocks if block.kind == "system")
    return any("summar" in text.lower() for text in (request.text, *instructions))


def _conversation(blocks: Iterable[Block]) -> list[Block]:
    """Without thinking, which clients drop at will, and without what is exchanged on every call."""
    return [it for it in blocks if it.kind not in ("system", "tool_schema", "thinking", "chunk")]


def _identity(block: Block) -> Hashable:
    """Clients reformat a tool call's arguments when they send it back."""
    if block.kind == "tool_call" and block.call_id:
        return block.tool, block.call_id
    return block.kind, block.text, block.signature


def _prefixes(blocks: Sequence[Block]) -> list[int]:
    return list(accumulate(blocks, lambda before, block: hash((before, _identity(block))), initial=0))


def _anchors(blocks: Sequence[Block]) -> list[Hashable]:
    """What identifies the last block as one call's output: itself, or the block before it as well."""
    block = blocks[-1]
    if block.kind not in ("assistant", "tool_call", "summary"):
        return []
    telling = block.kind == "summary" or block.call_id or len(block.text) >= TELLING_TEXT
    return [tuple(map(_identity, blocks)), *([_identity(block)] if telling else [])]


def _related(link: Link, writer: Link, output: Block) -> bool:
    if output.kind == "summary" or len(output.call_id) >= TELLING_ID:
        return True
    return link.system == writer.system or link.opening == writer.opening
