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
    """Copies Python's values and SDKs' objects as JSON without lone surrogates, or raises `TypeError`."""
    text = json.dumps(msgspec.to_builtins(value, str_keys=True, enc_hook=_plain))
    return shallow(json.loads(without_lone_surrogates(text), parse_constant=lambda _: None))


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str | float):  # a subclass, such as NumPy's, which msgspec refuses
        return str(value) if isinstance(value, str) else float(value)
    raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}.")


def shallow(value: Any) -> Any:
    """Returns the value, or raises `RecursionError` if it is too deep for readers to recurse into."""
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
    """Replaces lone surrogates in JSON text, such as half an emoji. DuckDB and tokenizers refuse them."""
    return SURROGATE_ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)


def fingerprint(*parts: object) -> str:
    """A short stable id for JSON-like values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:24]
