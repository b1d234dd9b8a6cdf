"""JSON text as values that are safe to keep and to recurse into, and values as short ids."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

# An escaped backslash and a whole surrogate pair are matched only so that they are stepped over.
SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
MAX_DEPTH = 200
CONTAINERS = frozenset({dict, list})


def decoded(value: Any) -> Any:
    """The object or array that a string holds as JSON. Any other value comes back as it is."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return parse_json(value)
    except (ValueError, RecursionError):
        return value


def parse_json(line: str) -> Any:
    """Parses JSON from outside. Lone surrogates become U+FFFD here, so no later code meets one."""
    try:
        value = msgspec.json.decode(line)
    except msgspec.DecodeError:
        value = msgspec.json.decode(without_lone_surrogates(line))
    return shallow(value)


def plain_copy(value: Any) -> Any:
    """Python's values and SDKs' objects as JSON that shares nothing with them, and has no lone surrogates."""

    def plain(other: Any) -> Any:
        if hasattr(other, "model_dump"):
            return other.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        return dict(other) if isinstance(other, Mapping) else None

    return parse_json(json.dumps(value, default=plain))


def shallow(value: Any) -> Any:
    """Readers recurse into values, so the depth is bounded here, where the line is known."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) in CONTAINERS
        ]
        if not level:
            return value
    raise RecursionError


def without_lone_surrogates(text: str) -> str:
    """Agents cut strings in the middle of an emoji. Neither DuckDB nor a tokenizer takes the half left."""
    return SURROGATE_ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)


def fingerprint(*parts: object) -> str:
    """A short stable id for JSON-like values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:24]
