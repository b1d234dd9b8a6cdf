"""Compares the two windows of a thread that was recorded under a policy: as the agent sent it, and as the
model got it. Nothing here is simulated.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ctxlab.assembler.strategies.recall import Recall
from ctxlab.model import INFERRED, Block, Thread, Turn, along_branches
from ctxlab.replay.needs import Evidence
from ctxlab.replay.values import lines_or_text
from ctxlab.tool_calls import reading_of

SAVED_FILE = re.compile(r"\b[0-9a-f]{10}\.txt\b")
"""The name of a file that holds a shortened block's full text."""
MIN_REPEATED_SHARE = 0.5
"""A result is a second reading of a block if at least this share of its lines were in that block."""
MissKind = Literal["fetched", "reread", "used"]


class TurnSizes(NamedTuple):
    turn: int
    sent_tokens: int
    """An estimate, since only the edited window was billed."""
    got_tokens: int


class Cut(NamedTuple):
    """What the policy made of a block, from one turn on."""

    turn: int
    sent: Block | None
    """None if the policy added the block, as it does a summary."""
    got: Block | None
    """None if the policy dropped the block."""

    @property
    def block(self) -> Block:
        block = self.sent or self.got
        assert block
        return block

    @property
    def tokens_removed(self) -> int:
        return (self.sent.tokens if self.sent else 0) - (self.got.tokens if self.got else 0)


class RealMiss(NamedTuple):
    """A tool call that went for something which the policy had kept from the model."""

    turn: int
    kind: MissKind
    """It `fetched` the file that a pointer names, `reread` the text, or `used` values that it lacked."""
    call: Block
    cut: Cut
    values: tuple[str, ...]
    """Those that were `used`."""
    result: Block | None
    """None if the recording ends first."""
    next_step: Block | None
    """The first tool call of the turn that read the result, or else its answer."""


@dataclass(frozen=True)
class Comparison:
    sizes: list[TurnSizes]
    cuts: list[Cut]
    misses: list[RealMiss]


def compare_windows(thread: Thread) -> Comparison | None:
    """Returns None unless a policy edited the thread while it was recorded."""
    if not thread.was_edited:
        return None
    as_sent = replace(thread, turns=tuple(map(_as_sent, thread.turns)))
    finder, comparison = _MissFinder(thread, Evidence.of(as_sent)), Comparison([], [], [])
    windows = zip(_windows(as_sent), _windows(thread), thread.prompt_sizes(), strict=True)
    for (turn, cuts), (sent, got, tokens) in zip(
        along_branches(thread.turns, dict[int, Cut](), dict.copy), windows, strict=True
    ):
        if turn.edits or turn.agent_edits:
            present = {cut.block.id: cut for cut in _cuts(thread, turn.number, sent - got, got - sent)}
            new = {block: cut for block, cut in present.items() if _differs(cut, cuts.get(block))}
            for block in cuts.keys() - present.keys():
                del cuts[block]
            cuts |= new
            comparison.cuts.extend(new.values())
        removed = sum(cut.tokens_removed for cut in cuts.values())
        comparison.sizes.append(TurnSizes(turn.number, tokens + removed, tokens))
        comparison.misses.extend(finder.misses(turn, cuts, got) if cuts else ())
    return comparison


def _as_sent(turn: Turn) -> Turn:
    inferred = (edit for edit in turn.edits if edit.cause in INFERRED)
    return replace(turn, edits=(*turn.agent_edits, *inferred))


def _windows(thread: Thread) -> Iterator[set[int]]:
    """Yields the ids of each turn's logged blocks. A set is valid until the next is yielded."""
    for turn, window in along_branches(thread.turns, set[int](), set.copy):
        window.update(block for block in turn.entered if thread.blocks[block].component != "unlogged")
        window.difference_update(turn.left)
        yield window


def _cuts(thread: Thread, number: int, withheld: set[int], made: set[int]) -> Iterator[Cut]:
    """Pairs each block that the model lacked with the copy that it got instead. Moves are left out."""
    copies: dict[tuple[object, ...], list[Block]] = {}
    for copy in map(thread.blocks.__getitem__, sorted(made)):
        copies.setdefault(_origin(copy), []).append(copy)
    for block in map(thread.blocks.__getitem__, sorted(withheld)):
        candidates = copies.get(_origin(block), [])
        got = candidates.pop(0) if candidates else None
        if not got or (got.text, got.media) != (block.text, block.media):
            yield Cut(number, block, got)
    yield from (Cut(number, None, copy) for unpaired in copies.values() for copy in unpaired)


def _origin(block: Block) -> tuple[object, ...]:
    """Returns the fields that a policy's copy shares with its original."""
    return block.kind, block.message, block.call_id, block.tool, block.source


def _differs(cut: Cut, earlier: Cut | None) -> bool:
    return earlier is None or earlier.got is not cut.got


class _MissFinder:
    def __init__(self, thread: Thread, evidence: Evidence) -> None:
        """`evidence` is that of the thread as it was sent."""
        self.thread, self.evidence = thread, evidence
        self.results: dict[int | None, list[Block]] = {}
        """By call: its result, and the policy's copies of that."""
        for block in thread.blocks:
            if block.kind == "tool_result":
                self.results.setdefault(block.answers, []).append(block)
        self.lines = cache(lambda block: lines_or_text(thread.blocks[block]))
        self.file_name = cache(lambda block: Recall().path(thread.blocks[block]).name)

    def misses(self, turn: Turn, cuts: dict[int, Cut], got: set[int]) -> Iterator[RealMiss]:
        """Yields at most one miss for each of the turn's tool calls."""
        withheld = {block: cut for block, cut in cuts.items() if cut.sent}
        for call in self.thread.of_kind(turn.output, "tool_call"):
            if cut := self._fetched(call, withheld):
                yield self._miss(turn, "fetched", call, cut)
            elif cut := self._reread(call, withheld, got):
                yield self._miss(turn, "reread", call, cut)
            elif lacking := self._lacking(turn, call, withheld, got):
                yield self._miss(turn, "used", call, next(iter(lacking.values())), tuple(lacking))

    def _fetched(self, call: Block, withheld: dict[int, Cut]) -> Cut | None:
        names = SAVED_FILE.findall(call.text)
        return next(
            (cut for block, cut in withheld.items() if names and self.file_name(block) in names), None
        )

    def _reread(self, call: Block, withheld: dict[int, Cut], got: set[int]) -> Cut | None:
        """Returns the cut whose text the call read again.

        It goes by the result's text, so another tool or range counts, and a rewritten file does not.
        """
        if call.id not in self.results or not reading_of(call):
            return None
        # The model's copy is the longer one if the agent sent a "file unchanged" stub.
        lines = self.lines(max(self.results[call.id], key=lambda result: len(result.text)).id)
        for block in sorted(withheld, reverse=True):
            repeated = lines & self.lines(block)
            is_repeat = len(repeated) >= MIN_REPEATED_SHARE * len(lines)
            if is_repeat and repeated.difference(*map(self.lines, got)):
                return withheld[block]
        return None

    def _lacking(self, turn: Turn, call: Block, withheld: dict[int, Cut], got: set[int]) -> dict[str, Cut]:
        """Returns the call's values that no block of the model's window held, with the cut that took each."""
        lacking = {}
        for need in self.evidence.needs[turn.number - 1]:
            holders = self.evidence.holders[need.value]
            cuts = [withheld[block] for block in holders if block in withheld]
            if cuts and need.used_in == call.id and got.isdisjoint(holders):
                lacking[need.value] = max(cuts, key=lambda cut: cut.turn)
        return lacking

    def _miss(
        self, turn: Turn, kind: MissKind, call: Block, cut: Cut, values: tuple[str, ...] = ()
    ) -> RealMiss:
        answers = {block.id for block in self.results.get(call.id, ())}
        for later in self.thread.turns[turn.number :]:
            if result := next((self.thread.blocks[block] for block in later.added if block in answers), None):
                steps = (
                    *self.thread.of_kind(later.output, "tool_call"),
                    *self.thread.of_kind(later.output, "assistant"),
                )
                return RealMiss(turn.number, kind, call, cut, values, result, next(iter(steps), None))
        return RealMiss(turn.number, kind, call, cut, values, None, None)
