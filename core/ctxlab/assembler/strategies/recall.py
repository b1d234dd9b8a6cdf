import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ctxlab.assembler.strategy import Step, Strategy, Text
from ctxlab.assembler.window import POINTER_TOKENS, Entry, Window
from ctxlab.model import Block
from ctxlab.tool_calls import Reading, arguments_of, reading_of

STUB = re.compile(r".{0,40}\bfile unchanged since\b", re.IGNORECASE)
"""How Claude Code answers a read of a file that it has shown before."""
MAX_STUB_CHARACTERS = 400
UNCHANGED = "[The file is unchanged.]"
UNCHANGED_TOKENS = 8


class Read(NamedTuple):
    """A file's text as it was last read, and the id of the result that is to show it."""

    text: Block
    holder: int


@dataclass
class RecallState:
    latest: dict[Reading, Read] = field(default_factory=dict)
    stubs: dict[int, Read] = field(default_factory=dict)
    """By id, the stubs that are still as they came, with what each refers to."""


class Recall(Strategy):
    """Saves the full text of each block that is shortened, and ends the block with that file's path."""

    rule = "recall"
    move = "Write"
    title = "Leave a path to what is cut"

    folder: Text = "pruned"
    """Where the files go. The agent needs a tool that can read them. The proxy sets this itself."""

    def path(self, original: Block) -> Path:
        return Path(self.folder) / f"{hashlib.sha256(original.text.encode()).hexdigest()[:10]}.txt"

    def with_pointer(self, original: Block, text: str) -> str:
        """Returns the shortened text with the path added. Arguments that were JSON still are."""
        pointer = f"\n[full text: {self.path(original)}]"
        before = arguments_of(original) if original.kind == "tool_call" else None
        after = arguments_of(replace(original, text=text)) if isinstance(before, dict) else None
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return text.replace(pointer, "").rstrip("\n") + pointer
        cut = (key for key, value in after.items() if isinstance(value, str) and value != before.get(key))
        key = next(cut, "note")
        return json.dumps(
            after | {key: after.get(key, "").replace(pointer, "") + pointer}, ensure_ascii=False
        )

    def apply(self, window: Window, step: Step) -> None:
        """Keeps "file unchanged" stubs true: a new one gets the text that was cut, an old one its path."""
        state = window.state(RecallState)
        for stub, read in list(state.stubs.items()):
            if stub not in window.by_id or not _is_shown(window, read):
                del state.stubs[stub]
                if entry := window.by_id.get(stub):
                    text = self.with_pointer(read.text, UNCHANGED)
                    window.restate(entry, self.reason, text, UNCHANGED_TOKENS + POINTER_TOKENS, read.text)
        for entry in window.new_entries():
            if reading := _reading_answered(window, entry):
                self._follow(window, state, reading, entry)

    def _follow(self, window: Window, state: RecallState, reading: Reading, entry: Entry) -> None:
        result = entry.original or entry.block
        if not (len(result.text) <= MAX_STUB_CHARACTERS and STUB.match(result.text)):
            state.latest[reading] = Read(result, result.id)
        elif (read := state.latest.get(reading)) and _is_shown(window, read):
            state.stubs[result.id] = read
        elif read:
            window.restate(entry, self.reason, read.text.text, read.text.tokens, read.text)
            state.latest[reading] = Read(read.text, result.id)


def _is_shown(window: Window, read: Read) -> bool:
    holder = window.by_id.get(read.holder)
    return holder is not None and holder.block.text == read.text.text


def _reading_answered(window: Window, entry: Entry) -> Reading | None:
    call = window.call_of(entry) if entry.block.kind == "tool_result" else None
    return reading_of(call.original or call.block) if call else None
