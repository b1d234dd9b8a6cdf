"""Grows a playbook from a logged thread, a stretch of turns at a time."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from ctxlab.live.client import ModelClient
from ctxlab.live.cost_estimate import max_usage, unmarked_usage
from ctxlab.live.windows import thread_of
from ctxlab.memory.learner import Growth, Learner
from ctxlab.memory.playbook import Playbook
from ctxlab.model import Session, Thread, Usage
from ctxlab.replay import Replayer
from ctxlab.runtime.requests import DEFAULT_MAX_TOKENS
from ctxlab.store import Store
from ctxlab.text import counted, size
from ctxlab.wire.protocols import ANTHROPIC, api_named
from ctxlab.wire.types import Api, Json

CURATOR_TOKENS = 600
"""Its instructions, and the lessons that it is given."""


class PlaybookSettings(Struct, frozen=True, tag="playbook"):
    thread: str
    model: str
    steps: int
    turns_per_step: int
    budget: int
    api: str = ANTHROPIC.name

    @property
    def title(self) -> str:
        return f"Playbook in {counted(self.steps, 'step')} of {counted(self.turns_per_step, 'turn')}"

    def plan(self, replayer: Replayer, store: Store) -> "Learning":
        thread = thread_of(replayer.session, self.thread)
        return Learning(thread, self.model, self.steps, self.turns_per_step, self.budget, api_named(self.api))


class PlaybookStep(Struct, frozen=True, tag="stage"):
    """One step of learning, and the playbook after it."""

    turns: tuple[int, ...]
    changes: tuple[str, ...]
    problem: str
    """Set if an answer could not be used."""
    bullets: tuple[Json, ...]
    tokens: int
    text: str
    """As a model would read it."""
    file: str
    """The same for `Playbook.load`."""

    @property
    def key(self) -> tuple[int, ...]:
        return self.turns


@dataclass(frozen=True)
class Learning:
    """The plan that grows a playbook. It gives up after two steps in a row without a usable answer."""

    thread: Thread
    model: str
    steps: int
    turns_per_step: int = 10
    budget: int = 2_000
    api: Api = ANTHROPIC

    @property
    def settings(self) -> PlaybookSettings:
        sizes = self.steps, self.turns_per_step, self.budget
        return PlaybookSettings(self.thread.id, self.model, *sizes, self.api.name)

    def first_request(self) -> Json:
        return self._opening_requests(1)[0]

    def calls(self) -> list[Usage]:
        """Returns each step's two highest bills, the reflector's and the curator's, with a full playbook."""
        curator = unmarked_usage(self.model, self.budget + CURATOR_TOKENS, DEFAULT_MAX_TOKENS)
        reflectors = [
            max_usage(params, self.api) + unmarked_usage(self.model, self.budget, 0)
            for params in self._opening_requests(self.steps)
        ]
        return [call for reflector in reflectors for call in (reflector, curator)]

    def carry_out(self, client: ModelClient, keep: Callable[[PlaybookStep], object]) -> None:
        def ask(params: Json) -> str:
            answer = client.send(params)
            if answer.failure:
                raise answer.failure.as_error()
            return answer.text

        playbook = Playbook(self.budget, self.model)
        has_failed = False
        for growth in self._grown(playbook, ask, self.steps):
            keep(_step(growth, playbook))
            if growth.problem and has_failed:
                return
            has_failed = bool(growth.problem)

    def _opening_requests(self, steps: int) -> list[Json]:
        """Returns the reflector's requests with an empty playbook. An empty answer calls no curator."""
        requests: list[Json] = []

        def note(params: Json) -> str:
            requests.append(params)
            return ""

        list(self._grown(Playbook(self.budget, self.model), note, steps))
        return requests

    def _grown(self, playbook: Playbook, ask: Callable[[Json], str], steps: int) -> Iterator[Growth]:
        learner = Learner(playbook, ask, model=self.model, api=self.api.name)
        return islice(learner.learn_from(Session("", threads=(self.thread,)), self.turns_per_step), steps)


def playbook_verdict(steps: Sequence[PlaybookStep]) -> str:
    if not steps:
        return "No step is through."
    turns, last = counted(sum(len(step.turns) for step in steps), "turn"), steps[-1]
    bullets = counted(len(last.bullets), "bullet")
    grown = f"From {turns} the playbook grew to {bullets} in {size(last.tokens)} tokens."
    gave_up = sum(bool(step.problem) for step in steps[-2:]) == 2
    return f"{grown} Two steps in a row failed, so no more was spent." if gave_up else grown


def _step(growth: Growth, playbook: Playbook) -> PlaybookStep:
    with tempfile.TemporaryDirectory() as folder:
        playbook.save(path := Path(folder) / "playbook.json")
        file = path.read_text(encoding="utf-8")
    changes = tuple(
        action.capitalize()
        + (f" [{bullet.id}] {bullet.text}" if bullet else "")
        + f" ({reason})" * bool(reason)
        for action, bullet, reason in growth.changes
    )
    bullets = tuple(map(asdict, growth.bullets))
    return PlaybookStep(growth.turns, changes, growth.problem, bullets, growth.tokens, playbook.text, file)
