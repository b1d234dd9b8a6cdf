from ctxlab.assembler.clearing import clear_batch, old_results
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens
from ctxlab.assembler.window import Window


class ClearWhenCold(Strategy):
    """Clears old tool results after a pause, when the prompt cache has expired and editing is free."""

    rule = "clear_when_cold"
    move = "Compress"
    title = "Clear when the cache is cold"

    keep: Number = 3
    """How many of the newest results to keep."""
    at_least: Tokens = 0
    """Clears only when that frees at least this many tokens."""
    exempt: Names = ()
    """Tools whose results are never cleared."""

    def is_due(self, window: Window, step: Step) -> bool:
        return step.cache_is_cold

    def apply(self, window: Window, step: Step) -> None:
        clear_batch(window, old_results(window, self.keep, self.exempt), self.reason, self.at_least)
