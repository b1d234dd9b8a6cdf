"""Analyses the agent's own compactions: what went in, what was kept, and what it had to read again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from ctxlab.model import Block, Thread, along_branches, forked
from ctxlab.replay.needs import Evidence
from ctxlab.replay.replayer import Replayer
from ctxlab.replay.values import held_values, is_json, long_lines, named_values
from ctxlab.tool_calls import reading_of

REREAD_SHARE = 0.5
"""A read is a re-read if at least this share of its lines had been in the window until the compaction."""


@dataclass(frozen=True)
class Reread:
    turn: int
    """The turn that asked for it."""
    call: int
    result: int
    original: int
    """Id of the removed block that held most of it."""
    tokens: int
    """The size of the result."""


@dataclass(frozen=True)
class LoggedCompaction:
    turn: int
    """The first turn after it."""
    before_tokens: int
    after_tokens: int
    """The prompts of the turns on either side."""
    removed: tuple[int, ...]
    summary: tuple[int, ...]
    reinjected: tuple[int, ...]
    kept_values: tuple[str, ...]
    lost_values: tuple[str, ...]
    """Values that went in, and that the next window has or lacks. Those in `later_used` come first."""
    later_used: frozenset[str]
    """Those of either kind that a later tool call used."""
    rereads: tuple[Reread, ...]
    """The re-reads from this compaction until the next."""

    @property
    def reread_tokens(self) -> int:
        return sum(reread.tokens for reread in self.rereads)


def logged_compactions(replayer: Replayer, thread_id: str) -> list[LoggedCompaction]:
    """Returns a record for each turn that follows a compaction, unless the log lacks what was compacted."""
    thread = next(thread for thread in replayer.session.threads if thread.id == thread_id)
    if not any(turn.compactions for turn in thread.turns):
        return []
    sizes, rereads, found = thread.prompt_sizes(), _rereads(thread), []
    for turn in thread.turns:
        if not (removed := turn.removed_by("compaction")):
            continue
        added = [block for edit in turn.edits if edit.cause == "compaction" for block in edit.added]
        values = dict.fromkeys(value for block in removed for value in named_values(thread.blocks[block]))
        later_used = _used_from(replayer.evidence(thread_id), turn.number).intersection(values)
        ranked = sorted(values, key=lambda value: value not in later_used)
        held = set().union(*(held_values(block.text, is_json(block)) for block in thread.window(turn.number)))
        text = "\n".join(block.text for block in thread.window(turn.number))
        held.update(value for value in later_used if value in text)  # as part of a longer value
        found.append(
            LoggedCompaction(
                turn=turn.number,
                before_tokens=sizes[turn.parent - 1] if turn.parent else thread.tokens(turn.added),
                after_tokens=sizes[turn.number - 1],
                removed=removed,
                summary=tuple(block for block in added if thread.blocks[block].kind == "summary"),
                reinjected=tuple(block for block in added if thread.blocks[block].kind != "summary"),
                kept_values=tuple(value for value in ranked if value in held),
                lost_values=tuple(value for value in ranked if value not in held),
                later_used=later_used,
                rereads=tuple(rereads.get(turn.number, ())),
            )
        )
    return found


def _used_from(evidence: Evidence, number: int) -> frozenset[str]:
    later = chain.from_iterable(evidence.needs[number - 1 :])
    return frozenset(need.value for need in later if not need.in_prose)


@dataclass
class _RemovedLines:
    """What the latest compaction took from the window, and the agent has not seen since."""

    turn: int = 0
    holder: dict[str, int] = field(default_factory=dict)
    """The latest removed result that held each line."""


def _rereads(thread: Thread) -> dict[int, list[Reread]]:
    """Finds re-reads by their content, since agents seldom repeat a read with the same arguments."""
    found: dict[int, list[Reread]] = {}
    for turn, gone in along_branches(thread.turns, _RemovedLines(), forked):
        for result in _results(thread, turn.added) if gone.holder else ():
            lines = _lines(result)
            holders = Counter(gone.holder.pop(line) for line in sorted(lines) if line in gone.holder)
            call = None if result.answers is None else thread.blocks[result.answers]
            if call and holders and holders.total() >= REREAD_SHARE * len(lines) and reading_of(call):
                reread = Reread(turn.parent, call.id, result.id, holders.most_common(1)[0][0], result.tokens)
                found.setdefault(gone.turn, []).append(reread)
        if removed := turn.removed_by("compaction"):
            kept = set().union(*map(_lines, thread.window(turn.number)))
            gone.turn = turn.number
            gone.holder = {
                line: block.id for block in _results(thread, removed) for line in _lines(block) - kept
            }
    return found


def _results(thread: Thread, blocks: Iterable[int]) -> Sequence[Block]:
    return [block for block in thread.of_kind(blocks, "tool_result", "chunk") if not block.is_error]


def _lines(block: Block) -> set[str]:
    """Returns a result's long lines or, if it has none, its whole text."""
    return long_lines(block) or {block.text.strip()} - {""}
