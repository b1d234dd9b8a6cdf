"""What the strategies keep when a policy names a model."""

import numpy as np
import pytest

from ctxlab.assembler.policy_files import PolicyError, load_policy
from ctxlab.model import Block
from ctxlab.ranking.ranker import mixed
from ctxlab.replay import Replayer
from ctxlab.report import html_report
from tests.ranking.models import CHUNKS, QUESTION, WANTED, support_session
from tests.replay.scripts import Script, last_window, texts

BEST_CHUNK = "retrieval.max_chunks=1"


@pytest.fixture(params=["folder", "endpoint"])
def naming(request, folders):
    """Gives the settings that name an embedder, on its own, or a reranker."""

    def settings(kind):
        alone = ["embedder.weight=1"] * (kind == "embedder")
        if request.param == "folder":
            return [f"{kind}.model={folders[kind]}", *alone]
        return [f"{kind}.url={request.getfixturevalue('allowed').url}", *alone]

    return settings


@pytest.mark.parametrize("kind", ["embedder", "reranker"])
def test_a_model_finds_the_chunk_that_shares_no_word_with_the_question(naming, kind):
    assert texts(last_window(support_session(), BEST_CHUNK), "chunk") == CHUNKS[:1]
    assert texts(last_window(support_session(), BEST_CHUNK, *naming(kind)), "chunk") == [WANTED]
    placed = last_window(support_session(), "placement.best_chunk=first", *naming(kind))
    assert texts(placed, "chunk")[0] == WANTED


def test_an_embedder_chooses_tools(naming):
    schemas = (Block("tool_schema", it, tokens=50, tool=f"tool{at}") for at, it in enumerate(CHUNKS))
    script = Script().given(*schemas).user(QUESTION).say()
    assert texts(last_window(script, "select_tools.keep=1"), "tool_schema") == CHUNKS[:1]
    assert texts(last_window(script, "select_tools.keep=1", *naming("embedder")), "tool_schema") == [WANTED]


def test_an_embedder_chooses_history(naming):
    script = Script().given(*(Block("assistant", it, tokens=100) for it in CHUNKS)).user(QUESTION).say()
    rule = [f"select_history.{it}" for it in ("trigger=0", "tokens=100", "keep_recent=0", "spread=0")]
    assert texts(last_window(script, *rule), "assistant") == CHUNKS[:1]
    assert texts(last_window(script, *rule, *naming("embedder")), "assistant") == [WANTED]


def test_a_model_reorders_scored_chunks_but_the_floor_is_on_the_logged_score(naming):
    def kept(score, *settings):
        chunks = (Block("chunk", it, tokens=9, score=score if it == WANTED else 0.9) for it in CHUNKS)
        return texts(
            last_window(Script().given(*chunks).user(QUESTION).say(), BEST_CHUNK, *settings), "chunk"
        )

    assert kept(0.8) == CHUNKS[:1]
    assert kept(0.8, *naming("reranker")) == [WANTED]
    assert WANTED not in kept(0.5, *naming("reranker"))


def test_the_weight_moves_the_choice_from_words_to_meaning(folders):
    def kept(weight):
        model = f"embedder.model={folders['embedder']}"
        return texts(last_window(support_session(), BEST_CHUNK, model, f"embedder.weight={weight}"), "chunk")

    assert (kept(0.2), kept(0.8)) == (CHUNKS[:1], [WANTED])


def test_the_mix_does_not_depend_on_the_units_of_either_score():
    cosines, words = np.array([0.1, 0.5, 0.3]), np.array([4.0, 0.0, 1.0])
    assert mixed(cosines, words, 0.5) == pytest.approx(mixed(0.7 + cosines / 10, 30 * words, 0.5))
    assert mixed(cosines, 0 * words, 0.5).argmax() == 1
    assert mixed(0 * cosines, words, 0.5).argmax() == 0


def test_blank_broken_and_long_texts_are_sent_in_a_form_that_servers_take(allowed):
    chunks = (Block("chunk", it, tokens=9) for it in (" ", "half \ud83d", "x" * 5000))
    settings = f"embedder.url={allowed.url}", 'embedder.query_prefix="q: "', 'embedder.text_prefix="t: "'
    last_window(Script().given(*chunks).user(QUESTION).say(), BEST_CHUNK, *settings)
    [(_, _, body)] = allowed.requests
    assert body["input"] == [f"q: {QUESTION}", "t: (empty)", "t: half \ufffd", "t: " + "x" * 2000]


@pytest.mark.parametrize(
    "url", ["http://me:secret@127.0.0.1/v1", "http://127.0.0.1/v1?key=secret", "127.0.0.1"]
)
def test_an_address_must_be_plain(url):
    with pytest.raises(PolicyError, match="no user name, password or query"):
        load_policy("as-logged", [f"embedder.url={url}"])


def test_a_report_without_text_names_neither_the_model_nor_its_address(allowed):
    policy = load_policy("as-logged", [BEST_CHUNK, f"embedder.url={allowed.url}", "embedder.model=in-house"])
    hidden, shown = (
        html_report(Replayer(support_session()), policy, include_text=it) for it in (False, True)
    )
    for private in ("in-house", allowed.url):
        assert private in shown
        assert private not in hidden
