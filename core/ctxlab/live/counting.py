"""The server's own count of a window, beside our two estimates of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctxlab.assembler.window import Entry
from ctxlab.live.client import Caller
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.failures import Failure
from ctxlab.live.reruns import Windows
from ctxlab.model import Usage


@dataclass(frozen=True)
class Count:
    turn: int
    window: int
    """As replay sizes it."""
    replayed: int
    """The part of `window` that a request can hold, as fitted to the log's own bills."""
    estimated: int
    """The request, from the chosen model's known ratios. Prices are quoted from this."""
    exact: int | None = None
    failure: Failure | None = None

    def error(self, estimate: int) -> float | None:
        return estimate / self.exact - 1 if self.exact else None


@dataclass(frozen=True)
class Counting:
    windows: Windows
    turns: Sequence[int]

    @property
    def model(self) -> str:
        return self.windows.model

    def estimate(self, turn: int, caller: Caller | None = None) -> Count:
        """With a `caller`, also asks the server."""
        entries, params = self.windows.entries(turn), self.windows.request(turn).params
        sent = {part.get("signature") for message in params["messages"] for part in message["content"]}
        exact = caller.count(params) if caller else None
        return Count(
            turn,
            sum(it.tokens for it in entries),
            sum(it.tokens for it in entries if _is_sent(it, sent)),
            max_usage(params).prompt,
            exact if isinstance(exact, int) else None,
            exact if isinstance(exact, Failure) else None,
        )

    def calls(self) -> list[Usage]:
        return [Usage(input=self.estimate(turn).estimated) for turn in self.turns]

    def carry_out(self, caller: Caller, keep: Callable[[Count], object]) -> None:
        for turn in self.turns:
            keep(self.estimate(turn, caller))


def spread(turns: int, most: int, including: int) -> list[int]:
    """Up to `most` turn numbers: one that is given, and the rest evenly over the thread."""
    if most >= turns:
        return list(range(1, turns + 1))
    return sorted({including, *(round(turns * step / (most - 1)) for step in range(1, most))})


def _is_sent(entry: Entry, signatures: set[str | None]) -> bool:
    block = entry.block
    return block.signature in signatures if block.kind == "thinking" else block.component != "unlogged"
