"""Grows a playbook from a logged thread, a stretch of turns at a time."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ctxlab.live.client import Caller, Halted
from ctxlab.live.cost_estimate import max_usage
from ctxlab.memory.learner import Growth, Learner
from ctxlab.memory.playbook import Playbook
from ctxlab.model import Session, Thread, Usage
from ctxlab.runtime.requests import DEFAULT_MAX_TOKENS
from ctxlab.wire.types import Json

CURATOR_TOKENS = 600
"""Its instructions, and the lessons that it is given."""


@dataclass(frozen=True)
class Stage:
    growth: Growth
    text: str
    """The playbook after it, as a model would read it."""
    file: bytes
    """The same for `Playbook.load`."""


@dataclass(frozen=True)
class Learning:
    thread: Thread
    model: str
    steps: int
    turns_per_step: int = 10
    budget: int = 2_000

    def first_request(self) -> Json:
        return self._opening_requests(1)[0]

    def calls(self) -> list[Usage]:
        """A reflector and a curator for each step, each reading a playbook that may be full."""
        curator = Usage(input=self.budget + CURATOR_TOKENS, output=DEFAULT_MAX_TOKENS)
        reflectors = [max_usage(it) + Usage(input=self.budget) for it in self._opening_requests(self.steps)]
        return [call for reflector in reflectors for call in (reflector, curator)]

    def carry_out(self, caller: Caller, keep: Callable[[Stage], object]) -> None:
        def ask(params: Json) -> str:
            answer = caller.send(params)
            if answer.failure:
                raise Halted(answer.failure.message)
            return answer.text

        playbook = Playbook(self.budget, self.model)
        has_failed = False
        for growth in self._grown(playbook, ask, self.steps):
            keep(Stage(growth, playbook.text, _saved(playbook)))
            if growth.problem and has_failed:
                raise Halted(f"Two steps in a row failed, so no more is spent. {growth.problem}")
            has_failed = bool(growth.problem)

    def _opening_requests(self, steps: int) -> list[Json]:
        """What the reflector is asked while the playbook is empty. Given no answer, it calls no curator."""
        requests: list[Json] = []

        def note(params: Json) -> str:
            requests.append(params)
            return ""

        list(self._grown(Playbook(self.budget, self.model), note, steps))
        return requests

    def _grown(self, playbook: Playbook, ask: Callable[[Json], str], steps: int) -> Iterator[Growth]:
        learner = Learner(playbook, ask, model=self.model)
        return islice(learner.learn_from(Session("", threads=(self.thread,)), self.turns_per_step), steps)


def _saved(playbook: Playbook) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        playbook.save(path := Path(folder) / "playbook.json")
        return path.read_bytes()
