"""A policy's model inside a running agent."""

import asyncio
import json
import threading

import pytest

import ctxlab
from ctxlab.ranking.endpoint import Endpoint
from ctxlab.runtime import windows
from tests.proxy.agent import policy_of, proxy_to
from tests.ranking.models import CHUNKS, QUESTION, WANTED
from tests.replay.scripts import SONNET, texts


def context_with(tmp_path, *settings, **options):
    policy = ctxlab.load_policy("as-logged", ["retrieval.max_chunks=1", *settings])
    context = ctxlab.Context(policy, model=SONNET, scratch=tmp_path, **options)
    context.add_chunks(CHUNKS)
    context.add_user(QUESTION)
    return context


def chunks_in(request):
    return [chunk for chunk in CHUNKS if chunk in json.dumps(request)]


@pytest.mark.parametrize("kind", ["embedder", "reranker"])
def test_a_request_holds_the_chunk_that_the_local_model_chose(tmp_path, folders, kind):
    weight = ["embedder.weight=1"] * (kind == "embedder")
    assert chunks_in(context_with(tmp_path).request()) == CHUNKS[:1]
    assert chunks_in(context_with(tmp_path, f"{kind}.model={folders[kind]}", *weight).request()) == [WANTED]


def test_a_model_that_may_not_run_is_refused_at_the_start(tmp_path, endpoint, hub, run):
    from ctxlab.integrations.langchain import PolicyMiddleware

    with pytest.raises(ctxlab.CtxlabError, match="CTXLAB_RERANKER_URL"):
        context_with(tmp_path, f"reranker.url={endpoint.url}")
    with pytest.raises(ctxlab.CtxlabError, match="ctxlab download acme/tiny"):
        context_with(tmp_path, "embedder.model=acme/tiny")
    with pytest.raises(ctxlab.CtxlabError, match="ctxlab download acme/tiny"):
        PolicyMiddleware(ctxlab.load_policy("as-logged", ["embedder.model=acme/tiny"]))
    code, _, errors = run("run", "--set", f"embedder.url={endpoint.url}", "--", "true")
    assert code and "CTXLAB_EMBEDDER_URL" in errors
    assert not endpoint.requests and not hub.fetched


def test_a_comparison_predicts_from_cached_vectors_and_never_runs_a_recorded_model(tmp_path, allowed, run):
    settings = {"on": [f"embedder.url={allowed.url}"], "off": ["retrieval=off"]}
    for arm, tokens in (("on", 40), ("off", 80)):
        context = context_with(tmp_path, *settings[arm], log=(log := tmp_path / f"{arm}.jsonl"))
        context.request()
        usage = {"input_tokens": tokens, "output_tokens": 2}
        context.add_reply({"model": SONNET, "content": [{"type": "text", "text": "Yes."}], "usage": usage})
        run("import", log, "--label", f"arm_name={arm}")

    def predicted():
        code, printed, _ = run("compare", "--by", "arm_name", "--baseline", "off", "--json")
        assert code == 0
        return json.loads(printed)["groups"][1]["measures"]["cost_per_session"]["predicted"]

    asked = len(allowed.requests)
    assert predicted() is None and len(allowed.requests) == asked
    run("replay", log, "--set", "retrieval.max_chunks=1", "--set", *settings["on"])
    assert predicted() < 0


def test_a_request_whose_model_failed_can_be_asked_for_again(tmp_path, allowed):
    allowed.answers[1] = 503, {}
    context = context_with(tmp_path, f"reranker.url={allowed.url}")
    with pytest.raises(ctxlab.CtxlabError, match="HTTP 503"):
        context.request()
    assert chunks_in(context.request()) == [WANTED]


def test_async_code_runs_the_model_off_its_event_loop(tmp_path, allowed, monkeypatch):
    threads, rerank = [], Endpoint.rerank
    monkeypatch.setattr(Endpoint, "rerank", lambda *it: threads.append(threading.get_ident()) or rerank(*it))
    request = asyncio.run(context_with(tmp_path, f"reranker.url={allowed.url}").arequest())
    assert chunks_in(request) == [WANTED]
    assert threads and threading.get_ident() not in threads


def test_a_recording_replays_without_the_model(tmp_path, allowed, monkeypatch):
    context = context_with(tmp_path, f"reranker.url={allowed.url}", log=tmp_path / "run.jsonl")
    context.request()
    context.add_reply("Yes.")
    monkeypatch.setattr(windows, "VECTORS", windows.VectorCache(asked=()))
    [window] = ctxlab.replay_recording(tmp_path / "run.jsonl")
    assert texts(window, "chunk") == [WANTED] and len(allowed.requests) == 1


def test_the_proxy_chooses_tools_by_meaning_and_passes_a_call_on_if_the_model_fails(
    server, allowed, tmp_path
):
    tools = [
        {"name": f"tool{at}", "description": chunk, "input_schema": {"type": "object"}}
        for at, chunk in enumerate(CHUNKS)
    ]
    policy = policy_of("select_tools.keep=1", f"embedder.url={allowed.url}", "embedder.weight=1")
    allowed.answers[2] = 503, {}
    with proxy_to(server.url, tmp_path, policy=policy) as url, server.client(base_url=url) as client:
        for question in (QUESTION, "Where is my parcel?"):
            messages = [{"role": "user", "content": question}]
            client.messages.create(model=SONNET, max_tokens=100, tools=tools, messages=messages)
    assert [chunks_in(body["tools"]) for body in server.bodies] == [[WANTED], CHUNKS]
