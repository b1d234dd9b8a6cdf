"""The assembler: takes blocks as they come, and gives each turn's window under a policy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategies.isolate import Isolate
from ctxlab.assembler.strategy import Step, is_named
from ctxlab.assembler.window import Action, Edit, Reason, Window
from ctxlab.model import FAR, Block, Cause, Component, LoggedEdit, forked

ACTION_OF_CAUSE: dict[Cause, Action] = {"compaction": "summarised", "clearing": "cleared"}
INVALID_THINKING = Reason("thinking invalidated by an edit")
ISOLATION = Reason(Isolate.rule)


class Assembly(Struct, frozen=True, gc=False):
    """One turn's window, as the changes since the last."""

    recorded: list[Edit]
    """Like `changes`, but with a single edit where a sub-agent starts or returns, which is faster."""
    tokens: int
    components: dict[Component, int]
    over_budget: tuple[str, ...]
    """The caps that are still exceeded, because overhead, pins and the current request cannot be cut."""
    has_subtask: bool = False

    @property
    def changes(self) -> list[Edit]:
        """The turn's changes, with a separate edit for each block."""
        return list(_spelled_out(self.recorded)) if self.has_subtask else self.recorded

    @property
    def edits(self) -> list[Edit]:
        return [change for change in self.changes if change.action != "entered"]


class Assembler:
    """Guarantees, for blocks of given sizes:

    - the window fits its budget, or the assembly names the caps that it exceeds;
    - a tool call and its result stay or go together, and the current request survives;
    - no chunk, schema or character is split;
    - the same input gives the same output, and later turns never change an earlier window;
    - every token that is removed is explained by an edit.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.window = Window(policy.recall.with_pointer if policy.recall else None)
        self._strategies = policy.strategies()
        self._cut: dict[int | None, Reason] = {}
        """The rule that removed each block."""
        self._pins = policy.placement.pin if policy.placement else ()
        self._regroups = bool(policy.components.retrieved or policy.components.memory)

    def fork(self) -> "Assembler":
        twin = forked(self)
        twin.window = self.window.fork()
        return twin

    def add(self, block: Block, cause: Cause | None = None) -> None:
        """Adds a block at its position. A `cause` names the agent's edit that made it."""
        window = self.window
        if self._pins and block.kind in ("user", "system", "note", "injected"):
            block = replace(block, pinned=block.pinned or any(pin in block.text for pin in self._pins))
        component = self._component(block) if self._regroups else block.component
        window.enter(block, component, cause)
        leader = block.id - 1 if block.kind == "residual" else block.answers
        is_hidden = window.parent is not None and leader in window.parent.by_id
        if is_hidden or (leader in self._cut and leader not in window.by_id):
            # A result that comes late follows its call, and a residual the block that it was billed with.
            late, reason = window.by_id[block.id], ISOLATION if is_hidden else self._cut[leader]
            self._cut[block.id] = reason
            comes_back = leader in window.aside or (is_hidden and leader not in window.deferred)
            (window.set_aside if comes_back else window.drop)(late, reason)

    def remove(self, blocks: Iterable[int], cause: Cause) -> None:
        """Applies a removal that the agent made, to those of the blocks that are still present."""
        window, action = self.window, ACTION_OF_CAUSE.get(cause, "dropped")
        for block in blocks:
            window.aside.pop(block, None)
            if entry := window.by_id.get(block):
                window.change(action, Reason(logged=cause), entry, None)
            elif window.parent and block in window.parent.by_id:
                window.deferred.setdefault(block, (action, Reason(logged=cause)))

    def apply_edits(self, edits: Sequence[LoggedEdit], blocks: Sequence[Block] | Mapping[int, Block]) -> None:
        """Applies a turn's edits that the agent made. `blocks` has those that they add, by id."""
        for edit in edits:
            for block in edit.added:
                self.add(blocks[block], edit.cause)
        for edit in edits:
            self.remove(edit.removed, edit.cause)
            if edit.cause == "compaction":
                self.discard_summaries(edit.cause)

    def discard_summaries(self, cause: Cause) -> None:
        """Removes the policy's summaries, as the agent's own compaction would have done."""
        window = self.window
        hidden = window.parent.by_id if window.parent else ()
        self.remove([block for block in (*window.by_id, *window.aside, *hidden) if block < 0], cause)

    def assemble(self, step: Step) -> Assembly:
        """Runs the policy, and ends the turn. `window.entries` is then what the model is to see."""
        window, budget = self.window, self.policy.budget
        supplied, parent = len(window.changes), window.parent
        for strategy in self._strategies if step.may_edit else ():
            if strategy.is_due(window, step):
                strategy.apply(window, step)
        if edits := [edit for edit in window.changes[supplied:] if edit.rule and not edit.subtask]:
            gone = (edit for edit in edits if not edit.after and edit.entry.block.id >= 0)
            self._cut.update((edit.entry.block.id, edit.reason) for edit in gone)
            if step.binds_thinking and not self.policy.server_side:
                _drop_invalid_thinking(window, edits)
        over = budget.exceeded(window) if budget else ()
        assembly = Assembly(
            window.changes, window.total, window.tokens.copy(), over, window.parent is not parent
        )
        if self.policy.isolate:
            window.update_journal()
        window.changes, window.arrived, window.journalled = [], [], 0
        window.turn += 1
        return assembly

    def _component(self, block: Block) -> Component:
        if block.component == "tool_output":
            if is_named(block.tool, self.policy.components.retrieved):
                return "retrieved"
            if is_named(block.tool, self.policy.components.memory):
                return "memory"
        return block.component


def _spelled_out(edits: Iterable[Edit]) -> Iterator[Edit]:
    for edit in edits:
        if not edit.subtask:
            yield edit
        for entry in edit.subtask.hidden() if edit.subtask else ():
            before, after = (entry, None) if edit.action == "isolated" else (None, entry)
            yield Edit(edit.action, edit.reason, before, after)


def _drop_invalid_thinking(window: Window, edits: list[Edit]) -> None:
    """Drops the thinking after the first edit, whose signatures cover the text that has changed."""
    if not (thinking := window.lanes["thinking"]):
        return
    edited = [
        entry.position
        for edit in edits
        for entry in (edit.before, edit.after)
        if entry and entry.block.kind != "residual" and edit.reason != ISOLATION
        if entry.block.kind != "thinking" or entry.position > thinking[0].position
    ]
    first = min(edited, default=(FAR, FAR))
    for entry in [entry for entry in thinking if entry.position > first and not entry.block.pinned]:
        window.drop(entry, INVALID_THINKING)
