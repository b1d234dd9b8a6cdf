"""Lays a window's entries out as messages that obey the API's rules, and counts each repair."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Entry
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.media import MOST_IMAGES, media_content
from ctxlab.wire.tools import call_input, valid_name
from ctxlab.wire.types import Json

Role = Literal["user", "assistant"]
OUTPUT_KINDS = ("assistant", "thinking", "tool_call")
REDACTED = "redacted_thinking"
VERBATIM = "provider blocks"
"""As a block's `source`: its text is a JSON list of content blocks that only the provider understands."""
OPENING = "[The conversation before this point is not shown.]"
CLOSING = "Continue."
NO_RESULT = "[No result was recorded.]"


def shown_text(entry: Entry) -> str:
    """An entry's text, with a line that says what it is where its role would not."""
    block, text = entry.block, text_of(entry)
    if block.kind == "summary" and entry.state != "stand-in":
        return f"[Summary of the conversation so far]\n{text or '(not available)'}"
    if block.kind == "chunk" and block.source and entry.state == "whole":
        return f"[Source: {block.source}]\n{text}"
    return text


class Layout:
    """`signed` has the ids of the thinking that may be sent. `verbatim` trusts provider blocks."""

    def __init__(self, entries: Sequence[Entry], signed: Collection[int], verbatim: bool) -> None:
        self.system: list[Json] = []
        self.messages: list[Json] = []
        self.part_of: dict[int, Json] = {}
        """By block id, the content block that holds it."""
        self.repairs: Counter[str] = Counter()
        self._signed, self._verbatim = signed, verbatim
        entries = [it for it in entries if it.block.kind != "tool_schema" and not _is_unlogged(it)]
        calls = {it.block.id for it in entries if it.block.kind == "tool_call"}
        self._answers: dict[int | None, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.block.answers in calls:
                self._answers[entry.block.answers].append(entry)
        self._surplus_images = set([it for it in entries if it.block.media][:-MOST_IMAGES])
        self._waiting: list[tuple[int, str]] = []
        self._call_ids: set[str] = set()
        for entry in entries:
            self._place(entry, is_answer=entry.block.answers in calls)
        self._end_reply()
        self._frame()

    def _place(self, entry: Entry, is_answer: bool) -> None:
        kind = entry.block.kind
        if is_answer:
            self._end_reply()  # which places it, straight after its call
        elif kind in OUTPUT_KINDS:
            self._append("assistant", entry, self._output(entry))
        elif kind == "system" and not self._has_replied():
            self.system += (parts := _text(shown_text(entry)))
            self.part_of.update((entry.block.id, part) for part in parts)
        elif parts := self._input(entry):
            self._end_reply()
            self._append("user", entry, parts)
            self.repairs["late system"] += kind == "system"
            self.repairs["orphan"] += kind == "tool_result"

    def _has_replied(self) -> bool:
        return any(message["role"] == "assistant" for message in self.messages[:2])

    def _append(self, role: Role, entry: Entry | None, parts: list[Json]) -> None:
        if not parts:
            return
        if not self.messages or self.messages[-1]["role"] != role:
            self.messages.append({"role": role, "content": []})
        self.messages[-1]["content"] += parts
        if entry:
            self.part_of[entry.block.id] = parts[-1]

    def _output(self, entry: Entry) -> list[Json]:
        block = entry.block
        if block.kind == "tool_call":
            return [self._call(entry)]
        if block.kind == "assistant":
            is_verbatim = self._verbatim and block.source == VERBATIM and entry.state == "whole"
            return list(arguments_of(block)) if is_verbatim else _text(block.text)
        if not block.signature or block.id not in self._signed or entry.state != "whole":
            self.repairs["thinking"] += 1
            return []
        if block.source == REDACTED:
            return [{"type": REDACTED, "data": block.signature}]
        return [{"type": "thinking", "thinking": block.text, "signature": block.signature}]

    def _call(self, entry: Entry) -> Json:
        block = entry.block
        call_id = re.sub(r"[^a-zA-Z0-9_-]", "_", block.call_id)[:64]
        while not call_id or call_id in self._call_ids:
            call_id = f"{call_id or 'call'}_{block.id}"
        self._call_ids.add(call_id)
        self._waiting.append((block.id, call_id))
        name = valid_name(block.tool)
        self.repairs["renamed"] += (call_id, name) != (block.call_id, block.tool)
        return {"type": "tool_use", "id": call_id, "name": name, "input": call_input(block)}

    def _input(self, entry: Entry) -> list[Json]:
        block = entry.block
        self.repairs["stand-in"] += entry.state == "stand-in"
        self.repairs["opaque summary"] += block.kind == "summary" and not text_of(entry)
        if block.kind == "image" and entry.state == "whole":
            if entry not in self._surplus_images and (content := media_content(block.media)):
                return [content]
            self.repairs["image"] += 1
        return _text(shown_text(entry))

    def _end_reply(self) -> None:
        """Answers the open calls. A reply may not end in thinking."""
        if self.messages and self.messages[-1]["role"] == "assistant":
            content = self.messages[-1]["content"]
            while content and content[-1]["type"] in ("thinking", REDACTED):
                content.pop()
                self.repairs["thinking"] += 1
            if not content:
                self.messages.pop()
        for call, call_id in self._waiting:
            self._append("user", None, [self._result(call_id, self._answers[call])])
        self._waiting.clear()

    def _result(self, call_id: str, answers: Sequence[Entry]) -> Json:
        result: Json = {"type": "tool_result", "tool_use_id": call_id}
        content = [part for answer in answers for part in self._input(answer)]
        is_error = any(answer.block.is_error for answer in answers)
        self.repairs["unanswered"] += not answers
        if not content and (is_error or not answers):  # an error must have content
            content = _text("[error]" if is_error else NO_RESULT)
        result.update({"content": content} if content else {}, **({"is_error": True} if is_error else {}))
        self.part_of.update((answer.block.id, result) for answer in answers)
        return result

    def _frame(self) -> None:
        if self.messages and self.messages[0]["role"] != "user":
            self.messages.insert(0, {"role": "user", "content": _text(OPENING)})
            self.repairs["opening"] += 1
        if not self.messages or self.messages[-1]["role"] != "user":
            self._append("user", None, _text(CLOSING))
            self.repairs["closing"] += 1


def _is_unlogged(entry: Entry) -> bool:
    return entry.block.kind in ("overhead", "earlier", "residual")


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []
