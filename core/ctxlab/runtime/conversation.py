"""One thread under a policy: takes the whole history, gives the window to send, and commits on the reply.

Nothing changes until `commit`, so a call or a summary that fails can simply be tried again.
"""

import threading
from collections.abc import Collection, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from datetime import UTC, datetime

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.window import Entry
from ctxlab.builder import Mark, ThreadBuilder
from ctxlab.errors import CtxlabError
from ctxlab.model import Block, Component, Turn
from ctxlab.prices import Prices
from ctxlab.runtime.call import Call
from ctxlab.runtime.clients import Routine, ask
from ctxlab.runtime.log import log_errors, logger
from ctxlab.runtime.recording import Recording
from ctxlab.runtime.requests import write_window
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import Summariser, SummaryCache, SummaryRequest
from ctxlab.runtime.threads import restate
from ctxlab.runtime.tracker import SummaryNote
from ctxlab.runtime.windows import Assembled, Windows
from ctxlab.text import encodable
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.signatures import ThinkingSignatures
from ctxlab.wire.types import Part, Reply, Request, Written


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Report:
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

    assembled: Assembled
    mark: Mark
    time: datetime
    parts: dict[int, Part]
    """By block id, the provider's JSON that the block was read from."""
    written: Written
    report: Report


def window_limit(policy: Policy, model: str, limit: int | None) -> int | None:
    """The model's window size, which a policy that compacts at a share of it cannot do without."""
    limit = limit or Prices().window(model)
    if not limit and policy.compaction and isinstance(policy.compaction.threshold, str):
        raise CtxlabError(
            f"The policy compacts at a share of {model}'s window, which is unknown. Give limit."
        )
    return limit


def _pair_results_again(history: ThreadBuilder) -> None:
    """If the agent rewrote a tool call, its results enter again, as answers to the new one."""
    window = history.window()
    calls = {block.call_id for block in window if block.kind == "tool_call"}
    present = {None, *(block.id for block in window)}
    paired = [block for block in window if block.answers in present or block.call_id not in calls]
    if len(paired) < len(window):
        messages = history.messages()
        history.restate([paired])
        history.restate(messages)


class Conversation:
    """Several drafts may be open at once, from any thread. Each that is committed becomes a turn."""

    def __init__(
        self,
        policy: Policy,
        history: ThreadBuilder,
        scratch: MutableMapping[str, str],
        summariser: Summariser | None = None,
        recording: Recording | None = None,
    ) -> None:
        self.policy, self.recording = policy, recording
        self.sizer, self._signatures = Sizer(), ThinkingSignatures()
        self._history, self._summariser, self._summaries = history, summariser, SummaryCache()
        self._windows = Windows(policy, history.blocks, self._summaries, self.sizer, scratch)
        self._corrections: dict[int, tuple[int, ...]] = {}
        """By turn: the unlogged blocks for what its bill showed beyond the estimate."""
        self._lock = threading.Lock()

    def prepare(
        self,
        call: Call,
        parent: int,
        request: Request,
        origins: Iterable[Part | None],
        may_edit: bool = True,
        previous_head: Collection[int] | None = None,
    ) -> Routine[Draft]:
        """Writes the window of a call that continues turn `parent` into `request`, waiting for any summary.

        `origins` has the JSON, if any, of each of the call's blocks. Without `may_edit`, only earlier edits
        apply. A call whose history the provider holds is never edited; see `restate` for `previous_head`.
        """
        time = now()
        with self._lock:
            turn = self._supply(call, parent, previous_head)
            turn = replace(turn, model=call.model, time=time, limit=call.limit)
            blocks, mark = self._history.window(), self._history.mark
        while True:
            with self._lock:
                assembled = self._windows.assemble(turn, may_edit and not (call.continues or call.summarises))
            if not (assembled.missing and self._summariser):
                break
            # Only the first is exact, as a later one may hold its stand-in.
            yield from self._summarise(self._summariser, assembled.missing[0], call.model)
        if call.continues:
            parts, written = {}, Written(request.body, (), request.blocks, request)
        else:
            parts = {block.id: part for block, part in zip(blocks, origins, strict=True) if part}
            written = self.write(request, assembled, parts)
        return Draft(assembled, mark, time, parts, written, self._report(assembled, written))

    def write(
        self, request: Request, assembled: Assembled, parts: dict[int, Part], more: Sequence[Entry] = ()
    ) -> Written:
        """Returns the request with the assembled window, and any `more` entries, as its content."""
        entries, settled = [*assembled.entries, *more], assembled.assembler.window.settled
        return write_window(
            request, entries, parts, self.policy, settled=settled, signatures=self._signatures
        )

    def commit(self, draft: Draft, call: Call, reply: Reply, note: SummaryNote | None = None) -> int:
        """Makes the draft a turn, and returns its number. `call` has the output, the bill and other facts.

        A summary that the provider wrote enters with the next request, which shows what it replaced.
        """
        history, supplied = self._history, draft.assembled.turn
        billed = call.usage.prompt if call.usage else 0
        facts = replace_fields(call, model=supplied.model, time=draft.time, limit=supplied.limit).facts
        with self._lock:
            corrections = self._register(self.sizer.learn(draft.report.window, billed) if billed else [])
            history.mark = draft.mark
            history.turn(self.sizer.sized_reply([*call.earlier_passes, *call.output], call.usage), **facts)
            turn = history.turns[-1]
            self._corrections[turn.number] = corrections
            self._windows.commit(draft.assembled, turn.number, turn.usage)
            self._signatures.note(draft.written, reply)
            if self.recording:
                with log_errors():
                    self.recording.turn(turn, draft.assembled, history.blocks, note)
        return turn.number

    def _supply(self, call: Call, parent: int, previous_head: Collection[int] | None) -> Turn:
        """Gives the history's new blocks their ids and sizes. Returns its changes since the parent turn."""
        history = self._history
        self.sizer.model = call.model
        self.sizer.has_tools = any(block.kind == "tool_schema" for block in call.head)
        if parent:
            unlogged = self._corrections[parent]
        else:
            unlogged = self._register(
                [Block("overhead", tokens=self.sizer.hidden)] if self.sizer.hidden else []
            )
        first_new = history.next_id
        restate(history, call, parent, previous_head)
        _pair_results_again(history)
        cut = [block for edit in history.mark.edits if edit.cause == "truncation" for block in edit.removed]
        if cut and self._windows.summarises(parent, cut):
            return self._supply(call, 0, None)  # a summary must not bring back what the agent took out
        history.blocks[first_new:] = map(self.sizer.sized, history.blocks[first_new:])
        return Turn(0, parent, unlogged + history.mark.added, history.mark.edits)

    def _register(self, blocks: Sequence[Block]) -> tuple[int, ...]:
        """Gives ids to blocks that no request holds. They leave the history when its mark is next set."""
        first = self._history.next_id
        self._history.add(*blocks)
        return tuple(range(first, self._history.next_id))

    def _summarise(self, summariser: Summariser, request: SummaryRequest, model: str) -> Routine[None]:
        """A refusal or an empty answer leaves a stand-in, of which the report has a note."""
        params, time = request.params(summariser.model or model, summariser.prompt), now()
        reply = read_reply((yield from ask(summariser.client, params)))
        with self._lock:
            if request.key not in self._summaries:  # or another draft was quicker, and may have been sent
                self._summaries.add(
                    request.key, "" if reply.stop_reason == "refusal" else encodable(reply.text.strip())
                )
            if self.recording:
                with log_errors():
                    shown = self.sizer.sized(Block("user", params["messages"][0]["content"]))
                    facts = Turn(1, usage=reply.usage, model=params["model"], time=time, call_key=reply.id)
                    self.recording.summary(facts, shown, self._summaries.get(request, self.sizer))

    def _report(self, assembled: Assembled, written: Written) -> Report:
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
        return Report(
            assembly.tokens, dict(assembly.components), limits, assembly.over_budget, notes, entries
        )
