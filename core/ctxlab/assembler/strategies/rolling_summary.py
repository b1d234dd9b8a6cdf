from dataclasses import dataclass
from typing import Literal, Self

from pydantic import model_validator

from ctxlab.assembler.history import UNCOUNTED_KINDS, old_entries
from ctxlab.assembler.strategy import Number, Step, Strategy, Tokens
from ctxlab.assembler.summaries import fold
from ctxlab.assembler.window import Window


@dataclass
class RollingState:
    max_count: int = 0
    """An upper bound on the turns or messages in the window, which saves counting them on most turns."""


class RollingSummary(Strategy):
    """Merges older turns into a running summary whenever enough have built up."""

    rule = "rolling_summary"
    move = "Compress"
    title = "Rolling summary"

    at: Number = 12
    """Summarises when the window holds this many turns or messages."""
    keep_recent: Number = 6
    """How many of the newest to keep verbatim."""
    summary_tokens: Tokens = 400
    """The size of the summary, in tokens."""
    unit: Literal["turns", "messages"] = "turns"
    """What `at` and `keep_recent` count."""

    @model_validator(mode="after")
    def _leaves_something_to_fold(self) -> Self:
        if self.keep_recent >= self.at:
            raise ValueError(f"keep_recent ({self.keep_recent}) must be less than at ({self.at})")
        return self

    def apply(self, window: Window, step: Step) -> None:
        state = window.state(RollingState)
        state.max_count += sum(not change.before for change in window.changes)
        if state.max_count >= self.at:
            state.max_count = self._count(window)
        old = old_entries(window, self.keep_recent, self.unit) if state.max_count >= self.at else ()
        if any(entry.block.kind != "summary" for entry in old):
            fold(window, step, old, self.reason, self.summary_tokens)

    def _count(self, window: Window) -> int:
        spoken = (entry for entry in window.entries if entry.block.kind not in UNCOUNTED_KINDS)
        loose = (entry for entry in spoken if not entry.block.pinned)
        return len({entry.turn if self.unit == "turns" else entry.block.message or entry for entry in loose})
