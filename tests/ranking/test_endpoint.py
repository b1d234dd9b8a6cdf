"""Models at an endpoint, on the command line: permission, failures, and the vectors kept in the store."""

import json

import pytest

from ctxlab.assembler.policy_files import load_policy
from ctxlab.explain.policy_warnings import idle_rules
from ctxlab.formats.native import write_native
from ctxlab.model import Block
from ctxlab.prices import Prices
from ctxlab.ranking.cache import BATCH, VectorCache
from ctxlab.ranking.models import Model, ModelError, NotAskedError
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.vectors import stored_vectors
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.scorer import Scorer
from ctxlab.workers import workers
from tests.ranking.models import CHUNKS, QUESTION, support_script, support_session
from tests.replay.scripts import Script


@pytest.fixture
def stored(run, tmp_path):
    def store(session):
        (log := tmp_path / "log.jsonl").write_bytes(b"".join(write_native(session)))
        assert not run("import", log)[0]

    return store


@pytest.fixture
def replay(run, endpoint):
    model = "--set", f"embedder.url={endpoint.url}/"
    return lambda *more: run("replay", "scripted", "--set", "retrieval.max_chunks=1", *model, *more)


def sent(endpoint):
    return [text for _, _, body in endpoint.requests for text in body["input"]]


def test_no_text_is_sent_unless_the_environment_names_that_endpoint(replay, stored, endpoint, monkeypatch):
    stored(support_session())
    monkeypatch.setenv("CTXLAB_RERANKER_URL", endpoint.url)
    for variable in ("", f"{endpoint.url}/other"):
        monkeypatch.setenv("CTXLAB_EMBEDDER_URL", variable)
        code, _, errors = replay()
        assert code and f"CTXLAB_EMBEDDER_URL={endpoint.url}" in errors
    assert not endpoint.requests


def test_the_key_goes_only_to_the_address_that_it_was_set_with(endpoint, monkeypatch):
    monkeypatch.setenv("CTXLAB_EMBEDDER_KEY", "dummy-key\n")
    monkeypatch.setenv("CTXLAB_EMBEDDER_URL", f"{endpoint.url}/")
    for url in (endpoint.url, f"{endpoint.url}/other"):
        model = Model("embedder", "tiny", url)
        VectorCache(asked=[model]).outputs(model, ["refund"])
    assert [request[:2] for request in endpoint.requests] == [
        ("/v1/embeddings", "Bearer dummy-key"),
        ("/v1/other/embeddings", None),
    ]


def rows(*vectors):
    return {"data": [{"index": at, "embedding": it} for at, it in enumerate(vectors)]}


@pytest.mark.parametrize(
    ("status", "answer", "message"),
    [
        (401, {"error": "dummy-key is wrong"}, 'HTTP 401: {"error": "[key] is wrong"}'),
        (307, {}, "HTTP 307"),
        (200, {"choices": []}, "did not answer as /embeddings does"),
        (200, rows([1.0]), "one result for each of 2 texts"),
        (200, rows([1.0], [1.0, 2.0]), "one result for each of 2 texts"),
        (200, rows([], []), "one result for each of 2 texts"),
    ],
)
def test_a_bad_answer_is_a_clear_error(allowed, monkeypatch, status, answer, message):
    monkeypatch.setenv("CTXLAB_EMBEDDER_KEY", "dummy-key")
    allowed.answers[1] = status, answer
    with pytest.raises(ModelError) as raised:
        VectorCache().outputs(Model("embedder", "tiny", allowed.url), ["a", "b"])
    assert message in str(raised.value) and len(allowed.requests) == 1


def test_another_model_under_the_same_name_is_noticed(allowed):
    model, vectors = Model("embedder", "tiny", allowed.url), VectorCache()
    vectors.outputs(model, ["a"])
    allowed.answers[2] = 200, rows([1.0])
    with pytest.raises(ModelError, match="a different name"):
        vectors.outputs(model, ["a", "b"])


def test_a_limited_cache_forgets_its_oldest_texts(allowed):
    model, vectors = Model("embedder", "tiny", allowed.url), VectorCache(limit=2)
    assert vectors.outputs(model, ["refund", "parcel", "login"]).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    vectors.outputs(model, ["login", "refund"])
    assert sent(allowed)[3:] == ["refund"]


def test_each_text_is_sent_once_across_commands_settings_and_imports(run, replay, stored, allowed, tmp_path):
    stored(support_session())
    first = replay("--json")
    assert not first[0] and replay("--json") == first
    assert not replay("--set", "embedder.weight=1")[0]
    stored(support_script().user("Thanks.").say().session())  # the log has grown
    model = "--set", "retrieval.max_chunks=1", "--set", f"embedder.url={allowed.url}"
    assert not run("report", "scripted", *model, "--out", tmp_path / "report.html")[0]
    assert sent(allowed) == [QUESTION, *CHUNKS]
    assert not replay("--set", "embedder.model=another")[0]
    assert sent(allowed) == 2 * [QUESTION, *CHUNKS]


@pytest.mark.slow
def test_after_a_failure_the_next_try_sends_only_the_rest(replay, stored, allowed, run):
    chunks = (Block("chunk", f"parcel {number}", tokens=9) for number in range(BATCH + 4))
    stored(Script().given(*chunks).user(QUESTION).say().session())
    allowed.answers[2] = 503, {}
    assert "HTTP 503" in replay()[2]
    assert not replay()[0]
    assert [len(body["input"]) for _, _, body in allowed.requests] == [BATCH, 5, 5]


def test_vectors_are_erased_with_their_session_and_not_saved_after_it(run, replay, stored, allowed, tmp_path):
    stored(support_session())
    store, count = Store(tmp_path / "db"), "SELECT count(*) FROM vectors"
    replay()
    assert store.database.rows(count) == [(4,)]
    still_open = Replayer(store.load("scripted"), vectors=stored_vectors(store, "scripted"))
    assert not run("delete", "scripted")[0]
    still_open.replay(load_policy("as-logged", ["retrieval=on", f"reranker.url={allowed.url}"]))
    assert len(allowed.requests) == 2 and store.database.rows(count) == [(0,)]


def test_a_model_that_no_rule_uses_is_pointed_out():
    replayer = Replayer(support_session())
    outcome = replayer.replay(
        load_policy("as-logged", ["reranker=on", "embedder=on", "select_tools=on"])
    ).result
    idle = idle_rules(replayer.session, outcome)
    assert idle["reranker"] == "Nothing ranks with it. Switch on one of retrieval, placement."
    assert "embedder" not in idle


def test_a_sweep_ranks_with_the_model_and_sends_each_text_once(run, stored, allowed):
    chunks = (Block("chunk", it, tokens=100 * at + 9) for at, it in enumerate(CHUNKS))
    stored(Script().given(*chunks).user(QUESTION).say().session())
    base = "--set", "retrieval.max_chunks=1", "--set", f"embedder.url={allowed.url}"
    code, output, _ = run("tune", *base, "--sweep", "embedder.weight=0.1,1", "--workers", "1", "--json")
    assert not code
    by_words, by_meaning = (cell["peak_prompt_tokens"] for cell in json.loads(output)["sweep"])
    assert by_words < by_meaning  # the second chunk is the longer one
    assert len(sent(allowed)) == 4


def test_a_sweep_that_has_ended_sends_no_more(allowed):
    with workers(1) as executor, Scorer(Cohort.of([support_session()], Prices()), executor) as scorer:
        vectors = scorer._vectors["scripted"]
    with pytest.raises(NotAskedError):
        vectors.outputs(Model("embedder", "tiny", allowed.url), ["refund"])
