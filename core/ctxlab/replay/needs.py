"""Finds needs: values that a turn used and its logged window held. They do not depend on the policy."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from ctxlab.model import Block, Thread, Turn, along_branches, forked
from ctxlab.replay.surroundings import readable, surroundings
from ctxlab.replay.values import edited_lines, held_values, subjects, used_values, values_in
from ctxlab.tool_calls import may_write, reading_of


class Need(Struct, frozen=True, gc=False):
    turn: int
    value: str
    used_in: int
    """Id of the tool call, or of the answer, that holds the value."""
    origin: int
    """Id of the block that first brought the value in."""
    readable_from: int | None
    """Id of a chunk or a read-only tool's result that holds it, whose subject has not been changed since."""
    source: int
    """Id of the block that fetching the value again would repeat: the latest read of it, or its origin."""
    in_prose: bool
    is_edited_line: bool
    """Whether it is a line of source that the call replaces, and so has to quote exactly."""
    newest_holder: int | None
    """Id of the newest block that had arrived with the value. What a logged edit added does not count."""


@dataclass(frozen=True)
class Evidence:
    """A thread's needs, and the blocks that hold them."""

    needs: list[list[Need]]
    """Each turn's needs. Turn 1 is at index 0."""
    holds: list[tuple[str, ...]]
    """By block: the needed values in it."""
    entered_on: dict[int, int]
    """By block: the first turn whose window it entered."""
    _surroundings: dict[tuple[int, str], tuple[str, ...]] = field(default_factory=dict)

    def surroundings(self, block: Block, value: str) -> tuple[str, ...]:
        """Returns the passages around a value in a logged block. It holds the value if one survives."""
        if (block.id, value) not in self._surroundings:
            self._surroundings[block.id, value] = surroundings(readable(block), value)
        return self._surroundings[block.id, value]

    def watched(self, last_needed: Mapping[str, int]) -> dict[int, list[str]]:
        """Returns, by block, those of the given values that it holds and that are needed after it enters."""
        watched: dict[int, list[str]] = {}
        for value, last in last_needed.items():
            for block in self.holders[value]:
                if self.entered_on.get(block, 0) <= last:
                    watched.setdefault(block, []).append(value)
        return watched

    @cached_property
    def holders(self) -> dict[str, list[int]]:
        """By value: the ids of the blocks that hold it."""
        holders = defaultdict(list)
        for block, values in enumerate(self.holds):
            for value in values:
                holders[value].append(block)
        return holders

    @cached_property
    def edited_lines(self) -> list[int]:
        """By turn: the needs that are edited lines."""
        return [sum(need.is_edited_line for need in needs) for needs in self.needs]

    @cached_property
    def counts(self) -> list[tuple[int, int]]:
        """By turn: needs in tool calls, and in prose."""
        prose = [sum(need.in_prose for need in needs) for needs in self.needs]
        return [(len(needs) - said, said) for needs, said in zip(self.needs, prose, strict=True)]

    @classmethod
    def of(cls, thread: Thread, only: Sequence[Collection[str]] | None = None) -> "Evidence":
        """Finds a thread's needs. `only` limits each turn's to the given values."""
        uses = [_uses(thread, turn) for turn in thread.turns]
        if only is not None:
            uses = [
                {value: use[value] for value in use if value in kept}
                for use, kept in zip(uses, only, strict=True)
            ]
        used = {value for turn in uses for value in turn}
        holds = [held_values(block) & used for block in thread.blocks]
        head = (block for block in thread.blocks if block.component in ("system", "tools"))
        given = {value for block in head for value in holds[block.id]}
        needs = []
        for turn, seen in along_branches(thread.turns, _SeenValues(), forked):
            seen.advance(thread, turn, holds)
            edited = set().union(*map(edited_lines, thread.of_kind(turn.output, "tool_call")))
            needs.append(
                [
                    Need(
                        turn.number,
                        value,
                        used_in=block.id,
                        origin=seen.origin[value],
                        readable_from=seen.readable(value),
                        source=seen.source(value),
                        in_prose=block.kind != "tool_call",
                        is_edited_line=value in edited,
                        newest_holder=seen.newest.get(value),
                    )
                    for value, block in uses[turn.number - 1].items()
                    if seen.holders[value] > 0 and (only is not None or value not in given)
                ]
            )
        wanted = {need.value for turn in needs for need in turn}
        held = [tuple(sorted(values & wanted)) for values in holds]
        return cls(needs, held, thread.first_turns())


def _uses(thread: Thread, turn: Turn) -> dict[str, Block]:
    """Returns the values that a turn used. One that is in both its text and a call counts as the call's."""
    answers, calls = thread.of_kind(turn.output, "assistant"), thread.of_kind(turn.output, "tool_call")
    said = {value: answer for answer in answers for value in values_in(answer.text)}
    return said | {value: call for call in reversed(calls) for value in used_values(call)}


@dataclass
class _SeenValues:
    """What one branch of the log has shown of each value so far."""

    holders: Counter[str] = field(default_factory=Counter)
    """How many of the window's blocks hold each value."""
    origin: dict[str, int] = field(default_factory=dict)
    read_in: dict[str, tuple[int, set[str]]] = field(default_factory=dict)
    """The latest re-readable block that holds each value, and the subjects of its call."""
    changed_at: dict[str, int] = field(default_factory=dict)
    """The latest call that may have changed each subject."""
    newest: dict[str, int] = field(default_factory=dict)
    """The newest block that arrived with each value."""

    def advance(self, thread: Thread, turn: Turn, holds: list[set[str]]) -> None:
        for block in map(thread.blocks.__getitem__, turn.entered):
            values = holds[block.id]
            self.holders.update(values)
            self.origin.update(dict.fromkeys(values.difference(self.origin), block.id))
            call = None if block.answers is None else thread.blocks[block.answers]
            if block.kind == "chunk" or (call and not block.is_error and reading_of(call)):
                self.read_in.update(dict.fromkeys(values, (block.id, subjects(call) if call else set())))
            elif block.kind == "tool_call" and may_write(block):
                self.changed_at.update(dict.fromkeys(subjects(block), block.id))
        for added in turn.added:
            self.newest.update(dict.fromkeys(holds[added], added))
        for gone in turn.left:
            self.holders.subtract(holds[gone])

    def source(self, value: str) -> int:
        return self.read_in[value][0] if value in self.read_in else self.origin[value]

    def readable(self, value: str) -> int | None:
        block, about = self.read_in.get(value, (None, ()))
        if block is None or any(self.changed_at.get(subject, -1) > block for subject in about):
            return None
        return block
