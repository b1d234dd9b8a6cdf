from dataclasses import dataclass
from itertools import groupby, islice
from typing import Literal

from ctxlab.assembler.clearing import clear_batch, old_results
from ctxlab.assembler.history import message_of
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens
from ctxlab.assembler.window import Window
from ctxlab.model import Position


@dataclass
class ClearingState:
    freed_tokens: int = 0


class ClearToolResults(Strategy):
    """Replaces old tool results with placeholders. Each batch breaks the cache from its first edit on."""

    rule = "clear_tool_results"
    move = "Compress"
    title = "Clear old tool results"

    trigger: Tokens = 0
    """Clears when the prompt exceeds this many tokens."""
    keep: Number = 3
    """How many of the newest results to keep."""
    at_least: Tokens = 0
    """Clears only when that frees at least this many tokens."""
    exempt: Names = ()
    """Tools whose results are never cleared."""
    keep_tokens: Tokens = 0
    """Also keeps as many of the newest results as fit in this many tokens."""
    keep_requests: Number = 0
    """Keeps all results of this many latest user messages, on top of `keep` and `keep_tokens`."""
    trigger_counts: Literal["prompt", "uncleared"] = "prompt"
    """What is compared with `trigger`. `uncleared` adds cleared results back, so it fires on every turn."""

    def is_due(self, window: Window, step: Step) -> bool:
        cleared = window.state(ClearingState).freed_tokens if self.trigger_counts == "uncleared" else 0
        return window.total + cleared > self.trigger and window.result_tokens >= self.at_least

    def apply(self, window: Window, step: Step) -> None:
        results = old_results(window, self.keep, self.exempt, self.keep_tokens, self._recent_from(window))
        window.state(ClearingState).freed_tokens += clear_batch(window, results, self.reason, self.at_least)

    def _recent_from(self, window: Window) -> Position | None:
        """Returns where the last `keep_requests` user messages begin, or None if none is to be kept."""
        if not self.keep_requests:
            return None
        typed = (entry for entry in reversed(window.lanes["history"]) if entry.block.kind == "user")
        requests = (next(parts).position for _, parts in groupby(typed, message_of))
        return next(islice(requests, self.keep_requests - 1, None), ())
