from collections.abc import Sequence

import numpy as np
from pydantic import Field

from ctxlab.assembler.history import old_entries
from ctxlab.assembler.relevance import Scores, query_of
from ctxlab.assembler.strategy import Number, Step, Strategy, Tokens
from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Entry, Window


class SelectHistory(Strategy):
    """Keeps the old blocks that best match the current step, and drops the rest permanently."""

    rule = "select_history"
    move = "Select"
    title = "Keep relevant history"

    trigger: Tokens = 60_000
    """Selects when history and tool output together exceed this many tokens."""
    tokens: Tokens = 20_000
    """Tokens of old conversation to keep."""
    keep_recent: Number = 6
    """How many of the newest turns are always kept."""
    spread: float = Field(12, ge=0, le=1000, strict=True)
    """How many neighbouring blocks share in a block's score, since related blocks tend to be adjacent."""

    def is_due(self, window: Window, step: Step) -> bool:
        return window.tokens["history"] + window.tokens["tool_output"] > self.trigger

    def apply(self, window: Window, step: Step) -> None:
        groups = _groups(window, old_entries(window, self.keep_recent, "turns"))
        sizes = [sum(entry.tokens for entry in group) for group in groups]
        if sum(sizes) <= self.tokens:
            return
        texts = ["\n".join(text_of(entry) for entry in group) for group in groups]
        scores = self._smoothed(step.ranker.scores(query_of(window), texts))
        room = self.tokens
        for index in sorted(range(len(groups)), key=lambda index: (-scores[index], -index)):
            if sizes[index] <= room:
                room -= sizes[index]
            else:
                window.drop(groups[index][0], self.reason)

    def _smoothed(self, scores: Scores) -> Scores:
        if not self.spread:
            return scores
        reach = int(5 * self.spread) + 1
        kernel = np.exp(-np.abs(np.arange(-reach, reach + 1)) / self.spread)
        return np.convolve(scores, kernel)[reach:-reach].astype(np.float64)


def _groups(window: Window, entries: Sequence[Entry]) -> list[list[Entry]]:
    groups, grouped = [], set()
    for entry in entries:
        if entry not in grouped:
            groups.append(window.partners(entry))
            grouped.update(groups[-1])
    return groups
