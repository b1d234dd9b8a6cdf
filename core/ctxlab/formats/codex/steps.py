"""What a rollout's lines do to a thread's history."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Count, Usage
from ctxlab.wire.openai.content import blocks_for_call_key
from ctxlab.wire.openai.usage import inclusive_usage


class CodexTokens(Struct):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count = 0

    def normalised(self) -> Usage:
        return inclusive_usage(*msgspec.structs.astuple(self))


@dataclass(kw_only=True)
class CodexStep:
    ordinal: int = 0
    """Of the line that began the step. Files that continue one another number their lines through."""
    inherited: bool = False
    """Taken over from the thread that this one was forked from."""


@dataclass
class CodexMessage(CodexStep):
    blocks: list[Block]


@dataclass
class CallStep(CodexStep):
    model: str
    time: datetime | None
    tier: str = ""
    limit: int | None = None
    effort: str = ""
    items: list[dict[str, Any]] = field(default_factory=list)
    output: list[Block] = field(default_factory=list)
    tokens: CodexTokens | None = None
    total: CodexTokens | None = None
    """Codex's running total after the call."""
    response_id: str = ""
    task_id: str = ""
    """Tells like calls of different sessions apart. Set only in logs with numbered lines."""
    summarises: bool = False
    is_cut: bool = False
    """The log begins or ends within the call."""

    @property
    def usage(self) -> Usage | None:
        return self.tokens.normalised() if self.tokens else None

    @property
    def key(self) -> str:
        if self.response_id:
            return fingerprint("codex", self.response_id, self.usage)
        return fingerprint(self.legacy_key, self.task_id) if self.task_id and self.tokens else self.legacy_key

    @property
    def legacy_key(self) -> str:
        """A key from content alone: old logs have no ids, and a fork restamps the calls that it copies."""
        output = blocks_for_call_key(self.items)
        return fingerprint("codex", self.total, self.usage, output) if self.tokens else ""


@dataclass
class CodexCompaction(CodexStep):
    summary: str
    history: list[list[Block]] | None


@dataclass
class Rollback(CodexStep):
    user_turns: int
