"""Sends a replayed window to a model again. A tool that the answer calls is never executed."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from ctxlab.assembler.window import Entry, make_entry
from ctxlab.errors import CtxlabError
from ctxlab.live.client import Answer, Caller
from ctxlab.live.comparing import Agreement, agreement
from ctxlab.live.cost_estimate import max_usage
from ctxlab.model import Block, Thread, Usage
from ctxlab.replay.results import Outcome
from ctxlab.runtime.requests import logged_request
from ctxlab.runtime.sizes import Sizer
from ctxlab.text import counted, size
from ctxlab.wire.types import Json, Written

Arm = Literal["policy", "control"]
"""The control is the window as it was logged."""


@dataclass(frozen=True)
class HandEdits:
    """By block id. They change the policy's window, and never the control."""

    off: frozenset[int] = frozenset()
    texts: Mapping[int, str] = field(default_factory=dict)

    def applied(self, entries: Sequence[Entry], model: str) -> list[Entry]:
        """A call that is switched off takes its result along."""
        kept = [it for it in entries if it.block.id not in self.off and it.block.answers not in self.off]
        return [self._rewritten(it, model) if it.block.id in self.texts else it for it in kept]

    def _rewritten(self, entry: Entry, model: str) -> Entry:
        block = Sizer(model, False).sized(replace(entry.block, text=self.texts[entry.block.id]))
        return make_entry(block, entry.component, entry.position, entry.turn)


@dataclass(frozen=True)
class Windows:
    """One thread's turns as requests, under a policy and as logged."""

    thread: Thread
    baseline: Outcome
    outcome: Outcome
    model: str
    max_tokens: int | None = None
    system: str | None = None
    tools: Sequence[Json] = ()
    edits: HandEdits = field(default_factory=HandEdits)

    def assembled(self, turn: int, arm: Arm = "policy") -> list[Entry]:
        result = self._outcome(arm).holding(self.thread.id)
        return result.window(result.index(self.thread.id, turn))

    def entries(self, turn: int, arm: Arm = "policy") -> list[Entry]:
        assembled = self.assembled(turn, arm)
        return self.edits.applied(assembled, self.model) if arm == "policy" else assembled

    def request(self, turn: int, arm: Arm = "policy") -> Written:
        return logged_request(
            self._outcome(arm).holding(self.thread.id).thread,
            self.entries(turn, arm),
            self.model,
            self.outcome.policy,  # so that both arms have the same breakpoints and room to answer
            max_tokens=self.max_tokens,
            system=self.system,
            tools=self.tools,
        )

    def control_note(self, turn: int) -> str:
        logged = sum(it.tokens for it in self.entries(turn, "control"))
        sent = max_usage(self.request(turn, "control").params).prompt
        return (
            f"The control is the logged window of {size(logged)} tokens, without what the log lacks or the "
            f"model would refuse. About {size(sent)} are sent."
        )

    def logged_answer(self, turn: int) -> list[Block]:
        return [self.thread.blocks[block] for block in self.thread.turn(turn).output]

    def _outcome(self, arm: Arm) -> Outcome:
        return self.outcome if arm == "policy" else self.baseline


@dataclass(frozen=True)
class Attempt:
    turn: int
    arm: Arm
    sample: int
    """Numbered from 1."""
    answer: Answer
    agreement: Agreement | None
    """None if the answer failed, or the log holds none to compare it with."""

    @property
    def outcome(self) -> str:
        return self.answer.failure.kind if self.answer.failure else self.agreement or "not in the log"


@dataclass(frozen=True)
class Rerun:
    windows: Windows
    turns: Sequence[int]
    samples: int = 1
    control: bool = False

    @property
    def model(self) -> str:
        return self.windows.model

    @property
    def arms(self) -> tuple[Arm, ...]:
        return ("policy", "control") if self.control else ("policy",)

    @property
    def order(self) -> list[tuple[int, Arm, int]]:
        """The arms take turns, so that a run that ends early is still a comparison."""
        samples = range(1, self.samples + 1)
        return [(turn, arm, sample) for turn in self.turns for sample in samples for arm in self.arms]

    def requests(self) -> Iterator[tuple[int, Arm, Written]]:
        return ((turn, arm, self.windows.request(turn, arm)) for turn in self.turns for arm in self.arms)

    def calls(self) -> list[Usage]:
        return [max_usage(request.params) for _, _, request in self.requests()] * self.samples

    def carry_out(self, caller: Caller, keep: Callable[[Attempt], object]) -> None:
        for turn, arm, sample in self.order:
            answer, logged = (
                caller.send(self.windows.request(turn, arm).params),
                self.windows.logged_answer(turn),
            )
            is_comparable = logged and not answer.failure
            keep(
                Attempt(
                    turn, arm, sample, answer, agreement(logged, answer.blocks) if is_comparable else None
                )
            )


def tally(attempts: Sequence[Attempt], arm: Arm) -> tuple[int, int, int]:
    """Answers that could be compared; those that chose the logged tools, or none as logged; exact calls."""
    found = [it.agreement for it in attempts if it.arm == arm and it.agreement]
    exact = found.count("same call")
    return len(found), exact + found.count("same tool") + found.count("both in words"), exact


def verdict(attempts: Sequence[Attempt]) -> str:
    compared, alike, exact = tally(attempts, "policy")
    if not compared:
        return "No rerun gave a whole answer that the log has one to compare with."
    if all(it.agreement in (None, "both in words") for it in attempts):
        return "The model answered in words, as it did in the log."
    said = (
        f"{alike:,} of {counted(compared, 'rerun')} chose the same tools as the log{_exactly(alike, exact)}."
    )
    controls, alike, exact = tally(attempts, "control")
    control = f" With the full window, {alike:,} of {controls:,} did{_exactly(alike, exact)}."
    return said + control * bool(controls)


def _exactly(alike: int, exact: int) -> str:
    return f", {exact:,} with the same arguments" if alike else ""


def parse_tools(text: str) -> list[Json]:
    """A list of schemas, one schema, or a whole request that has `tools`."""
    if not text.strip():
        return []
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CtxlabError(f"The tool schemas are not valid JSON: {error}") from error
    tools = value.get("tools", [value]) if isinstance(value, dict) else value
    naming = {"name", "function", "custom", "functionDeclarations", "function_declarations", "type"}
    if not isinstance(tools, list) or not all(isinstance(it, dict) and naming & it.keys() for it in tools):
        raise CtxlabError(
            'The tool schemas must be a list such as [{"name": "read", "input_schema": {...}}].'
        )
    return tools
