"""The base class of strategies, and the types of their settings."""

import re
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from ctxlab.assembler.relevance import Ranker
from ctxlab.assembler.window import Entry, Reason, Window
from ctxlab.model import Block

Move = Literal["Budget", "Write", "Select", "Compress", "Isolate", "Order"]
Purpose = Literal["summary", "launch", "conclusion"]
WRITTEN_NUMBER = re.compile(r"(\d{1,15}(?:\.\d+)?) ?([km])|\d{1,3}(?:[, ]\d{3})+|\d[\d_]*", re.IGNORECASE)
PERCENTAGE = re.compile(r"(\d+(?:\.\d+)?) ?%")
MAX_TOKENS = 10**12


def parse_tokens(value: Any) -> int:
    """Parses a token count such as 120000, "120,000" or "120k"."""
    if isinstance(value, str) and (match := WRITTEN_NUMBER.fullmatch(value.strip())):
        scale = {"k": 1000, "m": 10**6}.get((match[2] or "").lower())
        value = round(float(match[1]) * scale) if scale else int(re.sub(r"\D", "", value))
    if isinstance(value, float) and 0 < value < 1:
        raise ValueError(f'must be a whole number; where a share is allowed, write "{value * 100:g}%"')
    if isinstance(value, float) and value % 1 == 0 and 0 < value < 1000:
        # TOML reads 120.000 as 120.
        raise ValueError(f'is ambiguous; write {value:g}, or "{value:g}k" for thousands')
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or value % 1
        or not 0 <= value <= MAX_TOKENS
    ):
        raise ValueError('must be a whole number, 0 or more, such as 120000 or "120k"')
    return int(value)


def parse_amount(value: Any) -> int | str:
    if isinstance(value, str) and (match := PERCENTAGE.fullmatch(value.strip())):
        if not 0 <= float(match[1]) <= 100:
            raise ValueError('must lie between "0%" and "100%"')
        return f"{match[1]}%"
    return parse_tokens(value)


def resolve(amount: int | str, whole: int) -> int:
    """Returns an amount in tokens. A share, such as "30%", is one of `whole`."""
    return amount if isinstance(amount, int) else int(whole * float(amount[:-1]) / 100)


Tokens = Annotated[int, BeforeValidator(parse_tokens)]
Amount = Annotated[int | str, PlainValidator(parse_amount)]
"""Tokens, or a share such as "30%"."""
Number = Annotated[int, Field(ge=0, le=10**9, strict=True)]
BytesPerToken = Annotated[float, Field(ge=0.01, le=100, strict=True)]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda raw: [raw] if isinstance(raw, str) else raw)]
CommaSeparated = BeforeValidator(lambda raw: re.split(r"\s*,\s*", raw) if isinstance(raw, str) else raw)
Names = Annotated[tuple[Text, ...], CommaSeparated]
"""A list, or a comma-separated string. In a tool's name, `*` matches any text."""


def is_named(tool: str, names: Sequence[str]) -> bool:
    """Whether the tool matches any of the names, in which `*` stands for any text."""
    return any(fnmatchcase(tool, name) for name in names)


def estimated_tokens(block: Block, bytes_per_token: float | None) -> float:
    """Estimates a block's tokens from its bytes. Without text or a ratio, returns its real size."""
    if not (bytes_per_token and (text := block.text)):
        return block.tokens
    return len(text if text.isascii() else text.encode()) / bytes_per_token


def no_model(purpose: Purpose, window: Window, entries: Sequence[Entry], tokens: int) -> Block | None:
    return None


@dataclass(slots=True)
class Step:
    """Facts about the model call that the assembler is preparing."""

    limit: int | None = None
    """The largest prompt that the model accepts."""
    cache_is_cold: bool = False
    rewrite_factor: float = 1
    """What rewriting the cache costs in reads, as a multiple of the usual 11.5."""
    binds_thinking: bool = False
    may_edit: bool = True
    """If False, earlier edits stay, and the policy makes no new one."""
    delegated: bool = False
    """Whether this turn is delegated to a sub-agent."""
    reinjected: int = 0
    """Tokens that the agent puts back after compacting."""
    ask: Callable[[Purpose, Window, Sequence[Entry], int], Block | None] = no_model
    """Asks a model to summarise the entries in so many tokens. If it returns None, a stand-in is used."""
    scratch: MutableMapping[str, str] = field(default_factory=dict)
    ranker: Ranker = field(default_factory=Ranker)
    """Scores blocks against the query. A policy that names a model needs a ranker that runs it."""


class PolicyTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class Strategy(PolicyTable):
    """A policy's table, and the code that applies it. State between turns goes in `window.state`."""

    rule: ClassVar[str]
    """Its table in the policy, and the reason given for its edits."""
    move: ClassVar[Move]
    title: ClassVar[str]

    @property
    def reason(self) -> Reason:
        """The reason to give for this strategy's edits."""
        return Reason(self.rule)

    def is_due(self, window: Window, step: Step) -> bool:
        """Whether to call `apply` on this turn. Changes nothing."""
        return True

    def apply(self, window: Window, step: Step) -> None:
        raise NotImplementedError
