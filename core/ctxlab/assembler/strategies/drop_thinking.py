from typing import Literal

from ctxlab.assembler.strategy import Number, Step, Strategy
from ctxlab.assembler.window import Window


class DropThinking(Strategy):
    """Drops the thinking of earlier turns. The newest turn's is always kept, since providers require it."""

    rule = "drop_thinking"
    move = "Compress"
    title = "Drop earlier thinking"

    keep: Number = 1
    """How many of the newest turns keep their thinking."""
    every: Literal["request", "turn"] = "request"
    """When to drop: at each user message, or on every turn, which breaks the prompt cache each time."""

    def is_due(self, window: Window, step: Step) -> bool:
        return self.every == "turn" or window.has_new_request()

    def apply(self, window: Window, step: Step) -> None:
        for entry in list(window.lanes["thinking"]):
            if entry.turn <= window.turn - max(1, self.keep) and not entry.block.pinned:
                window.drop(entry, self.reason)
