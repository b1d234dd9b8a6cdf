"""Drives the assembler for a live agent, one call at a time.

A window is assembled on a fork, which replaces the assembler only once the reply has come. So a call or a
summary that fails changes nothing, and the assembler sees the same turns as a replay of the recording.
"""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from ctxlab.agent.layout import Layout
from ctxlab.agent.requests import Prepared, anthropic_request
from ctxlab.agent.seals import Seals
from ctxlab.assembler.assembler import Assembler, Assembly
from ctxlab.assembler.history import is_conversation
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategy import Purpose, Step
from ctxlab.assembler.window import Entry, Window, make_entry
from ctxlab.errors import CtxlabError
from ctxlab.model import Block, Component, Turn
from ctxlab.prices import Prices
from ctxlab.providers import traits
from ctxlab.replay.cache import CacheSettings, PromptCache
from ctxlab.runtime.clients import Client, Reply, Routine, ask, read_reply
from ctxlab.runtime.log import log_errors, logger
from ctxlab.runtime.recording import Recording
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import SummaryWanted, fitted, summary_key, summary_request
from ctxlab.text import encodable
from ctxlab.wire.types import Json


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Report:
    tokens: int = 0
    components: dict[Component, int] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)
    """The budget's caps. `total` is what it leaves for the prompt."""
    over_budget: tuple[str, ...] = ()
    """The caps that are exceeded by what may not be cut, such as the current request."""
    notes: tuple[str, ...] = ()
    window: tuple[Entry, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Draft:
    """A request that has had no reply yet."""

    params: Json
    report: Report
    assembler: Assembler
    assembly: Assembly
    supplied: list[Block]
    time: datetime


class Conversation:
    def __init__(
        self,
        policy: Policy,
        model: str,
        has_tools: bool,
        scratch: MutableMapping[str, str],
        limit: int | None,
    ) -> None:
        self.policy, self.model, self.scratch = policy, model, scratch
        self.limit = limit or Prices().window(model)
        if policy.compaction and isinstance(policy.compaction.threshold, str) and not self.limit:
            raise CtxlabError(
                f"The policy compacts at a share of {model}'s window, which is unknown. Give limit."
            )
        self.sizer = Sizer(model, has_tools)
        self.report = Report()
        self.recording: Recording | None = None
        self._assembler = Assembler(policy)
        self._cache = PromptCache(CacheSettings().changed_by(policy.cache))
        self._seals = Seals()
        self._summariser: tuple[Client, str, str] | None = None
        self._summaries: dict[str, Block | None] = {}
        self._pending = [Block("overhead", tokens=self.sizer.hidden)] if self.sizer.hidden else []
        """Blocks since the last reply. They get their ids when they are assembled."""
        self._next_id = self._messages = 0
        self._draft: Draft | None = None

    def summarise_with(self, client: "Client | None", model: str, prompt: str) -> None:
        self._summariser = None if client is None else (client, model, prompt)

    def add(self, *message: Block) -> None:
        self._pending += self._message([self.sizer.sized(_encodable(block)) for block in message])

    def prepare(self) -> Routine[Draft]:
        while not self._draft or len(self._draft.supplied) != len(self._pending):
            try:
                self._draft = self._assemble()
            except SummaryWanted as wanted:
                yield from self._summarise(wanted.entries, wanted.tokens)
        self.report = self._draft.report
        return self._draft

    def add_reply(self, reply: Reply) -> None:
        """Without a request, the reply is earlier history, as when a conversation is resumed."""
        draft, blocks = self._draft, [_encodable(block) for block in reply.blocks]
        if not draft:
            self.add(*blocks)
            return
        corrections = self.sizer.learn(draft.report.window, reply.usage.prompt) if reply.usage else []
        output = self._message(self.sizer.sized_reply(blocks, reply.usage))
        self._assembler, self._draft = draft.assembler, None
        self._next_id += len(draft.supplied)
        self._pending = [*corrections, *output, *self._pending[len(draft.supplied) :]]
        self._summaries.clear()
        self._cache.call(self._assembler.window, self.model, draft.time.timestamp())
        output = self._numbered()[len(corrections) :][: len(output)]
        if traits(self.model).binds_thinking:
            self._seal(draft.params, output)
        if self.recording:
            key = reply.id and f"{reply.id} {draft.time.isoformat()}"  # local servers reuse ids
            facts = Turn(
                0, usage=reply.usage, model=self.model, time=draft.time, limit=self.limit, call_key=key
            )
            with log_errors():
                self.recording.turn(draft.supplied, draft.assembly, output, facts)

    def _message(self, blocks: Sequence[Block]) -> list[Block]:
        self._messages += 1
        return [replace(block, message=self._messages) for block in blocks]

    def _numbered(self) -> list[Block]:
        """The pending blocks, each result linked to the latest call of its id."""
        made = {
            it.block.call_id: it.block
            for it in self._assembler.window.entries
            if it.block.kind == "tool_call"
        }
        numbered = []
        for block_id, block in enumerate(self._pending, self._next_id):
            block = replace(block, id=block_id)
            if block.kind == "tool_call":
                made[block.call_id] = block
            elif (block.call_id or block.kind == "tool_result") and (call := made.get(block.call_id)):
                block = replace(block, answers=call.id, tool=call.tool)
            numbered.append(block)
        return numbered

    def _assemble(self) -> Draft:
        assembler, supplied, time = self._assembler.fork(), self._numbered(), now()
        for block in supplied:
            assembler.add(block)
        step = Step(
            limit=self.limit,
            cache_is_cold=self._cache.is_cold(self.model, time.timestamp()),
            binds_thinking=traits(self.model).binds_thinking,
            ask=self._summary,
            scratch=self.scratch,
        )
        assembly = assembler.assemble(step)
        entries = tuple(assembler.window.entries)
        if not self._next_id and not any(map(is_conversation, entries)):
            raise CtxlabError("There is nothing to answer yet. Add a user message first.")
        prepared = self._request(entries, assembler.window.settled)
        notes = (*prepared.notes, *_cut_unseen(supplied, entries))
        if assembly.over_budget:
            logger.warning("What may not be cut exceeds the budget for: %s", ", ".join(assembly.over_budget))
        limits = dict(self.policy.budget.limits) if self.policy.budget else {}
        report = Report(
            assembly.tokens, dict(assembly.components), limits, assembly.over_budget, notes, entries
        )
        return Draft(prepared.params, report, assembler, assembly, supplied, time)

    def _request(self, entries: Sequence[Entry], settled: Sequence[int]) -> Prepared:
        def with_thinking(blocks: Sequence[Block]) -> Prepared:
            signed = {block.id for block in blocks}
            return anthropic_request(
                entries, self.model, self.policy, signed=signed, verbatim=True, settled=settled
            )

        thinking = [entry.block for entry in entries if entry.block.kind == "thinking"]
        prepared = with_thinking(thinking)
        if not thinking or not traits(self.model).binds_thinking:
            return prepared
        intact = self._seals.intact(prepared.params)
        valid = [block for block in thinking if block.signature in intact]
        return prepared if len(valid) == len(thinking) else with_thinking(valid)

    def _seal(self, params: Json, output: Sequence[Block]) -> None:
        entries = [make_entry(block) for block in output]
        messages = Layout(entries, {block.id for block in output}, verbatim=True).messages
        self._seals.note(
            params, [part for it in messages if it["role"] == "assistant" for part in it["content"]]
        )

    def _summary(
        self, purpose: Purpose, window: Window, entries: Sequence[Entry], tokens: int
    ) -> Block | None:
        if not self._summariser or not tokens:
            return None
        if (key := summary_key(entries, tokens)) not in self._summaries:
            raise SummaryWanted(entries, tokens)
        return self._summaries[key]

    def _summarise(self, entries: Sequence[Entry], tokens: int) -> Routine[None]:
        """A refusal or an empty answer leaves a stand-in, of which the report has a note."""
        assert self._summariser
        client, model, prompt = self._summariser
        params, key, time = (
            summary_request(entries, tokens, model, prompt),
            summary_key(entries, tokens),
            now(),
        )
        reply = read_reply((yield from ask(client, params)))
        text = "" if reply.stop_reason == "refusal" else encodable(reply.text.strip())
        self._summaries[key] = (
            replace(fitted("summary", text, tokens, self.sizer), source=key) if text else None
        )
        if self.recording:
            with log_errors():
                self.recording.summary(params, reply, self._summaries[key], time, self.sizer)


def _cut_unseen(supplied: Sequence[Block], window: Sequence[Entry]) -> list[str]:
    sent = {entry.block.id: entry.tokens for entry in window}
    cut = sum(it.kind == "tool_result" and sent.get(it.id, 0) < it.tokens for it in supplied)
    return [f"New tool results that the policy cut before the model saw them: {cut}."] * bool(cut)


def _encodable(block: Block) -> Block:
    return replace(block, text=encodable(block.text))
