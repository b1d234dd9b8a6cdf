"""One Qwen Code agent's records as a thread."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder, add_side_calls
from ctxlab.formats.qwen.entries import QwenContent, QwenEntry, Response
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Kind, SideCall, Usage
from ctxlab.wire.blocks import text_blocks
from ctxlab.wire.gemini import content_blocks
from ctxlab.wire.harness import attributed

# User records of these subtypes were written by Qwen Code, not by a person.
INJECTED = ("notification", "cron", "goal_runtime", "background_task_completed")
SPOKEN = ("user", "injected", "summary")


class Telemetry:
    """Matches telemetry events to replies by their usage, which is all that the two share."""

    def __init__(self, entries: Sequence[QwenEntry]) -> None:
        waiting: dict[Usage | None, deque[QwenEntry]] = defaultdict(deque)
        for entry in entries:
            if response := entry.system_payload.ui_event:
                waiting[response.usage].append(entry)
        self.models: dict[str, str] = {}
        """By a reply's uuid. A sub-agent's transcript names no model."""
        for entry in entries:
            if (usage := entry.usage) and waiting[usage]:
                response = waiting[usage].popleft().system_payload.ui_event
                self.models[entry.uuid] = (response and response.model) or ""
        self.without_reply = {entry.uuid for usage, rest in waiting.items() if usage for entry in rest}
        """Uuids of the events that alone show a call: a compression, a title, a background agent's work."""


class QwenHistory:
    def __init__(self, entries: Iterable[QwenEntry], telemetry: Telemetry) -> None:
        self.builder = ThreadBuilder()
        self._telemetry = telemetry
        self._side_calls: dict[bool, list[SideCall]] = defaultdict(list)
        """By whether they were copied from the session that this one forked."""
        self._last_input: Any = None
        marks: dict[str | None, Mark] = {None: Mark()}
        for entry, last_uuid in _joined(entries):
            # After a rewind, the parent is not the record before.
            self.builder.mark = marks.get(entry.parent_uuid, self.builder.mark)
            self._take(entry)
            marks[entry.uuid] = marks[last_uuid] = self.builder.mark

    def _take(self, entry: QwenEntry) -> None:
        payload = entry.system_payload
        if entry.type == "assistant":
            self.builder.turn(
                content_blocks(entry.message.parts or [], "assistant"),
                self._last_input or entry.timestamp,
                usage=entry.usage,
                model=entry.model or self._telemetry.models.get(entry.uuid, ""),
                limit=entry.context_window_size or None,
                **_identity(entry),
            )
            self._last_input = None
        elif payload.ui_event and entry.uuid in self._telemetry.without_reply:
            self._bill(entry, payload.ui_event)
        elif payload.compressed_history is not None:
            self._compress(payload.compressed_history)
        elif entry.type != "system" and entry.subtype != "realtime_message":
            self.builder.add(*_blocks(entry.message, "injected" if entry.subtype in INJECTED else "user"))
            self._last_input = entry.timestamp
        self._attach_side_calls()

    def _bill(self, entry: QwenEntry, response: Response) -> None:
        usage, model = response.usage or Usage(), response.model or ""
        if response.summarises:
            summary = text_blocks("summary", response.response_text)
            facts = _identity(entry) | {"time": entry.timestamp, "usage": usage, "model": model}
            self.builder.summarise(self.builder.messages(), summary, **facts)
        else:
            self._side_calls[bool(entry.forked_from)].append(SideCall("other", model, usage))

    def _attach_side_calls(self) -> None:
        """Bills waiting side calls with the last turn, but never a fork's own with a copied turn."""
        if self._side_calls and self.builder.turns:
            add_side_calls(self.builder, self._side_calls.pop(self.builder.turns[-1].copied, ()))

    def _compress(self, history: Sequence[QwenContent]) -> None:
        """Replaces the history with the record's. It is a compaction only if it has a new summary."""
        kinds = {block.text: block.kind for block in self.builder.window() if block.kind in SPOKEN}
        messages = [
            [
                replace(block, kind=kinds.get(block.text, "summary")) if block.kind == "user" else block
                for block in _blocks(message, "user")
            ]
            for message in history
        ]
        summaries = {block.text for message in messages for block in message if block.kind == "summary"}
        self.builder.restate(messages, "compaction" if summaries - kinds.keys() else None)


def _identity(entry: QwenEntry) -> dict[str, Any]:
    return {"call_key": fingerprint("qwen", entry.uuid, entry.timestamp), "copied": bool(entry.forked_from)}


def _blocks(message: QwenContent, speaker: Kind) -> list[Block]:
    return attributed(
        content_blocks(message.parts or [], "assistant" if message.role == "model" else speaker)
    )


def _joined(entries: Iterable[QwenEntry]) -> list[tuple[QwenEntry, str]]:
    """Joins each reply into one record, with its last part's uuid. Sub-agents log each call apart."""
    joined: list[tuple[QwenEntry, str]] = []
    for entry in entries:
        if joined and _continues(*joined[-1], entry):
            first, _ = joined.pop()
            parts = [*(first.message.parts or ()), *(entry.message.parts or ())]
            joined.append((replace(first, message=QwenContent("model", parts)), entry.uuid))
        else:
            joined.append((entry, entry.uuid))
    return joined


def _continues(first: QwenEntry, last_uuid: str, entry: QwenEntry) -> bool:
    return first.type == entry.type == "assistant" and entry.parent_uuid == last_uuid and not entry.usage
