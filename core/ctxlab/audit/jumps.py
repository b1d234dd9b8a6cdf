"""Finds the turns on which a window grew most."""

from statistics import median
from typing import NamedTuple

from ctxlab.model import Block, Thread

MAX_JUMPS = 3
MIN_RATIO = 2
"""A jump is at least this many times the median turn's growth."""


class Jump(NamedTuple):
    turn: int
    tokens: int
    """The growth since the parent turn, less whatever left."""
    block: Block
    """The largest block that entered."""


def largest_jumps(thread: Thread) -> list[Jump]:
    """Returns the jumps, largest first. A first turn is no jump, and a window that grows evenly has none."""
    growth = {
        turn.number: thread.tokens(turn.entered) - thread.tokens(turn.left)
        for turn in thread.turns
        if turn.parent
    }
    least = max(1, MIN_RATIO * median(growth.values() or [0]))
    jumps = []
    for number in sorted(growth, key=lambda number: -growth[number])[:MAX_JUMPS]:
        if growth[number] >= least:
            turn = thread.turn(number)
            blocks = (thread.blocks[block] for block in turn.entered if block not in turn.left)
            jumps.append(Jump(number, growth[number], max(blocks, key=lambda block: block.tokens)))
    return jumps
