"""Token counts under whatever names a producer gave them, as usage."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from ctxlab.model import Count, Usage

WORD = re.compile(r"[A-Z]?[a-z]+|\d+[hm](?![a-z])")
FILLERS = frozenset({"token", "tokens", "count", "details"})
NOT_COUNTS = frozenset({"cost", "price", "rate", "ratio", "ttl", "effort", "non", "no", "miss", "last"})
INPUT = frozenset({"input", "prompt"})
OUTPUT = frozenset({"output", "completion", "candidates"})


def usage_from(counts: Mapping[str, Any], includes_cache: bool) -> Usage | None:
    """Reads counts by the words in their names, such as `cache_read.input_tokens` or `cachedInputTokens`.

    A total, if there is one, tells whether the input includes the cached tokens and the output the
    reasoning. Otherwise `includes_cache` says what the format promises. Returns None without a prompt.
    Raises `msgspec.ValidationError` for a count that is not a whole number.
    """
    found: dict[str, int] = defaultdict(int)
    for name, value in flattened(counts):
        if value and (meaning := meaning_of(name)):
            count = msgspec.convert(value, Count, strict=False)
            # Several names for one thing are aliases, or a part and its whole.
            found[meaning] = found[meaning] + count if "other" in meaning else max(found[meaning], count)
    prompt, output, read, reasoning = (found[key] for key in ("input", "output", "cache_read", "reasoning"))
    written = max(found["cache_write"], found["cache_write_5m"] + found["cache_write_1h"])
    cached = read + written
    if found["total"]:
        gap = found["total"] - prompt - output
        fits = gap in (cached, cached + reasoning) if includes_cache else gap >= cached
        is_cache_apart = fits and gap != reasoning
        gap -= cached if is_cache_apart else 0
        # Langfuse takes every detail, such as audio or the priority tier, out of its input and output.
        other_input = min(max(gap, 0), found["other_input"])
        prompt += other_input
        output += min(max(gap - other_input, 0), reasoning + found["other_output"])
    else:
        is_cache_apart = not includes_cache
        output += 0 if includes_cache else reasoning
    # Some producers pass on Anthropic's figure, which omits the cache, whatever their format promises.
    uncached = prompt if is_cache_apart or cached > prompt else prompt - cached
    usage = Usage(uncached, written, read, output, found["cache_write_1h"], reasoning)
    return usage if usage.prompt else None


@lru_cache(maxsize=1024)
def meaning_of(name: str) -> str:
    """Returns what a count's name stands for: a field of `Usage`, one of a few others, or "" for none."""
    words = {word.lower() for word in WORD.findall(name)} - FILLERS
    if words & NOT_COUNTS:
        return ""
    if words & {"cache", "cached", "ephemeral"}:
        if words & {"1h", "12h", "24h", "hour"}:
            return "cache_write_1h"
        if words & {"5m", "30m"}:
            return "cache_write_5m"
        if words & {"creation", "write", "writes", "written"}:
            return "cache_write"
        return "cache_read" if words & {"cached", "read", "reads", "hit"} else ""
    if words & {"reasoning", "thinking", "thoughts"}:
        return "reasoning"
    for meaning, names in (("input", INPUT), ("output", OUTPUT)):
        if words & names:
            return meaning if words <= names else f"other_{meaning}"
    return "total" if words == {"total"} else ""


def flattened(counts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields each value but lists. The names of nested ones are joined by dots."""
    for name, value in counts.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", count) for inner, count in flattened(value))
        elif not isinstance(value, list):
            yield name, value
