from collections.abc import Sequence

from pydantic import Field

from ctxlab.assembler.clearing import clear
from ctxlab.assembler.relevance import cosine, overlap, supplied_scores
from ctxlab.assembler.strategy import Number, Step, Strategy, Tokens
from ctxlab.assembler.window import Entry, Reason, Window

SAME_MEANING = 0.97
"""The cosine above which two embeddings are duplicates, whatever their wording."""


class Retrieval(Strategy):
    """Reranks each retrieval and keeps only its best chunks. Chunks are never trimmed."""

    rule = "retrieval"
    move = "Select"
    title = "Rerank retrieved chunks"

    min_score: float = Field(0.72, strict=True)
    """The minimum logged score, or cosine of logged embeddings. Not applied to BM25 or a model's scores."""
    max_per_source: Number = 2
    """The maximum number of chunks from one source."""
    duplicate_similarity: float = Field(0.8, gt=0, le=1, strict=True)
    """Drops a chunk that has this share of its words in common with a better one."""
    max_chunks: Number | None = None
    """The maximum number of chunks from one retrieval."""
    tokens: Tokens | None = None
    """The maximum tokens from one retrieval. Default: the budget for `retrieved`."""

    def is_due(self, window: Window, step: Step) -> bool:
        return bool(_new_chunks(window))

    def apply(self, window: Window, step: Step) -> None:
        chunks = _new_chunks(window)
        scores = step.ranker.chunk_scores(window, chunks)
        supplied = zip(supplied_scores(window, chunks), chunks, strict=False)
        too_low = {chunk for score, chunk in supplied if score < self.min_score}
        admitted: list[Entry] = []
        for _, chunk in sorted(zip(scores, chunks, strict=True), key=lambda pair: -pair[0]):
            objection = "score below the floor" if chunk in too_low else self._objection(chunk, admitted)
            if not objection or window.is_protected(chunk):
                admitted.append(chunk)
            elif chunk.block.kind == "tool_result" or window.is_sole_answer(chunk):
                clear(window, chunk, Reason(self.rule, objection))
            else:
                window.drop_alone(chunk, Reason(self.rule, objection))

    def _objection(self, chunk: Entry, admitted: Sequence[Entry]) -> str:
        """Returns why the chunk may not join the better ones, or nothing if it may."""
        if self.max_chunks is not None and len(admitted) >= self.max_chunks:
            return "enough chunks"
        if any(self._duplicates(chunk, other) for other in admitted):
            return "near-duplicate"
        source = chunk.block.source
        if source and sum(other.block.source == source for other in admitted) >= self.max_per_source:
            return "enough from this source"
        if self.tokens is not None and chunk.tokens + sum(other.tokens for other in admitted) > self.tokens:
            return "no room"
        return ""

    def _duplicates(self, chunk: Entry, other: Entry) -> bool:
        a, b = chunk.block, other.block
        same_meaning = (
            len(a.embedding) == len(b.embedding) > 0 and cosine(a.embedding, b.embedding) >= SAME_MEANING
        )
        return same_meaning or overlap(a.text, b.text) >= self.duplicate_similarity


def _new_chunks(window: Window) -> list[Entry]:
    retrieved = (entry for entry in window.new_entries() if entry.component == "retrieved")
    return [entry for entry in retrieved if entry.block.kind != "image"]
