"""Finds misses: needed values that the replayed window lacks, or names without the text around them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, filterfalse
from types import MappingProxyType

from msgspec import Struct

from ctxlab.assembler.window import Edit, Entry, Reason
from ctxlab.model import Block, Thread, along_branches, forked
from ctxlab.replay.loop import SimulatedTurn
from ctxlab.replay.needs import Evidence, Need
from ctxlab.replay.surroundings import comparable, mentions, paid_for
from ctxlab.replay.values import held_values

REINJECTED = ("injected", "note", "system")
"""The kinds that an agent restores from its files after compacting, and not from its window."""


class Fetch(Struct, frozen=True, gc=False):
    """A source that the agent would read, run or ask for again."""

    turn: int
    source: int
    evicted_on: list[int]
    """The turn on which the copy would leave the window, for each branch on which it does."""


class Miss(Struct, frozen=True, gc=False):
    need: Need
    removed_on: int
    """The turn on which the last copy of the value left."""
    edit: Edit
    maybe_summarised: bool
    """Whether a summary or a sub-agent's brief, whose text is not known, might have kept it."""
    source: int | None
    """Id of a block that can be read again as it was. None if it changed, or was never a read."""
    fetch: Fetch | None
    """None if the value is in text that was fetched for another miss, and is still there."""
    name_only: bool
    """Whether the window still names the value, without the text that was around it."""


def find_misses(thread: Thread, evidence: Evidence, turns: Sequence[SimulatedTurn]) -> list[Miss]:
    at_risk = needs_at_risk(evidence, turns)
    last_needed = {need.value: need.turn for needs in at_risk for need in needs}
    if not last_needed:
        return []
    misses: list[Miss] = []
    tracker = _ValueTracker(thread, evidence, last_needed)
    for turn, held in along_branches(thread.turns, tracker, _ValueTracker.fork):
        held.follow(turn.number, turns[turn.number - 1].assembly.recorded)
        if held.lost or held.hidden:
            misses += held.misses(at_risk[turn.number - 1])
    return misses


def needs_at_risk(evidence: Evidence, turns: Sequence[SimulatedTurn]) -> list[list[Need]]:
    """Returns each turn's needs that could be misses: those whose newest holder has been edited."""
    touched: set[int | None] = {None}
    has_subtask, at_risk = False, []
    for turn, needs in zip(turns, evidence.needs, strict=True):
        has_subtask |= turn.assembly.has_subtask
        touched.update([edit.before.block.id for edit in turn.assembly.recorded if edit.before])
        at_risk.append([need for need in needs if has_subtask or need.newest_holder in touched])
    return at_risk


class _ValueTracker:
    """Counts the window's copies of some needed values, following its changes."""

    def __init__(self, thread: Thread, evidence: Evidence, last_needed: Mapping[str, int]) -> None:
        """`last_needed` has the values to follow, each with the last turn on which it matters."""
        self.thread, self.evidence = thread, evidence
        # Read-only views, so that forks share them.
        self.last_needed = MappingProxyType(last_needed)
        self.watched = MappingProxyType(evidence.watched(last_needed))
        self.entries: dict[int, Entry] = {}
        """The window by block, with what a sub-agent does not see."""
        self.copies = Counter[str]()
        self.values_of: dict[int, Sequence[str]] = {}
        """For blocks that hold other values than they do in the log."""
        self.names = Counter[str]()
        self.names_of: dict[int, Sequence[str]] = {}
        """The values that each edited block names, without the text around them."""
        self.lost: dict[str, tuple[int, Edit]] = {}
        """When and how each value last ran out of copies. It may have come back since."""
        self.folded_on: dict[str, int] = {}
        """When a copy of each value last went into a summary whose text is not known."""
        self.summaries_lost_on = 0
        self.depth = 0
        """Turns along this branch."""
        self.fetches: list[tuple[int, Fetch]] = []
        """Those whose text would still be in the window, each with its depth."""
        self.fetched_at: dict[str, int] = {}
        """The depth at which each value was last fetched."""
        self.evicted_up_to = 0
        self.hidden: tuple[Counter[str], ...] = ()
        """During a sub-agent's subtask: `copies` and `names` for what it does not see."""
        self.launch = 0, Reason()
        """The turn on which that subtask began, and its rule."""

    def fork(self) -> "_ValueTracker":
        twin = forked(self)
        twin.hidden = tuple(counts.copy() for counts in self.hidden)
        return twin

    def follow(self, number: int, changes: Sequence[Edit]) -> None:
        """Updates the counts, the losses and the evicted fetches with one turn's changes."""
        copies, lost, watched = self.copies, self.lost, self.watched
        blocks = self.thread.blocks
        self.depth += 1
        evicted_up_to = 0
        folding: list[str] = []
        arrivals: list[str] = []  # counted in bulk, since most changes are of this kind
        for edit in changes:
            before, after = edit.before, edit.after
            if after:
                self.entries[after.block.id] = after
            elif before:
                del self.entries[before.block.id]
            if edit.action == "entered" and after and after.block is blocks[after.block.id]:
                arrivals += watched.get(after.block.id, ())
                continue
            if arrivals:
                copies.update(arrivals)
                arrivals.clear()
            if edit.subtask:
                if edit.action == "isolated":
                    self._hide(edit.subtask.kept)
                    self.launch, evicted_up_to = (number, edit.reason), self.depth - 1
                else:
                    self._reveal()
                copies = self.copies
                continue
            leaving = self._values(before) if before else ()
            if before and before.block.id in self.names_of:
                self._count_names(before, -1)
            if after and (after.block.id in watched or after.block.id < 0):
                copies.update(self._admit(edit, after, number))
                self._count_names(after, 1)
            if before:
                for value in leaving:
                    copies[value] = left = copies[value] - 1
                    if not left:
                        lost[value] = number, edit
                if edit.action == "summarised" and not edit.reason.logged:
                    folding += leaving
                if before.turn > evicted_up_to and self._is_eviction(edit, before):
                    evicted_up_to = before.turn
                if before.state == "stand-in" and edit.action == "dropped":
                    self.summaries_lost_on = number
            elif folding:  # a summary follows what it replaces
                if edit.entry.state == "stand-in":
                    self.folded_on.update(dict.fromkeys(folding, number))
                folding.clear()
        if arrivals:
            copies.update(arrivals)
        if evicted_up_to > self.evicted_up_to:
            self.evicted_up_to = min(evicted_up_to, self.depth - 1)
            while self.fetches and self.fetches[0][0] <= evicted_up_to:
                self.fetches.pop(0)[1].evicted_on.append(number)

    def _hide(self, kept: Sequence[Entry]) -> None:
        """Starts new counts for the sub-agent's window, so that the parent's blocks need not be visited."""
        self.hidden = self.copies, self.names
        self.copies, self.names = Counter(), Counter()
        for entry in kept:
            self.copies.update(self._values(entry))
            self._count_names(entry, 1)
        for hidden, seen in zip(self.hidden, (self.copies, self.names), strict=True):
            hidden.subtract(seen)

    def _reveal(self) -> None:
        for hidden, seen in zip(self.hidden, (self.copies, self.names), strict=True):
            hidden.update(seen)
        (self.copies, self.names), self.hidden = self.hidden, ()

    def _loss(self, value: str) -> tuple[int, Edit] | None:
        """Returns when and how a value left the window, or None if it was never there."""
        if not (self.hidden and self.hidden[0][value]):
            return self.lost.get(value)
        number, reason = self.launch
        holders, entered = self.evidence.holders[value], self.evidence.entered_on
        earlier = bisect_right(holders, number, key=lambda block: entered.get(block, 0))
        # The latest holder is nearly always still there. Failing all of them, a summary quotes the value.
        blocks = chain((holders[at] for at in reversed(range(earlier))), self.entries)
        present = filter(None, map(self.entries.get, blocks))
        entry = next(entry for entry in present if value in self._values(entry))
        return number, Edit("isolated", reason, entry, None)

    def _is_eviction(self, edit: Edit, entry: Entry) -> bool:
        """Whether a copy fetched no later than the entry would go too. A cut on entry is no eviction."""
        if edit.action == "summarised":
            return entry.block.id >= 0
        is_fetchable = entry.block.kind in ("tool_result", "chunk")
        return is_fetchable and edit.action != "moved" and entry.turn < self.depth

    def _values(self, entry: Entry) -> Sequence[str]:
        block = entry.block.id
        return self.values_of[block] if block in self.values_of else self.watched.get(block, ())

    def _admit(self, edit: Edit, entry: Entry, number: int) -> Sequence[str]:
        """Works out which values an entry holds as it enters or is rewritten, and returns them."""
        block = entry.block
        logged = self.thread.blocks[block.id] if block.id >= 0 else None
        if logged is None:
            if edit.action != "moved" or block.id not in self.values_of:
                shown = held_values(block)
                self._judge(block, None, sorted(shown.intersection(self.last_needed)), number)
        elif block.text != logged.text or block.tokens < logged.tokens:
            earlier = (*self._values(entry), *self.names_of.get(block.id, ()))
            still_needed = [value for value in earlier if self.last_needed[value] >= number]
            self._judge(block, logged, still_needed, number)
        elif edit.reason.logged and block.kind not in REINJECTED:
            # The agent could not have summarised what the policy had already taken from it.
            self.values_of[block.id] = list(filterfalse(self._lost_to_policy, self._values(entry)))
        return self._values(entry)

    def _judge(self, written: Block, logged: Block | None, candidates: Sequence[str], number: int) -> None:
        """Sorts the values in a text of the policy's into those that it holds and those it only names."""
        held: list[str] = []
        named: list[str] = []
        self.values_of[written.id], self.names_of[written.id] = held, named
        if not candidates:
            return
        text = paid_for(written, logged)
        squeezed = comparable(text)
        for value in candidates:
            if mentions(text, value):
                sources = [logged] if logged else self._holders_so_far(value, number)
                passages = chain.from_iterable(self.evidence.surroundings(block, value) for block in sources)
                (held if any(passage in squeezed for passage in passages) else named).append(value)

    def _holders_so_far(self, value: str, number: int) -> Iterator[Block]:
        for block in self.evidence.holders[value]:
            if self.evidence.entered_on.get(block, number + 1) <= number:
                yield self.thread.blocks[block]

    def _count_names(self, entry: Entry, sign: int) -> None:
        for value in self.names_of.get(entry.block.id, ()):
            self.names[value] += sign

    def _lost_to_policy(self, value: str) -> bool:
        return value in self.lost and not self.copies[value] and not self.lost[value][1].reason.logged

    def misses(self, needs: Sequence[Need]) -> Iterator[Miss]:
        for need in needs:
            if self.copies[need.value] or not (loss := self._loss(need.value)):
                continue
            removed_on, edit = loss
            is_folded = self.folded_on.get(need.value, 0) > self.summaries_lost_on
            source = edit.entry.block.id if edit.action == "stored" else need.readable_from
            maybe_summarised = is_folded or edit.action == "isolated"
            name_only = self.names[need.value] > 0
            yield Miss(need, removed_on, edit, maybe_summarised, source, self._fetch(need), name_only)

    def _fetch(self, need: Need) -> Fetch | None:
        """Records a fetch of the need's source, unless an earlier fetch still supplies the value."""
        if need.in_prose or self.fetched_at.get(need.value, 0) > self.evicted_up_to:
            return None
        fetch = Fetch(need.turn, need.source, [])
        self.fetches.append((self.depth, fetch))
        self.fetched_at.update(dict.fromkeys(self.evidence.holds[need.source], self.depth))
        return fetch
