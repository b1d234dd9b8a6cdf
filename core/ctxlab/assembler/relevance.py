"""Scores blocks by their relevance to the agent's current step."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from ctxlab.assembler.window import Entry, Window

Scores = NDArray[np.float64]
# Splits snake_case and camelCase, so that `get_order` matches "order".
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]")
K1, B = 1.2, 0.75
# English function words, and the pieces of their contractions: the same set as NLTK's.
STOP_WORDS = frozenset((files("ctxlab.assembler") / "stop_words.txt").read_text(encoding="utf-8").split())


@lru_cache(maxsize=1 << 14)
def terms(text: str) -> Mapping[str, int]:
    """Counts stemmed English words, without stop words. Other scripts count letter by letter."""
    return Counter(filter(None, map(_stem, WORD.findall(text))))


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    # Slow to load, and most policies never search. A stemmer must not be shared between threads.
    from snowballstemmer import stemmer

    word = word.lower()
    return "" if word in STOP_WORDS else str(stemmer("english").stemWord(word))


def query_of(window: Window) -> str:
    """Returns the search query: the current request, and the agent's latest reply and calls."""
    new = [] if window.has_new_request() else window.new_entries()
    latest = [entry for entry in new if entry.block.kind in ("assistant", "tool_call")]
    return "\n".join(entry.block.text for entry in [window.current_request(), *latest] if entry)


def bm25(query: str, texts: Sequence[str]) -> Scores:
    """Scores the texts by Lucene's BM25. Each set is searched only once, so no index is built."""
    documents, wanted = [terms(text) for text in texts], list(terms(query))
    counts = np.array([[document.get(term, 0) for term in wanted] for document in documents], dtype=float)
    if not counts.any():
        return np.zeros(len(texts))
    lengths = np.array([[sum(document.values())] for document in documents])
    holders = np.count_nonzero(counts, axis=0)
    rarity = np.log1p((len(texts) - holders + 0.5) / (holders + 0.5))
    saturated = counts / (counts + K1 * (1 - B + B * lengths / lengths.mean()))
    return np.asarray((saturated * rarity).sum(axis=1), dtype=np.float64)


def cosine(a: Sequence[float], b: Sequence[float]) -> float:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.dot(a, b) / lengths) if lengths else 0.0


def supplied_scores(window: Window, chunks: Sequence[Entry]) -> list[float]:
    """Returns the chunks' own scores, else the cosines of their own embeddings, else nothing."""
    logged = [chunk.block.score for chunk in chunks]
    if None not in logged:
        return [score or 0.0 for score in logged]
    request = window.current_request()
    wanted = request.block.embedding if request else ()
    if wanted and all(len(chunk.block.embedding) == len(wanted) for chunk in chunks):
        return [cosine(wanted, chunk.block.embedding) for chunk in chunks]
    return []


class Ranker:
    """Scores texts for the strategies that select, without a model. Higher is better."""

    def scores(self, query: str, texts: Sequence[str]) -> Scores:
        return bm25(query, texts)

    def chunk_scores(self, window: Window, chunks: Sequence[Entry]) -> list[float]:
        texts = [chunk.block.text for chunk in chunks]
        return supplied_scores(window, chunks) or list(self.scores(query_of(window), texts))


def overlap(a: str, b: str) -> float:
    """Returns the Jaccard similarity of two texts' terms."""
    first, second = terms(a).keys(), terms(b).keys()
    return len(first & second) / len(first | second) if first or second else float(a == b)
