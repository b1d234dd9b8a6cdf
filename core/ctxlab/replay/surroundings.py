"""Finds the text around a value, which must survive too for the value to count as present."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ctxlab.model import Block
from ctxlab.replay.values import LINE_PREFIX, is_json, unescaped

LONG_LINE = 200
SPAN = 80
"""Characters on either side of a value that stand for a longer line, or for one that says nothing else."""
MAX_CHARACTERS_PER_TOKEN = 5
"""The most non-space characters that a token can hold. English prose has about four, and code fewer."""
NAME = re.compile(r"[\w./:@-]+", re.ASCII)
JOINED_BEFORE = re.compile(r"\w[./@-]*\Z", re.ASCII)
JOINED_AFTER = re.compile(r"[./@-]*\w", re.ASCII)
LABEL = re.compile(r"\W*(?:[\w-]+[\"']?:\W*)?")
"""What may precede a name on a line that says nothing of it: a bullet, or a key such as `"id":`."""
WORD = re.compile(r"\w")
JSON_PUNCTUATION = '{}[],"'


@lru_cache(8)  # a block's values are looked up one after another
def readable(block: Block) -> str:
    """Returns the block's text, with any JSON escapes decoded."""
    return unescaped(block.text) if is_json(block) else block.text


def comparable(text: str) -> str:
    """Returns the text without white space, so that layout makes no difference."""
    return "".join(text.split())


def paid_for(written: Block, logged: Block | None) -> str:
    """Returns as much of a policy's text as its stated token count could hold."""
    text = unescaped(written.text) if is_json(logged or written) else written.text
    density = len(logged.text) / max(1, logged.tokens) if logged else 0
    room = round(written.tokens * max(density, MAX_CHARACTERS_PER_TOKEN))
    return text if len(text) <= room or len(comparable(text)) <= room else text[:room]


def mentions(text: str, value: str) -> bool:
    """Whether the text has the value by itself, and not only inside a longer name."""
    return value in text and next(_places(text, value), None) is not None


def surroundings(text: str, value: str) -> tuple[str, ...]:
    """Returns the passage around each occurrence of the value, as `comparable`."""
    passages = (_passage(text, start, start + len(value)) for start in _places(text, value))
    return tuple(dict.fromkeys(comparable(passage).strip(JSON_PUNCTUATION) for passage in passages))


def _places(text: str, value: str) -> Iterator[int]:
    """Yields where the value occurs by itself, and not inside a longer name."""
    is_name = NAME.fullmatch(value)
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not is_name or not (
            JOINED_BEFORE.search(text, max(0, start - 4), start) or JOINED_AFTER.match(text, end, end + 4)
        ):
            yield start
        start = text.find(value, end)


def _passage(text: str, start: int, end: int) -> str:
    """Returns the value's line without its number, and its neighbours if the value is alone on it."""
    # Searching no further than a long line keeps a one-line file linear.
    first = text.rfind("\n", max(0, start - LONG_LINE), start) + 1 or max(0, start - LONG_LINE)
    last = text.find("\n", end, end + LONG_LINE)
    last = min(len(text), end + LONG_LINE) if last < 0 else last
    if prefix := LINE_PREFIX.match(text[first:start]):
        first += prefix.end()
    is_alone = LABEL.fullmatch(text, first, start) and not WORD.search(text, end, last)
    if is_alone and NAME.fullmatch(text, start, end):
        return text[max(0, start - SPAN) : end + SPAN]
    if last - first > LONG_LINE:
        return text[max(first, start - SPAN) : min(last, end + SPAN)]
    return text[first:last]
