"""Embeddings and a reranker beside BM25, on QMSum's evidence. Run as `python -m tests.benchmarks.meaning`.

The models' outputs are kept in `$CTXLAB_BENCHMARK_VECTORS`, if that names a folder, so a rerun is quick.
"""

import os
from pathlib import Path
from statistics import mean

import numpy as np

from ctxlab.assembler.assembler import Assembler
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.ranking_models import Embedder, Reranker
from ctxlab.assembler.relevance import bm25
from ctxlab.assembler.strategies.retrieval import Retrieval
from ctxlab.assembler.strategies.select_history import SelectHistory
from ctxlab.assembler.strategy import Step
from ctxlab.model import Block
from ctxlab.ranking.cache import VectorCache, digest, require_models
from ctxlab.ranking.ranker import ModelRanker
from tests.benchmarks.logs import show
from tests.benchmarks.qmsum import BUDGETS, meetings, questions

WEIGHTS = (0.25, 0.5, 0.75)
SPREADS = (4, 12, 32)
PASSAGE_WORDS, CANDIDATES, KEPT = 100, 20, (1, 3, 5)
RESAMPLES = 10_000


def vector_cache():
    if not (folder := os.environ.get("CTXLAB_BENCHMARK_VECTORS")):
        return VectorCache()

    def load(model):
        files = map(np.load, Path(folder).glob(f"{digest(str(model))}-*.npz"))
        return {key: row for file in files for key, row in zip(file["keys"], file["rows"], strict=True)}

    def save(model, vectors):
        path = Path(folder, f"{digest(str(model))}-{digest(*vectors)}.npz")
        np.savez(path, keys=list(vectors), rows=list(vectors.values()))

    return VectorCache(load, save)


VECTORS = vector_cache()


def kept_ids(policy, blocks):
    assembler, ranker = Assembler(policy), ModelRanker(policy, VECTORS)
    for block in blocks:
        assembler.add(block)
    assembler.assemble(Step(ranker=ranker))
    VECTORS.save()
    return assembler.window.by_id.keys()


def evidence_share(blocks, evidence, kept):
    return sum(blocks[it].tokens for it in evidence if it in kept) / sum(blocks[it].tokens for it in evidence)


def history(models, spread):
    """Scores a question by the share of its evidence that `select_history` keeps at each budget."""

    def shares(blocks, query, evidence):
        window, total = [*blocks, Block("user", query, id=len(blocks))], sum(it.tokens for it in blocks)
        for budget in BUDGETS:
            rule = SelectHistory(trigger=0, tokens=int(budget * total), keep_recent=0, spread=spread)
            yield evidence_share(blocks, evidence, kept_ids(Policy(select_history=rule, **models), window))

    return shares


def passages(blocks):
    """Runs of whole utterances, each of at least `PASSAGE_WORDS` words but the last."""
    runs = [[]]
    for block in blocks:
        if sum(it.tokens for it in runs[-1]) >= PASSAGE_WORDS:
            runs.append([])
        runs[-1].append(block)
    return runs


def chunks(models):
    """Scores a question by the share of the chunks kept by `retrieval` that hold some of its evidence."""

    def shares(blocks, query, evidence):
        runs = passages(blocks)
        texts = ["\n".join(block.text for block in run) for run in runs]
        scores = bm25(query, texts)
        found = np.argsort(-scores, kind="stable")[:CANDIDATES].tolist()
        window = [
            Block("user", query, id=0),
            *(Block("chunk", texts[it], id=at, tokens=1, score=scores[it]) for at, it in enumerate(found, 1)),
        ]
        for count in KEPT:
            rule = Retrieval(min_score=0.0, duplicate_similarity=1.0, max_chunks=count)
            kept = [runs[found[at - 1]] for at in kept_ids(Policy(retrieval=rule, **models), window) if at]
            assert len(kept) == count
            yield mean(any(block.id in evidence for block in run) for run in kept)

    return shares


def measured(meetings, shares):
    """For each meeting, a row a question and a column a budget."""
    return [np.array([list(shares(*it)) for it in questions([meeting])]) for meeting in meetings]


def overall(results):
    return np.concatenate(results).mean()


def gain(results, baseline):
    """The mean gain over the baseline, with a 95% interval from resampling whole meetings."""
    sums = np.array([(it - base).mean(1).sum() for it, base in zip(results, baseline, strict=True)])
    counts = np.array([len(it) for it in results])
    drawn = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.percentile(sums[drawn].sum(1) / counts[drawn].sum(1), [2.5, 97.5])
    return f"{sums.sum() / counts.sum():+.3f} ({low:+.3f} to {high:+.3f})"


def compare(title, columns, results):
    """The first of the results is the baseline."""
    baseline = next(iter(results.values()))
    rows = (
        (
            name,
            *(f"{it:.2f}" for it in np.concatenate(result).mean(0)),
            "" if result is baseline else gain(result, baseline),
        )
        for name, result in results.items()
    )
    show(title, ["", *columns, "Gain over BM25 (95% interval)"], rows)


def main():
    tuning, held_out = meetings()[::2], meetings()[1::2]
    mixes = {f"Mix, weight {weight}": {"embedder": Embedder(weight=weight)} for weight in WEIGHTS}
    rankers = {"BM25": {}, **mixes, "Embeddings alone": {"embedder": Embedder(weight=1.0)}}
    reranker = {"reranker": Reranker()}
    require_models(Policy(embedder=Embedder(), **reranker))

    on_history = {
        name: {spread: overall(measured(tuning, history(models, spread))) for spread in SPREADS}
        for name, models in rankers.items()
    }
    on_chunks = {name: overall(measured(tuning, chunks(models))) for name, models in rankers.items()}
    show(
        f"Tuning: {len(tuning)} meetings, mean of the three budgets",
        ["", *(f"History, spread {spread}" for spread in SPREADS), "Chunks"],
        ((name, *(f"{it:.3f}" for it in (*on_history[name].values(), on_chunks[name]))) for name in rankers),
    )

    best_mix = max(mixes, key=lambda name: max(on_history[name].values()))
    spreads = {
        name: max(SPREADS, key=on_history[name].get) for name in ("BM25", "Embeddings alone", best_mix)
    }
    results = {
        f"{name}, spread {spread}": measured(held_out, history(rankers[name], spread))
        for name, spread in spreads.items()
    }
    default = history({"embedder": Embedder()}, SelectHistory().spread)
    results["The defaults of `[embedder]` and `[select_history]`"] = measured(held_out, default)
    counted = f"{len(held_out)} meetings, {len(list(questions(held_out)))} questions"
    compare(f"History, held out: {counted}", [f"{budget:.0%} budget" for budget in BUDGETS], results)

    chosen = {name: rankers[name] for name in ("BM25", "Embeddings alone", max(mixes, key=on_chunks.get))}
    results = {name: measured(held_out, chunks(it)) for name, it in (chosen | {"Reranker": reranker}).items()}
    compare(f"Chunks, held out: {counted}", [f"Best {count}" for count in KEPT], results)


if __name__ == "__main__":
    main()
