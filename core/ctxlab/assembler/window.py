"""The window while it is being assembled: ordered entries, running totals, and a record of every change."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse
from operator import attrgetter
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.model import COMPONENTS, FAR, Block, Cause, Component, Kind, Position, forked

Action = Literal[
    "entered", "added", "trimmed", "cleared", "stored", "summarised", "dropped", "moved", "isolated"
]
State = Literal["whole", "trimmed", "cleared", "stored", "stand-in"]
HEAD_KINDS: frozenset[Kind] = frozenset({"overhead", "system", "tool_schema"})
LONG_AGO = -(10**9)
"""The turn of history from before the log, which is older than any rule's limit."""
POINTER_TOKENS = 32
"""The size of a line that gives a file's path. It is fixed, so that a replay is the same on every machine."""
POSITION = attrgetter("position")
S = TypeVar("S")


class Entry(Struct, frozen=True, eq=False, gc=False):
    """A block as a window holds it. After an edit, `block` has the original's id and the new text."""

    block: Block
    tokens: int
    component: Component
    position: Position
    turn: int
    """The window's turn when the block first entered."""
    identity: int
    """A hash that is equal for entries which a provider would see as the same text in the same place."""
    state: State = "whole"
    covers: tuple["Entry", ...] = ()
    """For a summary, the entries that it replaced."""
    original: Block | None = None
    """The block before any rule rewrote it. Kept only if the policy saves such text."""


class Reason(Struct, frozen=True, gc=False):
    """Who made an edit: one of the policy's rules, or the logged agent. Empty for a block that arrives."""

    rule: str = ""
    """The policy's rule, which is usually the name of its table."""
    detail: str = ""
    """Which of that rule's limits applied, if it has several."""
    logged: Cause | None = None
    """Set instead of `rule` if the agent or its provider made the edit."""

    def __str__(self) -> str:
        return f"logged {self.logged}" if self.logged else ": ".join(filter(None, (self.rule, self.detail)))


ARRIVAL = Reason()
RECORDED = "recorded policy"
"""The `detail` of a logged edit that a policy made while the thread was recorded."""


class Edit(Struct, frozen=True, eq=False, gc=False):
    """What a rule did to a block. A block that simply arrives is recorded too, as `entered`."""

    action: Action
    reason: Reason
    before: Entry | None
    after: Entry | None
    subtask: "Subtask | None" = None
    """Set, in place of both entries, on the one edit that stands for all that a sub-agent cannot see."""

    @property
    def rule(self) -> str:
        """The policy's rule that made this edit. Empty if the policy did not make it."""
        return self.reason.rule

    @property
    def tokens_removed(self) -> int:
        return (self.before.tokens if self.before else 0) - (self.after.tokens if self.after else 0)

    @property
    def entry(self) -> Entry:
        entry = self.before or self.after
        assert entry
        return entry


class Subtask(Struct, frozen=True, eq=False):
    """Records what a sub-agent cannot see, without listing it: a list for each would be quadratic."""

    kept: tuple[Entry, ...]
    journal: list[Edit]
    journal_length: int
    """How many of the journal's edits made the parent's window. Later ones are appended to the list."""

    def hidden(self) -> list[Entry]:
        parent = entries_after(self.journal[: self.journal_length])
        return list(filterfalse(set(self.kept).__contains__, parent))


def entries_after(edits: Iterable[Edit]) -> list[Entry]:
    """Returns the window that the edits make of an empty one."""
    entries: dict[int, Entry] = {}
    for edit in edits:
        if edit.before:
            del entries[edit.before.block.id]
        if edit.after:
            entries[edit.after.block.id] = edit.after
    return sorted(entries.values(), key=POSITION)


def make_entry(
    block: Block,
    component: Component | None = None,
    position: Position = (),
    turn: int = 0,
    state: State = "whole",
    covers: tuple[Entry, ...] = (),
    original: Block | None = None,
) -> Entry:
    component, position = component or block.component, position or block.sort_key
    # Identities are summed, so the tuple's nearly additive hash is squared. FAR, since hash(-1) == hash(-2).
    seed = hash((block.id + FAR, block.tokens, position, state))
    return Entry(block, block.tokens, component, position, turn, hash(seed * seed), state, covers, original)


class Window:
    """The ordered entries and their totals. An operation costs what it changes, not the window's size."""

    def __init__(self, with_pointer: Callable[[Block, str], str] | None = None) -> None:
        """`with_pointer` takes a block and its shortened text, and adds where the full text is."""
        self._with_pointer = with_pointer
        self.turn = 1
        self.entries: list[Entry] = []
        self.by_id: dict[int, Entry] = {}
        self.total = 0
        self.tokens: dict[Component, int] = dict.fromkeys(COMPONENTS, 0)
        self.identity = 0
        """The sum of the entries' identities. Subtracting the last few gives the identity of a prefix."""
        self.lanes: dict[str, list[Entry]] = defaultdict(list)
        """Entries in order, by component. Also `results` (not yet cleared) and `thinking`."""
        self.result_tokens = 0
        self.changes: list[Edit] = []
        self.arrived: list[int] = []
        """Ids of this turn's new blocks."""
        self.request: int | None = None
        """Id of the latest human message's last block."""
        self.aside: dict[int, tuple[Reason, Entry]] = {}
        """Entries that may come back, with the rule that took them out."""
        self.settled: tuple[int, ...] = ()
        """Ids of the blocks that end a stable prefix. Each gets a cache breakpoint."""
        self.parent: Window | None = None
        """While a sub-agent runs, the entries that it cannot see."""
        self.deferred: dict[int, tuple[Action, Reason]] = {}
        """The agent's own removals from `parent`, which are put off until the sub-agent returns."""
        self.journal: list[Edit] = []
        """All edits so far, up to `changes[journalled]`. Kept only if the policy has sub-agents."""
        self.journalled = 0
        self._states: dict[type, object] = {}
        self._results_of: dict[int, tuple[int, ...]] = {}
        self._made = 0
        self._has_pins = False

    def fork(self) -> "Window":
        twin = forked(self)
        twin._states = {kind: forked(state) for kind, state in self._states.items()}
        twin.lanes = defaultdict(list, {name: list(lane) for name, lane in self.lanes.items()})
        twin.parent = self.parent and self.parent.fork()
        return twin

    def state(self, kind: type[S]) -> S:
        """Returns what a strategy keeps between turns: this window's one instance of that dataclass."""
        if not isinstance(state := self._states.get(kind), kind):
            self._states[kind] = state = kind()
        return state

    def enter(self, block: Block, component: Component, cause: Cause | None = None) -> None:
        """Adds a block that the agent supplied. Give a `cause` if one of the agent's own edits made it."""
        entry = make_entry(block, component, turn=LONG_AGO if block.kind == "earlier" else self.turn)
        self.change("added" if cause else "entered", Reason(logged=cause) if cause else ARRIVAL, None, entry)
        self.arrived.append(block.id)
        self._has_pins |= block.pinned
        if block.answers is not None:
            self._results_of[block.answers] = (*self._results_of.get(block.answers, ()), block.id)
        elif block.kind == "user":
            # An agent that compacts may restate the request, and then the copy stands for it.
            request = self.current_request()
            if not cause or (request and request.block.text == block.text):
                self.request = block.id

    def make(
        self, reason: Reason, block: Block, position: Position, state: State, covers: tuple[Entry, ...]
    ) -> None:
        """Adds a block that the policy made. Such blocks have negative ids."""
        self._made -= 1
        entry = make_entry(replace(block, id=self._made), block.component, position, self.turn, state, covers)
        self.change("added", reason, None, entry)

    def change(self, action: Action, reason: Reason, before: Entry | None, after: Entry | None) -> None:
        if before:
            self._take(before)
        if after:
            self._put(after)
        self.changes.append(Edit(action, reason, before, after))

    def drop(self, entry: Entry, reason: Reason) -> None:
        """Removes an entry, if it is still there, with all that must go with it."""
        if entry.block.id in self.by_id:
            for partner in self.partners(entry):
                self.change("dropped", reason, partner, None)

    def drop_alone(self, entry: Entry, reason: Reason) -> None:
        """Removes one part of a result. The call goes too only if nothing else answers it."""
        for part in self.partners(entry) if self.is_sole_answer(entry) else (entry, *self._residuals(entry)):
            self.change("dropped", reason, part, None)

    def rewrite(
        self, entry: Entry, reason: Reason, text: str, tokens: int, state: State, action: Action
    ) -> None:
        """Shortens an entry's text. One that its pointer would make no shorter is left as it is."""
        original = None
        if self._with_pointer and self.pointer_tokens(entry):
            original, tokens = entry.original or entry.block, tokens + POINTER_TOKENS
            if tokens >= entry.tokens:
                return
            text = self._with_pointer(original, text)
        block = replace(entry.block, text=text, tokens=tokens, media="")
        after = make_entry(block, entry.component, entry.position, entry.turn, state, entry.covers, original)
        self.change(action, reason, entry, after)
        if state in ("cleared", "stored"):
            for residual in list(self._residuals(entry)):
                self.change("dropped", reason, residual, None)

    def pointer_tokens(self, entry: Entry) -> int:
        """Returns the tokens that `rewrite` adds to the entry."""
        return POINTER_TOKENS if self._with_pointer and entry.block.text and entry.block.id >= 0 else 0

    def restate(self, entry: Entry, reason: Reason, text: str, tokens: int, original: Block) -> None:
        """Makes an entry stand for another block, with this text."""
        block = replace(entry.block, text=text, tokens=tokens)
        after = make_entry(block, entry.component, entry.position, entry.turn, "trimmed", (), original)
        self.change("trimmed", reason, entry, after)

    def move(self, entry: Entry, reason: Reason, position: Position) -> None:
        if position != entry.position:
            after = make_entry(
                entry.block, entry.component, position, entry.turn, entry.state, entry.covers, entry.original
            )
            self.change("moved", reason, entry, after)

    def set_aside(self, entry: Entry, reason: Reason) -> None:
        """Removes an entry in such a way that `bring_back` can restore it."""
        self.aside[entry.block.id] = reason, entry
        self.change("dropped", reason, entry, None)

    def bring_back(self, entry: Entry) -> None:
        reason, _ = self.aside.pop(entry.block.id)
        self.change("added", reason, None, entry)

    def take_all(self, entries: Sequence[Entry], reason: Reason, action: Action) -> None:
        """Removes many entries at once, in one pass over the window."""
        gone = set(entries)
        for lane in (self.entries, *self.lanes.values()):
            lane[:] = filterfalse(gone.__contains__, lane)
        for entry in entries:
            del self.by_id[entry.block.id]
            self._count(entry, -1)
        self.changes += [Edit(action, reason, entry, None) for entry in entries]

    def update_journal(self) -> None:
        self.journal += [edit for edit in self.changes[self.journalled :] if not edit.subtask]
        self.journalled = len(self.changes)

    def begin_subtask(self, kept: Sequence[Entry], reason: Reason) -> Subtask:
        """Hides all but the kept entries, at a cost that does not depend on how many there are."""
        self.update_journal()
        self.parent = Window()
        self._swap_contents(self.parent)
        for entry in kept:
            self.parent._take(entry)
            self._put(entry)
        subtask = Subtask(tuple(kept), self.journal, len(self.journal))
        self.changes.append(Edit("isolated", reason, None, None, subtask))
        return subtask

    def end_subtask(self, subtask: Subtask, reason: Reason) -> None:
        """Restores the hidden entries, and adds to them those that the sub-agent's window still has."""
        assert self.parent
        child, self.parent = self.parent, None
        self._swap_contents(child)
        for entry in child.entries:
            self._put(entry)
        self.changes.append(Edit("added", reason, None, None, subtask))
        for block, (action, reason) in self.deferred.items():
            self.change(action, reason, self.by_id[block], None)
        self.deferred = {}

    def _swap_contents(self, other: "Window") -> None:
        for name in ("entries", "by_id", "total", "tokens", "identity", "lanes", "result_tokens"):
            mine, theirs = getattr(self, name), getattr(other, name)
            setattr(self, name, theirs)
            setattr(other, name, mine)

    def set_aside_by(self, reason: Reason) -> list[Entry]:
        return [entry for by, entry in self.aside.values() if by == reason]

    def partners(self, entry: Entry) -> list[Entry]:
        """Returns the entries that must stay or go together: a call, its results, and their residuals."""
        block, by_id = entry.block, self.by_id
        call = block.id if block.answers is None else block.answers
        group = [by_id[member] for member in (call, *self._results_of.get(call, ())) if member in by_id]
        return group + [residual for member in group for residual in self._residuals(member)]

    def call_of(self, entry: Entry) -> Entry | None:
        """Returns the tool call that the entry answers, if that is in the window."""
        return None if entry.block.answers is None else self.by_id.get(entry.block.answers)

    def is_sole_answer(self, entry: Entry) -> bool:
        call = entry.block.answers
        return call is not None and sum(result in self.by_id for result in self._results_of[call]) == 1

    def host(self, entry: Entry) -> Entry | None:
        """Returns the entry that a residual was billed with, if that is still in the window."""
        if entry.block.kind != "residual" or entry.block.id <= 0:
            return None
        previous = self.by_id.get(entry.block.id - 1)
        return previous and (self.host(previous) or previous)

    def is_protected(self, entry: Entry) -> bool:
        """Whether the entry may not be cut: overhead, the current request, a pinned block or its partner."""
        block = entry.block
        if block.pinned or block.kind == "overhead" or self.is_request(entry):
            return True
        is_paired = block.answers is not None or block.kind == "tool_call"
        return is_paired and self._has_pins and any(other.block.pinned for other in self.partners(entry))

    def is_request(self, entry: Entry) -> bool:
        block = entry.block
        if block.kind not in ("user", "image") or block.answers is not None:
            return False
        if (request := self.current_request()) is None:
            return False
        return block.id == self.request or (block.message != 0 and block.message == request.block.message)

    def current_request(self) -> Entry | None:
        return None if self.request is None else self.by_id.get(self.request)

    def has_new_request(self) -> bool:
        """Whether the current request arrived on this turn."""
        request = self.current_request()
        return request is not None and request.turn == self.turn

    def new_entries(self) -> list[Entry]:
        return [self.by_id[block] for block in self.arrived if block in self.by_id]

    def head(self) -> Iterator[Entry]:
        """Yields the overhead, tools and system prompt at the start of the window."""
        for entry in self.entries:
            if entry.block.kind not in HEAD_KINDS:
                return
            yield entry

    def head_tokens(self) -> int:
        return sum(entry.tokens for entry in self.head())

    def _residuals(self, entry: Entry) -> Iterator[Entry]:
        """Yields the residuals that were billed with an entry. Their ids follow its own."""
        following = entry.block.id + 1
        while following > 0 and (later := self.by_id.get(following)) and later.block.kind == "residual":
            yield later
            following += 1

    def _put(self, entry: Entry) -> None:
        is_last = not self.entries or self.entries[-1].position <= entry.position
        for lane in self._count(entry, 1):
            if is_last:
                lane.append(entry)
            else:
                insort(lane, entry, key=POSITION)
        self.by_id[entry.block.id] = entry

    def _take(self, entry: Entry) -> None:
        for lane in self._count(entry, -1):
            del lane[lane.index(entry, bisect_left(lane, entry.position, key=POSITION))]
        del self.by_id[entry.block.id]

    def _count(self, entry: Entry, sign: int) -> tuple[list[Entry], ...]:
        """Changes the totals, and returns the lists that the entry belongs in."""
        tokens, kind, lanes = sign * entry.tokens, entry.block.kind, self.lanes
        self.total += tokens
        self.tokens[entry.component] += tokens
        self.identity += sign * entry.identity
        if kind == "tool_result" and entry.block.replaces is None and entry.state in ("whole", "trimmed"):
            self.result_tokens += tokens
            return self.entries, lanes[entry.component], lanes["results"]
        if kind == "thinking":
            return self.entries, lanes[entry.component], lanes["thinking"]
        return self.entries, lanes[entry.component]
