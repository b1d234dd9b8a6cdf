"""The text around a value, which must survive for the value to count as present. A name is not evidence."""

import re
from collections.abc import Iterator

from ctxlab.replay.values import LINE_PREFIX, unescaped

LONG_LINE = 200
SPAN = 80
"""Characters on either side of a value that stand for a longer line."""
WORD = re.compile(r"\w")
JSON_PUNCTUATION = '{}[],"'


def comparable(text: str, is_json: bool) -> str:
    """The text without escapes and white space, so that its layout makes no difference."""
    return "".join((unescaped(text) if is_json else text).split())


def surroundings(text: str, is_json: bool, value: str) -> tuple[str, ...]:
    """For each place where the text has the value, the passage that gives it its meaning, as `comparable`."""
    text = unescaped(text) if is_json else text
    passages = (_passage(text, start, start + len(value)) for start in _places(text, value))
    return tuple(dict.fromkeys(comparable(passage, False).strip(JSON_PUNCTUATION) for passage in passages))


def _places(text: str, value: str) -> Iterator[int]:
    """Where the value stands by itself, and not inside a longer word."""
    start = text.find(value)
    while start >= 0:
        if not (start and WORD.match(text, start - 1)) and not WORD.match(text, start + len(value)):
            yield start
        start = text.find(value, start + len(value))


def _passage(text: str, start: int, end: int) -> str:
    """The value's line, without its number. A name that is alone on its line needs its neighbours."""
    # Searching no further than a long line keeps a one-line file linear.
    first = text.rfind("\n", max(0, start - LONG_LINE), start) + 1 or max(0, start - LONG_LINE)
    last = text.find("\n", end, end + LONG_LINE)
    last = min(len(text), end + LONG_LINE) if last < 0 else last
    if prefix := LINE_PREFIX.match(text[first:start]):
        first += prefix.end()
    is_alone = not (WORD.search(text, first, start) or WORD.search(text, end, last) or " " in text[start:end])
    if is_alone:
        return text[max(0, start - SPAN) : end + SPAN]
    if last - first > LONG_LINE:
        return text[max(first, start - SPAN) : min(last, end + SPAN)]
    return text[first:last]
