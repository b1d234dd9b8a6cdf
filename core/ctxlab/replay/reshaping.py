"""Changes a thread before it is replayed: another model, or sub-agents inlined or split off."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from ctxlab.assembler.strategies.isolate import Isolate
from ctxlab.assembler.strategy import is_named
from ctxlab.assembler.window import HEAD_KINDS
from ctxlab.model import Block, LoggedEdit, Thread, Turn, Usage, renumbered, window_ids
from ctxlab.providers import traits

Origin = tuple[str, int]
"""A turn's thread and number in the log."""


def token_ratio(logged_model: str, model: str) -> float:
    return traits(model).code_ratio / traits(logged_model).code_ratio


def on_model(thread: Thread, model: str) -> Thread:
    """Returns the thread as another model would count it, assuming that it writes the same text."""
    ratio = token_ratio(thread.turns[-1].model, model)
    blocks = tuple(replace(block, tokens=round(block.tokens * ratio)) for block in thread.blocks)
    turns = []
    for turn in thread.turns:
        if turn.model != model:
            # The logged prompt and limit would pass for proof of the new model's window.
            usage = turn.usage and Usage(output=round(turn.usage.output * token_ratio(turn.model, model)))
            own = (turn.model, "")  # an advisor stays on the model that it was given
            calls = [replace(call, model=model) if call.model in own else call for call in turn.side_calls]
            turn = replace(turn, model=model, usage=usage, limit=None, side_calls=tuple(calls))
        turns.append(turn)
    return replace(thread, blocks=blocks, turns=tuple(turns))


def delegated_turns(thread: Thread, origins: Sequence[Origin], isolate: Isolate, is_main: bool) -> set[int]:
    """Returns the turns to delegate. Looks ahead, since a real sub-agent decides itself when it is done."""

    def is_subtask(turn: Turn) -> bool:
        calls = thread.of_kind(turn.output, "tool_call")
        return bool(calls) and all(is_named(call.tool, isolate.tools) for call in calls)

    runs = [list(run) for matches, run in groupby(thread.turns, is_subtask) if matches]
    by_tools = {turn.number for run in runs if len(run) >= isolate.min_run for turn in run}
    return by_tools | {
        number
        for number, (owner, logged) in enumerate(origins, 1)
        if is_main and owner == thread.id and any(first <= logged <= last for first, last in isolate.spans)
    }


def inlined(parent: Thread, children: Sequence[Thread]) -> tuple[Thread, list[Origin]]:
    """Moves each child's turns into the parent's window, just after the call that launched the child.

    A child's own system prompt, tools and start-up overhead are dropped. One that no turn of the parent
    follows on from is left out.
    """
    merged = _Merged(list(parent.blocks))
    waiting = {child.launched_by: child for child in children}
    number_of = {0: 0}
    for turn in parent.turns:
        tip, added = number_of[turn.parent], turn.added
        launcher = parent.turn(turn.parent) if turn.parent else None
        for call in launcher.output if launcher else ():
            block = parent.blocks[call]
            if launcher and block.kind == "tool_call" and (child := waiting.pop(block.call_id, None)):
                said = tuple(block for block in added if block in launcher.output)
                added = tuple(block for block in added if block not in said)
                tip = merged.append(on_model(child, launcher.model), tip, said, launcher)
        edits = turn.edits
        window = merged.window(tip) if turn.compactions else ()
        if foreign := tuple(block for block in window if block >= len(parent.blocks)):
            edits = (*edits, LoggedEdit("truncation", foreign))
        number_of[turn.number] = merged.add(replace(turn, parent=tip, added=added, edits=edits), parent.id)
    thread = replace(parent, blocks=tuple(merged.blocks), turns=tuple(merged.turns))
    return renumbered(thread), merged.origins


@dataclass
class _Merged:
    blocks: list[Block]
    turns: list[Turn] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)

    def add(self, turn: Turn, thread_id: str) -> int:
        self.origins.append((thread_id, turn.number))
        self.turns.append(replace(turn, number=len(self.turns) + 1))
        return len(self.turns)

    def window(self, number: int) -> list[int]:
        return sorted(window_ids(Thread("", turns=tuple(self.turns)).lineage(number)))

    def append(self, child: Thread, tip: int, said: tuple[int, ...], launcher: Turn) -> int:
        """Adds a child's turns after turn `tip`, and returns the last one's number.

        `said` is the launching reply, which enters with the child's first turn.
        """
        offset, first_turn = len(self.blocks), len(self.turns)

        def shifted(block: int | None) -> int | None:
            return None if block is None else block + offset

        def ids(blocks: Sequence[int]) -> tuple[int, ...]:
            return tuple(
                block + offset for block in blocks if child.blocks[block].kind not in (*HEAD_KINDS, "earlier")
            )

        for block in child.blocks:
            links = {"answers": shifted(block.answers), "replaces": shifted(block.replaces)}
            message = block.message and block.message + (offset << 32)
            kind = "injected" if block.kind == "user" else block.kind  # a brief is not the human's request
            place = {"id": block.id + offset, "position": (max(launcher.output), block.id + offset)}
            self.blocks.append(replace(block, kind=kind, message=message, **place, **links))
        for turn in child.turns:
            moved = replace(turn.with_ids(ids), limit=launcher.limit, tier=launcher.tier)
            parent, opening = (turn.parent + first_turn, ()) if turn.parent else (tip, said)
            self.add(replace(moved, parent=parent, added=opening + moved.added), child.id)
        return len(self.turns)
