"""Retrieved documents, which a trace holds twice: on a retrieval span, and inside a later prompt."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from ctxlab.formats.traces.spans import TraceSpan
from ctxlab.json_text import decoded
from ctxlab.model import Block
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import listed, mapping

# A shorter text can turn up in a prompt by chance.
MIN_LENGTH = 16


class RetrievedDocuments:
    """The documents that a session has retrieved so far."""

    def __init__(self) -> None:
        self._by_text: dict[str, list[Block]] = {}
        self._split: dict[Block, list[Block]] = {}

    def take(self, span: TraceSpan) -> None:
        """Notes a span's documents. The last span to score one, such as a reranker, decides its score."""
        by_text = defaultdict(list)
        for chunk in _chunks(span):
            by_text[chunk.text].append(chunk)
        for text, chunks in by_text.items():
            known = self._by_text.get(text)
            if not known or chunks[0].score is not None:
                source = known[0].source if known else ""
                self._by_text[text] = [replace(chunk, source=chunk.source or source) for chunk in chunks]

    def split(self, message: list[Block]) -> list[Block]:
        """Returns the message with each document that it quotes as a chunk, counted once."""
        for block in message:
            if block not in self._split:
                self._split[block] = self._pieces(block)
        return [piece for block in message for piece in self._split[block]]

    def _pieces(self, block: Block) -> list[Block]:
        if block.kind not in ("system", "user", "injected", "tool_result"):
            return [block]
        quotes = sorted(
            (at, -len(text), text) for text in self._by_text for at in _find_all(block.text, text)
        )
        pieces, end = [], 0
        seen: Counter[str] = Counter()
        for start, _, text in quotes:
            if start >= end:
                copies = self._by_text[text]
                pieces += [
                    replace(block, text=block.text[end:start]),
                    copies[min(seen[text], len(copies) - 1)],
                ]
                seen[text] += 1
                end = start + len(text)
        if not pieces:
            return [block]
        pieces.append(replace(block, text=block.text[end:]))
        if block.kind != "tool_result":
            return [piece for piece in pieces if piece.text.strip()]
        rest = replace(block, text="".join(piece.text for piece in pieces[::2]))
        return [rest, *(replace(chunk, call_id=block.call_id) for chunk in pieces[1::2])]


def _find_all(text: str, part: str) -> list[int]:
    found = [text.find(part)]
    while found[-1] >= 0:
        found.append(text.find(part, found[-1] + len(part)))
    return found[:-1]


def _chunks(span: TraceSpan) -> list[Block]:
    stated = decoded(span.first("db.query.retrieved_documents", "gen_ai.retrieval.documents"))
    if isinstance(stated, dict):
        stated = stated.get("documents")
    documents = span.indexed("reranker.output_documents") or span.indexed("retrieval.documents") or stated
    chunks = [document_chunk(document) for document in listed(documents)]
    scores = [chunk.score for chunk in chunks if chunk.score is not None]
    # Hits come best first, so scores that rise are distances. Chroma's always are.
    rising = all(a <= b for a, b in pairwise(scores)) and len(set(scores)) > 1
    if rising or span.text("db.system.name", "db.system").startswith("chroma"):
        chunks = [replace(chunk, score=_similarity(chunk.score)) for chunk in chunks]
    return [chunk for chunk in chunks if len(chunk.text) >= MIN_LENGTH]


def _similarity(distance: float | None) -> float | None:
    """Turns a distance into a score. The metric is not logged, so only the order is sure to be right."""
    if distance is None:
        return None
    return 1 / (1 + distance) if distance >= 0 else 1 - distance


def document_chunk(document: Any) -> Block:
    if not isinstance(document, dict):
        return Block("chunk", as_text(document).strip())
    fields = {name.removeprefix("document."): value for name, value in document.items()}
    metadata = mapping(decoded(fields.get("metadata")))
    source = metadata.get("source") or metadata.get("file_name")
    text = as_text(fields.get("content") or fields.get("page_content") or fields.get("text")).strip()
    score = fields.get("score", metadata.get("score"))
    score = float(score) if isinstance(score, int | float) and abs(score) < 1e30 else None
    return Block("chunk", text, source=as_text(source or fields.get("id")), score=score)
