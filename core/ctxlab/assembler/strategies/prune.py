from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from ctxlab.assembler.pointers import cached_reading, files_of, names_in, pointer, shortened_call
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens, is_named
from ctxlab.assembler.window import Entry, Window
from ctxlab.tool_calls import Reading

MIN_TOKENS = 60
"""The smallest block worth replacing with a pointer."""
LASTING_KINDS = ("user", "assistant", "tool_call")
Turns = Annotated[Number, Field(le=10_000)]


@dataclass
class PruneState:
    """What has built up since the last batch."""

    pending_tokens: list[int] = field(default_factory=list)
    """Tokens that will be old enough to prune on the next turn, the one after, and so on."""
    old_tokens: int = 0
    """Tokens that are old enough now."""
    carried_tokens: float = 0
    """`old_tokens`, summed over the turns."""


class Prune(Strategy):
    """Replaces old tool calls and results with pointers, in batches, when the cache is cold or it pays."""

    rule = "prune"
    move = "Compress"
    title = "Prune when it pays"

    keep_recent: Annotated[Turns, Field(ge=1)] = 6
    """How many of the newest turns to leave whole. Older results and thinking can be pruned."""
    keep_reads: Turns = 0
    """Keeps the results of read-only calls for this many turns, unless the same thing is read again."""
    keep_inputs: Turns | None = None
    """Also prunes a call's long arguments, such as a file's text, after this many turns. Unset: never."""
    keep_used: Turns = 0
    """Keeps calls and results about any file used within this many turns, except superseded reads."""
    patience: Number = 12
    """Prunes once the old tokens, summed over turns, are this many times those it would cache again."""
    at_least: Tokens = 2_000
    """Prunes only when at least this many tokens are old enough."""
    pointer_percent: Annotated[Number, Field(le=50)] = 10
    """The percentage of a block's size that its pointer may spend on listing paths and identifiers."""
    exempt: Names = ()
    """Tools whose calls and results are never pruned."""

    def apply(self, window: Window, step: Step) -> None:
        state = window.state(PruneState)
        self._advance(state, window)
        if self._pays(state, window, step):
            # The running count ignores what is in use, and what other rules removed, so count again.
            old = self._old(window)
            old_tokens = sum(entry.tokens for entry in old)
            state.carried_tokens *= min(1, old_tokens / state.old_tokens)
            state.old_tokens = old_tokens
            if self._pays(state, window, step):
                self._prune(window, old)
                state.old_tokens = state.carried_tokens = 0

    def _advance(self, state: PruneState, window: Window) -> None:
        pending = state.pending_tokens
        state.old_tokens += pending.pop(0) if pending else 0
        state.carried_tokens += state.old_tokens
        for entry in filter(self._can_go, window.new_entries()):
            stay = self._stay(window, entry)
            pending += [0] * (stay - len(pending))
            pending[stay - 1] += entry.tokens

    def _pays(self, state: PruneState, window: Window, step: Step) -> bool:
        """Whether carrying the old tokens has cost enough to justify rewriting the cache (ski rental)."""
        if state.old_tokens < max(1, self.at_least):
            return False
        rewritten = window.total - state.old_tokens - window.head_tokens()
        return step.cache_is_cold or state.carried_tokens >= self.patience * rewritten

    def _can_go(self, entry: Entry) -> bool:
        block = entry.block
        if block.pinned or entry.state not in ("whole", "trimmed"):
            return False
        if block.kind == "thinking":
            return True
        is_input = block.kind == "tool_call" and self.keep_inputs is not None
        is_result = block.kind == "tool_result" or (block.kind == "image" and block.answers is not None)
        is_exempt = self.exempt and is_named(block.tool, self.exempt)
        return (is_input or is_result) and entry.tokens >= MIN_TOKENS and not is_exempt

    def _stay(self, window: Window, entry: Entry) -> int:
        """Returns how many turns the entry is kept before it can be pruned."""
        if entry.block.kind == "tool_call":
            return max(self.keep_recent, self.keep_inputs or 0)
        if self.keep_reads > self.keep_recent and (call := window.call_of(entry)):
            return self.keep_reads if cached_reading(call.block) else self.keep_recent
        return self.keep_recent

    def _old(self, window: Window) -> list[Entry]:
        calls = [entry for entry in window.entries if entry.block.kind == "tool_call"]
        superseded = _superseded(calls) if self.keep_used or self.keep_reads else set()
        in_use = self._in_use(window, calls) - superseded
        return [
            entry
            for entry in window.entries
            if (age := window.turn - entry.turn) >= self.keep_recent and self._can_go(entry)
            if entry.block.id not in in_use and entry.block.answers not in in_use
            if entry.block.answers in superseded or age >= self._stay(window, entry)
            if not window.is_protected(entry)
        ]

    def _in_use(self, window: Window, calls: list[Entry]) -> set[int]:
        """Returns the ids of the calls about any file that a call within `keep_used` turns named."""
        recent = (call for call in calls if window.turn - call.turn < self.keep_used)
        files = {name for call in recent for name in files_of(call.block)}
        return {call.block.id for call in calls if files and not files.isdisjoint(files_of(call.block))}

    def _prune(self, window: Window, old: list[Entry]) -> None:
        share = self.pointer_percent / 100
        listed = self._lasting_names(window) if share else set()
        for entry in old:
            block = entry.block
            if block.id not in window.by_id:
                continue  # it left with an image that was its call's only answer
            if block.kind == "tool_result":
                text, tokens = pointer(block.text, share * entry.tokens, listed)
                window.rewrite(entry, self.reason, text, tokens, "cleared", "trimmed")
            elif block.kind != "tool_call":
                window.drop_alone(entry, self.reason)
            elif shorter := shortened_call(block, share, listed):
                window.rewrite(entry, self.reason, *shorter, "cleared", "trimmed")

    def _lasting_names(self, window: Window) -> set[str]:
        """Returns the names in earlier pointers and in what is never pruned, which need no repeating."""
        texts = (
            entry.block.text
            for entry in window.entries
            if entry.state == "cleared" or (entry.block.kind in LASTING_KINDS and not self._can_go(entry))
        )
        return set().union(*map(names_in, texts))


def _superseded(calls: list[Entry]) -> set[int]:
    """Returns the ids of the reads that a later read covers."""
    later: set[Reading] = set()
    found = set()
    for call in reversed(calls):
        if call.state == "whole" and (reading := cached_reading(call.block)):
            if reading in later or Reading(reading.target, "") in later:
                found.add(call.block.id)
            later.add(reading)
    return found
