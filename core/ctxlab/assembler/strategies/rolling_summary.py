from typing import Literal, Self

from pydantic import model_validator

from ctxlab.assembler.history import old_entries
from ctxlab.assembler.strategy import Number, Step, Strategy, Tokens
from ctxlab.assembler.summaries import fold
from ctxlab.assembler.window import HEAD_KINDS, Window

UNCOUNTED = HEAD_KINDS | {"note", "summary", "residual"}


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

    def is_due(self, window: Window, step: Step) -> bool:
        # No more can have gathered than were counted last time, and have come in since.
        arrivals = sum(not change.before for change in window.changes)
        most = window.memo[self.rule] = window.memo.get(self.rule, 0) + arrivals
        if most < self.at:
            return False
        spoken = [it for it in window.entries if it.block.kind not in UNCOUNTED and not it.block.pinned]
        units = (
            {it.turn for it in spoken} if self.unit == "turns" else {it.block.message or it for it in spoken}
        )
        window.memo[self.rule] = len(units)
        return len(units) >= self.at

    def apply(self, window: Window, step: Step) -> None:
        old = old_entries(window, self.keep_recent, self.unit)
        if any(entry.block.kind != "summary" for entry in old):
            fold(window, step, old, self.rule, self.summary_tokens)
