"""One OpenCode session's messages as a thread."""

import heapq
from collections.abc import Sequence
from typing import Any

from ctxlab.builder import Mark, ThreadBuilder
from ctxlab.formats.charges import Charge
from ctxlab.formats.opencode.messages import TEXT_FILES, OpenCodeMessage, OpenCodePart, OpenCodeTokens
from ctxlab.formats.opencode.snapshots import START, SnapshotEntry
from ctxlab.formats.report import Report
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Kind
from ctxlab.wire.blocks import as_text, image, moment, text_blocks, tool_call, tool_result

NOT_CONTEXT = ("step-start", "step-finish", "patch", "snapshot", "agent", "subtask", "retry", "compaction")
# What OpenCode sends in place of a pruned or an unfinished tool output.
PRUNED = "[Old tool result content cleared]"
INTERRUPTED = "[Tool execution was interrupted]"


class OpenCodeHistory:
    def __init__(
        self, entries: Sequence[SnapshotEntry], instructions: list[Block], created: float, report: Report
    ) -> None:
        self.builder = ThreadBuilder()
        self.launches: dict[str, str] = {}
        """The id of the tool call that began each child session."""
        self.charges: list[Charge] = []
        self._instructions, self._created, self._report = instructions, created, report
        self._prunings: list[tuple[float, str]] = []
        self._pruned: set[str] = set()
        self._first_block: dict[str | None, int] = {}
        self._tail_start: str | None = None
        self._has_usage = any(_prompt(part) for entry in entries for part in entry.message.parts)
        self.builder.add(*instructions)
        ids = [START, *(entry.message.info.id for entry in entries)]
        reverts = {
            key: entry.follows
            for previous, key, entry in zip(ids, ids[1:], entries, strict=False)
            if entry.follows is not None and entry.follows != previous
        }
        marks = dict.fromkeys(reverts.values(), self.builder.mark)
        for key, entry in zip(ids[1:], entries, strict=True):
            if key in reverts:
                self._rewind(marks[reverts[key]])
            self._take(entry.message)
            if key in marks:
                marks[key] = self.builder.mark

    def _rewind(self, mark: Mark) -> None:
        """Returns to an earlier point. Pruned output stays pruned."""
        self.builder.mark = mark
        if self._pruned:
            self.builder.clear(self._pruned, PRUNED)

    def _take(self, message: OpenCodeMessage) -> None:
        info, parts = message.info, message.parts
        self._first_block[info.id] = self.builder.next_id
        if info.role == "assistant":
            self._reply(message)
        elif info.role == "user":
            self._tail_start = next((part.tail_start_id for part in parts if part.type == "compaction"), None)
            self.builder.add(*message.context, *self._blocks(parts, "user"))
        else:
            self._report.unknown(info.role)

    def _reply(self, message: OpenCodeMessage) -> None:
        """Adds a reply's calls. A failed one leaves the context, unless it was interrupted after speaking."""
        info = message.info
        said = any(part.type in ("text", "tool") for part in message.parts)
        kept = not info.error or (info.error.get("name") == "MessageAbortedError" and said)
        start = info.time.created
        for number, step in enumerate(_steps(message.parts)):
            self._prune(until=start)
            output = self._blocks(step, "assistant")
            finished = step[-1].type == "step-finish"
            billed = finished and bool(_prompt(step[-1]) or not self._has_usage)
            facts = self._call(message, step[-1], start) if billed else {}
            # A fork copies messages under new ids, but keeps their times.
            facts["call_key"] = fingerprint("opencode", start, number, step[-1].tokens, output)
            if info.summary is True:
                if billed:
                    self.builder.summarise(self.builder.messages(), output, **facts)
                if not info.error and (finished or message.is_flat):
                    self._compact(output, message.context)
                continue
            if billed:
                self.builder.turn(output, **facts)
            elif kept:
                self.builder.add(*output)
            if kept:
                tools = (part for part in step if part.type == "tool")
                self.builder.add(*(block for part in tools for block in self._result(part)))
            elif billed:
                self.builder.discard_output()
            start = max(start, *(part.state.time.end for part in step))

    def _call(self, message: OpenCodeMessage, finish: OpenCodePart, start: float) -> dict[str, Any]:
        """Notes a call's charge, and returns its turn's fields."""
        usage, extra = (finish.tokens or OpenCodeTokens()).normalised()
        self.charges.append(Charge(message.info.model, usage + extra, finish.cost or 0))
        return {
            "usage": usage if usage.prompt else None,
            "extra_usage": extra if extra.output else None,
            "model": message.info.model,
            "time": moment(start),
            "copied": 0 < start < self._created,
        }

    def _compact(self, output: list[Block], recent: list[Block]) -> None:
        end = self.builder.next_id
        tail = range(self._first_block.get(self._tail_start, end), end)
        # A placeholder is as old as the result that it stands for.
        kept = [block for block in self.builder.window() if _origin(block) in tail]
        summary = "\n".join(block.text for block in output if block.kind == "assistant")
        self.builder.restate([self._instructions, [Block("summary", summary), *recent], kept], "compaction")
        self._tail_start = None

    def _prune(self, until: float) -> None:
        due = set()
        while self._prunings and self._prunings[0][0] <= until:
            due.add(heapq.heappop(self._prunings)[1])
        if due:
            self._pruned |= due
            self.builder.clear(due, PRUNED)

    def _result(self, part: OpenCodePart) -> list[Block]:
        state, metadata = part.state, part.state.metadata or {}
        if state.time.compacted and part.call_id:
            heapq.heappush(self._prunings, (state.time.compacted, part.call_id))
        if child := metadata.get("sessionId") or metadata.get("sessionID"):
            self.launches.setdefault(as_text(child), part.call_id)
        partial_output = metadata.get("output") if metadata.get("interrupted") else None
        text = state.output if state.status == "completed" else partial_output or state.error or INTERRUPTED
        content = text_blocks("tool_result", text) + [image(file.url) for file in state.attachments or ()]
        return tool_result(content, part.call_id, state.status != "completed" or bool(metadata.get("exit")))

    def _blocks(self, parts: list[OpenCodePart], speaker: Kind) -> list[Block]:
        return [block for part in parts for block in self._part_blocks(part, speaker)]

    def _part_blocks(self, part: OpenCodePart, speaker: Kind) -> list[Block]:
        match part.type:
            case "text":
                kind: Kind = "injected" if part.synthetic and speaker == "user" else speaker
                return [] if part.ignored else text_blocks(kind, part.text)
            case "reasoning":
                return [Block("thinking", part.text, signature=_signature(part.metadata))]
            case "tool":
                return [tool_call(part.tool, part.state.input, part.call_id)]
            case "file":  # Text files and folders are sent as the synthetic text beside them.
                return [] if part.mime in TEXT_FILES else [image(part.url)]
            case other if other not in NOT_CONTEXT:
                self._report.unknown(other)
        return []


def _steps(parts: list[OpenCodePart]) -> list[list[OpenCodePart]]:
    """Returns a message's parts by model call. Only a call that was cut short lacks its `step-finish`."""
    steps: list[list[OpenCodePart]] = [[]]
    for part in parts:
        steps[-1].append(part)
        if part.type == "step-finish":
            steps.append([])
    return [step for step in steps if any(part.type not in ("patch", "snapshot") for part in step)]


def _prompt(part: OpenCodePart) -> int:
    return part.tokens.prompt if part.tokens else 0


def _origin(block: Block) -> int:
    return block.id if block.replaces is None else block.replaces


def _signature(metadata: Any) -> str:
    """Returns a reasoning part's signature. Version 1 files it under the provider's name."""
    match metadata:
        case {"openai": inner} | {"anthropic": inner}:
            return _signature(inner)
        case {"reasoningEncryptedContent": str(opaque)} | {"signature": str(opaque)}:
            return opaque
    return ""
