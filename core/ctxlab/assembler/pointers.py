"""Makes the pointer that replaces a pruned block: a list of the names that it mentioned."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from ctxlab.assembler.clearing import PLACEHOLDER_TOKENS
from ctxlab.model import Block
from ctxlab.tool_calls import arguments_of, reading_of

CHARACTERS_PER_TOKEN = 2.2
"""Characters per token in a list of names. Set low, so that pointers are never underpriced."""
WORD = re.compile(r"\w[\w./@-]{3,120}\w", re.ASCII)
IS_NAME = re.compile(r"[A-Za-z][_/.\d]|[_/.\d][A-Za-z]|[a-z][A-Z]")
FILE = re.compile(r"[\w-]{1,80}\.[A-Za-z]{1,5}\b(?![.(])", re.ASCII)
ESCAPE = re.compile(r"\\[nrt]")
LONG_ARGUMENT = 200
OPENING = "[cleared; it mentioned: "
CACHE_SIZE = 65_536
"""How many blocks' names to cache, so that replaying another policy need not scan them again."""
cached_reading = lru_cache(CACHE_SIZE)(reading_of)
_as_json = json.JSONEncoder(ensure_ascii=False).encode


@lru_cache(CACHE_SIZE)
def is_name(word: str) -> bool:
    """Whether a word looks like a path or an identifier."""
    return IS_NAME.search(word) is not None


@lru_cache(CACHE_SIZE)
def names_in(text: str) -> tuple[str, ...]:
    """Returns the text's paths and identifiers, the most often mentioned first."""
    counts = Counter(filter(is_name, WORD.findall(ESCAPE.sub(" ", text))))
    return tuple(sorted(counts, key=counts.__getitem__, reverse=True))


def pointer(text: str, tokens: float, listed: set[str]) -> tuple[str, int]:
    """Returns a pointer and its size. Spends up to `tokens` on names not yet `listed`, and adds them."""
    room = tokens * CHARACTERS_PER_TOKEN
    names = []
    for name in filterfalse(listed.__contains__, names_in(text) if tokens else ()):
        if (room := room - len(name) - 1) < 0:
            break
        names.append(name)
    listed.update(names)
    if not names:
        return "[cleared]", PLACEHOLDER_TOKENS
    listing = " ".join(names)
    return f"{OPENING}{listing}]", PLACEHOLDER_TOKENS + math.ceil(len(listing) / CHARACTERS_PER_TOKEN)


def shortened_call(call: Block, share: float, listed: set[str]) -> tuple[str, int] | None:
    """Returns the call with a pointer for each long argument, and its size. JSON stays valid."""
    if len(call.text) <= LONG_ARGUMENT // 2:
        return None  # no argument can be long, even with the spaces that JSON is written with
    arguments, saved = arguments_of(call), 0.0
    density = call.tokens / max(1, len(call.text))

    def shortened(value: Any) -> Any:
        nonlocal saved
        written = value if isinstance(value, str) else _as_json(value)
        if len(written) <= LONG_ARGUMENT:
            return value
        text, tokens = pointer(written, share * density * len(written), listed)
        saved += density * len(written) - tokens
        return text

    if isinstance(arguments, dict):
        text = _as_json({key: shortened(value) for key, value in arguments.items()})
    else:
        text = shortened(call.text)
    return (text, math.ceil(call.tokens - saved)) if saved >= 1 else None


@lru_cache(CACHE_SIZE)
def files_of(call: Block) -> frozenset[str]:
    """Returns the files named in a call's one-line arguments, or in a patch's headers."""
    arguments = arguments_of(call)
    values = arguments.values() if isinstance(arguments, dict) else [call.text]
    return frozenset(
        name for value in values for line in _subject_lines(value) for name in FILE.findall(line)
    )


def _subject_lines(value: Any) -> Iterator[str]:
    for text in value if isinstance(value, list) else [value]:
        if isinstance(text, str):
            lines = text.split("\n")
            yield from (line for line in lines if len(lines) == 1 or line.startswith("*** "))
