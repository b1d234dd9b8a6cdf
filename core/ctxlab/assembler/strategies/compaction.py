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
    """The size at which to compact, in tokens or as a share of the model's window. Unset: never."""
    keep_recent: Number = 6
    """How much of the latest conversation to keep verbatim, counted in `unit`."""
    summary_tokens: Tokens = 400
    """The size of the summary, in tokens."""
    unit: Unit = "turns"
    """What `keep_recent` counts. A request is a user message and all that follows it."""
    count: Literal["prompt", "history", "last_call"] = "prompt"
    """What is compared with the threshold. `last_call` is the previous prompt and its reply."""
    at_most: Amount | None = None
    """An upper limit on the threshold, such as "90%", for a policy used with several window sizes."""
    margin: Tokens = 0
    """Tokens subtracted from the threshold."""
    keep_user_tokens: Tokens = 0
    """Also keeps as many of the newest user messages as fit in this many tokens."""
    reinject_tokens: Tokens | None = None
    """Tokens that the agent adds back after compacting. Default: the median of its logged compactions."""
    bytes_per_token: BytesPerToken | None = None
    """Estimates tokens as UTF-8 bytes divided by this, for text not yet billed and for the unit `tokens`."""
    keep_opening: bool = False
    """Keeps what the agent injected before its first reply, and counts it towards `reinject_tokens`."""
    whole_requests: bool = False
    """Cuts only at a user message, so that the current request's turns are never summarised."""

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
        """Returns the size to compare with the threshold. Agents can only estimate what is not yet billed."""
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
            fold(window, step, old, self.reason, self.summary_tokens)
            if reinjected:
                window.make(self.reason, Block("residual", tokens=reinjected), old[0].position, "whole", ())

    def _spared_messages(self, old: Sequence[Entry]) -> set[Entry]:
        room, spared = self.keep_user_tokens, set()
        for entry in reversed(old) if room else ():
            if entry.block.kind == "user" and (room := room - entry.tokens) >= 0:
                spared.add(entry)
        return spared


def _is_opening(entry: Entry) -> bool:
    return entry.turn == 1 and entry.block.kind == "injected"
