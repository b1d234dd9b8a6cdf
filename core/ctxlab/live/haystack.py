"""A session's own text, in passages of known size, to plant facts in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from ctxlab.errors import CtxlabError
from ctxlab.model import Session
from ctxlab.providers import traits
from ctxlab.tokens.counting import count_tokens

SPEAKERS = {
    "user": "User",
    "assistant": "Assistant",
    "tool_call": "Call",
    "tool_result": "Result",
    "chunk": "Source",
}
PASSAGE = re.compile(r".{1,400}(?:\n|\Z)|.{1,400}\s|.{1,400}", re.DOTALL)
"""Ends with a line if it can, else with a word."""


@dataclass(frozen=True)
class Haystack:
    passages: Sequence[str]
    sizes: Sequence[float]

    @classmethod
    def of(cls, session: Session, model: str) -> "Haystack":
        passages, known = list(_passages(session)), traits(model)
        if not passages:
            raise CtxlabError("This session has no text to plant facts in.")
        return cls(
            passages, [known.prose_ratio * count_tokens(passage, known.vocabulary) for passage in passages]
        )

    @property
    def tokens(self) -> int:
        return round(sum(self.sizes))

    def stretch(self, tokens: int, start: float) -> list[str]:
        """Returns passages of about `tokens` in all, from the share `start` on, wrapping round."""
        taken, room = [], float(tokens)
        sized = cycle(zip(self.passages, self.sizes, strict=True))
        for passage, size in islice(sized, int(start * len(self.passages)), None):
            if size / 2 > room:
                break
            taken.append(passage)
            room -= size
        return taken


def _passages(session: Session) -> Iterator[str]:
    blocks = (block for thread in session.agents for block in thread.blocks if block.kind in SPEAKERS)
    for text in dict.fromkeys(
        f"{SPEAKERS[block.kind]}: {block.text}\n" for block in blocks if block.text.strip()
    ):
        yield from PASSAGE.findall(text)
