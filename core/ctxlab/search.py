"""Finds text as a person would type it. The Sessions page, Trace and every highlight use this matcher."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ctxlab.text import encodable

SINGLE_QUOTES = "'‘’"
DOUBLE_QUOTES = '"“”'
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
ESCAPE = r"\\{1,4}"
"""A backslash, also after JSON has escaped it once or twice."""
TOKEN = re.compile(rf"\s+|\\{{0,64}}[{SINGLE_QUOTES}{DOUBLE_QUOTES}]|\\{{1,64}}|.", re.DOTALL)
SNIPPET_MARGIN = 80


class Span(NamedTuple):
    start: int
    end: int


class Search:
    """Ignores case, spacing and the style of quotes, and also finds the text where JSON has escaped it."""

    def __init__(self, text: str) -> None:
        self.text = encodable(text).strip()
        self.pattern = "".join(map(_token_pattern, TOKEN.findall(self.text)))
        """A regular expression that Python and DuckDB read alike, to be matched in any case."""
        self._regex = re.compile(self.pattern or "(?!)", re.IGNORECASE)
        self.within = cache(self._within)

    def spans(self, text: str) -> Iterator[Span]:
        return (Span(*match.span()) for match in self._regex.finditer(text))

    def first(self, text: str) -> Span | None:
        return next(self.spans(text), None)

    def _within(self, text: str) -> float | None:
        """Returns how far into a text the last match lies, from 0 to 1."""
        last = max(self.spans(text), default=None)
        return (last.start + last.end) / 2 / len(text) if last else None

    def snippet(self, text: str) -> str:
        """Returns the first match with the text around it. Without a match, the start of the text."""
        found = self.first(text) or Span(0, SNIPPET_MARGIN)
        start, end = max(0, found.start - SNIPPET_MARGIN), found.end + SNIPPET_MARGIN
        return "…" * bool(start) + text[start:end] + "…" * (end < len(text))


def _token_pattern(token: str) -> str:
    if token.isspace():
        return rf"(?:[{SPACES}]|{ESCAPE}(?:[nrt]|u00a0))+"
    for quotes in (SINGLE_QUOTES, DOUBLE_QUOTES):
        if token[-1] in quotes:
            escaped = (f"u{ord(quote):04x}" for quote in quotes)
            backslashes = 4 * len(token)
            return rf"(?:\\{{0,{backslashes}}}[{quotes}]|\\{{1,{backslashes}}}(?:{'|'.join(escaped)}))"
    if token[0] == "\\":
        return rf"\\{{{len(token)},{4 * len(token)}}}"
    if token == "/":
        return r"\\{0,3}/"
    if token.isascii() and token not in "<>&":  # Go's JSON escapes these three
        return re.escape(token)
    cases = sorted({token, token.lower(), token.upper()})
    return f"(?:{'|'.join([*cases, *(_json_escape(case) for case in cases if len(case) == 1)])})"


def _json_escape(character: str) -> str:
    written = rf"\u{ord(character):04x}" if character.isascii() else json.dumps(character)[1:-1]
    return written.replace("\\", ESCAPE)
