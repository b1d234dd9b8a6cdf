from itertools import groupby, islice
from typing import Literal

from ctxlab.assembler.clearing import clear_batch, old_results
from ctxlab.assembler.history import message_of
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens
from ctxlab.assembler.window import Window
from ctxlab.model import Position


class ClearToolResults(Strategy):
    """Replaces old tool results by placeholders. Each batch breaks the prompt cache where it starts."""

    rule = "clear_tool_results"
    move = "Compress"
    title = "Clear old tool results"

    trigger: Tokens = 0
    """Acts when the prompt exceeds this."""
    keep: Number = 3
    """The newest results, which stay."""
    at_least: Tokens = 0
    """Waits until this much can go at once."""
    exempt: Names = ()
    """Tools whose results always stay."""
    keep_tokens: Tokens = 0
    """The newest results also stay as far as they fit in this."""
    keep_requests: Number = 0
    """Results since this many human messages ago stay, and do not count towards the other two."""
    trigger_counts: Literal["prompt", "uncleared"] = "prompt"
    """`uncleared` counts cleared results too, so that once triggered it acts on every turn."""

    def is_due(self, window: Window, step: Step) -> bool:
        cleared: int = window.memo.get(self.rule, 0) if self.trigger_counts == "uncleared" else 0
        return window.total + cleared > self.trigger and window.result_tokens >= self.at_least

    def apply(self, window: Window, step: Step) -> None:
        results = old_results(window, self.keep, self.keep_tokens, self.exempt, self._recent_from(window))
        freed = clear_batch(window, results, self.rule, self.at_least)
        window.memo[self.rule] = window.memo.get(self.rule, 0) + freed

    def _recent_from(self, window: Window) -> Position | None:
        if not self.keep_requests:
            return None
        typed = (entry for entry in reversed(window.lanes["history"]) if entry.block.kind == "user")
        requests = (next(parts).position for _, parts in groupby(typed, message_of))
        return next(islice(requests, self.keep_requests - 1, None), ())
