"""Extracts a block's literal values: paths, identifiers, URLs, hashes, numbers and edited lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ctxlab.model import Block
from ctxlab.text import encodable
from ctxlab.tool_calls import NAME_WORD, arguments_of

RUN = re.compile(r"\w[\w./:@-]{3,}\w", re.ASCII)
IS_VALUE = re.compile(r"[\d_/.]|[a-z][A-Z]|^[A-Z]+$")
# These two look behind only after their first character, which lets the regex engine skip ahead to one.
CODE = re.compile(r"[A-Z](?<!\w.)[A-Z]{2,3}\b")
"""Matches short codes, such as an airport's. They count only as a whole argument."""
SHORT_NUMBER = re.compile(r"\d(?<![\w.,:-].)[\d.]{1,2}\d(?![\w:-]|[.,]\d)", re.ASCII)
"""Matches numbers of three or four characters. Shorter ones recur by chance too often to trace."""
SETTING_WORD = re.compile(
    "(offset|limit|range|line|time|timeout|max|min|ms|second|delay|count|size|length|width|height|port|token)s?"
)
"""Matches the names of arguments whose numbers the agent chooses, and does not copy."""
NUMBERED_ON_GITHUB = re.compile(r"\bgh (?:pr|issue) [a-z-]+ (\d{3,4})\b")
JSON_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
JSON_SYNTAX = re.compile(rf'{JSON_ESCAPE.pattern}|"')
UNESCAPED = {'"': "\n", "\\n": "\n", "\\r": "\n", "\\t": "\t"}
LINE_PREFIX = re.compile(r"^(?:[\w./-]+[:-])?\s*\d+(?:\t|→|:|\||-)|^[-+](?=\s)")
REPLACED_KEYS = {"old_string", "old_str", "oldText", "oldString", "old_text"}
MIN_LINE_LENGTH = 20
"""Shorter lines of code, such as `return nil, err`, are guessable."""


def is_json(block: Block) -> bool:
    return block.text.lstrip()[:1] in ("{", "[")


def held_values(block: Block) -> set[str]:
    """Returns every value that could be copied from the block."""
    text = _decoded(block)
    runs = set(RUN.findall(text))
    # `src/app.py:12:name` shows the path and the name.
    parts = [part.strip("./@-") for run in runs if ":" in run for part in run.split(":")]
    runs.update(filter(RUN.fullmatch, parts))
    lines = text.split("\n")
    bare = [LINE_PREFIX.sub("", line, 1).strip() for line in lines]
    long = (line for line in (*bare, *map(str.strip, lines)) if len(line) >= MIN_LINE_LENGTH)
    return runs.union(CODE.findall(text), SHORT_NUMBER.findall("\n".join(bare)), long)


def named_values(block: Block) -> list[str]:
    """Returns the paths, identifiers and numbers in a block, in order."""
    return values_in(_decoded(block))


def long_lines(block: Block) -> set[str]:
    """Returns a block's long lines, without the line numbers that tools put before them."""
    bare = (LINE_PREFIX.sub("", line, 1).strip() for line in _decoded(block).split("\n"))
    return {line for line in bare if len(line) >= MIN_LINE_LENGTH}


def lines_or_text(block: Block) -> set[str]:
    """Returns a block's long lines or, if it has none, its whole text."""
    return long_lines(block) or {block.text.strip()} - {""}


def _decoded(block: Block) -> str:
    return JSON_SYNTAX.sub(_unescaped, block.text) if is_json(block) else block.text


def unescaped(text: str) -> str:
    """Decodes JSON's escapes, and leaves its quotes in place."""
    # The commonest escapes are replaced in bulk, since a call for each is slow.
    parts = (
        part.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"') for part in text.split("\\\\")
    )
    return "\\".join(JSON_ESCAPE.sub(_unescaped, part) for part in parts)


def _unescaped(match: re.Match[str]) -> str:
    token = match[0]
    return UNESCAPED.get(token) or (token[1] if len(token) == 2 else encodable(json.loads(f'"{token}"')))


def values_in(text: str) -> list[str]:
    return [run for run in RUN.findall(text) if IS_VALUE.search(run)]


def used_values(call: Block) -> list[str]:
    """Returns the values in a tool call's arguments, each once."""
    used = []
    for key, text in _arguments(call):
        used += [text] if CODE.fullmatch(text) or _is_copied_number(key, text) else values_in(text)
        used += [*NUMBERED_ON_GITHUB.findall(text), *_replaced_lines(key, text)]
    return list(dict.fromkeys(used))


def edited_lines(call: Block) -> set[str]:
    """Returns the lines of source that a call replaces or deletes."""
    return {line for key, text in _arguments(call) for line in _replaced_lines(key, text)}


def _is_copied_number(key: str, text: str) -> bool:
    if not SHORT_NUMBER.fullmatch(text) or text.endswith("00"):
        return False
    return not any(SETTING_WORD.fullmatch(word.lower()) for word in NAME_WORD.findall(key))


def _replaced_lines(key: str, text: str) -> list[str]:
    if key in REPLACED_KEYS:
        lines = text.split("\n")
    elif "*** Begin Patch" in text:
        # A patch inside a script is a string literal.
        patch = unescaped(text) if "*** Begin Patch\\n" in text else text
        lines = [line[1:] for line in patch.split("\n") if line.startswith("-")]
    else:
        return []
    return [line for line in map(str.strip, lines) if len(line) >= MIN_LINE_LENGTH]


def subjects(call: Block) -> set[str]:
    """Returns the file names and ids in a call's one-line arguments, or in a patch's headers."""
    lines = []
    for _, text in _arguments(call):
        lines += [line for line in text.split("\n") if line.startswith("*** ")] if "\n" in text else [text]
    return {value.rpartition("/")[2] for line in lines for value in values_in(line)}


def _arguments(call: Block) -> Iterator[tuple[str, str]]:
    """Yields each string and number in a call's arguments as text, in order, with its nearest key."""
    pending: list[tuple[str, Any]] = [("", arguments_of(call))]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.items())
        elif isinstance(value, list):
            pending += [(key, item) for item in reversed(value)]
        elif value is not None and not isinstance(value, bool):
            yield key, str(value)
