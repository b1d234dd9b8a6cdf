"""Summaries written by a model, for an assembler that cannot wait for one."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from ctxlab.agent.renderings import tagged_prompt
from ctxlab.agent.requests import MOST_UNSTREAMED_TOKENS
from ctxlab.assembler.trimming import cut
from ctxlab.assembler.window import Entry
from ctxlab.model import Block, Kind
from ctxlab.runtime.sizes import Sizer
from ctxlab.wire.types import Json

THINKING_ALLOWANCE = 2_000
"""Some models think unasked, and that counts against `max_tokens`."""


class SummaryWanted(Exception):
    """Stops an assembly, which is run again once the summary has been written."""

    def __init__(self, entries: Sequence[Entry], tokens: int) -> None:
        self.entries, self.tokens = entries, tokens


def summary_key(entries: Sequence[Entry], tokens: int) -> str:
    return hashlib.sha256(f"{tokens} {tagged_prompt(entries)}".encode(errors="replace")).hexdigest()[:16]


def summary_request(entries: Sequence[Entry], tokens: int, model: str, prompt: str) -> Json:
    """The entries go as a quoted transcript, so that the model neither continues them nor calls a tool."""
    content = f"{tagged_prompt(entries)}\n\n{prompt}\nUse at most {tokens} tokens."
    return {
        "model": model,
        "max_tokens": min(tokens + THINKING_ALLOWANCE, MOST_UNSTREAMED_TOKENS),
        "messages": [{"role": "user", "content": content}],
    }


def fitted(kind: Kind, text: str, tokens: int, sizer: Sizer) -> Block:
    """A block of the text, cut to `tokens` if the model wrote more."""
    block, share = sizer.sized(Block(kind, text)), 1.0
    while block.tokens > tokens and share * len(text) >= 1:
        share *= 0.95 * tokens / block.tokens
        block = sizer.sized(Block(kind, cut(text, share, "head")))
    return replace(block, tokens=min(block.tokens, tokens))
