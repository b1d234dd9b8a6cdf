"""Sends a replayed window to a model again. A tool that the answer calls is never executed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.live.client import Answer, ModelClient
from ctxlab.live.comparing import Agreement, agreement
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.windows import Arm, Windows, WindowSettings, request_digest
from ctxlab.model import Block, Usage
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.text import counted
from ctxlab.wire.types import WrittenRequest


class LoggedTurn(Struct, frozen=True):
    """What a run keeps of a turn, so that it reads the same once its session has been rebuilt."""

    number: int
    model: str
    answer: tuple[Block, ...]
    request: str
    """The digest of the request under the policy."""


class RerunSettings(Struct, frozen=True, tag="rerun"):
    window: WindowSettings
    turns: tuple[LoggedTurn, ...]
    samples: int
    control: bool

    @property
    def model(self) -> str:
        return self.window.model

    @property
    def api(self) -> str:
        return self.window.api

    @property
    def title(self) -> str:
        first, last = self.turns[0].number, self.turns[-1].number
        turns = f"turn {first:,}" if first == last else f"turns {first:,} to {last:,}"
        return f"Rerun of {turns}, {self.window.title}"

    @property
    def arms(self) -> tuple[Arm, ...]:
        return _arms(self.control)

    def turn(self, number: int) -> LoggedTurn | None:
        return next((turn for turn in self.turns if turn.number == number), None)

    def plan(self, replayer: Replayer, store: Store) -> "Rerun":
        numbers = [turn.number for turn in self.turns]
        return Rerun(self.window.windows(replayer, store, numbers), numbers, self.samples, self.control)


class Attempt(Struct, frozen=True, tag="attempt"):
    """One answer to a turn's window."""

    turn: int
    arm: Arm
    sample: int
    """Numbered from 1."""
    answer: Answer
    agreement: Agreement | None
    """None if the answer failed, or the log holds none to compare it with."""

    @property
    def key(self) -> tuple[int, Arm, int]:
        return self.turn, self.arm, self.sample

    @property
    def outcome(self) -> str:
        return self.answer.failure.kind if self.answer.failure else self.agreement or "not in the log"


@dataclass(frozen=True)
class Rerun:
    """The plan that sends each turn's window `samples` times, and with `control` the logged one too."""

    windows: Windows
    turns: Sequence[int]
    samples: int = 1
    control: bool = False

    @property
    def settings(self) -> RerunSettings:
        turns = tuple(logged_turn(self.windows, turn) for turn in self.turns)
        window = replace(self.windows.settings, edits=self.windows.edits_on(*self.turns))
        return RerunSettings(window, turns, self.samples, self.control)

    def requests(self) -> Iterator[tuple[int, Arm, WrittenRequest]]:
        arms = _arms(self.control)
        return ((turn, arm, self.windows.request(turn, arm)) for turn in self.turns for arm in arms)

    def calls(self) -> list[Usage]:
        api = self.windows.api
        usages = {(turn, arm): max_usage(request.params, api) for turn, arm, request in self.requests()}
        return [usages[turn, arm] for turn, arm, _ in sending_order(self.turns, self.samples, self.control)]

    def carry_out(self, client: ModelClient, keep: Callable[[Attempt], object]) -> None:
        for turn, arm, sample in sending_order(self.turns, self.samples, self.control):
            answer = client.send(self.windows.request(turn, arm).params)
            logged = self.windows.logged_answer(turn)
            agreed = agreement(logged, answer.blocks) if logged and not answer.failure else None
            keep(Attempt(turn, arm, sample, answer, agreed))


def logged_turn(windows: Windows, turn: int) -> LoggedTurn:
    said = tuple(block for block in windows.logged_answer(turn) if block.kind != "thinking")
    return LoggedTurn(
        turn, windows.thread.turn(turn).model, said, request_digest(windows.request(turn).params)
    )


def sending_order(turns: Sequence[int], samples: int, control: bool) -> list[tuple[int, Arm, int]]:
    """Returns each call's turn, arm and sample. Arms alternate, so a run that ends early still compares."""
    return [
        (turn, arm, sample) for turn in turns for sample in range(1, samples + 1) for arm in _arms(control)
    ]


def _arms(control: bool) -> tuple[Arm, ...]:
    return ("policy", "control") if control else ("policy",)


def tally(attempts: Sequence[Attempt], arm: Arm) -> tuple[int, int, int]:
    """Counts an arm's answers: those compared, those with the logged tools (or none), and exact calls."""
    found = [attempt.agreement for attempt in attempts if attempt.arm == arm and attempt.agreement]
    exact = found.count("same call")
    return len(found), exact + found.count("same tool") + found.count("both in words"), exact


def verdict(attempts: Sequence[Attempt], before_edit: Sequence[Attempt] = ()) -> str:
    compared, alike, exact = tally(attempts, "policy")
    if not compared:
        return "No rerun gave a whole answer that the log has one to compare with."
    if all(attempt.agreement in (None, "both in words") for attempt in (*attempts, *before_edit)):
        return "The model answered in words, as it did in the log."
    said = (
        f"{alike:,} of {counted(compared, 'rerun')} chose the same tools as the log{_exactly(alike, exact)}."
    )
    for lead, (count, alike, exact) in (
        ("Before the edit", tally(before_edit, "policy")),
        ("With the full window", tally(attempts, "control")),
    ):
        if count:
            said += f" {lead}, {alike:,} of {count:,} did{_exactly(alike, exact)}."
    return said


def _exactly(alike: int, exact: int) -> str:
    return f", {exact:,} with the same arguments" if alike else ""
