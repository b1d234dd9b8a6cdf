"""Builds a thread from a log's events, so that readers need only say what happened."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from difflib import SequenceMatcher
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from ctxlab.model import (
    Block,
    Cause,
    LoggedEdit,
    Position,
    SideCall,
    Thread,
    Turn,
    position_between,
    renumbered,
    window_ids,
)
from ctxlab.wire.blocks import moment
from ctxlab.wire.types import OUTPUT_KINDS

CONVERSATION = ("history", "tool_output")
Settings = Mapping[str, object]


class Mark(NamedTuple):
    """A point in the conversation: the last turn, and what has happened since."""

    parent: int = 0
    added: tuple[int, ...] = ()
    edits: tuple[LoggedEdit, ...] = ()


class ThreadBuilder:
    """Holds the context that the next call will see. To rewind, assign an earlier value of `mark`."""

    def __init__(self) -> None:
        self._mark = Mark()
        self._since_mark: list[int] = []
        self.turns: list[Turn] = []
        self.blocks: list[Block] = []
        """By id. Those that were put between others have a `position`."""
        self._calls: dict[str, deque[Block]] = {}
        self._settings: list[Settings] = [{}]
        """By turn number."""
        self._messages = 0
        self._reply_start = 0
        """The first message of the latest reply. The Responses API makes a message of each call."""
        self._compactions = 0
        self._summarisers: list[ThreadBuilder] = []
        self._known_window: tuple[int, set[int]] = (0, set())

    @property
    def mark(self) -> Mark:
        """The present point. It is updated only when read, so that a long run of messages stays linear."""
        if self._since_mark:
            self.mark = self._mark._replace(added=(*self._mark.added, *self._since_mark))
        return self._mark

    @mark.setter
    def mark(self, mark: Mark) -> None:
        self._mark, self._since_mark = mark, []

    @property
    def next_id(self) -> int:
        """The id that the next block gets. Until the thread is built, ids follow the order of arrival."""
        return len(self.blocks)

    def add(self, *message: Block) -> None:
        """Appends one message's blocks. A result is paired with the nearest earlier call of its id."""
        self._since_mark += self._register_message(message)

    def turn(
        self,
        output: Iterable[Block],
        time: datetime | None = None,
        *,
        settings: Settings | None = None,
        **facts: Any,
    ) -> None:
        """Records a call on the present context. Its output joins the context. `facts` are Turn fields.

        Each of the `settings` that differs from its last value on this branch becomes one of the `events`.
        None stands for a new value that the log does not name.
        """
        known, settings = self._settings[self.mark.parent], settings or {}
        changed = [name for name, value in settings.items() if known.get(name) not in (None, value)]
        facts["events"] = tuple(sorted({*facts.get("events", ()), *changed}))
        self._settings.append(known if settings.items() <= known.items() else {**known, **settings})
        number, produced = len(self.turns) + 1, self._register_message(list(output))
        self.turns.append(Turn(number, *self.mark, output=produced, time=moment(time), **facts))
        self.mark = Mark(number, produced)

    def summarise(self, shown: Iterable[Sequence[Block]], output: Iterable[Block], **facts: Any) -> None:
        """Records a billed call that was `shown` some messages and wrote a summary. The context stays."""
        summariser = ThreadBuilder()
        summariser.restate(shown)
        summariser.turn(output, **facts)
        self._summarisers.append(summariser)

    def discard_output(self, keep: Collection[tuple[object, ...]] = ()) -> None:
        """Says that the last call's output was never sent back, but for blocks whose content is in `keep`."""
        output = self.turns[self.mark.parent - 1].output if self.mark.parent else ()
        unsent = {block for block in output if content(self.blocks[block]) not in keep}
        self.mark = self.mark._replace(added=tuple(block for block in self.mark.added if block not in unsent))

    def messages(self) -> list[list[Block]]:
        """Returns the present context, in the form that `restate` and `summarise` take."""
        return [
            [replace(block, answers=None, replaces=None) for block in message]
            for _, message in groupby(self.window(), lambda block: block.message)
        ]

    def window(self) -> list[Block]:
        """Returns the present context, in order."""
        present = (self._window_of(self.mark.parent) | set(self._pending.entered)) - set(self._pending.left)
        return sorted((self.blocks[block] for block in present), key=attrgetter("sort_key"))

    def compact(self, summary: Sequence[Block], keep: Collection[int] = ()) -> None:
        """Replaces all but the system prompt, the tools and the blocks with ids in `keep` by `summary`."""
        window = self.window()
        head = [block for block in window if block.component in ("system", "tools")]
        kept = [block for block in window if block.id in keep and block.component not in ("system", "tools")]
        self.restate([head, summary, kept], "compaction")

    def clear(self, call_ids: Collection[str], placeholder: str) -> None:
        """Replaces the results of some tool calls by a placeholder each."""
        results = [
            block
            for block in self.window()
            if block.call_id in call_ids and block.kind != "tool_call" and block.replaces is None
        ]
        placeholders = tuple(
            self._register(replace(block, text=placeholder, replaces=block.id), block.sort_key)
            for block in results
            if block.kind == "tool_result"
        )
        self._edit("clearing", [block.id for block in results], placeholders)

    def restate(self, messages: Iterable[Sequence[Block]], cause: Cause | None = None) -> None:
        """Says what the whole context now is. Blocks that it held already are recognised by content.

        With a `cause`, all that differs is that edit's doing. Without one, new blocks are ordinary, and
        what left is put down to a refresh, a compaction, a clearing or a truncation, by what it looks like.
        """
        before = self.window()
        stated = [(index, block) for index, message in enumerate(messages) for block in message]
        # An encrypted summary looks just like the one that it replaces.
        lasting = [
            block for block in before if cause != "compaction" or block.kind != "summary" or block.text
        ]
        matches = _match([block for _, block in stated], lasting)
        kept = {match.id for match in matches if match}
        left = [block for block in before if block.id not in kept]
        new = self._place(stated, matches, left)
        if cause:
            self._edit(cause, [block.id for block in left], [block.id for block in new])
        else:
            self._explain(left, new)

    def build(self, thread_id: str, **facts: Any) -> Thread:
        """Returns the finished thread. `facts` are Thread fields."""
        late = max(0, self._compactions - sum(turn.compactions for turn in self.turns))
        thread = Thread(thread_id, tuple(self.blocks), tuple(self.turns), late_compactions=late, **facts)
        return renumbered(thread) if any(block.position for block in self.blocks) else thread

    def threads(self, thread_id: str, **facts: Any) -> list[Thread]:
        """Returns the finished thread, then one for each call that summarised it."""
        return [self.build(thread_id, **facts)] + [
            summariser.build(f"{thread_id}/summary-{number}", role="summariser", parent=thread_id)
            for number, summariser in enumerate(self._summarisers, 1)
        ]

    @property
    def _pending(self) -> Turn:
        return Turn(0, *self.mark)

    def _window_of(self, number: int) -> set[int]:
        """Returns the ids in a turn's window. It extends the last result where it can, to stay linear."""
        known, window = self._known_window
        lineage, ancestor = [], number
        while ancestor and ancestor != known:
            lineage.append(self.turns[ancestor - 1])
            ancestor = lineage[-1].parent
        inherited = window.difference(*(turn.left for turn in lineage)) if ancestor else set()
        self._known_window = (number, inherited | window_ids(lineage))
        return self._known_window[1]

    def _register_message(self, blocks: Sequence[Block]) -> tuple[int, ...]:
        self._reply_start = self._messages = self._messages + 1
        return tuple([self._register(replace(block, message=self._messages)) for block in blocks])

    def _register(self, block: Block, position: Position = ()) -> int:
        block = replace(block, id=len(self.blocks), position=position)
        if block.kind == "tool_call":
            self._await_result(block)
        elif block.replaces is None and (block.call_id or block.kind == "tool_result"):
            block = self._paired(block)
        self.blocks.append(block)
        return block.id

    def _await_result(self, call: Block) -> None:
        waiting = self._calls.get(call.call_id)
        if waiting and waiting[-1].message >= self._reply_start:
            waiting.append(call)
        else:
            self._calls[call.call_id] = deque([call])

    def _paired(self, result: Block) -> Block:
        """Links a result to its call. Calls of one reply with the same id are answered in order."""
        if not (waiting := self._calls.get(result.call_id)):
            return result
        call = waiting.popleft() if len(waiting) > 1 and result.kind == "tool_result" else waiting[0]
        return replace(result, answers=call.id, tool=result.tool or call.tool)

    def _place(
        self, stated: Sequence[tuple[int, Block]], matches: Sequence[Block | None], left: Sequence[Block]
    ) -> list[Block]:
        """Registers the stated blocks that matched none, each positioned between its neighbours."""
        ceilings: list[Position] = [()]
        for match in reversed(matches):
            ceilings.append(match.sort_key if match else ceilings[-1])
        cleared = {block.answers: block for block in left if block.kind == "tool_result"}
        floor: Position = ()
        first_message, new, in_reply = self._messages + 1, [], False
        for (index, block), match in zip(stated, matches, strict=True):
            ceiling = ceilings.pop()
            if self._messages < first_message + index and not in_reply:
                self._reply_start = first_message + index
            self._messages, in_reply = first_message + index, block.kind in OUTPUT_KINDS
            if match:
                floor = match.sort_key
                if match.kind == "tool_call":
                    self._await_result(replace(match, message=self._messages))
                elif match.kind == "tool_result":
                    self._paired(match)  # so that a new result with the same id answers the next call
                continue
            position = position_between(floor, ceiling) if ceiling else ()
            block = self.blocks[self._register(replace(block, message=self._messages), position)]
            if block.kind == "tool_result" and block.answers is not None and block.answers in cleared:
                block = self.blocks[block.id] = replace(block, replaces=cleared.pop(block.answers).id)
            floor = block.sort_key
            new.append(block)
        return new

    def _explain(self, left: Sequence[Block], new: Sequence[Block]) -> None:
        """Records the blocks that left as edits, with causes inferred from what took their place."""
        replaced = {block.replaces for block in new}
        summarised = any(block.kind == "summary" for block in new) and any(
            block.component in CONVERSATION for block in left
        )
        removed: dict[Cause, list[int]] = defaultdict(list)
        added: dict[Cause | None, list[int]] = defaultdict(list)
        for block in left:
            if block.id in replaced:
                removed["clearing"].append(block.id)
            elif summarised and (block.component in CONVERSATION or block.kind == "summary"):
                removed["compaction"].append(block.id)
            elif block.kind == "thinking":
                removed["thinking"].append(block.id)
            else:
                removed["truncation" if block.component in CONVERSATION else "refresh"].append(block.id)
        for block in new:
            if block.replaces is not None:
                added["clearing"].append(block.id)
            else:
                added["compaction" if summarised and block.kind == "summary" else None].append(block.id)
        self._since_mark += added[None]
        for cause, blocks in removed.items():
            self._edit(cause, blocks, added[cause])

    def _edit(self, cause: Cause, removed: Sequence[int], added: Sequence[int]) -> None:
        self._compactions += cause == "compaction"
        if removed or added or cause == "compaction":
            edit = LoggedEdit(cause, tuple(removed), tuple(added))
            self.mark = self.mark._replace(edits=(*self.mark.edits, edit))


def add_side_calls(builder: ThreadBuilder, calls: Iterable[SideCall]) -> None:
    """Bills more calls with the builder's latest turn."""
    builder.turns[-1] = replace(builder.turns[-1], side_calls=(*builder.turns[-1].side_calls, *calls))


def restored_builder(blocks: Iterable[Block], turns: Iterable[tuple[Turn, Settings]]) -> ThreadBuilder:
    """Returns a builder that goes on from the blocks and turns of an earlier one. Ids may have gaps."""
    builder, by_id = ThreadBuilder(), {block.id: block for block in blocks}
    builder.blocks += (by_id.get(at) or Block("residual", id=at) for at in range(max(by_id, default=-1) + 1))
    builder._calls = {block.call_id: deque([block]) for block in builder.blocks if block.kind == "tool_call"}
    builder._messages = max((block.message for block in builder.blocks), default=0)
    for turn, settings in turns:
        builder.turns.append(turn)
        builder._settings.append({**builder._settings[turn.parent], **settings})
    return builder


def main_first(threads: Sequence[Thread]) -> tuple[Thread, ...]:
    """Puts the main thread first and repairs parents. If it is missing, the topmost other becomes main."""
    ids = {thread.id for thread in threads}
    main = min(
        threads, key=lambda thread: (thread.role != "main", thread.role == "summariser", thread.parent in ids)
    )
    parents = {
        thread.id: thread.parent if thread.parent in ids else main.id
        for thread in threads
        if thread is not main
    }
    for thread_id in parents:
        ancestors, ancestor = {thread_id}, parents[thread_id]
        while ancestor in parents and ancestor not in ancestors:
            ancestors.add(ancestor)
            ancestor = parents[ancestor]
        if ancestor == thread_id:
            parents[thread_id] = main.id
    others = (
        replace(thread, parent=parents[thread.id], role="subagent" if thread.role == "main" else thread.role)
        for thread in threads
        if thread.id != main.id
    )
    return (replace(main, role="main", parent="", launched_by=""), *others)


def content(block: Block) -> tuple[object, ...]:
    """Returns what tells one block from another, where a log repeats them without ids."""
    return block.kind, block.text, block.call_id, block.source, block.score, block.media, block.signature


def _match(stated: Sequence[Block], before: Sequence[Block]) -> list[Block | None]:
    """Matches each stated block to an earlier one of the same content, or None. Order is preserved."""
    old, new = [content(block) for block in before], [content(block) for block in stated]
    shared = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    shared = min(len(old), len(new)) if shared is None else shared
    matches: list[Block | None] = [*before[:shared], *[None] * (len(stated) - shared)]
    for run in SequenceMatcher(None, old[shared:], new[shared:]).get_matching_blocks():
        at, source = shared + run.b, shared + run.a
        matches[at : at + run.size] = before[source : source + run.size]
    return matches
