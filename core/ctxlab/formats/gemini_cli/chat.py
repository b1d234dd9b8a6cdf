"""One chat file as a thread."""

from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise, takewhile

from ctxlab.builder import Mark, ThreadBuilder, content
from ctxlab.formats.gemini_cli.entries import INTERFACE_ONLY, GeminiEntry, GeminiTokens, Patch, exchange
from ctxlab.formats.report import Place
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Usage
from ctxlab.wire.blocks import moment
from ctxlab.wire.openai.usage import inclusive_usage


class GeminiChat:
    """Builds one chat's thread. A message is logged again as it gains results, and its last form counts."""

    def __init__(self, entries: Iterable[tuple[Place, GeminiEntry]]) -> None:
        self.header, self.title = GeminiEntry(), ""
        self.builder = ThreadBuilder()
        self._latest: dict[str, GeminiEntry] = {}
        self._history: dict[str, GeminiEntry] = {}
        self._played: set[str] = set()
        self._marks: dict[str, Mark] = {}
        self._rewritten = False
        """Whether the builder lags behind `_history`. A rewrite can take several records."""
        self._last_input: datetime | None = None
        steps = [step for place, entry in entries if (step := self._step(entry, place)) is not None]
        self._billed = any(message.tokens for message in self._latest.values())
        calls = [call for message in self._latest.values() for call in message.tool_calls or ()]
        self.launches = {call.agent_id: call.id for call in calls if call.agent_id}
        """The id of the tool call that ran each sub-agent."""
        for step in steps:
            if isinstance(step, list):
                self._replace_history(step)
            elif step.patch:
                self._patch(step.patch)
            elif step.rewind_to:
                self._rewind(step.rewind_to)
            elif step.id not in self._played:
                self._play(self._latest[step.id])
        self._catch_up()
        self.builder.add(*exchange(self._last, None)[0])

    @property
    def _last(self) -> GeminiEntry | None:
        return next(reversed(self._history.values()), None)

    def _step(self, entry: GeminiEntry, place: Place) -> GeminiEntry | list[GeminiEntry] | None:
        self.title = (entry.set or entry).summary or self.title
        if entry.set and entry.set.messages is not None:
            listed = place.each(entry.set.messages, GeminiEntry, "messages")
            messages = [message for message in listed if message.is_message]
            for message in messages:
                self._latest.setdefault(message.id, message)
            return messages
        if entry.rewind_to or entry.patch:
            return entry
        if entry.is_message:
            entry.id = entry.id or f"#{len(self._latest)}"
            if entry.progress >= self._latest.get(entry.id, entry).progress:
                self._latest[entry.id] = entry
            return entry
        if entry.session_id:
            self.header = entry
        elif not entry.set and entry.type not in INTERFACE_ONLY:
            place.report.unknown(entry.type or "record without a type")
        return None

    def _play(self, message: GeminiEntry) -> None:
        results, said = exchange(self._last, message)
        is_call = message.type == "gemini" and bool(message.tokens or not self._billed)
        if is_call:
            self._catch_up()
        self._rewritten |= any(block.kind == "summary" for block in said)
        self._played.add(message.id)
        self._history[message.id] = message
        if not self._rewritten:
            self._marks[message.id] = self.builder.mark
            self.builder.add(*results)
            if is_call:
                self._call(message, said)
            else:
                self.builder.add(*said)
        times = (message.timestamp, *(call.timestamp for call in message.tool_calls or ()))
        self._last_input = max(filter(None, map(moment, times)), default=None)

    def _call(self, message: GeminiEntry, said: list[Block]) -> None:
        thoughts = "\n".join(f"{step.subject}\n{step.description}" for step in message.thoughts or ())
        tokens = message.tokens or GeminiTokens()
        usage = inclusive_usage(tokens.input or 0, tokens.cached or 0, output=tokens.output or 0)
        extra = Usage(input=tokens.tool or 0, output=tokens.thoughts or 0, reasoning=tokens.thoughts or 0)
        self.builder.turn(
            [Block("thinking", thoughts), *said] if thoughts else said,
            self._last_input or moment(message.timestamp),
            usage=usage if usage.prompt else None,
            extra_usage=None if extra == Usage() else extra,
            model=message.model or "",
            call_key=fingerprint("gemini", message.id, message.timestamp, usage),
        )
        self.builder.discard_output(keep=set(map(content, said)))

    def _replace_history(self, messages: list[GeminiEntry]) -> None:
        """Replaces the whole history, as Gemini CLI does after compression or masking."""
        known = takewhile(lambda message: message.id in self._played or not message.tokens, messages)
        self._history, self._rewritten = {message.id: message for message in known}, True
        self._played.update(self._history)
        for message in messages:
            if message.id not in self._played:
                self._play(self._latest[message.id])

    def _patch(self, patch: Patch) -> None:
        history, self._rewritten = self._history, True
        for update in (patch, *patch.updates):
            if update.id in history:
                history[update.id] = history[update.id].patched(update)
        for message_id in patch.remove_ids:
            history.pop(message_id, None)
        for message_id in filter(self._played.__contains__, patch.order_ids):
            history[message_id] = history.pop(message_id, self._latest[message_id])

    def _rewind(self, message_id: str) -> None:
        if message_id in self._history and message_id in self._marks and not self._rewritten:
            self.builder.mark = self._marks[message_id]
        elif message_id in self._history:
            self._rewritten = True
        while message_id in self._history:
            self._history.popitem()

    def _catch_up(self) -> None:
        if self._rewritten:
            pairs = pairwise([None, *self._history.values()])
            self.builder.restate([blocks for pair in pairs for blocks in exchange(*pair)])
            self._marks, self._rewritten = {}, False
