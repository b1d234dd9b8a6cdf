"""Cuts a block down to a size, and marks the cut."""

import unicodedata
from typing import Literal

from ctxlab.assembler.window import Entry, Reason, Window

Side = Literal["head", "tail", "both"]
MARK = "\n[… cut to fit …]\n"
MARK_TOKENS = 8
MIN_TRIM_TOKENS = 2 * MARK_TOKENS
WORD_SEARCH = 40
# Chunks and schemas go whole or not at all. Cutting a call, an image or signed thinking would corrupt it.
TRIMMABLE = frozenset(
    {"system", "note", "summary", "user", "injected", "assistant", "tool_result", "earlier"}
)
JOINER = "\u200d"


def can_trim(window: Window, entry: Entry) -> bool:
    return entry.block.kind in TRIMMABLE and entry.component != "retrieved" and not window.is_protected(entry)


def trim(window: Window, entry: Entry, reason: Reason, tokens: int, side: Side) -> None:
    """Trims an entry to `tokens`, including the mark. Assumes that tokens are spread evenly in the text."""
    if pointer := window.pointer_tokens(entry):
        tokens = max(MARK_TOKENS, tokens - pointer)
    text = cut(entry.block.text, max(0, tokens - MARK_TOKENS) / entry.tokens, side)
    window.rewrite(
        entry, reason, text, tokens, "stand-in" if entry.state == "stand-in" else "trimmed", "trimmed"
    )


def cut(text: str, share: float, side: Side) -> str:
    """Keeps about that share of the text, from the given end or from both, and marks the cut."""
    kept = int(len(text) * share)
    head = {"head": kept, "tail": 0, "both": kept // 2}[side]
    end, start = _boundary(text, head, -1), _boundary(text, len(text) - kept + head, 1)
    return text[: _beside_mark(text, end, -1)] + MARK + text[_beside_mark(text, start, 1) :]


def _beside_mark(text: str, at: int, direction: int) -> int:
    """Moves a cut that touches an earlier cut's mark past it, so that no partial mark remains."""
    mark = text.find(MARK, max(0, at - len(MARK)), at + len(MARK))
    if mark < 0:
        return at
    return mark if direction < 0 else mark + len(MARK)


def _boundary(text: str, at: int, direction: int) -> int:
    """Returns the nearest word boundary in that direction or, failing that, a character boundary."""
    for near in range(at, at + direction * WORD_SEARCH, direction):
        if not 0 < near < len(text) or (text[near].isspace() and text[near - 1] != JOINER):
            return near
    while 0 < at < len(text) and _splits_character(text[at - 1], text[at]):
        at += direction
    return at


def _splits_character(before: str, after: str) -> bool:
    is_flag = all("\U0001f1e6" <= letter <= "\U0001f1ff" for letter in (before, after))
    return is_flag or before == JOINER or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk", "Cf")
