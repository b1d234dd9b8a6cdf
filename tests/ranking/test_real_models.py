"""Published models, downloaded from the hub. Set CTXLAB_TEST_REAL_MODELS=1 to run these."""

import os

import numpy as np
import pytest

from ctxlab.assembler.ranking_models import Embedder, Reranker
from ctxlab.ranking import hub, local
from ctxlab.ranking.models import Model
from tests.ranking.models import CHUNKS, WANTED, support_session
from tests.replay.scripts import last_window, texts

pytestmark = pytest.mark.skipif(
    not os.environ.get("CTXLAB_TEST_REAL_MODELS"), reason="downloads models: set CTXLAB_TEST_REAL_MODELS=1"
)


def best_chunk(*settings):
    return texts(last_window(support_session(), "retrieval.max_chunks=1", *settings), "chunk")


def test_the_default_embedder_finds_a_paraphrase():
    hub.download(Embedder().model)
    assert best_chunk("embedder.weight=1") == [WANTED]


def test_the_default_reranker_prefers_the_answer():
    pytest.importorskip("sentence_transformers")
    hub.download(Reranker().model)
    answers = ["Refunds are paid within five days.", CHUNKS[0], CHUNKS[2]]
    scores = local.load(Model("reranker", Reranker().model)).rerank("How long does a refund take?", answers)
    assert np.argmax(scores) == 0


def test_the_default_embedder_gives_the_vectors_of_sentence_transformers():
    library = pytest.importorskip("sentence_transformers")
    hub.download(Embedder().model)
    inputs = [*CHUNKS, "naïve café 日本語 🙂", "def parse_rows(path): " * 20]
    reference = library.SentenceTransformer(str(hub.download("sentence-transformers/all-MiniLM-L6-v2")))
    ours = np.array(local.load(Model("embedder", Embedder().model)).embed(inputs))
    assert ours / np.linalg.norm(ours, axis=1, keepdims=True) == pytest.approx(
        reference.encode(inputs), abs=1e-4
    )
