"""A swept setting and its values, as people type them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ctxlab.errors import CtxlabError

PROMPT_SIZES = ("threshold", "trigger", "total")
"""Settings whose values are rarely under a thousand, so that "112,500" is one value."""
GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
GROUPED_OR_PLAIN = re.compile(r"[1-9]\d{0,2},\d{3}(?:,000)?(?![^,])|[^,]+")
NUMBER = re.compile(r"(\d[\d_]*(?:\.\d+)?) ?([km%]?)", re.IGNORECASE)
UNITS = {"k": 1e3, "m": 1e6}
MAX_SUGGESTED = 7


@dataclass(frozen=True)
class Axis:
    key: str
    values: tuple[str, ...]
    """As `--set` takes them. Numbers are in rising order."""

    @classmethod
    def parse(cls, text: str) -> "Axis":
        """Reads `key=value,value`. In "80k, 112,500" the spaces tell which commas separate values."""
        key, _, listed = (part.strip() for part in text.partition("="))
        values = _split(listed, is_prompt_size=key.rpartition(".")[2] in PROMPT_SIZES)
        if not values:
            raise CtxlabError(
                f"{text} is not of the form key.path=value,value, such as compaction.threshold=80k,120k."
            )
        if any(re.fullmatch(r"0\d\d", value) for value in values):
            raise CtxlabError(
                f"{text}: commas separate the values, so write thirty thousand as 30k or 30000."
            )
        return cls(key, _in_order(values))


def sizes_between(low: float, high: float) -> list[int]:
    """Round sizes in even ratios, from `low` to `high`."""
    low = max(100, min(low, high))
    ratio = (max(low, high) / low) ** (1 / (MAX_SUGGESTED - 1))
    return sorted({int(float(f"{low * ratio**step:.2g}")) for step in range(MAX_SUGGESTED)})


def _split(listed: str, is_prompt_size: bool) -> list[str]:
    chunks = re.split(r"\s*(?:,\s|;)\s*", listed)
    values = []
    for chunk in chunks:
        grouped = GROUPED_OR_PLAIN.findall(chunk)
        if len(chunks) > 1 and GROUPED.fullmatch(chunk):
            values.append(chunk)
        elif is_prompt_size and not any(re.fullmatch(r"[1-9]\d\d", value) for value in grouped):
            values += grouped
        else:
            values += chunk.split(",")
    return [value.strip().replace(",", "") for value in values if value.strip()]


def _in_order(values: Iterable[str]) -> tuple[str, ...]:
    """Each value once, however it is spelled. Words, such as "off", follow the numbers as they were typed."""
    ranks: dict[object, tuple[tuple[bool, float], str]] = {}
    for value in values:
        if number := NUMBER.fullmatch(value):
            rank = number[2] == "%", float(number[1].replace("_", "")) * UNITS.get(number[2].lower(), 1)
            ranks.setdefault(rank, (rank, value))
        else:
            ranks.setdefault(value, ((True, math.inf), value))
    return tuple(value for _, value in sorted(ranks.values(), key=lambda ranked: ranked[0]))
