"""Predicts how often an old line will be used again, by two Poisson models fitted in `reuse.toml`."""

import math
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from operator import mul
from typing import NamedTuple

from ctxlab.assembler.lines import TRAITS, Traits
from ctxlab.assembler.pointers import cached_reading
from ctxlab.model import Block

WRITING_TOOL = re.compile(r"edit|write(?!_stdin)|patch|replace|create_file", re.IGNORECASE)
Weights = Mapping[str, float]


class BlockFeatures(NamedTuple):
    base: float
    log_age: float
    log_size: float
    read: float
    written: float
    command: float


FEATURES = (*BlockFeatures._fields, *Traits._fields)
FITTED: dict[str, dict[str, float]] = tomllib.loads(
    (files("ctxlab.assembler") / "reuse.toml").read_text(encoding="utf-8")
)


def block_features(block: Block, call: Block | None, age: int) -> BlockFeatures:
    """Returns a block's features. For a result, `call` is the tool call that it answers."""
    is_call = block.kind == "tool_call"
    is_written = is_call and bool(WRITING_TOOL.search(block.tool) or "*** Begin Patch" in block.text)
    is_read = call is not None and cached_reading(call) is not None
    size = math.log(max(1, block.tokens) / 1000)
    return BlockFeatures(1, math.log1p(age), size, is_read, is_written, is_call and not is_written)


class Rate:
    """Expected uses in the next 40 turns: a block's factor times a line's. A missing weight is 0."""

    def __init__(self, weights: Weights) -> None:
        self._block = [weights.get(name, 0) for name in BlockFeatures._fields]
        line = [weights.get(name, 0) for name in Traits._fields]
        self.by_traits = [math.exp(sum(map(mul, line, traits))) for traits in TRAITS]

    def of_block(self, features: BlockFeatures) -> float:
        return math.exp(sum(map(mul, self._block, features)))
