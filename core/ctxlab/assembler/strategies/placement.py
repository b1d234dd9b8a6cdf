from typing import Literal

from ctxlab.assembler.strategy import Step, Strategy, Texts
from ctxlab.assembler.window import HEAD_KINDS, Entry, Window
from ctxlab.model import FAR, Position, position_before, position_between

Place = Literal["first", "last", "as-is"]


class Placement(Strategy):
    """Moves pinned blocks and the best chunk out of the middle of the window, to its start or end."""

    rule = "placement"
    move = "Order"
    title = "Placement"

    pin: Texts = ()
    """Pins every message or note that contains one of these texts. No rule drops or cuts a pinned block."""
    pinned: Place = "first"
    """Where to put pinned blocks: after the system prompt, or last, which breaks the cache every turn."""
    best_chunk: Place = "first"
    """Where to put each retrieval's best chunk among the others."""

    def apply(self, window: Window, step: Step) -> None:
        new = window.new_entries()
        chunks = [entry for entry in new if entry.block.kind == "chunk" and not entry.block.pinned]
        if len(chunks) > 1 and self.best_chunk != "as-is":
            self._place_best(window, chunks, step.ranker.chunk_scores(window, chunks))
        for entry in (entry for entry in new if entry.block.pinned):
            if entry.block.kind in (*HEAD_KINDS, "tool_call") or entry.block.answers is not None:
                continue  # the head is first already, and a call and its result must stay together
            if self.pinned == "last":
                window.move(entry, self.reason, (FAR, entry.block.id))
            elif self.pinned == "first":
                self._move_first(window, entry)

    def _place_best(self, window: Window, chunks: list[Entry], scores: list[float]) -> None:
        best = chunks[scores.index(max(scores))]
        if self.best_chunk == "first" and best is not chunks[0]:
            window.move(best, self.reason, position_before(chunks[0].position))
        elif self.best_chunk == "last" and best is not chunks[-1]:
            window.move(best, self.reason, (*chunks[-1].position, 0))

    def _move_first(self, window: Window, entry: Entry) -> None:
        floor: Position = ()
        for other in window.entries:
            if other is entry:
                return
            kind = other.block.kind
            if kind not in HEAD_KINDS and (not other.block.pinned or kind == "tool_call"):
                window.move(entry, self.reason, position_between(floor, other.position))
                return
            floor = other.position
