"""Records a thread that runs under a policy, with both its windows: as supplied, and as sent.

A turn adds the blocks that the agent supplied, and its edits turn those into the window that was sent. What
the policy rewrote or made is a block with a negative id.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.assembler import Assembly
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_toml
from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Edit, Entry
from ctxlab.model import Block, Cause, LoggedEdit, Thread, Turn
from ctxlab.ranking.ranker import Rankings
from ctxlab.runtime.log import Log
from ctxlab.runtime.tracker import MatchNote

Copies = dict[int, int]
"""For each block of the window that the policy has changed or made, the log's id of its present form."""


class Supplied(Struct, frozen=True, omit_defaults=True):
    """What a turn's line holds beyond the native format, so that its window can be assembled again."""

    corrections: tuple[Block, ...]
    """Unlogged blocks drawn from the bills. An import fits sizes by itself, and would count them twice."""
    agent_edits: tuple[LoggedEdit, ...] = ()
    may_edit: bool = True
    id_step: int = 10**9
    """The ids of supplied blocks are multiples of this. Version 0.1.0 left room between them."""
    learned: tuple[Block, ...] = ()
    """The `corrections` that this turn's bill gives to the turns that continue it."""
    scale: float = 1.0
    """The sizer's, after this turn's bill."""
    signed: dict[str, tuple[str, str]] = {}
    """What this turn added to the `ThinkingSignatures`."""
    stops_editing: bool = False
    rankings: Rankings = {}
    """The scores that the policy's embedder and reranker gave, so that neither is needed again."""
    asked_model: str = ""
    """The model that the request named, if the reply named it differently, as with a date."""

    def turn(self, logged: Turn) -> Turn:
        """Returns a logged turn as it was given to the assembler."""
        added = *(block.id for block in self.corrections), *(block // self.id_step for block in logged.added)
        return replace(logged, added=added, edits=self.agent_edits, model=self.asked_model or logged.model)


class Recording:
    """Writes one thread that runs under a policy to a log."""

    def __init__(self, log: Log, thread: Thread, policy: Policy) -> None:
        self.log, self.thread = log, replace(thread, sized=True)
        self._policy = policy_toml(policy)
        self._written: set[int] = set()
        self._ids = count(-1, -1)
        self._copies_made: dict[int, tuple[int, Copies]] = {}
        """By turn: its parent, and the copies that it made."""

    def for_subagent(self, policy: Policy, call_id: str) -> "Recording":
        """Returns a recording in the same log, for a thread that one of this thread's tool calls launched."""
        name = self.log.thread_id("subagent")
        thread = Thread(name, role="subagent", parent=self.thread.id, launched_by=call_id)
        return Recording(self.log, thread, policy)

    def turn(
        self, turn: Turn, assembly: Assembly, blocks: Sequence[Block], supplied: Supplied, note: MatchNote
    ) -> None:
        """Writes a turn of the agent's history, with the edits that made the window that was sent."""
        new = [blocks[block] for block in (*turn.entered, *turn.output) if block not in self._written]
        self._written.update(block.id for block in new)
        edits, copies = self._edits(turn, assembly.edits)
        thread = replace(self.thread, policy=self._policy if turn.number == 1 else "")
        self.log.append(thread, new + copies, replace(turn, edits=edits), assembly.components, supplied, note)

    def skip(self, turn: Turn, assembly: Assembly) -> tuple[tuple[LoggedEdit, ...], list[Block]]:
        """Passes over a turn that the log has already. Returns the edits and copies that it would have."""
        self._written.update(turn.entered, turn.output)
        return self._edits(turn, assembly.edits)

    def restore(self, turn: Turn, assembly: Assembly, logged: Turn, blocks: Mapping[int, Block]) -> None:
        """Takes up a turn that the log has already. Raises `ValueError` if its edits there are different."""
        edits, copies = self.skip(turn, assembly)
        if edits != logged.edits or any(blocks[copy.id] != copy for copy in copies):
            raise ValueError(f"turn {turn.number} of {self.thread.id} would now be edited differently")

    def summary(self, facts: Turn, shown: Block, summary: Block | None) -> None:
        """Writes a call that the policy made for a summary, as a thread of its own."""
        output = [replace(summary, id=1)] if summary else []
        thread = Thread(self.log.thread_id("summary"), role="summariser", parent=self.thread.id, sized=True)
        turn = replace(facts, added=(0,), output=(1,) * len(output))
        self.log.append(thread, [shown, *output], turn, {"history": shown.tokens})

    def _edits(self, turn: Turn, edits: Sequence[Edit]) -> tuple[tuple[LoggedEdit, ...], list[Block]]:
        """Returns the turn's edits by cause, and the copies they add. Only a block's last form counts."""
        removed: dict[Cause, list[int]] = defaultdict(list)
        added: dict[Cause, list[int]] = defaultdict(list)
        for logged in turn.edits:
            added[logged.cause] += logged.added
        changes: dict[int, list[Edit]] = defaultdict(list)
        for edit in edits:
            if edit.entry.component != "unlogged" and (edit.before or not edit.reason.logged):
                changes[edit.entry.block.id].append(edit)
        agent_causes = {block: logged.cause for logged in turn.edits for block in logged.removed}
        earlier = self._copies_after(turn.parent) if changes else {}
        copies: dict[int, Block] = {}
        for block, (first, *later) in changes.items():
            last = later[-1] if later else first
            cause = agent_causes.get(block) or _cause(first, last)
            former = earlier.get(block, block) if first.before else None
            removed[cause] += [] if former is None else [former]
            if last.after:
                copies[block] = self._copy(last.after, former if cause == "clearing" else None)
                added[cause].append(copies[block].id)
        self._copies_made[turn.number] = turn.parent, {block: copy.id for block, copy in copies.items()}
        causes = [cause for cause in {**removed, **added} if removed[cause] or added[cause]]
        logged_edits = (LoggedEdit(cause, tuple(removed[cause]), tuple(added[cause])) for cause in causes)
        return tuple(logged_edits), list(copies.values())

    def _copies_after(self, number: int) -> Copies:
        lineage = []
        while number:
            number, copies = self._copies_made[number]
            lineage.append(copies)
        return {block: copy for copies in reversed(lineage) for block, copy in copies.items()}

    def _copy(self, entry: Entry, replaces: int | None) -> Block:
        block = replace(entry.block, id=next(self._ids), text=text_of(entry))
        return replace(block, replaces=replaces, position=entry.position)


def _cause(first: Edit, last: Edit) -> Cause:
    """Returns why a block changed, from the first and last of a turn's edits to it."""
    is_new_summary = first.entry.block.id < 0 and not first.before
    if is_new_summary or last.action == "summarised":
        return "compaction"
    if last.action == "moved":
        return "refresh"
    return "clearing" if last.after and last.entry.block.answers is not None else "truncation"
