"""Scores blocks with the policy's models, in place of BM25 alone and of the log's own scores."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.relevance import Ranker, Scores, bm25, query_of
from ctxlab.assembler.window import Entry, Window
from ctxlab.ranking.cache import VectorCache, digest
from ctxlab.ranking.models import Model, Vector, models_of
from ctxlab.text import encodable

DECIMALS = 4
NO_TEXT = "(empty)"
"""Stands for a blank text, which endpoints refuse."""
Rankings = dict[str, tuple[float, ...]]
"""A model's scores for some texts, by a digest of the model, the query and those texts."""


class ModelRanker(Ranker):
    """Ranks as `Ranker` does wherever the policy names no model."""

    def __init__(
        self, policy: Policy, vectors: VectorCache, rankings: Mapping[str, tuple[float, ...]] | None = None
    ) -> None:
        """`rankings` are those of an earlier run, which then need no model."""
        self._embedder, self._reranker, self._models = policy.embedder, policy.reranker, models_of(policy)
        self._vectors = vectors
        self.rankings: Rankings = dict(rankings or {})

    def scores(self, query: str, texts: Sequence[str]) -> Scores:
        if not (embedder := self._embedder) or not _can_rank(query, texts):
            return super().scores(query, texts)
        model, limit = self._models["embedder"], embedder.max_characters
        inputs = [
            embedder.query_prefix + _start(query, limit),
            *(embedder.text_prefix + _start(text, limit) for text in texts),
        ]
        cosines = self._ranking(model, inputs, lambda: _cosines(self._vectors.outputs(model, inputs)))
        return mixed(cosines, bm25(query, texts), embedder.weight)

    def chunk_scores(self, window: Window, chunks: Sequence[Entry]) -> list[float]:
        query, texts = query_of(window), [chunk.block.text for chunk in chunks]
        if not self._models or not _can_rank(query, texts):
            return super().chunk_scores(window, chunks)
        if not self._reranker:
            return list(self.scores(query, texts))
        model = self._models["reranker"]
        inputs = [_start(text, self._reranker.max_characters) for text in (query, *texts)]
        return list(self._ranking(model, inputs, lambda: self._vectors.outputs(model, inputs[1:], inputs[0])))

    def _ranking(self, model: Model, inputs: Sequence[str], compute: Callable[[], Vector]) -> Scores:
        if (key := digest(str(model), *inputs)) not in self.rankings:
            self.rankings[key] = tuple(compute().ravel().astype(float).round(DECIMALS).tolist())
        return np.array(self.rankings[key])


def mixed(cosines: Scores, words: Scores, weight: float) -> Scores:
    """Adds the two kinds of score, each in units of its standard deviation over these texts.

    Cosines are centred, so that an unrelated text scores about nothing, as it does by BM25.
    """
    return weight * _scaled(cosines - cosines.mean()) + (1 - weight) * _scaled(words)


def _scaled(scores: Scores) -> Scores:
    return scores / scores.std() if np.ptp(scores) else np.zeros_like(scores)


def _cosines(vectors: Vector) -> Vector:
    """Returns the first vector's cosine with each of the others."""
    lengths = np.linalg.norm(vectors, axis=1)
    cosines: Vector = vectors[1:] @ vectors[0] / np.maximum(lengths[1:] * lengths[0], 1e-12)
    return cosines


def _can_rank(query: str, texts: Sequence[str]) -> bool:
    return len(texts) > 1 and bool(query.strip())


def _start(text: str, characters: int) -> str:
    return encodable(text.strip()[:characters]) or NO_TEXT
