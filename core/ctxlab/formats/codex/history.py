"""Replays a thread's rollouts as Codex applies them to its history."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder
from ctxlab.formats.codex.items import BASE_INSTRUCTIONS, BYTES_PER_TOKEN
from ctxlab.formats.codex.rollout import Rollout
from ctxlab.formats.codex.steps import (
    CallStep,
    CodexCompaction,
    CodexMessage,
    CodexStep,
    CodexTokens,
    Rollback,
)
from ctxlab.model import Block, Thread, Usage
from ctxlab.wire.blocks import as_text, text_blocks
from ctxlab.wire.openai.content import located_tools, server_tool_uses
from ctxlab.wire.parsing import as_list

KEPT_USER_BYTES = 20_000 * BYTES_PER_TOKEN
LOCAL_CALLS = ("function_call", "custom_tool_call", "local_shell_call")


class CodexHistory:
    """One thread. A revert starts a new file, which continues a beginning of the files before it."""

    def __init__(self, rollouts: Sequence[Rollout]) -> None:
        """`rollouts` are in the order in which they were begun."""
        self.meta = rollouts[0].meta
        self._builder = ThreadBuilder()
        self._is_fragment = rollouts[0].is_fragment
        steps = [step for rollout in rollouts for step in rollout.steps]
        calls = [step for step in steps if isinstance(step, CallStep)]
        # Only the first versions log no usage. Elsewhere a call without it was interrupted, or is cut off.
        self._logs_usage = self._is_fragment or any(call.tokens for call in calls)
        has_base = any(step.ordinal < self.meta.first_ordinal for step in rollouts[0].steps)
        self._starts_midway = self._is_fragment or (self.meta.history_base is not None and not has_base)
        self._own_calls: list[CallStep] = []
        self._after_call: dict[str, Mark] = {}
        self._user_turns: list[Mark] = []
        self._head: list[Block] = []
        self._model = ""
        lineage: list[CodexStep] = []
        for rollout in rollouts:
            kept = [step for step in lineage if step.ordinal < rollout.first_ordinal]
            own = [step for step in rollout.steps if step.ordinal >= rollout.first_ordinal]
            lineage = kept + own if kept else rollout.steps
            self._replay(list(_with_aborted_results(lineage)))

    def threads(self, thread_id: str) -> list[Thread]:
        """Returns the thread, then its summarisers."""
        thread, *summarisers = self._builder.threads(thread_id, starts_midway=self._starts_midway)
        # A compaction that no call follows has no key, so the whole log could not claim it from a fragment.
        return [replace(thread, late_compactions=0) if self._is_fragment else thread, *summarisers]

    @property
    def stated(self) -> Usage | None:
        """Codex's own total, which leaves out remote compactions and reverted calls."""
        counted = [(call.tokens, call.total) for call in self._own_calls if call.tokens and call.total]
        if self._is_fragment or not counted:
            return None
        # The count starts again where an older version resumes, and a fork goes on from its parent's.
        ends = [total for (_, total), (own, after) in pairwise(counted) if own == after] + [counted[-1][1]]
        first, after_first = counted[0]
        start = after_first if self.meta.forked_from_id else first
        columns = zip(*map(msgspec.structs.astuple, (start, first, *ends)), strict=True)
        return CodexTokens(*(max(0, sum(added) - before) for before, *added in columns)).normalised()

    def _replay(self, steps: Sequence[CodexStep]) -> None:
        """Applies the steps, from after the last call that an earlier file has made a turn of."""
        start = 0
        for at, step in enumerate(steps if self._after_call else (), 1):
            if isinstance(step, CallStep) and (mark := self._mark_after(step)):
                start, self._builder.mark, self._model = at, mark, step.model
        if not start:
            opening = takewhile(lambda step: isinstance(step, CodexMessage), steps)
            self._head = self._head_of([step.blocks for step in opening if isinstance(step, CodexMessage)])
            self._builder.mark = Mark()
            self._builder.add(*self._head)
        for step in steps[start:]:
            match step:
                case CallStep():
                    self._call(step)
                case CodexCompaction():
                    self._compact(step)
                case Rollback():
                    self._roll_back(step.user_turns)
                case CodexMessage():
                    self._add(step.blocks)

    def _mark_after(self, call: CallStep) -> Mark | None:
        """Returns the point after a call that was seen before, by its present or its legacy key."""
        return self._after_call.get(call.key) or self._after_call.get(call.legacy_key)

    def _head_of(self, history: Sequence[Sequence[Block]]) -> list[Block]:
        """Returns the header's tools and system prompt, unless the history has them, as for newer models."""
        blocks = [block for message in history for block in message]
        tools, system = self.meta.dynamic_tools or [], self.meta.system_prompt
        head: list[Block] = []
        if not any(block.kind == "tool_schema" for block in blocks):
            head += [block for _, declared in located_tools(as_list(tools), ()) for block in declared]
        if not any(
            block.source == BASE_INSTRUCTIONS or (block.kind, block.text) == ("system", system)
            for block in blocks
        ):
            head += text_blocks("system", system)
        return head

    def _add(self, blocks: Sequence[Block]) -> None:
        if any(block.kind == "user" for block in blocks):
            self._user_turns.append(self._builder.mark)
        self._builder.add(*blocks)

    def _call(self, call: CallStep) -> None:
        key, self._model = call.key, call.model or self._model
        facts: dict[str, Any] = {
            "time": call.time,
            "usage": call.usage,
            "model": self._model,
            "limit": call.limit,
            "tier": call.tier,
            "server_tools": tuple(sorted(server_tool_uses(call.items).items())),
            "call_key": key,
            "reply_id": call.response_id,
            "settings": {"effort": call.effort} if call.effort else {},
        }
        if call.inherited or call.is_cut or (self._logs_usage and not call.tokens):
            self._builder.add(*call.output)
            return
        if call.summarises:
            self._builder.summarise(self._builder.messages(), call.output, **facts)
        else:
            self._builder.turn(call.output, **facts)
        self._own_calls.append(call)
        if key:
            self._after_call[key] = self._builder.mark

    def _compact(self, compaction: CodexCompaction) -> None:
        history = self._locally_kept() if compaction.history is None else compaction.history
        history = [
            [
                replace(block, kind="summary") if block.text == compaction.summary != "" else block
                for block in item
            ]
            for item in history
        ]
        if not any(block.kind == "summary" for item in history for block in item):
            history.append([Block("summary", compaction.summary)])
        self._head = self._head_of(history)
        if compaction.inherited:  # the parent's compaction, which is counted there
            self._builder.mark = Mark()
            for message in (self._head, *history):
                self._builder.add(*message)
        else:
            self._builder.restate([self._head, *history], "compaction")

    def _locally_kept(self) -> list[list[Block]]:
        """Returns what survives a compaction in old logs: the opening and the latest user messages."""
        window = self._builder.window()[len(self._head) :]
        opening = next((at for at, block in enumerate(window) if block.kind == "user"), 0)
        room, kept = KEPT_USER_BYTES, []
        for block in reversed(window):
            if block.kind == "user" and (room := room - len(block.text.encode())) >= 0:
                kept.append(block)
        return [[block] for block in (*window[:opening], *reversed(kept))]

    def _roll_back(self, user_turns: int) -> None:
        if user_turns and (undone := self._user_turns[-user_turns:]):
            self._builder.mark = undone[0]
            del self._user_turns[-user_turns:]


def _with_aborted_results(steps: Sequence[CodexStep]) -> Iterator[CodexStep]:
    """Adds the "aborted" result that Codex sends, but does not log, for a call without output."""
    answered = {block.call_id for step in steps if isinstance(step, CodexMessage) for block in step.blocks}
    last_call = next((step for step in reversed(steps) if isinstance(step, CallStep)), None)
    for step in steps:
        yield step
        if isinstance(step, CallStep) and step is not last_call:
            call_ids = [
                as_text(item.get("call_id")) for item in step.items if item.get("type") in LOCAL_CALLS
            ]
            for call_id in (call_id for call_id in call_ids if call_id not in answered):
                yield CodexMessage([Block("tool_result", "aborted", call_id=call_id, is_error=True)])
