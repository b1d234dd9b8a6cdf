"""Summaries that a model writes: the request for one, and the cache that keeps each from being paid twice."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from ctxlab.assembler.summaries import SUMMARY_PROMPT
from ctxlab.assembler.trimming import cut
from ctxlab.assembler.window import Entry
from ctxlab.model import Block, Kind
from ctxlab.runtime.clients import Client
from ctxlab.runtime.prompt import tagged_prompt
from ctxlab.runtime.requests import MAX_UNSTREAMED_TOKENS
from ctxlab.runtime.sizes import Sizer
from ctxlab.text import encodable
from ctxlab.wire.protocols import ANTHROPIC
from ctxlab.wire.types import Api, Json

THINKING_ALLOWANCE = 2_000
"""Some models think unasked, and that counts against `max_tokens`."""


class Summariser(NamedTuple):
    """The client that writes a conversation's summaries. Without a `model`, the conversation's own does."""

    client: Client
    model: str | None = None
    prompt: str = SUMMARY_PROMPT


class SummaryRequest(NamedTuple):
    """What to summarise, and in how many tokens."""

    transcript: str
    tokens: int
    key: str
    """A digest of the other two. Recordings and the store keep it, so it must never change."""

    @classmethod
    def of(cls, entries: Sequence[Entry], tokens: int) -> Self:
        transcript = tagged_prompt(entries)
        digest = hashlib.sha256(f"{tokens} {transcript}".encode())
        return cls(transcript, tokens, digest.hexdigest()[:16])

    def question(self, prompt: str) -> str:
        """Asks for the summary. The history is quoted, so the model does not continue it or call a tool."""
        return f"{self.transcript}\n\n{encodable(prompt)}\nUse at most {self.tokens} tokens."

    def params(self, model: str, prompt: str, api: Api = ANTHROPIC) -> Json:
        longest = min(self.tokens + THINKING_ALLOWANCE, MAX_UNSTREAMED_TOKENS)
        return api.question(model, self.question(prompt), longest)


class SummaryCache:
    """Summaries by key: of a live conversation, from a recording, or from the store.

    Each is a block with its key as `source`. One without text marks a refusal, which is not asked again.
    """

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._blocks = {block.source: block for block in blocks}

    def __contains__(self, key: str) -> bool:
        return key in self._blocks

    @property
    def blocks(self) -> list[Block]:
        return list(self._blocks.values())

    def add(self, key: str, text: str) -> None:
        self._blocks[key] = Block("summary", text, source=key)

    def get(self, request: SummaryRequest, sizer: Sizer) -> Block | None:
        """Returns the summary, if there is one. It is sized and cut on first use, and then stays so."""
        block = self._blocks.get(request.key)
        if not block or not block.text:
            return None
        if not block.tokens:
            block = replace(cut_to_tokens("summary", block.text, request.tokens, sizer), source=request.key)
            self._blocks[request.key] = block
        return block


def cut_to_tokens(kind: Kind, text: str, tokens: int, sizer: Sizer) -> Block:
    """Returns a block of the text, cut to `tokens` if the model wrote more."""
    block, share = sizer.sized(Block(kind, text)), 1.0
    while block.tokens > tokens and share * len(text) >= 1:
        share *= 0.95 * tokens / block.tokens
        block = sizer.sized(Block(kind, cut(text, share, "head")))
    return replace(block, tokens=min(block.tokens, tokens))
