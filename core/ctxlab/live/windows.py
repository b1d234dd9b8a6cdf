"""A thread's replayed windows as requests, with the user's own changes."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.policy_files import Data, load_policy, policy_data, presets, validated
from ctxlab.assembler.window import Entry, make_entry
from ctxlab.errors import CtxlabError
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.summaries import replay_with
from ctxlab.model import Block, Session, Thread
from ctxlab.replay import Replayer
from ctxlab.replay.results import Outcome
from ctxlab.runtime.requests import logged_request
from ctxlab.runtime.sizes import Sizer
from ctxlab.store import Store
from ctxlab.store.summaries import written_summaries
from ctxlab.text import counted, size
from ctxlab.wire.protocols import ANTHROPIC, api_named
from ctxlab.wire.types import Api, Json, WrittenRequest

Arm = Literal["policy", "control"]
"""The control is the window as it was logged."""


class HandEdits(Struct, frozen=True):
    """The blocks that the user switched off or rewrote, by id. The control is never changed."""

    off: frozenset[int] = frozenset()
    texts: dict[int, str] = {}

    @property
    def title(self) -> str:
        """Empty without edits."""
        changes = ((self.texts, "edited"), (self.off, "switched off"))
        return ", ".join(f"{counted(len(blocks), 'block')} {verb}" for blocks, verb in changes if blocks)

    def within(self, entries: Iterable[Entry]) -> "HandEdits":
        """Returns the edits that change any of these entries."""
        ids = {entry.block.id for entry in entries}
        return HandEdits(self.off & ids, {block: text for block, text in self.texts.items() if block in ids})

    def applied(self, entries: Sequence[Entry], model: str) -> list[Entry]:
        """Returns the entries as edited. A call that is switched off takes its result along."""
        kept = [
            entry
            for entry in entries
            if entry.block.id not in self.off and entry.block.answers not in self.off
        ]
        return [self._rewritten(entry, model) if entry.block.id in self.texts else entry for entry in kept]

    def _rewritten(self, entry: Entry, model: str) -> Entry:
        block = Sizer(model).sized(replace(entry.block, text=self.texts[entry.block.id]))
        return make_entry(block, entry.component, entry.position, entry.turn)


class WindowSettings(Struct, frozen=True):
    """What is stored of `Windows`."""

    thread: str
    model: str
    policy: Data
    policy_name: str
    max_tokens: int | None
    system: str | None
    tools: tuple[Json, ...]
    edits: HandEdits
    api: str = ANTHROPIC.name

    @property
    def title(self) -> str:
        own = ["own system prompt" * bool(self.system), "own schemas" * bool(self.tools)]
        return ", ".join(filter(None, [self.policy_name, self.edits.title, *own]))

    def windows(self, replayer: Replayer, store: Store, turns: Sequence[int]) -> "Windows":
        thread = thread_of(replayer.session, self.thread, turns)
        summaries = written_summaries(store, replayer.session.id)
        outcome, _ = replay_with(replayer, validated(self.policy), summaries)
        return Windows(
            thread,
            replayer.baseline,
            outcome,
            self.model,
            self.max_tokens,
            self.system,
            self.tools,
            self.edits,
            api_named(self.api),
        )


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
    api: Api = ANTHROPIC

    def edits_on(self, *turns: int) -> HandEdits:
        """Returns the edits that change the window of any of these turns."""
        entries = (entry for turn in turns for entry in self.assembled(turn))
        return self.edits.within(entries) if self.edits.title else self.edits

    @property
    def settings(self) -> WindowSettings:
        policy = self.outcome.policy
        name = next((name for name in presets() if load_policy(name) == policy), "own policy")
        changes = self.max_tokens, self.system, tuple(self.tools), self.edits, self.api.name
        return WindowSettings(self.thread.id, self.model, policy_data(policy), name, *changes)

    def assembled(self, turn: int, arm: Arm = "policy") -> list[Entry]:
        result = self._outcome(arm).holding(self.thread.id)
        return result.window(result.index(self.thread.id, turn))

    def entries(self, turn: int, arm: Arm = "policy") -> list[Entry]:
        assembled = self.assembled(turn, arm)
        return self.edits.applied(assembled, self.model) if arm == "policy" else assembled

    def request(self, turn: int, arm: Arm = "policy") -> WrittenRequest:
        return logged_request(
            self._outcome(arm).holding(self.thread.id).thread,
            self.entries(turn, arm),
            self.model,
            self.outcome.policy,  # so that both arms have the same breakpoints and room to answer
            api=self.api,
            max_tokens=self.max_tokens,
            system=self.system,
            tools=self.tools,
        )

    def control_note(self, turn: int) -> str:
        logged = sum(entry.tokens for entry in self.entries(turn, "control"))
        sent = max_usage(self.request(turn, "control").params, self.api).prompt
        return (
            f"The control is the logged window of {size(logged)} tokens, without what the log lacks or the "
            f"model would refuse. About {size(sent)} are sent."
        )

    def logged_answer(self, turn: int) -> list[Block]:
        return [self.thread.blocks[block] for block in self.thread.turn(turn).output]

    def _outcome(self, arm: Arm) -> Outcome:
        return self.outcome if arm == "policy" else self.baseline


def request_digest(params: Json) -> str:
    return hashlib.sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()[:32]


def thread_of(session: Session, thread_id: str, turns: Sequence[int] = ()) -> Thread:
    """Finds a stored run's thread, which a rebuild may have changed."""
    thread = next((thread for thread in session.threads if thread.id == thread_id), None)
    if not thread or max(turns, default=0) > len(thread.turns):
        raise CtxlabError("The session no longer has this run's turns. Start a new run.")
    return thread


def parse_tools(text: str) -> list[Json]:
    """Parses a list of schemas, one schema, or a whole request that has `tools`."""
    if not text.strip():
        return []
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CtxlabError(f"The tool schemas are not valid JSON: {error}") from error
    tools = value.get("tools", [value]) if isinstance(value, dict) else value
    naming = {"name", "function", "custom", "functionDeclarations", "function_declarations", "type"}
    if not isinstance(tools, list) or not all(
        isinstance(tool, dict) and naming & tool.keys() for tool in tools
    ):
        raise CtxlabError(
            'The tool schemas must be a list such as [{"name": "read", "input_schema": {...}}].'
        )
    return tools
