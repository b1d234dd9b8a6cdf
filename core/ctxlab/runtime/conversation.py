"""One thread under a policy: takes the whole history, gives the window to send, and commits on the reply.

Nothing changes until `commit`, so a call or a summary that fails can simply be tried again.
"""

import threading
from collections.abc import Collection, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from datetime import UTC, datetime
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.window import Entry
from ctxlab.builder import Mark, ThreadBuilder, restored_builder
from ctxlab.errors import CtxlabError
from ctxlab.model import Block, Component, Turn
from ctxlab.prices import Prices
from ctxlab.ranking.cache import require_models
from ctxlab.runtime.call import Call
from ctxlab.runtime.clients import sender_for
from ctxlab.runtime.log import log_errors, logger
from ctxlab.runtime.originals import save_originals
from ctxlab.runtime.recording import Recording, Supplied
from ctxlab.runtime.requests import write_window
from ctxlab.runtime.routines import Blocking, Routine
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import Summariser, SummaryCache, SummaryRequest
from ctxlab.runtime.threads import restate
from ctxlab.runtime.tracker import MatchNote
from ctxlab.runtime.windows import AssembledTurn, ThreadAssembler
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.signatures import ThinkingSignatures
from ctxlab.wire.types import Part, Protocol, Reply, Request, WrittenRequest


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RequestReport:
    """What the policy made of one request."""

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

    assembled: AssembledTurn
    supplied: Supplied
    mark: Mark
    time: datetime
    parts: dict[int, Part]
    """By block id, the provider's JSON that the block was read from."""
    written: WrittenRequest
    report: RequestReport


class SavedConversation(Struct, frozen=True):
    """What a conversation needs to assemble its turns again. Saved contexts hold one."""

    blocks: list[Block]
    turns: list[tuple[Turn, Supplied]]
    summaries: list[Block]
    summary_calls: dict[str, Turn]
    """By the summary's key."""


def window_limit(policy: Policy, model: str, limit: int | None) -> int | None:
    """Returns the model's window size. Raises `CtxlabError` if it is unknown and the policy needs it."""
    limit = limit or Prices().limits(model).window
    if not limit and policy.compaction and isinstance(policy.compaction.threshold, str):
        raise CtxlabError(
            f"The policy compacts at a share of {model}'s window, which is unknown. "
            "Give the threshold in tokens, or a Context its limit."
        )
    return limit


def _pair_results_again(history: ThreadBuilder) -> None:
    """Adds the results of a tool call that the agent rewrote again, as answers to the new call."""
    window = history.window()
    calls = {block.call_id for block in window if block.kind == "tool_call"}
    present = {None, *(block.id for block in window)}
    paired = [block for block in window if block.answers in present or block.call_id not in calls]
    if len(paired) < len(window):
        messages = history.messages()
        history.restate([paired])
        history.restate(messages)


class Conversation:
    """One thread's history and its windows under a policy. Several drafts may be open at once."""

    def __init__(
        self,
        policy: Policy,
        history: ThreadBuilder,
        scratch: MutableMapping[str, str],
        summariser: Summariser | None = None,
        recording: Recording | None = None,
        summaries: Iterable[Block] = (),
    ) -> None:
        require_models(policy)
        self.policy, self.recording = policy, recording
        self.sizer, self._signatures = Sizer(), ThinkingSignatures()
        self._history, self._summariser, self._summaries = history, summariser, SummaryCache(summaries)
        self._windows = ThreadAssembler(policy, history.blocks, self._summaries, self.sizer, scratch)
        self._supplied: dict[int, Supplied] = {}
        """By turn."""
        self._summary_calls: dict[str, Turn] = {}
        self._untouched = {0}
        """The turns in whose whole lineage the policy was never allowed to edit."""
        self._has_stopped = False
        self._lock = threading.Lock()

    @classmethod
    def resumed(
        cls,
        saved: SavedConversation,
        policy: Policy,
        scratch: MutableMapping[str, str],
        summariser: Summariser | None,
        recording: Recording | None,
        *,
        is_recorded: bool,
    ) -> Self:
        """Goes on from `saved`, calling no model. Unless it `is_recorded` already, it is written out."""
        history = restored_builder(saved.blocks, ((turn, {}) for turn, _ in saved.turns))
        conversation = cls(policy, history, scratch, summariser, None, saved.summaries)
        conversation._summary_calls = saved.summary_calls
        for turn, supplied in saved.turns:
            assembly = conversation.restore(turn, supplied, {}).assembly
            if policy.recall:
                save_originals(policy.recall, assembly.edits)
            if recording and is_recorded:
                recording.skip(turn, assembly)
            elif recording:
                with log_errors():
                    recording.turn(turn, assembly, history.blocks, supplied, MatchNote())
        if recording and not is_recorded:
            with log_errors():
                for summary in saved.summaries:
                    facts = saved.summary_calls[summary.source]
                    shown = Block("earlier", tokens=facts.usage.prompt if facts.usage else 0)
                    recording.summary(facts, shown, summary if summary.text else None)
        conversation.recording = recording
        return conversation

    def saved(self, blocks: int | None = None) -> SavedConversation:
        """Returns the committed turns. `blocks` is an earlier `next_id`, to leave out a draft's blocks."""
        with self._lock:
            turns = [(turn, self._supplied[turn.number]) for turn in self._history.turns]
            return SavedConversation(
                self._history.blocks[:blocks], turns, self._summaries.blocks, dict(self._summary_calls)
            )

    @property
    def turns(self) -> int:
        return len(self._history.turns)

    @property
    def next_id(self) -> int:
        """The id that the next new block gets."""
        return self._history.next_id

    def prepare(
        self,
        call: Call,
        parent: int,
        request: Request,
        origins: Iterable[Part | None],
        may_edit: bool = True,
        previous_head: Collection[int] | None = None,
        stops_editing: bool = False,
    ) -> Routine[Draft]:
        """Writes the window of a call that continues turn `parent` into `request`, waiting for any summary.

        `origins` has the JSON, if any, of each of the call's blocks. Without `may_edit`, only earlier edits
        apply. A call whose history the provider holds is never edited; see `restate` for `previous_head`.
        With `stops_editing` no edit applies, and once the draft is committed none ever will.
        """
        time, may_edit = call.time or now(), may_edit and not (call.continues or call.summarises)
        with self._lock:
            if stops_editing or self._has_stopped:
                may_edit, parent = False, parent if parent in self._untouched else 0
            corrections = self._supply(call, parent, previous_head)
            blocks, mark = self._history.window(), self._history.mark
        supplied = Supplied(corrections, mark.edits, may_edit, id_step=1, stops_editing=stops_editing)
        turn = supplied.turn(Turn(0, mark.parent, mark.added, model=call.model, time=time, limit=call.limit))

        def assemble() -> AssembledTurn:
            with self._lock:
                return self._windows.assemble(turn, may_edit)

        is_slow = self.policy.embedder or self.policy.reranker
        while True:
            assembled = (yield Blocking(assemble)) if is_slow else assemble()
            if not (assembled.missing and self._summariser):
                break
            # Ask for the first alone: the input of a later one may hold the first one's stand-in.
            yield from self._summarise(self._summariser, assembled.missing[0], call.model, request.protocol)
        if self.policy.recall:
            save_originals(self.policy.recall, assembled.assembly.edits)
        if call.continues:
            parts, written = {}, WrittenRequest(request.body, (), request.blocks, request)
        else:
            parts = {block.id: part for block, part in zip(blocks, origins, strict=True) if part}
            written = self.write(request, assembled, parts)
        return Draft(assembled, supplied, mark, time, parts, written, self._report(assembled, written))

    def write(
        self, request: Request, assembled: AssembledTurn, parts: dict[int, Part], more: Sequence[Entry] = ()
    ) -> WrittenRequest:
        """Returns the request with the assembled window, and any `more` entries, as its content."""
        entries, settled = [*assembled.entries, *more], assembled.assembler.window.settled
        policy = None if self._is_untouched(assembled) else self.policy
        return write_window(request, entries, parts, policy, settled=settled, signatures=self._signatures)

    def commit(self, draft: Draft, call: Call, reply: Reply, note: MatchNote) -> int:
        """Makes the draft a turn, and returns its number. `call` has the output, the bill and other facts."""
        history, asked = self._history, draft.assembled.turn
        billed = call.usage.prompt if call.usage else 0
        model = call.model or asked.model
        facts = replace_fields(call, model=model, time=draft.time, limit=asked.limit).facts
        with self._lock:
            draft = self._compacted_by_provider(draft, call) if call.compacted_to else draft
            assembled = draft.assembled
            learned = self._register(self.sizer.learn(assembled.entries, billed) if billed else [])
            history.mark = draft.mark
            history.turn(self.sizer.sized_reply(call.output, call.usage), **facts)
            self._signatures.note(draft.written, reply)
            turn, known = history.turns[-1], self._signatures.signed
            signed = {key: known[key] for block in reply.blocks if (key := block.signature) in known}
            supplied = replace(
                draft.supplied,
                learned=learned,
                scale=self.sizer.scale,
                signed=signed,
                rankings=assembled.rankings,
                asked_model="" if model == asked.model else asked.model,
            )
            self._keep(turn, assembled, supplied)
            if self.recording:
                with log_errors():
                    self.recording.turn(turn, assembled.assembly, history.blocks, supplied, note)
        return turn.number

    def restore(self, logged: Turn, supplied: Supplied, blocks: Mapping[int, Block]) -> AssembledTurn:
        """Assembles a recorded turn again, to go on from it. The history must hold it already."""
        turn = self._history.turns[logged.number - 1]
        assembled = self._windows.assemble(supplied.turn(logged), supplied.may_edit, supplied.rankings)
        self._keep(turn, assembled, supplied)
        self._signatures.signed |= supplied.signed
        self.sizer.scale = supplied.scale
        self.sizer.is_billed |= bool(turn.usage and turn.usage.prompt)
        if self.recording:
            self.recording.restore(turn, assembled.assembly, logged, blocks)
        return assembled

    def _compacted_by_provider(self, draft: Draft, call: Call) -> Draft:
        """Returns the draft with the window that the model answered from, which the bill is for."""
        history = self._history
        history.mark = draft.mark
        history.compact([self.sizer.sized(block) for block in call.compacted_to])
        history.add(*map(self.sizer.sized, call.earlier_passes))
        mark, supplied = history.mark, replace(draft.supplied, agent_edits=history.mark.edits)
        turn = supplied.turn(replace(draft.assembled.turn, added=mark.added))
        assembled = self._windows.assemble(turn, supplied.may_edit)
        return replace_fields(draft, assembled=assembled, supplied=supplied, mark=mark)

    def _keep(self, turn: Turn, assembled: AssembledTurn, supplied: Supplied) -> None:
        self._windows.commit(assembled, turn.number, turn.usage)
        self._supplied[turn.number] = supplied
        self._has_stopped |= supplied.stops_editing
        if self._is_untouched(assembled):
            self._untouched.add(turn.number)

    def _is_untouched(self, assembled: AssembledTurn) -> bool:
        return not assembled.step.may_edit and assembled.turn.parent in self._untouched

    def _supply(self, call: Call, parent: int, previous_head: Collection[int] | None) -> tuple[Block, ...]:
        """Sets the history to the call's, and sizes its new blocks. Returns the unlogged blocks to add."""
        history, sizer = self._history, self.sizer
        sizer.model, sizer.has_tools = call.model, any(block.kind == "tool_schema" for block in call.head)
        overhead = [Block("overhead", tokens=sizer.hidden)] if sizer.hidden else []
        unlogged = self._supplied[parent].learned if parent else self._register(overhead)
        first_new = history.next_id
        restate(history, call, parent, previous_head)
        _pair_results_again(history)
        cut = [block for edit in history.mark.edits if edit.cause == "truncation" for block in edit.removed]
        if cut and self._windows.summarises(parent, cut):
            return self._supply(call, 0, None)  # a summary must not bring back what the agent took out
        history.blocks[first_new:] = map(sizer.sized, history.blocks[first_new:])
        return unlogged

    def _register(self, blocks: Sequence[Block]) -> tuple[Block, ...]:
        """Gives ids to blocks that no request holds. They leave the history when its mark is next set."""
        first = self._history.next_id
        self._history.add(*blocks)
        return tuple(self._history.blocks[first:])

    def _summarise(
        self, summariser: Summariser, request: SummaryRequest, model: str, protocol: Protocol
    ) -> Routine[None]:
        """Asks for a summary, and caches it. After a refusal or an empty answer, a stand-in is used."""
        model = summariser.model or model
        sender, time = sender_for(summariser.client, protocol, model), now()
        reply = read_reply((yield from sender.ask(request.params(model, summariser.prompt, sender.api))))
        text = "" if reply.is_refusal else reply.text.strip()
        facts = Turn(1, model=model, time=time, call_key=reply.id, **reply.facts)
        with self._lock:
            if request.key not in self._summaries:  # or another draft was quicker, and may have been sent
                self._summaries.add(request.key, text)
                self._summary_calls[request.key] = facts
            if self.recording:
                with log_errors():
                    shown = self.sizer.sized(Block("user", request.question(summariser.prompt)))
                    self.recording.summary(facts, shown, self._summaries.get(request, self.sizer))

    def _report(self, assembled: AssembledTurn, written: WrittenRequest) -> RequestReport:
        assembly, entries = assembled.assembly, tuple(assembled.entries)
        if assembly.over_budget:
            logger.warning("What may not be cut exceeds the budget for: %s", ", ".join(assembly.over_budget))
        sent = {entry.block.id: entry.tokens for entry in entries}
        new = (self._history.blocks[block] for block in assembled.turn.added)
        cut = sum(block.kind == "tool_result" and sent.get(block.id, 0) < block.tokens for block in new)
        notes = written.notes
        if cut:
            notes += (f"New tool results that the policy cut before the model saw them: {cut}.",)
        limits = dict(self.policy.budget.limits) if self.policy.budget else {}
        return RequestReport(
            assembly.tokens, dict(assembly.components), limits, assembly.over_budget, notes, entries
        )
