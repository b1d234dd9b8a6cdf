"""Records a context's calls: the blocks as supplied, and the policy's edits that made each sent window."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from ctxlab.assembler.assembler import Assembly
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_toml
from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Edit, Entry
from ctxlab.model import Block, Cause, LoggedEdit, Thread, Turn
from ctxlab.runtime.clients import Reply
from ctxlab.runtime.log import Log
from ctxlab.runtime.recorder import scaled_to_bill
from ctxlab.runtime.sizes import Sizer
from ctxlab.wire.types import Json

SPACING = 10**9
"""A log lists a window by block id, so supplied blocks leave room for what the policy puts between them."""


class Recording:
    def __init__(self, log: Log, thread: Thread, policy: Policy) -> None:
        self.log, self.thread = log, replace(thread, sized=True)
        self._policy = policy_toml(policy)
        self._turns = 0
        self._written: set[int] = set()
        self._shown: dict[int, int] = {}
        """The log's id for each block of the window, by the assembler's id."""
        self._copies = 0

    def turn(
        self, supplied: Sequence[Block], assembly: Assembly, output: Sequence[Block], facts: Turn
    ) -> None:
        """`facts` has the call's usage, model, time, limit and key."""
        self._turns += 1
        # Import fits sizes to the bills by itself, and would count a correction twice.
        corrections = [block for block in supplied if block.component == "unlogged"]
        added = [block for block in supplied if block.component != "unlogged"]
        new = [_spaced(block) for block in (*added, *output) if block.id not in self._written]
        self._written = {block.id for block in output}
        self._shown.update((block.id, block.id * SPACING) for block in added)
        edits, made = self._edits(assembly.edits)
        turn = replace(facts, number=self._turns, added=_ids(added), edits=edits, output=_ids(output))
        thread = replace(self.thread, policy=self._policy if self._turns == 1 else "")
        components = scaled_to_bill(assembly.components, turn)
        self.log.append(thread, [*new, *made], turn, components=components, corrections=corrections)

    def summary(
        self, params: Json, reply: Reply, summary: Block | None, time: datetime, sizer: Sizer
    ) -> None:
        """A summariser's call. The summary's `source` is the key of what it was made from."""
        shown = sizer.sized(Block("user", params["messages"][0]["content"]))
        output = [replace(summary, id=1)] if summary else []
        thread = Thread(self.log.thread_id("summary"), role="summariser", parent=self.thread.id, sized=True)
        turn = Turn(1, 0, (0,), (), (1,) * len(output), reply.usage, model=params["model"], time=time)
        self.log.append(
            thread,
            [shown, *output],
            replace(turn, call_key=reply.id),
            components=scaled_to_bill({"history": shown.tokens}, turn),
        )

    def _edits(self, edits: Sequence[Edit]) -> tuple[tuple[LoggedEdit, ...], list[Block]]:
        """A block that several rules changed in one turn is logged once, as it was sent."""
        outcomes: dict[int, tuple[Cause, Entry | None]] = {}
        for edit in (edit for edit in edits if edit.entry.component != "unlogged"):
            block = edit.entry.block.id
            is_new_summary = block < 0 and block not in self._shown
            outcomes[block] = "compaction" if is_new_summary else _cause(edit), edit.after
        removed: dict[Cause, list[int]] = defaultdict(list)
        added: dict[Cause, list[Block]] = defaultdict(list)
        for block, (cause, entry) in outcomes.items():
            if (former := self._shown.pop(block, None)) is not None:
                removed[cause].append(former)
            if entry:
                added[cause].append(self._copy(entry, former if cause == "clearing" else None))
        causes = dict.fromkeys([*removed, *added])
        logged = tuple(
            LoggedEdit(it, tuple(removed[it]), tuple(new.id for new in added[it])) for it in causes
        )
        return logged, [block for blocks in added.values() for block in blocks]

    def _copy(self, entry: Entry, replaces: int | None) -> Block:
        self._shown[entry.block.id] = self._copies = self._copies + 1
        copy = replace(_spaced(entry.block), id=self._copies, text=text_of(entry), replaces=replaces)
        return replace(copy, position=(entry.position[0] * SPACING, *entry.position[1:]))


def _cause(edit: Edit) -> Cause:
    if edit.action == "summarised":
        return "compaction"
    if edit.action == "moved":
        return "refresh"
    return "clearing" if edit.after and edit.entry.block.answers is not None else "truncation"


def _spaced(block: Block) -> Block:
    answers = None if block.answers is None else block.answers * SPACING
    return replace(block, id=block.id * SPACING, answers=answers)


def _ids(blocks: Iterable[Block]) -> tuple[int, ...]:
    return tuple(block.id * SPACING for block in blocks)
