import bm25s
import pytest

from ctxlab.assembler.clearing import PLACEHOLDER
from ctxlab.assembler.relevance import STOP_WORDS, bm25, terms
from ctxlab.model import Block
from tests.replay.scripts import Script, last_window, main_of, texts


def chunk(text, score=None, tokens=100, **facts):
    return Block("chunk", text, tokens=tokens, score=score, **facts)


def admitted(chunks, *settings, question="Why?", **facts):
    script = Script().given(*chunks).user(question, **facts).say()
    return texts(last_window(script, "retrieval=on", *settings), "chunk")


def test_retrieval_gives_a_reason_for_each_chunk_that_it_turns_away():
    chunks = [
        chunk("refunds take five days", 0.95, source="faq"),
        chunk("Refunds take five days.", 0.94, source="blog"),
        chunk("postage is free", 0.9, source="faq"),
        chunk("gift cards expire", 0.85, source="faq"),
        chunk("terms in full", 0.8, tokens=900),
        chunk("opening hours", 0.72),
        chunk("our history", 0.71),
    ]
    result = main_of(Script().given(*chunks).user().say(), "retrieval=on", "budget.retrieved=500")
    assert texts(result.window(1), "chunk") == ["refunds take five days", "postage is free", "opening hours"]
    assert [edit.reason.detail for edit in result.turns[0].assembly.edits] == [
        "near-duplicate",
        "enough from this source",
        "no room",
        "score below the floor",
    ]


def test_without_scores_chunks_are_ranked_by_their_words():
    chunks = [chunk("postage is free"), chunk("a refund takes five days")]
    assert admitted(chunks, "retrieval.max_chunks=1", question="Where are my refunds?") == [chunks[1].text]


def test_supplied_embeddings_give_scores_and_duplicates():
    vectors = {"near": (1, 0.1), "twin": (1, 0.12), "aslant": (1, -0.6), "far": (0.1, 1)}
    chunks = [chunk(name, embedding=vector) for name, vector in vectors.items()]
    assert admitted(chunks, embedding=(1, 0)) == ["near", "aslant"]


def test_a_rejected_result_leaves_its_call_answered():
    script = Script().user().call("search", "too long", tokens=900).say()
    window = last_window(script, "components.retrieved=search", "retrieval.tokens=500")
    assert texts(window, "tool_result") == [PLACEHOLDER]


def test_tools_are_loaded_for_each_request_and_unloaded_calls_are_counted():
    names = ("get_order", "issueRefund", "ask_human")
    script = Script().given(*(Block("tool_schema", name, tokens=200, tool=name) for name in names))
    script.user("Where is my order?").call("issueRefund").user("I want a refund.").say()
    result = main_of(script, "select_tools.keep=1", "select_tools.always=ask_human")
    assert texts(result.window(1), "tool_schema") == ["get_order", "ask_human"]
    assert texts(result.window(2), "tool_schema") == ["issueRefund", "ask_human"]
    assert result.totals.unloaded_tool_calls == 1


def test_relevant_history_outlasts_newer_history():
    script = Script().user()
    for topic in ("the invoice schema", "logo colours", "lunch plans", "the newest"):
        script.call(result=topic)
    settings = (f"select_history.{it}" for it in ("trigger=4k", "tokens=1200", "keep_recent=1", "spread=0"))
    window = last_window(script.user("Fix the invoices.").say(), *settings)
    assert texts(window, "tool_result") == ["the invoice schema", "the newest"]


def test_scores_agree_with_a_search_library():
    documents = ["cats chase mice", "a cat sat on the cat flap", "dogs chase cars and more cars", "mice"]
    index = bm25s.BM25(k1=1.2, b=0.75)
    index.index([list(terms(text).elements()) for text in documents], show_progress=False)
    assert bm25("chasing cats", documents) == pytest.approx(index.get_scores(["chase", "cat"]), rel=1e-5)


def test_stop_words_agree_with_a_search_library():
    assert {word for word in bm25s.stopwords.STOPWORDS_EN_PLUS if word.isalpha()} == STOP_WORDS


@pytest.mark.parametrize(("query", "documents"), [("", ["a b"]), ("cat", []), ("cat", ["", "the"])])
def test_nothing_to_match_scores_zero(query, documents):
    assert list(bm25(query, documents)) == [0] * len(documents)


def test_scripts_without_spaces_are_searched():
    assert bm25("退款", ["运费免费", "退款需要五天"]).argmax() == 1
