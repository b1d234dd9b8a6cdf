"""Turns a window into the blocks that a valid request can hold, in order, and counts each repair.

What the caller's own request got wrong is left alone. Only the damage that edits do is repaired.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ctxlab.model import Block
from ctxlab.providers import traits
from ctxlab.wire.blocks import as_text
from ctxlab.wire.media import MAX_IMAGES, media_of, media_type
from ctxlab.wire.parsing import field
from ctxlab.wire.signatures import ThinkingSignatures
from ctxlab.wire.tools import valid_name
from ctxlab.wire.types import OUTPUT_KINDS, Part, Request

OPENING = "[The conversation before this point is not shown.]"
CLOSING = "Continue."
NO_RESULT = "[No result was recorded.]"
FIRST_REPAIR_ID = -(10**9)
"""Blocks that a repair adds have ids below this, clear of the assembler's."""
REPAIRS = {
    "kept": "Blocks that were sent unchanged, as the provider needs them whole: {}.",
    "thinking": "Thinking blocks left out, as this model would not accept them here: {}.",
    "image": "Images replaced by a line of text, as they are missing, unreadable or too many: {}.",
    "unpaired": "Tool calls and results left out, as their other half was removed: {}.",
    "unanswered": "Tool calls without a result, which were given a placeholder: {}.",
    "orphan": "Tool results without their call, which were sent as text: {}.",
    "renamed": "Tool calls whose id or name was changed to be valid and unique: {}.",
    "id": "Items sent without their ids, as the reasoning that they belong to was removed: {}.",
    "late system": "System messages from the middle of the conversation, which were sent as user text: {}.",
    "opening": "The window opens with the model's words, so a short user message was put first.",
    "closing": "The window does not end with a user message, so one that says to continue was added.",
}


class Layout:
    """The `head` and `history` to send. `parts` has, by block id, the JSON of each block that is not new."""

    def __init__(
        self,
        request: Request,
        window: Sequence[Block],
        parts: Mapping[int, Part],
        signatures: ThinkingSignatures,
    ) -> None:
        self.request = request
        self.repairs: Counter[str] = Counter()
        self.parts = {key: part for key, part in parts.items() if part.message.protocol is request.protocol}
        self.sources = list(
            dict.fromkeys([*request.messages, *(part.message for part in self.parts.values())])
        )
        self.order = {
            part: at for at, part in enumerate(part for part in request.parts if part.path is not None)
        }
        """The request's own parts that an edit can reach."""
        self._last_id = FIRST_REPAIR_ID
        blocks = [sendable for block in window if (sendable := self._sendable(block, parts.get(block.id)))]
        blocks = self._with_valid_media(self._with_required(self._paired(blocks)))
        self.head: list[Block] = []
        history: list[Block] = []
        has_replied = False
        for block in blocks:
            part = self.parts.get(block.id)
            is_head = block.kind == "tool_schema" or (block.kind == "system" and not has_replied)
            (self.head if (part.message is request.head if part else is_head) else history).append(block)
            has_replied |= block.kind in OUTPUT_KINDS
        self.head.sort(key=lambda block: (block.kind != "tool_schema", block.id not in self.parts))
        self.history = self._with_user_at_ends(self._without_trailing_thinking(list(self._ordered(history))))
        if traits(request.model).binds_thinking and any(block.signature for block in history):
            valid = signatures.valid(self.blocks, [part.block for part in self.order]) | {""}
            self.drop_thinking(lambda block: block.signature not in valid)

    @property
    def blocks(self) -> list[Block]:
        return self.head + self.history

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(text.format(self.repairs[name]) for name, text in REPAIRS.items() if self.repairs[name])

    def drop_thinking(self, is_invalid: Callable[[Block], bool]) -> int:
        """Takes the invalid thinking out of the history, and returns how many blocks that was."""
        kept = [block for block in self.history if block.kind != "thinking" or not is_invalid(block)]
        dropped, self.history = len(self.history) - len(kept), kept
        self.repairs["thinking"] += dropped
        return dropped

    def is_reply(self, block: Block) -> bool:
        part = self.parts.get(block.id)
        return part.message.is_reply if part else block.kind in OUTPUT_KINDS

    def _place(self, block: Block) -> float:
        """Returns the block's index in the caller's request. Any other gets NaN, which compares false."""
        part = self.parts.get(block.id)
        return self.order.get(part, math.nan) if part else math.nan

    def _sendable(self, block: Block, part: Part | None) -> Block | None:
        """Returns the block as it can be sent, or None if it cannot be."""
        if part and part.path is None:
            return None
        is_native = part is not None and block.id in self.parts
        if block.kind == "thinking":
            if part and is_native and block.text == part.block.text:
                return block
            if part or not (block.signature and self.request.protocol.writes_thinking):
                self.repairs["thinking"] += 1
                return None
        elif part and is_native:
            if block.text != part.block.text and (part.is_opaque or part.message.is_paused):
                self.repairs["kept"] += 1
                return replace(block, text=part.block.text)
            if part in self.order and block.text == part.block.text:
                return block
        elif part and part.is_opaque and part.message.is_reply and not part.awaits_client:
            return None  # another provider's own tools
        is_signed = block.signature and (is_native or block.kind == "thinking")
        has_content = block.text.strip() or (block.media and block.kind == "image") or is_signed
        if block.answers is not None and block.kind in ("system", "tool_schema", *OUTPUT_KINDS):
            block = replace(block, answers=None)
        is_needed = block.answers is not None or block.kind in ("tool_call", "tool_schema")
        return block if has_content or is_needed else None

    def _paired(self, blocks: list[Block]) -> list[Block]:
        """Drops each of the caller's tool calls and results whose other half was removed."""
        original = [block for source in self.sources for block in source.blocks]
        called, answered = (
            {block.call_id for block in original if block.kind == kind}
            for kind in ("tool_call", "tool_result")
        )
        present = {block.id for block in blocks}
        answers = {
            block.call_id if block.answers is None else block.answers
            for block in blocks
            if block.answers is not None or block.kind == "tool_result"
        }

        def is_unpaired(block: Block) -> bool:
            if block.kind == "tool_call":
                return block.call_id in answered and answers.isdisjoint({block.id, block.call_id})
            return block.answers is not None and block.answers not in present and block.call_id in called

        kept = [block for block in blocks if block.id not in self.parts or not is_unpaired(block)]
        self.repairs["unpaired"] += len(blocks) - len(kept)
        return kept

    def _with_required(self, blocks: list[Block]) -> list[Block]:
        """Puts back what the request cannot do without, each where the provider expects it."""
        request = self.request
        choice = as_text(request.settings["tool_choice"])
        first: list[Part] = []
        for part in self.order:
            if part.block.kind == "tool_schema" and part.message is request.head:
                is_providers = field(part.value, "type") not in (None, "function", "custom")
                first += [part] if is_providers or f'"{part.block.tool}"' in choice else []
            elif part.block.kind == "summary" and part.message.is_reply:  # what precedes it is ignored
                first.append(part)
        last = (
            [part for part in self.order if part.message is request.messages[-1]] if request.is_paused else []
        )
        present = {self.parts.get(block.id): block for block in blocks}

        def restored(part: Part) -> Block:
            block = present.get(part)
            self.repairs["kept"] += not block or block.text != part.block.text
            block = replace(block, text=part.block.text) if block else self._new(part.block)
            self.parts[block.id] = part
            return block

        first = [
            part
            for part in first
            if part not in last and (part not in present or part.block.kind == "summary")
        ]
        if not (required := {*first, *last}):
            return blocks
        rest = [block for block in blocks if self.parts.get(block.id) not in required]
        return [*map(restored, first), *rest, *map(restored, last)]

    def _ordered(self, blocks: list[Block]) -> Iterator[Block]:
        """Puts each result straight after the reply that called for it."""
        calls = {block.id for block in blocks if block.kind == "tool_call"}
        answers: dict[int | None, list[Block]] = defaultdict(list)
        for block in blocks:
            answers[block.answers].append(block)
        call_ids = {block.call_id for block in blocks if block.kind == "tool_call" and block.id in self.parts}
        waiting: dict[int | None, Block] = {}

        def results(place: float) -> Iterator[Block]:
            """Yields the waiting calls' results, except those that the caller had after `place`."""
            for call in list(waiting.values()):
                if not (answers[call.id] and self._place(call) < place < self._place(answers[call.id][0])):
                    del waiting[call.id]
                    yield from self._results(call, answers[call.id])

        for block in blocks:
            if block.answers in calls:
                if block.answers in waiting and block.id in self.parts:
                    yield from self._results(waiting.pop(block.answers), answers[block.answers])
                elif block.answers in waiting:
                    yield from results(math.nan)
                continue
            if not self.is_reply(block):
                yield from results(self._place(block))
            if block.id not in self.parts:
                self.repairs["late system"] += block.kind == "system"
                self.repairs["orphan"] += block.kind == "tool_result"
                block = (
                    self._renamed(block, call_ids)
                    if block.kind == "tool_call"
                    else replace(block, answers=None)
                )
            if block.kind == "tool_call":
                waiting[block.id] = block
            if (
                block.id in self.parts
                or block.kind in ("tool_call", "thinking")
                or block.text.strip()
                or block.media
            ):
                yield block
        yield from results(math.nan)

    def _results(self, call: Block, answers: list[Block]) -> list[Block]:
        """Returns a call's results, or a placeholder if it needs one."""
        part = self.parts.get(call.id)
        if not answers and not (part and (part in self.order or not part.awaits_client)):
            self.repairs["unanswered"] += 1
            answers = [self._new(Block("tool_result", NO_RESULT, answers=call.id))]
        return [
            block if block.id in self.parts else replace(block, call_id=call.call_id, tool=call.tool)
            for block in answers
        ]

    def _renamed(self, call: Block, taken: set[str]) -> Block:
        """Returns the call with an id and a tool name that are valid and unique."""
        longest = self.request.protocol.max_call_id
        call_id = re.sub(r"[^a-zA-Z0-9_-]", "_", call.call_id)[:longest]
        while not call_id or call_id in taken:
            call_id = f"{call_id or 'call'}_{call.id}"[-longest:]
        taken.add(call_id)
        renamed = replace(call, call_id=call_id, tool=valid_name(call.tool))
        self.repairs["renamed"] += renamed != call
        return renamed

    def _with_valid_media(self, blocks: list[Block]) -> list[Block]:
        """Gives each new image its true type. One that the API would refuse is left as its line of text."""
        valid, room = [], MAX_IMAGES
        for block in reversed(blocks):
            room -= bool(block.media)
            if block.id not in self.parts and (block.media or block.kind == "image"):
                data = media_of(block)[1]
                found = media_type(data) if block.kind == "image" and room >= 0 else None
                self.repairs["image"] += not found
                block = replace(block, media=f"data:{found};base64,{data}" if found else "")
            valid.append(block)
        return valid[::-1]

    def _without_trailing_thinking(self, blocks: list[Block]) -> list[Block]:
        """Drops thinking that nothing of its reply follows any more."""
        original = list(self.order)
        kept: list[Block] = []
        for block in reversed(blocks):
            if block.kind == "thinking" and not (kept and self.is_reply(kept[-1])):
                place = self._place(block)
                followed = original[int(place) + 1 : int(place) + 2] if place >= 0 else None
                if followed is None or (followed and followed[0].message.is_reply):
                    self.repairs["thinking"] += 1
                    continue
            kept.append(block)
        return kept[::-1]

    def _with_user_at_ends(self, blocks: list[Block]) -> list[Block]:
        """Makes the conversation open and close with a user message, where the caller's did."""
        said = [
            block
            for block in blocks
            if block.kind not in ("system", "tool_schema") or block.id not in self.parts
        ]
        original = [part for part in self.order if part.block.kind not in ("system", "tool_schema")]
        if said and self.is_reply(said[0]) and not (original and original[0].message.is_reply):
            blocks.insert(blocks.index(said[0]), self._new(Block("user", OPENING)))
            self.repairs["opening"] += 1
        if said and self.is_reply(blocks[-1]):
            part = self.parts.get(blocks[-1].id)
            is_open = part is not None and (part.message.is_paused or original[-1:] == [part])
        else:
            is_open = bool(said) or (self.request.protocol.history in self.request.body and not original)
        if not is_open:
            blocks.append(self._new(Block("user", CLOSING)))
            self.repairs["closing"] += 1
        return blocks

    def _new(self, block: Block) -> Block:
        self._last_id -= 1
        return replace(block, id=self._last_id)
