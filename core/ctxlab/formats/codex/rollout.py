"""A rollout's lines as steps: what entered the history, and which items one model call wrote."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from ctxlab.formats.codex.files import Meta
from ctxlab.formats.codex.items import Metadata, OutputCap, item_blocks
from ctxlab.formats.codex.lineage import OpeningBurst
from ctxlab.formats.codex.steps import (
    CallStep,
    CodexCompaction,
    CodexMessage,
    CodexStep,
    CodexTokens,
    Rollback,
)
from ctxlab.formats.report import Place
from ctxlab.model import Block, Count
from ctxlab.wire.blocks import moment, text_blocks
from ctxlab.wire.openai.content import is_output
from ctxlab.wire.openai.usage import tier_of

S = TypeVar("S", bound=CodexStep)
NOT_CONTEXT = (
    "world_state",
    "inter_agent_communication_metadata",
    "ghost_snapshot",
    "retained_context",
    "security_risk_score",
    "realtime_item",
)
SPAWNED = re.compile(r'\{"agent_id": ?"([^"]+)"')
TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


class CodexLine(Struct):
    type: str
    payload: Raw
    timestamp: Any = None
    ordinal: Count | None = None
    metadata: Metadata | None = None


class TokenInfo(Struct):
    total_token_usage: CodexTokens | None = None
    last_token_usage: CodexTokens | None = None
    model_context_window: Count | None = None


class UsageRecord(Struct):
    """One response's bill. A `token_count` event repeats it, unless the response was a remote compaction."""

    usage: CodexTokens
    response_id: str | None = None
    thread_id: str | None = None
    model: str | None = None
    service_tier: str | None = None


class CodexSettings(Struct):
    model: str | None = None
    service_tier: str | None = None
    truncation_policy: OutputCap | None = None
    effort: Any = None


class EventItem(Struct):
    type: Any = None
    id: Any = None
    kind: Any = None
    agent_thread_id: Any = None


class CodexEvent(Struct):
    type: str
    info: TokenInfo | None = None
    turn_id: str | None = None
    num_turns: Count = 0
    thread_name: str | None = None
    call_id: str | None = None
    new_thread_id: str | None = None
    model_context_window: Count | None = None
    thread_settings: CodexSettings | None = None
    item: EventItem | None = None


class Compacted(Struct):
    message: str | None = None
    replacement_history: list[dict[str, Any]] | None = None
    replacement_history_metadata: list[Metadata | None] | None = None
    compaction_response_id: str | None = None


class AgentMail(Struct):
    content: Any = None


class Rollout:
    """Parses one file into `steps`. A call stands where its first item does, wherever its usage is."""

    def __init__(self, lines: Iterable[tuple[Place, CodexLine]]) -> None:
        self.meta = Meta()
        self.thread_id = ""
        """From the header, or in a fragment from the usage records."""
        self.title = ""
        self.steps: list[CodexStep] = []
        self.launches: dict[str, str] = {}
        """The tool call that spawned each sub-agent."""
        self._line = CodexLine("", Raw())
        self._task_starts: list[tuple[str, int]] = []
        self._model, self._tier, self._cap = "", "", OutputCap()
        self._limit: int | None = None
        self._effort = ""
        self._has_turn_context = False
        self._total: CodexTokens | None = None
        self._open: CallStep | None = None
        self._recorded: CallStep | None = None
        self._last_input: Any = None
        self._images: dict[str, str] = {}
        self._in_task, self._task_id = False, ""
        self._burst, self._steps_in_burst = OpeningBurst(), 0
        for place, self._line in lines:
            self._burst.extend(self._line.timestamp)
            try:
                self._take(self._line, place)
            except msgspec.ValidationError as error:
                place.skip(error)
        self._mark_inherited()
        if self._in_task and self._open and self._open.tokens is None:
            self._open.is_cut = True  # its usage is still to come

    @property
    def is_fragment(self) -> bool:
        return not self.meta.id

    @property
    def first_ordinal(self) -> int:
        """Where the file takes up the history of the thread's earlier files."""
        return self.steps[0].ordinal if self.is_fragment and self.steps else self.meta.first_ordinal

    def _mark_inherited(self) -> None:
        """Marks what a fork took over. Ids are ordered by time, so its own tasks have later ids than it."""
        meta, copied = self.meta, 0
        if meta.forked_from_id and self._task_starts:
            copied = next((at for turn_id, at in self._task_starts if turn_id > meta.id), len(self.steps))
        elif self._line.ordinal is None and (self.is_fragment or self._burst.restamps(meta)):
            copied = self._steps_in_burst
        for at, step in enumerate(self.steps):
            step.inherited = at < copied or step.ordinal < meta.first_ordinal

    def _take(self, line: CodexLine, place: Place) -> None:
        match line.type:
            case "response_item":
                self._take_item(msgspec.json.decode(line.payload, type=dict[str, Any]), place)
            case "event_msg":
                self._take_event(msgspec.json.decode(line.payload, type=CodexEvent))
            case "token_usage_record":
                self._take_record(msgspec.json.decode(line.payload, type=UsageRecord))
            case "turn_context":
                context = msgspec.json.decode(line.payload, type=CodexSettings)
                self._model, self._cap = context.model or "", context.truncation_policy or OutputCap()
                self._tier, self._has_turn_context = tier_of(context.service_tier or self._tier), True
                self._effort = str(context.effort or "")
            case "compacted":
                self._take_compaction(msgspec.json.decode(line.payload, type=Compacted), place)
            case "inter_agent_communication":
                self._take_input(
                    text_blocks("injected", msgspec.json.decode(line.payload, type=AgentMail).content)
                )
            case "session_meta":
                if self.is_fragment and not self.steps:
                    meta = msgspec.json.decode(line.payload, type=Meta)
                    if meta.opens_at(line.ordinal):
                        self.meta, self.thread_id = meta, meta.id
            case other if other not in NOT_CONTEXT:
                place.report.unknown(other)

    def _take_item(self, item: dict[str, Any], place: Place) -> None:
        blocks = self._blocks(item, self._line.metadata, place)
        if item.get("role") == "user" or not is_output(blocks):
            self._take_input(blocks)
            return
        if self._open is None or (self._open.tokens is None and self.steps[-1] is not self._open):
            self._open = self._new_call()
        self._open.output += blocks
        self._open.items.append(item | {"result": None})  # a generated image, which is no part of the prompt

    def _take_input(self, blocks: list[Block]) -> None:
        if not blocks:
            return
        self._append(CodexMessage(blocks))
        self._last_input = self._line.timestamp
        if blocks[0].kind == "tool_result" and (spawned := SPAWNED.match(blocks[0].text)):
            self.launches.setdefault(spawned[1], blocks[0].call_id)
        elif self._open and self._open.tokens and any(block.kind == "user" for block in blocks):
            self._open = None

    def _blocks(self, item: dict[str, Any], metadata: Metadata | None, place: Place) -> list[Block]:
        if (blocks := item_blocks(item, metadata, self._cap)) is None and item.get("type") not in NOT_CONTEXT:
            place.report.unknown(item.get("type"))
        # Each compaction logs the images that it keeps again. One copy is held.
        return [
            replace(block, media=self._images.setdefault(block.media, block.media)) if block.media else block
            for block in blocks or ()
        ]

    def _take_event(self, event: CodexEvent) -> None:
        self._task_id = event.turn_id or self._task_id
        if event.type == "token_count" and event.info:
            self._take_count(event.info)
        elif event.type in ("task_started", "turn_started"):
            self._open, self._has_turn_context, self._in_task = None, False, True
            self._limit = event.model_context_window or self._limit
            if event.turn_id and TIME_ORDERED_ID.match(event.turn_id):
                self._task_starts.append((event.turn_id, len(self.steps)))
        elif event.type in ("task_complete", "turn_complete", "turn_aborted"):
            self._in_task = False
        elif event.type == "thread_rolled_back":
            self._open = None
            self._append(Rollback(event.num_turns))
        elif event.type == "thread_name_updated":
            self.title = event.thread_name or ""
        elif event.thread_settings:
            self._tier = tier_of(event.thread_settings.service_tier)
        elif event.new_thread_id and event.call_id:
            self.launches[event.new_thread_id] = event.call_id
        elif event.item and (event.item.type, event.item.kind) == ("SubAgentActivity", "started"):
            self.launches.setdefault(str(event.item.agent_thread_id), str(event.item.id))

    def _take_record(self, record: UsageRecord) -> None:
        if self.is_fragment:
            self.thread_id = record.thread_id or self.thread_id
        if record.usage == CodexTokens():
            return
        is_open = self._open is not None and self._open.tokens is None
        call = self._recorded = self._open if self._open and is_open else self._new_call()
        call.tokens, call.response_id, self._open = record.usage, record.response_id or "", None
        call.model, call.tier = record.model or call.model, tier_of(record.service_tier or call.tier)
        call.is_cut &= not call.response_id

    def _take_count(self, info: TokenInfo) -> None:
        total, last = info.total_token_usage or info.last_token_usage, info.last_token_usage
        # Where a file begins midway, its first count may repeat one from before.
        may_repeat = self._total is None and (self.is_fragment or bool(self.meta.history_base))
        repeated, self._total = total == self._total, total
        if repeated or not last or last == CodexTokens():
            return
        if self._recorded:
            call, self._recorded = self._recorded, None
        elif self._open and self._open.tokens is None:
            call, self._open = self._open, None
        elif may_repeat:
            return
        else:  # Early versions log a call's usage before its items.
            call = self._open = self._new_call()
        call.tokens, call.total = call.tokens or last, total
        call.limit = info.model_context_window or call.limit
        if self._line.ordinal is not None and not call.response_id:
            call.task_id = self._task_id
            call.is_cut |= self.is_fragment and not self._task_id  # its key would differ from the whole's
        if self._burst.goes_on:
            self._steps_in_burst = len(self.steps)

    def _take_compaction(self, compacted: Compacted, place: Place) -> None:
        summary, items = compacted.message or "", compacted.replacement_history
        metadata = dict(enumerate(compacted.replacement_history_metadata or ()))
        history = [self._blocks(item, metadata.get(at), place) for at, item in enumerate(items or ())]
        if self.steps and isinstance(last := self.steps[-1], CallStep):
            written = [block.text for block in last.output if block.kind == "assistant"]
            is_named = last.response_id == compacted.compaction_response_id
            is_quoted = bool(written) and summary.rstrip().endswith(written[-1].rstrip())
            is_remote = bool(last.response_id) and not last.output
            last.summarises = is_named or is_quoted or is_remote
            if is_remote:
                summaries = [block for blocks in history for block in blocks if block.kind == "summary"]
                last.output = summaries[-1:]
                # After a change of model the previous one compacts, though the record names the new one.
                last.model = last.model if self._has_turn_context else ""
        self._open = self._recorded = None
        self._last_input = self._line.timestamp
        self._append(CodexCompaction(summary, None if items is None else history))

    def _new_call(self) -> CallStep:
        is_cut = self.is_fragment and not self.steps and self._total is None
        self._recorded = None
        return self._append(
            CallStep(
                self._model, moment(self._last_input), self._tier, self._limit, self._effort, is_cut=is_cut
            )
        )

    def _append(self, step: S) -> S:
        step.ordinal = self._line.ordinal or 0
        self.steps.append(step)
        return step
