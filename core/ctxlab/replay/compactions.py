"""Analyses the agent's own compactions: what went in, what was kept, and what it had to read again."""

from dataclasses import dataclass
from itertools import chain

from ctxlab.replay.needs import Evidence
from ctxlab.replay.replayer import Replayer
from ctxlab.replay.rereads import Reread, find_rereads
from ctxlab.replay.values import held_values, named_values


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
    """The re-reads of what it removed."""

    @property
    def reread_tokens(self) -> int:
        return sum(reread.tokens for reread in self.rereads)


def logged_compactions(replayer: Replayer, thread_id: str) -> list[LoggedCompaction]:
    """Returns a record for each turn that follows a compaction, unless the log lacks what was compacted."""
    thread = next(thread for thread in replayer.session.threads if thread.id == thread_id)
    if not any(turn.compactions for turn in thread.turns):
        return []
    evidence = replayer.evidence(thread_id)
    sizes, rereads, found = thread.prompt_sizes(), find_rereads(thread, evidence), []
    for turn in thread.turns:
        if not (removed := turn.removed_by("compaction")):
            continue
        added = [block for edit in turn.edits if edit.cause == "compaction" for block in edit.added]
        values = dict.fromkeys(value for block in removed for value in named_values(thread.blocks[block]))
        later_used = _used_from(evidence, turn.number).intersection(values)
        ranked = sorted(values, key=lambda value: value not in later_used)
        window = thread.window(turn.number)
        held = set().union(*map(held_values, window))
        text = "\n".join(block.text for block in window)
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
                rereads=tuple(
                    reread
                    for reread in rereads
                    if reread.drop.turn == turn.number and reread.drop.cause == "compaction"
                ),
            )
        )
    return found


def _used_from(evidence: Evidence, number: int) -> frozenset[str]:
    later = chain.from_iterable(evidence.needs[number - 1 :])
    return frozenset(need.value for need in later if not need.in_prose)
