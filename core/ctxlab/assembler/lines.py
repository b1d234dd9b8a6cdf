"""Splits a block's text into lines that can be kept or left out, and makes excerpts of them."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from ctxlab.assembler.pointers import CACHE_SIZE, WORD, is_name
from ctxlab.model import Block

FIRST_GAP, GAP = "[… old lines removed from context …]", "[…]"
FIRST_GAP_TOKENS, GAP_TOKENS = 14, 5
FRAMING_TOKENS = 30
"""The most tokens of framing around a call or a result. Framing does not shrink with the text."""
LONG_LINE = 400
SHORT_LINE = 20
PLAIN_LINE = re.compile(r"[^\n]*\n|[^\n]+")
ESCAPED_LINE = re.compile(r"(?:[^\\]+|\\[^n])*+(?:\\n|\\\Z|\Z)")
PART_OF_LONG_LINE = re.compile(r".{300,}?[ ,]|.+", re.DOTALL)
ESCAPE = re.compile(r"\\(.)")
UNESCAPED = {"n": "", "r": "", "t": "\t", '"': '"', "\\": "\\"}
MARGIN = re.compile(r"(?:[\w./-]+[:-])?\s*\d+[\t→:|-]|[-+]")
"""What a tool puts before a line of a file: its number, or a diff's sign."""
ARGUMENT = re.compile(r'(?<!\\)"(\w+)":\s*"')
DEFINITION = re.compile(r"(?:export |pub |async )*(?:def|func|function|fn|class|type|interface|struct)\b")
PIECE = re.compile(r"[A-Za-z][a-z]{0,7}|\d{1,3}|[^\w\s]{1,2}|\s{2,}|[^\x00-\x09\x0b-\x7f]")
"""Matches roughly one token. Used only to work out what share of a block an excerpt keeps."""


class Traits(NamedTuple):
    short: bool
    comment: bool
    definition: bool
    path: bool


TRAITS = [Traits(*(bool(bits >> at & 1) for at in range(4))) for bits in range(16)]
INDEX_OF_TRAITS: dict[tuple[bool, ...], int] = {traits: index for index, traits in enumerate(TRAITS)}
NO_NAMES: frozenset[str] = frozenset()


class Line(Struct, frozen=True, gc=False):
    text: str
    """The line as it is in the block, with its line ending."""
    content: str
    """The line without escapes, margin and indentation, so that it is equal wherever it is shown."""
    names: frozenset[str]
    name_count: int
    pieces: int
    traits: int
    """An index in `TRAITS`."""


class BlockLines(Struct, frozen=True, gc=False):
    all: tuple[Line, ...]
    contents: frozenset[str]
    names: frozenset[str]
    pieces: int
    fixed: frozenset[int]
    """Lines without which a call would be malformed, or would not say what it acted on."""
    replaced: frozenset[int]
    """Lines that an edit took out of its file."""


def lines_of(block: Block) -> BlockLines:
    return _lines(block.text, block.kind == "tool_call")


@lru_cache(CACHE_SIZE // 2)
def _lines(text: str, is_call: bool) -> BlockLines:
    is_json = is_call and text.lstrip().startswith(("{", "[", '"'))
    lines = tuple(_escaped_lines(text) if is_json else _plain_lines(text, is_call))
    fixed, replaced = _structure(lines, is_json, "*** Begin Patch" in text) if is_call else ((), ())
    return BlockLines(
        lines,
        frozenset(line.content for line in lines),
        frozenset().union(*(line.names for line in lines)),
        sum(line.pieces for line in lines),
        frozenset(fixed),
        frozenset(replaced),
    )


def _escaped_lines(text: str) -> list[Line]:
    return [_line(part, True) for part in ESCAPED_LINE.findall(text) if part]


def _plain_lines(text: str, is_call: bool) -> Iterator[Line]:
    for part in PLAIN_LINE.findall(text):
        if len(part) <= LONG_LINE:
            yield _line(part, False)
        elif "\\n" in part:  # a file within a string literal
            yield from _escaped_lines(part)
        else:
            spans = [part] if is_call else PART_OF_LONG_LINE.findall(part)
            yield from (_line(span, False) for span in spans)


@lru_cache(1 << 16)
def _line(text: str, is_escaped: bool) -> Line:
    plain = ESCAPE.sub(lambda match: UNESCAPED.get(match[1], match[0]), text) if is_escaped else text
    margin = MARGIN.match(plain)
    content = plain[margin.end() if margin else 0 :].strip()
    names = frozenset(filter(is_name, WORD.findall(plain))) or NO_NAMES
    traits = (
        len(content) < SHORT_LINE,
        content.startswith(("//", "#", "*", "/*")),
        DEFINITION.match(content) is not None,
        "/" in "".join(names),
    )
    return Line(text, content, names, len(names), 1 + len(PIECE.findall(text)), INDEX_OF_TRAITS[traits])


def _structure(lines: Sequence[Line], is_json: bool, is_patch: bool) -> tuple[list[int], list[int]]:
    fixed, replaced, is_old_text = [], [], False
    for index, line in enumerate(lines):
        if is_json and '"' in ESCAPE.sub("", line.text):
            fixed.append(index)
            is_old_text = any(name.startswith("old") for name in ARGUMENT.findall(line.text)[-1:])
        elif index in (0, len(lines) - 1) or line.text.startswith("*** "):
            fixed.append(index)
        elif is_old_text or (is_patch and line.text.startswith("-")):
            replaced.append(index)
    return fixed, replaced


def excerpt(block: Block, kept: Sequence[int]) -> tuple[str, int]:
    """Returns the lines with these indices, with each gap marked, and their size in tokens."""
    lines = lines_of(block)
    every_line, end = lines.all, len(lines.all)
    parts, gaps, following, pieces = [], 0, 0, 0
    for index in (*kept, end):
        if index > following:
            # The mark ends as the line that it replaces did, so that a JSON string stays one.
            ending = "\\n" if every_line[index - 1].text.endswith("\\n") else "\n"
            parts.append((GAP if gaps else FIRST_GAP) + ending)
            gaps += 1
        if index < end:
            line = every_line[index]
            parts.append(line.text)
            pieces += line.pieces
        following = index + 1
    share = pieces / lines.pieces
    marks = gaps and FIRST_GAP_TOKENS + GAP_TOKENS * (gaps - 1)
    return "".join(parts), math.ceil(share * block.tokens + (1 - share) * FRAMING_TOKENS) + marks
