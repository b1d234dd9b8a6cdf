"""One turn's window passing through write, select, compress and isolate, from a replay's own edits."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ctxlab.assembler.policy import STRATEGIES
from ctxlab.learn.lesson import Run
from ctxlab.model import Component
from ctxlab.replay import Replayer

SAMPLE = "sample-support"
MOVES = ("Write", "Select", "Compress", "Isolate")
MOVE_OF = {strategy.rule: strategy.move for strategy in STRATEGIES}
POLICY = {
    "scratch": {"over": 400, "preview_tokens": 40},
    "retrieval": {"max_chunks": 5},
    "select_tools": {"keep": 10},
    "rolling_summary": {"at": 12, "keep_recent": 8, "summary_tokens": 200},
    "isolate": {"spans": [[17, 20]], "conclusion_tokens": 100},
}


@dataclass(frozen=True)
class JourneyTile:
    component: Component
    sizes: tuple[int, ...]
    """Tokens as it came, and after each move."""


@dataclass(frozen=True)
class Journey:
    turn: int
    tiles: list[JourneyTile]

    @property
    def totals(self) -> list[int]:
        return [sum(sizes) for sizes in zip(*(tile.sizes for tile in self.tiles), strict=True)]


def journey(replayer: Replayer) -> Journey:
    """Follows the last turn. A move is credited with all that it cut from that window, whenever it did."""
    result = Run(replayer, **POLICY).result
    turn = len(result.turns)
    changes: dict[int, Counter[str]] = defaultdict(Counter)
    entries = {}
    for step in result.path(turn):
        for edit in step.assembly.changes:
            entries[edit.entry.block.id] = edit.entry
            changes[edit.entry.block.id][MOVE_OF.get(edit.rule, "")] -= edit.tokens_removed
    kept = {entry.block.id for entry in result.window(turn)}
    logged = {block.id for block in result.thread.window(turn)}
    tiles = []
    for block, entry in sorted(entries.items(), key=lambda pair: pair[1].position):
        if block in kept | logged:
            stages = ("", *MOVES)
            sizes = (sum(changes[block][stage] for stage in stages[: at + 1]) for at in range(len(stages)))
            tiles.append(JourneyTile(entry.component, tuple(sizes)))
    return Journey(turn, tiles)
