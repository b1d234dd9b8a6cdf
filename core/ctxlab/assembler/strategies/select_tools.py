from typing import Literal

from ctxlab.assembler.relevance import query_of
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, is_named
from ctxlab.assembler.window import POSITION, Window


class SelectTools(Strategy):
    """Loads only the tool schemas that best match the current step. Each change empties the cache."""

    rule = "select_tools"
    move = "Select"
    title = "Load only relevant tools"

    keep: Number = 3
    """How many schemas to load, ranked by BM25 or the `[embedder]`."""
    always: Names = ()
    """Tools that are always loaded, on top of those."""
    every: Literal["request", "turn"] = "request"
    """When to choose again: at each user message, or on every turn."""

    def is_due(self, window: Window, step: Step) -> bool:
        return self.every == "turn" or any(
            entry.block.kind in ("user", "tool_schema") for entry in window.new_entries()
        )

    def apply(self, window: Window, step: Step) -> None:
        loaded = [entry for entry in window.lanes["tools"] if entry.block.kind == "tool_schema"]
        schemas = sorted(loaded + window.set_aside_by(self.reason), key=POSITION)
        unpinned = (entry for entry in schemas if not entry.block.pinned)
        optional = [entry for entry in unpinned if not is_named(entry.block.tool, self.always)]
        texts = [entry.block.text for entry in optional]
        scores = dict(zip(optional, step.ranker.scores(query_of(window), texts), strict=True))
        # On a tie, what is loaded stays, which spares the cache.
        ranked = sorted(optional, key=lambda entry: (-scores[entry], entry not in loaded))
        for rank, entry in enumerate(ranked):
            if rank < self.keep and entry not in loaded:
                window.bring_back(entry)
            elif rank >= self.keep and entry in loaded:
                window.set_aside(entry, self.reason)
