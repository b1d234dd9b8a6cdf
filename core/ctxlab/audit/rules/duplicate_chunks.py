"""Finds retrieved chunks that repeat another in the same window."""

from collections import deque
from collections.abc import Iterator

from ctxlab.assembler.relevance import terms
from ctxlab.assembler.strategies.retrieval import Retrieval
from ctxlab.audit.context import AuditContext
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, costliest
from ctxlab.text import counted, percent, size

SIMILARITY = float(Retrieval.model_fields["duplicate_similarity"].default)
COMPARED = 200
"""Each chunk is compared with this many before it, so that work grows with the log."""


def find(context: AuditContext) -> DraftFinding | None:
    chunks, found = context.seen("chunk"), []
    originals: deque[tuple[int, frozenset[str]]] = deque(maxlen=COMPARED)
    for chunk in chunks:
        words, entered = frozenset(terms(chunk.text)), context.entered(chunk.id)
        alike = (original for original, other in reversed(originals) if _is_alike(words, other))
        if any(context.holds(entered, original) for original in alike):
            found.append(context.occurrence(chunk, chunk.source or "a chunk"))
        else:
            originals.append((chunk.id, words))
    if not found:
        return None
    tokens = context.thread.tokens(copy.block for copy in found if copy.block is not None)
    return DraftFinding(
        summary=f"{len(found):,} of {counted(len(chunks), 'retrieved chunk')} ({size(tokens)} tokens) nearly "
        "repeated another that was already in the window.",
        evidence=f"Two chunks are near copies if they share {percent(SIMILARITY)} of their distinct words. "
        "The words that differ may matter, as between an old and a new version of a page.",
        advice="Retrieve widely, then rerank: drop near copies, and cap the chunks from one source.",
        stake="to carry the copies",
        occurrences=found,
        lead=costliest(found),
        candidates=_candidates(context),
    )


def _candidates(context: AuditContext) -> Iterator[Candidate]:
    if chunks := context.seen("chunk"):
        no_floor = {"min_score": min(-1.0, *(chunk.score or 0.0 for chunk in chunks))}
        yield Candidate("Drop near copies", {"retrieval": no_floor | {"max_per_source": len(chunks)}})
        yield Candidate("Drop near copies and low scores, and keep 2 chunks a source", {"retrieval": {}})


def _is_alike(words: frozenset[str], other: frozenset[str]) -> bool:
    shared = len(words & other)
    return shared > 0 and shared >= SIMILARITY * (len(words) + len(other) - shared)


RULE = Rule("duplicate-chunks", "Near-duplicate chunks", "cost", find, shared_fixes=_candidates)
