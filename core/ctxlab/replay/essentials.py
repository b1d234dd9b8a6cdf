"""Counts the loss of what an agent cannot work without: its system prompt, and the schemas of its calls.

Misses cannot show either, because a tool call seldom quotes a value from them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ctxlab.model import Thread, along_branches
from ctxlab.replay.results import TurnResult


class Losses(NamedTuple):
    system_prompt_turns: int
    """Turns on which any of the system prompt is cut."""
    unloaded_tool_calls: int


def essential_losses(thread: Thread, turns: Sequence[TurnResult]) -> Losses:
    """Counts what the policy cut and the logged window had, on every branch but not on inherited turns."""
    blocks, system_turns, calls = thread.blocks, 0, 0
    for turn, cut in along_branches(thread.turns, set[int](), set.copy):
        result = turns[turn.number - 1]
        for edit in result.assembly.recorded:
            if not edit.rule or edit.subtask:
                continue
            if edit.entry.component == "system" or edit.entry.block.kind == "tool_schema":
                is_whole = edit.after is not None and edit.after.state == "whole"
                (cut.discard if is_whole else cut.add)(edit.entry.block.id)
        if not cut:
            continue
        cut.difference_update(turn.left)
        if not turn.inherited:
            system_turns += any(blocks[block].component == "system" for block in cut)
            unloaded = {blocks[block].tool for block in cut if blocks[block].kind == "tool_schema"}
            calls += sum(
                blocks[block].kind == "tool_call" and blocks[block].tool in unloaded for block in turn.output
            )
    return Losses(system_turns, calls)
