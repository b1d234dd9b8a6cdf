import hashlib

from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens, is_named
from ctxlab.assembler.trimming import cut
from ctxlab.assembler.window import Entry, Window
from ctxlab.model import Block

POINTER_TOKENS = 25
CHARACTERS_PER_TOKEN = 4
"""Assumed for a result whose text the log lacks."""


class Scratch(Strategy):
    """Moves large tool results to a store, and leaves a preview and a key for reading them back."""

    rule = "scratch"
    move = "Write"
    title = "Scratch store"

    over: Tokens = 2_000
    """Stores results of more than this many tokens."""
    preview_tokens: Tokens = 100
    """Tokens from the start of a stored result to keep as its preview."""
    after_turns: Number = 0
    """How many turns to show a result whole before storing it. Any but 0 breaks the prompt cache."""
    tools: Names = ("*",)
    """The tools whose results may be stored."""
    over_characters: Tokens | None = None
    """Like `over`, but in characters. Takes its place if set."""
    preview_characters: Tokens | None = None
    """Like `preview_tokens`, but in characters. Takes its place if set."""

    def apply(self, window: Window, step: Step) -> None:
        for entry in self._due(window):
            result = entry.block
            if self.is_large(result) and not result.pinned and is_named(result.tool, self.tools):
                self._store(window, step, entry)

    def is_large(self, result: Block) -> bool:
        """Whether the result is over the limit, and larger than what would replace it."""
        if self.over_characters is None:
            is_over = result.tokens > self.over
        else:
            is_over = _characters(result) > self.over_characters
        return is_over and result.tokens > self._preview_size(result) + POINTER_TOKENS

    def _preview_size(self, result: Block) -> int:
        if self.preview_characters is None:
            return self.preview_tokens
        return result.tokens * self.preview_characters // _characters(result)

    def _due(self, window: Window) -> list[Entry]:
        entered, due = window.turn - self.after_turns, []
        for entry in reversed(window.lanes["results"]):
            if entry.turn < entered:
                break
            if entry.turn == entered:
                due.append(entry)
        return due[::-1]

    def _store(self, window: Window, step: Step, entry: Entry) -> None:
        text = entry.block.text
        key = hashlib.sha256(text.encode()).hexdigest()[:12]
        step.scratch[key] = text
        pointer = f"[stored under the key {key}: {entry.tokens:,} tokens]"
        tokens = self._preview_size(entry.block)
        preview = cut(text, tokens / entry.tokens, "head") if tokens else ""
        window.rewrite(entry, self.reason, preview + pointer, tokens + POINTER_TOKENS, "stored", "stored")


def _characters(result: Block) -> int:
    return len(result.text) or CHARACTERS_PER_TOKEN * result.tokens
