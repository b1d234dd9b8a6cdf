from collections.abc import Sequence
from typing import Literal

from ctxlab.assembler.history import Unit, old_entries, old_requests
from ctxlab.assembler.strategy import (
    Amount,
    BytesPerToken,
    Number,
    Step,
    Strategy,
    Tokens,
    estimated_tokens,
    resolve,
)
from ctxlab.assembler.summaries import fold
from ctxlab.assembler.window import Entry, Window
from ctxlab.model import Block

REPLY_KINDS = ("assistant", "thinking", "tool_call")


class Compaction(Strategy):
    """Summarises all but the last turns when the prompt passes a threshold."""

    rule = "compaction"
    move = "Compress"
    title = "Compaction"

    threshold: Amount | None = None
    """Tokens, or a share of the model's window. Without one, nothing is compacted."""
    keep_recent: Number = 6
    """How much of the conversation stays as it is."""
    summary_tokens: Tokens = 400
    """The size of the summary."""
    unit: Unit = "turns"
    """What `keep_recent` counts. `requests` are human messages with all that follows them."""
    count: Literal["prompt", "history", "last_call"] = "prompt"
    """What is compared with the threshold. `last_call` is the previous prompt and its reply."""
    at_most: Amount | None = None
    """Lowers the threshold to this, such as "90%" for a policy that runs on windows of several sizes."""
    margin: Tokens = 0
    """Taken off the threshold."""
    keep_user_tokens: Tokens = 0
    """The newest human messages also stay as far as they fit in this."""
    reinject_tokens: Tokens | None = None
    """What the agent puts back afterwards. By default, as much as after the log's own compactions."""
    bytes_per_token: BytesPerToken | None = None
    """Counts as UTF-8 bytes divided by this: what is new since the last bill, and a tail in `tokens`."""
    keep_opening: bool = False
    """What the agent injected before its first reply stays, as part of what it puts back."""
    whole_requests: bool = False
    """What stays begins at a human message, so the current request's turns are never summarised."""

    def threshold_tokens(self, limit: int | None) -> int | None:
        if self.threshold is None or (isinstance(self.threshold, str) and limit is None):
            return None
        threshold = resolve(self.threshold, limit or 0)
        if self.at_most is not None and (limit or isinstance(self.at_most, int)):
            threshold = min(threshold, resolve(self.at_most, limit or 0))
        return threshold - self.margin

    def is_due(self, window: Window, step: Step) -> bool:
        threshold = self.threshold_tokens(step.limit)
        return threshold is not None and self._counted(window) > threshold

    def _counted(self, window: Window) -> float:
        """An agent knows the size of its last call from the bill, and at best estimates what came after."""
        if self.count == "history":
            return window.tokens["history"]
        if self.count == "prompt" and not self.bytes_per_token:
            return window.total
        unbilled = [entry.block for entry in window.new_entries() if entry.block.kind not in REPLY_KINDS]
        billed = window.total - sum(block.tokens for block in unbilled)
        if self.count == "last_call":
            return billed
        return billed + sum(estimated_tokens(block, self.bytes_per_token) for block in unbilled)

    def apply(self, window: Window, step: Step) -> None:
        find_old = old_requests if self.whole_requests else old_entries
        old = find_old(window, self.keep_recent, self.unit, self.bytes_per_token)
        opening = {entry for entry in old if self.keep_opening and _is_opening(entry)}
        spared = opening | self._spared_messages(old)
        old = [entry for entry in old if entry not in spared and window.host(entry) not in spared]
        reinjected = step.reinjected if self.reinject_tokens is None else self.reinject_tokens
        reinjected = max(0, reinjected - sum(entry.tokens for entry in opening))
        if sum(entry.tokens for entry in old) > self.summary_tokens + reinjected:
            fold(window, step, old, self.rule, self.summary_tokens)
            if reinjected:
                window.make(self.rule, Block("residual", tokens=reinjected), old[0].position, "whole", ())

    def _spared_messages(self, old: Sequence[Entry]) -> set[Entry]:
        room, spared = self.keep_user_tokens, set()
        for entry in reversed(old) if room else ():
            if entry.block.kind == "user" and (room := room - entry.tokens) >= 0:
                spared.add(entry)
        return spared


def _is_opening(entry: Entry) -> bool:
    return entry.turn == 1 and entry.block.kind == "injected"
