"""Flattens a replayed thread into one sequence of changes, in which a rewind is an ordinary change."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ctxlab.assembler.window import HEAD_KINDS, Edit, Entry
from ctxlab.model import Position
from ctxlab.replay.results import ThreadResult


class BlockChange(NamedTuple):
    """How one block differs between the previous turn's window and this turn's."""

    block: int
    before: Entry | None
    after: Entry | None
    supplied: Entry | None
    """The block as it arrived, if it did so on this turn. It may have been cut before the model saw it."""
    edits: tuple[Edit, ...]
    """What this turn did to it. Empty if only a rewind touched it."""


Timeline = Sequence[Sequence[BlockChange]]
"""Each turn's changes. Turn 1 is at index 0."""


def timeline(result: ThreadResult) -> Timeline:
    steps: list[list[BlockChange]] = []
    window: dict[int, Entry] = {}
    for turn, replayed in zip(result.thread.turns, result.turns, strict=True):
        before: dict[int, Entry | None] = {}
        edits: dict[int, list[Edit]] = {}
        for edit in replayed.assembly.changes:
            edits.setdefault(edit.entry.block.id, []).append(edit)
        own = ((edit.entry.block.id, edit.after) for edit in replayed.assembly.changes)
        for block, entry in (*_rewind(result, turn.number - 1, turn.parent), *own):
            before.setdefault(block, window.pop(block, None))
            if entry:
                window[block] = entry
        changes = (
            _change(block, was, window.get(block), edits.get(block, ())) for block, was in before.items()
        )
        steps.append([change for change in changes if change.before is not change.after or change.supplied])
    return steps


def _change(block: int, before: Entry | None, after: Entry | None, edits: Sequence[Edit]) -> BlockChange:
    supplied = edits[0].after if edits and edits[0].action == "entered" else None
    return BlockChange(block, before, after, supplied, tuple(edits))


def _rewind(result: ThreadResult, start: int, goal: int) -> Iterator[tuple[int, Entry | None]]:
    """Undoes turns back to where two branches meet, then redoes those that lead to `goal`."""
    redone = []
    while start != goal:
        if start > goal:
            for edit in reversed(result.turns[start - 1].assembly.changes):
                yield edit.entry.block.id, edit.before
            start = result.thread.turn(start).parent
        else:
            redone.append(goal)
            goal = result.thread.turn(goal).parent
    for number in reversed(redone):
        yield from ((edit.entry.block.id, edit.after) for edit in result.turns[number - 1].assembly.changes)


def place(entry: Entry) -> tuple[Position, int]:
    return entry.position, entry.block.id


class WindowLayout:
    """Follows a timeline and gives each entry's token offset, using a Fenwick tree of sizes."""

    def __init__(self, steps: Timeline) -> None:
        places = sorted({place(change.after) for step in steps for change in step if change.after})
        self._rank = {spot: rank for rank, spot in enumerate(places, 1)}
        self._sums = [0] * (len(places) + 1)
        self.entries: dict[int, Entry] = {}
        self.total = 0
        self.head = 0
        """Tokens of overhead, system prompt and tools."""

    def follow(self, changes: Iterable[BlockChange]) -> None:
        for change in changes:
            if change.before:
                self._add(self.entries.pop(change.block), -1)
            if change.after:
                self.entries[change.block] = change.after
                self._add(change.after, 1)

    def offset(self, entry: Entry) -> int:
        """Returns the number of tokens before the entry."""
        rank, tokens = self._rank[place(entry)] - 1, 0
        while rank:
            tokens += self._sums[rank]
            rank &= rank - 1
        return tokens

    def depth(self, entry: Entry, within: float = 0.5) -> float:
        """Returns how far through the window a point `within` the entry lies, from 0 to 1."""
        return (self.offset(entry) + within * entry.tokens) / self.total if self.total else 0.0

    def _add(self, entry: Entry, sign: int) -> None:
        rank, tokens = self._rank[place(entry)], sign * entry.tokens
        self.total += tokens
        self.head += tokens if entry.block.kind in HEAD_KINDS else 0
        while rank < len(self._sums):
            self._sums[rank] += tokens
            rank += rank & -rank
