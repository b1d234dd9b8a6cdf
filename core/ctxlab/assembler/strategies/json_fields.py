import math
from collections.abc import Collection
from typing import Any

import msgspec

from ctxlab.assembler.strategy import Names, Step, Strategy, is_named
from ctxlab.assembler.window import Entry, Window


class JsonFields(Strategy):
    """Reduces JSON tool results to the named fields, as they arrive."""

    rule = "json_fields"
    move = "Compress"
    title = "Keep named JSON fields"

    keep: Names = ()
    """The field names to keep, at any depth. A result with none of them is left whole."""
    tools: Names = ("*",)
    """The tools whose results are reduced."""

    def is_due(self, window: Window, step: Step) -> bool:
        return bool(self.keep)

    def apply(self, window: Window, step: Step) -> None:
        for entry in window.new_entries():
            block = entry.block
            if block.kind == "tool_result" and not block.pinned and is_named(block.tool, self.tools):
                self._reduce(window, entry)

    def _reduce(self, window: Window, entry: Entry) -> None:
        try:
            value = msgspec.json.decode(entry.block.text)
            kept = _projected(value, self.keep)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        if kept and kept != value:
            text = msgspec.json.encode(kept).decode()
            tokens = math.ceil(entry.tokens * len(text) / len(msgspec.json.encode(value).decode()))
            window.rewrite(entry, self.reason, text, tokens, "trimmed", "trimmed")


def _projected(value: Any, fields: Collection[str]) -> Any:
    if isinstance(value, list):
        return [kept for item in value if (kept := _projected(item, fields))]
    if isinstance(value, dict):
        inner = {key: item if key in fields else _projected(item, fields) for key, item in value.items()}
        return {key: item for key, item in inner.items() if key in fields or item}
    return None
