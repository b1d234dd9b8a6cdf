"""What providers document about their models, beyond the price table: limits, tokenizers and caching."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeVar

CLAUDE_NAME = re.compile(
    r"(?P<family>opus|sonnet|haiku|fable|mythos)-(?P<major>\d)(?:[-.](?P<minor>\d\d?)(?!\d))?(?!\d)"
    r"|(?P<old_major>\d)(?:[-.](?P<old_minor>\d))?-(?P<old_family>opus|sonnet|haiku)"
)
GPT_NAME = re.compile(r"gpt-(?P<major>\d)(?:\.(?P<minor>\d+))?")
OPENAI_NAME = re.compile(r"gpt-\d|(?:^|/)(?:o\d|codex-)")
OLD_GPT_NAME = re.compile(r"gpt-3\.5|gpt-4(?![o.])")
GEMINI_NAME = re.compile(r"gemini-(?P<major>\d+)(?:\.(?P<minor>\d+))?")
GEMINI_MEDIA_NAME = re.compile(r"image|tts|live|transcribe|audio")
Version = tuple[int, int]
Vocabulary = Literal["o200k_base", "cl100k_base"]
T = TypeVar("T")
HOUR = 3600
GEMINI_WINDOW = 1_048_576
GPT_OUTPUT_RESERVE = 128_000
# By window, the version from which GPT models keep that part of it for output.
GPT_RESERVES_OUTPUT: dict[int, Version] = {400_000: (5, 0), 1_050_000: (5, 6)}
# Tiers that have been withdrawn, and so are not in the price table, as multiples of the standard prices.
PAST_TIERS = {("claude-opus-4-6", "fast"): 6.0}

# The shortest prefix that is cached, from each version of a family on.
CLAUDE_CACHE_MINIMUMS: dict[str, dict[Version, int]] = {
    "opus": {(0, 0): 1024, (4, 5): 4096, (4, 7): 2048, (4, 8): 1024, (5, 0): 512},
    "sonnet": {(0, 0): 1024, (5, 5): 512},
    "haiku": {(0, 0): 2048, (4, 5): 4096, (5, 5): 512},
}
# A cache read as a share of the input price, from each version of a family on.
CLAUDE_READ_FACTORS: dict[str, dict[Version, float]] = {
    "opus": {(5, 5): 0.05},
    "sonnet": {(5, 5): 0.05},
    "fable": {(5, 1): 0.025},
    "mythos": {(5, 1): 0.025},
}
CLAUDE_KEEPS_THINKING: dict[str, Version] = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}
CLAUDE_BINDS_THINKING: dict[str, Version] = {"fable": (5, 1), "mythos": (5, 1)}


@dataclass(frozen=True)
class CacheRules:
    minimum: int = 1024
    """Shorter prefixes are not cached."""
    lookback: int | None = None
    """Positions that a breakpoint searches backwards, itself included. None if all are searched."""
    searched: int | None = None
    """Set where only this many of the conversation's latest breakpoints are searched."""
    step: int | None = None
    """Set where any prefix is cached, in steps of this many tokens. Otherwise only breakpoints are."""
    lifetime: int = 300
    """Seconds, unless the request asks for another."""
    offered: tuple[int, ...] = ()
    """The lifetimes that a request can ask for, shortest first. Empty if they are not known."""
    factors: tuple[float, float, float] = (1, 1, 1)
    """A read, a write and a long-lived write, as multiples of the input price, where none is listed."""

    def granted(self, asked: int | None) -> int:
        """Returns the shortest lifetime on offer that is long enough, else the longest."""
        if not asked or not self.offered:
            return asked or self.lifetime
        return self.offered[min(bisect_left(self.offered, asked), len(self.offered) - 1)]


@dataclass(frozen=True)
class ModelTraits:
    cache: CacheRules
    vocabulary: Vocabulary = "o200k_base"
    prose_ratio: float = 1.0
    """The model's tokens per tiktoken token."""
    code_ratio: float = 1.0
    tool_framing: int = 8
    """Tokens that wrap each tool call and each result."""
    image_edge: int = 1568
    image_tokens: int = 1568
    """The longest side, in pixels, and the most tokens that an image is scaled down to."""
    keeps_thinking: bool = False
    """Whether thinking stays in the prompt after the next human message."""
    binds_thinking: bool = False
    """Whether an edit to the history invalidates the thinking after it."""


@cache
def traits(model: str) -> ModelTraits:
    """Returns a model's traits. An unknown one is assumed to count like tiktoken and cache automatically."""
    name = model.lower()
    if claude := CLAUDE_NAME.search(name):
        major, minor = claude["major"] or claude["old_major"], claude["minor"] or claude["old_minor"]
        return _claude(claude["family"] or claude["old_family"], (int(major), int(minor or 0)))
    if gpt := GPT_NAME.search(name):
        if _version(gpt) >= (5, 6):
            return ModelTraits(
                CacheRules(searched=80, lifetime=1800, offered=(1800, 12 * HOUR), factors=(0.1, 1.25, 2.5))
            )
        vocabulary: Vocabulary = "cl100k_base" if OLD_GPT_NAME.search(name) else "o200k_base"
        # Retention is for minutes or for 24 hours, and logs do not say which. The 30 minutes are not
        # documented: they were chosen having seen the public logs, in which no entry outlived them.
        return ModelTraits(CacheRules(step=128, lifetime=1800, offered=(300, 1800, 24 * HOUR)), vocabulary)
    if (gemini := GEMINI_NAME.search(name)) and _version(gemini) >= (2, 5):
        minimum = 4096 if _version(gemini) >= (3, 0) else 2048
        return ModelTraits(CacheRules(minimum, step=128, factors=(0.1, 1, 1)))
    return ModelTraits(CacheRules(step=128))


def known_window(model: str, listed: int | None) -> int | None:
    """Corrects the price table, which rounds the window of Gemini's text models or leaves it out."""
    gemini = GEMINI_NAME.search(model)
    is_text_model = gemini and _version(gemini) >= (2, 0) and not GEMINI_MEDIA_NAME.search(model)
    return GEMINI_WINDOW if is_text_model and listed in (None, 1_000_000) else listed


def input_limit(model: str, window: int) -> int:
    """Returns the largest prompt that a model with this window accepts."""
    gpt, since = GPT_NAME.search(model.lower()), GPT_RESERVES_OUTPUT.get(window)
    return window - GPT_OUTPUT_RESERVE if gpt and since and _version(gpt) >= since else window


def tier_factor(model: str, tier: str) -> float | None:
    """Returns a withdrawn tier's prices as a multiple of the standard ones, if that is known."""
    return PAST_TIERS.get((model, tier))


def _version(name: re.Match[str]) -> Version:
    return int(name["major"]), int(name["minor"] or 0)


def _in_force(values: dict[Version, T], version: Version, default: T) -> T:
    """Returns the value of the latest version that is not after this one."""
    earlier = [since for since in values if since <= version]
    return values[max(earlier)] if earlier else default


def _claude(family: str, version: Version) -> ModelTraits:
    minimum = _in_force(CLAUDE_CACHE_MINIMUMS.get(family, {}), version, default=512)
    read = _in_force(CLAUDE_READ_FACTORS.get(family, {}), version, default=0.1)
    is_new = version >= (4, 7)
    return ModelTraits(
        CacheRules(minimum, lookback=20, offered=(300, HOUR), factors=(read, 1.25, 2)),
        prose_ratio=1.49 if is_new else 1.10,
        code_ratio=1.52 if is_new else 1.20,
        tool_framing=30,
        image_edge=2576 if is_new else 1568,
        image_tokens=4784 if is_new else 1568,
        keeps_thinking=version >= CLAUDE_KEEPS_THINKING.get(family, (0, 0)),
        binds_thinking=version >= CLAUDE_BINDS_THINKING.get(family, (5, 5)),
    )
