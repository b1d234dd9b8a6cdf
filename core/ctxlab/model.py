"""Blocks, turns, threads and sessions: what every log is read into. Frozen, typed, no I/O."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from datetime import datetime
from typing import Annotated, Literal, TypeVar, get_args

from msgspec import Meta, Struct, field
from msgspec.structs import replace

S = TypeVar("S")
Count = Annotated[int, Meta(ge=0, le=10**12)]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]
Position = tuple[int, ...]
"""A place in a window, ordered like section numbers: (3,) < (3, 0) < (3, 1) < (4,)."""
FAR = 10**12
"""Greater than any other number in a position."""

Component = Literal["system", "tools", "memory", "retrieved", "history", "tool_output", "unlogged"]
COMPONENTS: tuple[Component, ...] = get_args(Component)

Kind = Literal[
    "system",
    "tool_schema",
    "note",  # durable memory: notes, a playbook
    "summary",
    "chunk",
    "user",  # written by a person
    "injected",  # put into the conversation by the agent's harness
    "image",
    "assistant",
    "thinking",
    "tool_call",
    "tool_result",
    "overhead",  # billed from the first turn on, absent from the log; cannot be cut
    "earlier",  # history from before the log begins
    "residual",  # billed with a turn's new blocks, absent from the log; leaves with them
]
COMPONENT_OF: dict[Kind, Component] = {
    "system": "system",
    "tool_schema": "tools",
    "note": "memory",
    "summary": "memory",
    "chunk": "retrieved",
    "user": "history",
    "injected": "history",
    "image": "history",
    "assistant": "history",
    "thinking": "history",
    "tool_call": "history",
    "tool_result": "tool_output",
    "overhead": "unlogged",
    "earlier": "unlogged",
    "residual": "unlogged",
}

Cause = Literal[
    "compaction",  # history was replaced by a summary
    "clearing",  # tool results were replaced by placeholders
    "truncation",  # the log shows that history left, but gives no reason
    "shrink",  # only the bill shows that something left; which blocks did is inferred
    "thinking",  # the provider dropped earlier thinking, as it does for this model
    "refresh",  # the system prompt, tools, notes or retrieved chunks were exchanged
]
# The agent's own context management, which a what-if can undo.
UNDOABLE: frozenset[Cause] = frozenset({"compaction", "clearing", "truncation", "shrink"})
# Edits that sizing infers from the bills, and that no log states.
INFERRED: frozenset[Cause] = frozenset({"shrink", "thinking"})


class Block(Struct, frozen=True, omit_defaults=True, gc=False):
    """One immutable piece of context."""

    kind: Kind
    text: str = ""
    """What the model read. For a tool call, its arguments, as JSON where they are structured."""
    id: int = 0
    """Index in the thread's blocks."""
    tokens: Count = 0
    budgeted_as: Component | None = field(default=None, name="component")
    """Overrides the component that the kind implies."""
    message: int = 0
    """Shared by the parts of one message."""
    tool: str = ""
    """The tool that a schema describes, a call invokes, or a result came from."""
    call_id: str = ""
    """The log's id of the tool call that this block is, or answers. Logs reuse these."""
    answers: int | None = None
    """Id of the tool call block that this block is part of the result of."""
    replaces: int | None = None
    """Id of the block that this placeholder stands for."""
    is_error: bool = False
    pinned: bool = False
    """An instruction that no policy may drop."""
    source: str = ""
    """Where a chunk, a note or injected text came from."""
    score: float | None = None
    """A chunk's relevance as logged. Higher is better."""
    embedding: tuple[float, ...] = ()
    signature: str = ""
    """The provider's signature of a thinking block. Its length hints at the size of hidden thinking."""
    media: str = ""
    """An image or document, as a data URL."""
    position: Position = ()
    """Where it stands in a window, if not at its id. Empty in a finished thread: see `renumbered`."""

    @property
    def sort_key(self) -> Position:
        return self.position or (self.id,)

    @property
    def component(self) -> Component:
        return self.budgeted_as or COMPONENT_OF[self.kind]


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Billed tokens. `input` is the part of the prompt neither read from nor written to the cache."""

    input: Count = 0
    cache_write: Count = 0
    cache_read: Count = 0
    output: Count = 0
    cache_write_1h: Count = 0
    """The part of `cache_write` that was written for the long lifetime: an hour, or OpenAI's 12 hours."""
    reasoning: Count = 0
    """The part of `output` that was thinking, where the log says."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_write + self.cache_read

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class SideCall(Struct, frozen=True, omit_defaults=True, gc=False):
    """A model call that was billed with a turn, in addition to the one that read the turn's window."""

    purpose: Literal["pass", "advisor", "compaction", "other"]
    """A `pass` is an earlier call on the same window, such as one before a server tool ran."""
    model: str
    usage: Usage


class StatedTotal(Struct, frozen=True, omit_defaults=True):
    """A session's usage and cost as the agent reports them."""

    model: str = ""
    """Empty for a total over all models."""
    usage: Usage | None = None
    cost_usd: Dollars | None = None
    rates: dict[str, Dollars] = {}
    """The agent's prices per million tokens, by field of `Usage`, where the log shows them."""


class LoggedEdit(Struct, frozen=True, omit_defaults=True):
    """A change to the window that the logged agent or its provider made."""

    cause: Cause
    removed: tuple[int, ...] = ()
    added: tuple[int, ...] = ()
    """Blocks that exist only because of the edit: a summary, placeholders, re-injected content."""


class Turn(Struct, frozen=True, omit_defaults=True):
    """One model call. Its window is its parent's, plus `added`, changed by `edits`."""

    number: int
    parent: int = 0
    """The turn whose window this one continues, or 0. After a rewind it is not the previous turn."""
    added: tuple[int, ...] = ()
    edits: tuple[LoggedEdit, ...] = ()
    output: tuple[int, ...] = ()
    usage: Usage | None = None
    extra_usage: Usage | None = None
    """Billed with the call, but left out of its logged figures. Counts towards cost alone."""
    model: str = ""
    time: datetime | None = None
    limit: Count | None = None
    """The model's window size, where the log states it."""
    call_key: str = ""
    """Identifies the billed call, so that copies in other logs count once. Empty if unknown."""
    copied: bool = False
    """The log itself says that another session made this call."""
    inherited: bool = False
    """Another stored session owns this call, so it counts there. Set by the store."""
    tier: str = ""
    """The speed or service tier, such as "fast", "priority" or "flex". Empty for the standard one."""
    side_calls: tuple[SideCall, ...] = ()
    server_tools: tuple[tuple[str, Count], ...] = ()
    """How often each of the provider's own tools was used, such as ("web_search", 2)."""
    cache_miss_reason: str = ""
    """Why the provider says that it could not reuse the cache, such as "tools_changed"."""
    events: tuple[str, ...] = ()
    """What happened since the parent turn that may break the cache: "tool_search", "deferred_tools",
    "resume", "retry", "manual_compaction", or a change of "version", "mode", "effort", "thinking" or
    "tool_choice"."""
    reply_id: str = ""
    """The provider's id of the response, by which a client's log is matched with the proxy's recording."""
    agent_edits: tuple[LoggedEdit, ...] = ()
    """In a thread with a `policy`: in place of `edits`, these give the window that the agent sent."""

    @property
    def entered(self) -> tuple[int, ...]:
        """Ids of the blocks that this turn added, itself or by an edit."""
        return self.added + tuple(block for edit in self.edits for block in edit.added)

    @property
    def left(self) -> tuple[int, ...]:
        """Ids of the blocks that this turn removed. Some may be in `entered`, if no call ever saw them."""
        return tuple(block for edit in self.edits for block in edit.removed)

    @property
    def compactions(self) -> int:
        return sum(edit.cause == "compaction" for edit in self.edits)

    def removed_by(self, *causes: Cause) -> tuple[int, ...]:
        """Returns the ids of the blocks that this turn removed for these causes."""
        return tuple(block for edit in self.edits if edit.cause in causes for block in edit.removed)

    def with_ids(self, new_ids: Callable[[Sequence[int]], tuple[int, ...]]) -> "Turn":
        """Returns a copy in which `new_ids` has mapped every list of block ids."""

        def mapped(edits: Sequence[LoggedEdit]) -> tuple[LoggedEdit, ...]:
            return tuple(LoggedEdit(edit.cause, new_ids(edit.removed), new_ids(edit.added)) for edit in edits)

        turn = replace(self, added=new_ids(self.added), edits=mapped(self.edits), output=new_ids(self.output))
        return replace(turn, agent_edits=mapped(self.agent_edits)) if self.agent_edits else turn


Role = Literal["main", "subagent", "summariser"]


class Thread(Struct, frozen=True, omit_defaults=True):
    """Turns that share a history: those of the main agent, a sub-agent or a summariser."""

    id: str
    blocks: tuple[Block, ...] = ()
    turns: tuple[Turn, ...] = ()
    role: Role = "main"
    title: str = ""
    parent: str = ""
    """The thread that launched this one, or whose history it summarised."""
    launched_by: str = ""
    """`call_id` of the parent's tool call that launched it."""
    starts_midway: bool = False
    """The conversation began before the log does."""
    late_compactions: int = 0
    """Compactions after the last turn."""
    total_usage: Usage | None = None
    """For logs that state usage only in total. Sizing shares it out among the turns."""
    sized: bool = False
    """Whether the blocks' `tokens` are filled in."""
    policy: str = ""
    """The policy that assembled these windows, as TOML. Set only in ctxlab's own recordings."""

    @property
    def estimated(self) -> bool:
        """Whether the size of any prompt is our estimate and not the provider's count."""
        return self.total_usage is not None or any(turn.usage is None for turn in self.turns)

    @property
    def was_edited(self) -> bool:
        """Whether a policy changed any window while the thread was recorded."""
        return bool(self.policy) and any(map(self.policy_edits, self.turns))

    def policy_edits(self, turn: Turn) -> list[LoggedEdit]:
        """Returns the turn's edits that the thread's policy made, and not the agent, provider or sizing."""
        others = INFERRED.union(edit.cause for edit in turn.agent_edits)
        return [
            edit
            for edit in (turn.edits if self.policy else ())
            if edit.cause not in others
            and any(self.blocks[block].component != "unlogged" for block in (*edit.removed, *edit.added))
        ]

    def turn(self, number: int) -> Turn:
        return self.turns[number - 1]

    def lineage(self, number: int) -> Iterator[Turn]:
        """Yields a turn, its parent, and so on back to the first."""
        while number:
            yield (turn := self.turn(number))
            number = turn.parent

    def window(self, number: int) -> list[Block]:
        """Returns the blocks that a turn's model saw, in order."""
        return [self.blocks[block] for block in sorted(window_ids(self.lineage(number)))]

    def prompt_sizes(self) -> list[int]:
        """Returns the tokens in each turn's window."""
        sizes = [0]
        for turn in self.turns:
            sizes.append(sizes[turn.parent] + self.tokens(turn.entered) - self.tokens(turn.left))
        return sizes[1:]

    def tokens(self, blocks: Iterable[int]) -> int:
        return sum(self.blocks[block].tokens for block in blocks)

    def of_kind(self, blocks: Iterable[int], *kinds: str) -> list[Block]:
        """Returns those of the blocks, given by id, that are of these kinds."""
        return [block for block in map(self.blocks.__getitem__, blocks) if block.kind in kinds]

    def first_turns(self) -> dict[int, int]:
        """Returns, by block id, the first turn whose window the block entered."""
        return {block: turn.number for turn in reversed(self.turns) for block in turn.entered}

    def results(self) -> dict[int | None, Block]:
        """Returns each tool call's first result, by the call's id."""
        return {block.answers: block for block in reversed(self.blocks) if block.kind == "tool_result"}

    def abandoned(self) -> set[int]:
        """Returns the numbers of the turns that a rewind left behind."""
        kept = {turn.number for turn in self.lineage(len(self.turns))}
        return {turn.number for turn in self.turns} - kept


Missing = Literal[
    "content",  # the text of some messages, so no policy can be replayed and few findings checked
    "usage",  # some calls or their token counts, so the cost and the peak are lower bounds
    "cache",  # how much was read from the cache, so the cost is an upper bound
    "other",  # worth a warning, but no figure depends on it
]


class Gap(Struct, frozen=True):
    """Something that a log lacks, which its producer could have recorded."""

    missing: Missing
    message: str
    """Says what is missing, and names the setting that records it. Never quotes the log."""


class Session(Struct, frozen=True, omit_defaults=True):
    """A main thread, listed first, and the threads that worked for it."""

    id: str
    format: str = "native"
    threads: tuple[Thread, ...] = ()
    title: str = ""
    agent: str = ""
    project: str = ""
    scripted: bool = False
    """Written by a script, not recorded from a model."""
    stated: tuple[StatedTotal, ...] = ()
    proxied: bool = False
    """Recorded by the proxy, so that its windows are exactly what the model got."""
    labels: dict[str, str] = {}
    gaps: tuple[Gap, ...] = ()

    def lacks(self, missing: Missing) -> bool:
        return any(gap.missing == missing for gap in self.gaps)

    @property
    def main(self) -> Thread:
        return self.threads[0]

    @property
    def estimated(self) -> bool:
        return any(thread.estimated for thread in self.threads)

    @property
    def agents(self) -> tuple[Thread, ...]:
        """The main thread and its sub-agents."""
        return tuple(thread for thread in self.threads if thread.role != "summariser")


def forked(state: S) -> S:
    """Returns a copy of an object, with its own copy of each list and dict that it holds."""
    twin = copy(state)
    vars(twin).update(
        {name: held.copy() for name, held in vars(state).items() if isinstance(held, list | dict)}
    )
    return twin


def along_branches(turns: Sequence[Turn], state: S, fork: Callable[[S], S]) -> Iterator[tuple[Turn, S]]:
    """Yields each turn with the state that its parent left, for the caller to change in place."""
    last_rewind_to = {turn.parent: turn.number for turn in turns if turn.parent != turn.number - 1}
    saved = {0: fork(state)} if 0 in last_rewind_to else {}
    for turn in turns:
        if last_rewind_to.get(turn.parent) == turn.number:
            state = saved.pop(turn.parent)  # kept to the end, the copies would grow with the log's square
        elif turn.parent != turn.number - 1:
            state = fork(saved[turn.parent])
        yield turn, state
        if turn.number in last_rewind_to:
            saved[turn.number] = fork(state)


def window_ids(lineage: Iterable[Turn]) -> set[int]:
    """Returns the ids in a turn's window, given that turn and its ancestors."""
    entered: set[int] = set()
    left: set[int] = set()
    for turn in lineage:
        entered.update(turn.entered)
        left.update(turn.left)
    return entered - left


def position_between(before: Position, after: Position) -> Position:
    """Returns a position straight after `before`, and before `after`. An empty `before` is the start.

    A run of insertions at one place, in either direction, does not make positions longer.
    """
    if not before:
        return (min(after[0], 0) - 1,)
    if len(after) > len(before) and after[: len(before)] == before:
        return (*before, after[len(before)] - 1)
    sibling = (*before[:-1], before[-1] + 1)
    return sibling if len(before) > 1 and sibling < after else (*before, 0)


def position_before(position: Position) -> Position:
    """Returns a position straight before another, and after anything inserted behind the previous one."""
    return (*position[:-1], position[-1] - 1, FAR)


def renumbered(thread: Thread, only: Iterable[int] | None = None) -> Thread:
    """Sorts the blocks by position and renumbers them, so that ids alone give the order of every window.

    If `only` is given, the other blocks are left out. No turn may name one of them.
    """
    kept = range(len(thread.blocks)) if only is None else only
    old_ids = sorted(kept, key=lambda index: thread.blocks[index].sort_key)
    new_id: dict[int | None, int] = {old: new for new, old in enumerate(old_ids)}

    def ids(blocks: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted(new_id[block] for block in blocks))

    def moved(old: int) -> Block:
        block = thread.blocks[old]
        answers, replaces = new_id.get(block.answers), new_id.get(block.replaces)
        return replace(block, id=new_id[old], answers=answers, replaces=replaces, position=())

    turns = tuple(turn.with_ids(ids) for turn in thread.turns)
    return replace(thread, blocks=tuple(map(moved, old_ids)), turns=turns)
