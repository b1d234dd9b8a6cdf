"""The server's own count of a window, beside our two estimates of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.window import Entry
from ctxlab.live.client import ModelClient
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.failures import Failure
from ctxlab.live.windows import Windows, WindowSettings
from ctxlab.model import Usage
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.text import counted, percent


class CountSettings(Struct, frozen=True, tag="counts"):
    window: WindowSettings
    turns: tuple[int, ...]

    @property
    def model(self) -> str:
        return self.window.model

    @property
    def api(self) -> str:
        return self.window.api

    @property
    def title(self) -> str:
        return f"Token counts of {counted(len(self.turns), 'turn')}, {self.window.title}"

    def plan(self, replayer: Replayer, store: Store) -> "Counting":
        return Counting(self.window.windows(replayer, store, self.turns), self.turns)


class Count(Struct, frozen=True, tag="count"):
    turn: int
    window: int
    """As replay sizes it."""
    replayed: int
    """The part of `window` that a request can hold, as fitted to the log's own bills."""
    estimated: int
    """The request, from the chosen model's known ratios. Prices are quoted from this."""
    exact: int | None = None
    failure: Failure | None = None

    @property
    def key(self) -> int:
        return self.turn

    def error(self, estimate: int) -> float | None:
        return estimate / self.exact - 1 if self.exact else None


@dataclass(frozen=True)
class Counting:
    """The plan that has the server count the tokens of some turns."""

    windows: Windows
    turns: Sequence[int]

    @property
    def settings(self) -> CountSettings:
        return CountSettings(self.windows.settings, tuple(self.turns))

    def estimate(self, turn: int) -> Count:
        entries, request = self.windows.entries(turn), self.windows.request(turn)
        sent = {block.signature for block in request.blocks if block.signature}
        return Count(
            turn,
            sum(entry.tokens for entry in entries),
            sum(entry.tokens for entry in entries if _is_sent(entry, sent)),
            max_usage(request.params, self.windows.api).prompt,
        )

    def calls(self) -> list[Usage]:
        return [Usage(input=self.estimate(turn).estimated) for turn in self.turns]

    def carry_out(self, client: ModelClient, keep: Callable[[Count], object]) -> None:
        for turn in self.turns:
            answer = client.count(self.windows.request(turn).params)
            keep(replace(self.estimate(turn), exact=answer.counted, failure=answer.failure))


def count_verdict(counts: Sequence[Count]) -> str:
    if not (exact := [count for count in counts if count.exact]):
        return "No turn has been counted."
    estimate = percent(median(abs(count.error(count.estimated) or 0) for count in exact))
    replay = percent(median(abs(count.error(count.replayed) or 0) for count in exact))
    turns = counted(len(exact), "turn")
    return f"On {turns}, our estimate is off by a median of {estimate}, and replay's size by {replay}."


def spread(turns: int, most: int, including: int) -> list[int]:
    """Returns up to `most` turn numbers: one that is given, and the rest evenly over the thread."""
    if most >= turns:
        return list(range(1, turns + 1))
    return sorted({including, *(round(turns * step / (most - 1)) for step in range(1, most))})


def _is_sent(entry: Entry, signatures: set[str]) -> bool:
    block = entry.block
    return block.signature in signatures if block.kind == "thinking" else block.component != "unlogged"
