"""Live runs on OpenAI's two APIs. Providers' hosts are only ever named here; requests go to loopback."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctxlab.assembler.policy_files import load_policy
from ctxlab.cli import app
from ctxlab.errors import CtxlabError
from ctxlab.live.client import RETRIES, EndpointClient
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.counting import Counting
from ctxlab.live.endpoint import (
    ANTHROPIC_URL,
    DEFAULT_MODEL,
    OPENAI_URL,
    default_api,
    default_model,
    find_endpoint,
)
from ctxlab.live.haystack import Haystack
from ctxlab.live.playbooks import Learning
from ctxlab.live.probes import Probe, Probing
from ctxlab.live.reruns import Rerun
from ctxlab.live.summaries import Summarising
from ctxlab.prices import Prices
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.wire.protocols import ANTHROPIC, CHAT, RESPONSES
from tests.clients.wire import Call, Reply
from tests.live.asking import COMPACTING, finished, tickets, windows_of
from tests.live.openai_server import GPT, OpenAIServer
from tests.live.server import API_KEY
from tests.live.test_client import answering

CODEX_LOG = Path(__file__).parents[1] / "formats" / "fixtures" / "codex.jsonl"
both = pytest.mark.parametrize("api", [RESPONSES, CHAT], ids=lambda api: api.name)


@pytest.fixture
def model():
    with OpenAIServer() as server:
        yield server


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def answer_to(api, status, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    with (
        answering(status, body) as server,
        EndpointClient(find_endpoint(server.url, API_KEY, api=api)) as client,
    ):
        return client.send(api.question(GPT, "Hello.", 100))


@both
def test_a_rerun_is_valid_compared_and_billed(model, api):
    model.script(Reply(calls=[Call("close", {"ticket": "ticket_77"})], thinking="Hm."), "In words.")
    plan = Rerun(windows_of(tickets(), *COMPACTING, model=GPT, api=api), [8], control=True)
    run = finished(plan, model)
    assert [(attempt.arm, attempt.outcome) for attempt in run.results] == [
        ("policy", "same call"),
        ("control", "no call"),
    ]
    assert {call.path for call in model.requests} == {f"/v1{api.paths[0]}"}
    assert run.usage.prompt == sum(call.bill.prompt for call in model.calls)
    assert run.cost > 0 == run.possible_cost
    assert run.settings.plan(Replayer(tickets()), Store()).windows.api is api
    assert model.requests[0].body.get("store") is (False if api is RESPONSES else None)


@both
def test_summaries_probes_and_playbooks_use_the_chosen_api(model, api):
    session, store = tickets(), Store()
    summaries = Summarising(Replayer(session), load_policy("as-logged", COMPACTING), store, GPT, api=api)
    assert {summary.text for summary in finished(summaries, model, store).results} == {"Done."}

    model.otherwise = lambda request: Reply(re.search(r"[A-Z]{2}-\d{5}", request.text("rest"))[0])
    probe = Probing(Probe(GPT, "facts", [500], api=api.name), Haystack.of(session, GPT))
    assert [trial.is_correct for trial in finished(probe, model).results] == [True] * 3

    model.script('{"lessons": ["Lists."]}', '{"edits": [{"op": "add", "text": "List first."}]}')
    learning = Learning(session.main, GPT, 1, api=api)
    assert "List first." in finished(learning, model).results[0].text
    assert model.calls[-1].text("system").startswith("Work the lessons")
    assert {call.path for call in model.requests} == {f"/v1{api.paths[0]}"}
    for plan in (summaries, probe, learning):
        assert plan.settings.plan(Replayer(session), store).settings.api == api.name


def test_responses_counts_tokens():
    with answering(200, b'{"input_tokens": 321}') as server:
        run = finished(Counting(windows_of(tickets(), model=GPT, api=RESPONSES), [3]), server)
    assert run.results[0].exact == 321


def test_a_quote_allows_for_openais_automatic_cache_write():
    usage = max_usage(RESPONSES.question("gpt-5.6", "word " * 2000, 1), RESPONSES)
    rates = Prices().pricing("gpt-5.6", None).rates(usage.prompt)
    assert rates.cache_write > rates.input
    assert usage.cache_write == usage.prompt > 0


STARTED = {"type": "response.created", "response": {"id": "r", "status": "in_progress", "output": []}}
WORDS = {"type": "response.output_text.delta", "delta": "The first"}
CUT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}
TOO_LONG = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}


def chunk(finish=None, **delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("api", "status", "body", "kind", "kept"),
    [
        (RESPONSES, 200, stream(STARTED, WORDS), "broken stream", "The first"),
        (RESPONSES, 200, stream(STARTED, {"type": "response.incomplete", "response": CUT}), "cut off", ""),
        (RESPONSES, 200, stream(STARTED, {"type": "error"} | TOO_LONG), "overflow", ""),
        (RESPONSES, 200, b"<html>Welcome</html>", "unreadable", ""),
        (CHAT, 200, stream(chunk(content="The first")), "broken stream", "The first"),
        (CHAT, 200, stream(chunk(content="The"), {"error": {"message": "Down."}}), "broken stream", "The"),
        (CHAT, 200, stream(chunk("length", content="The first")), "cut off", "The first"),
        (CHAT, 200, stream(chunk("stop", refusal="No.")), "refusal", ""),
        (CHAT, 400, {"error": TOO_LONG}, "overflow", ""),
        (CHAT, 429, {"error": {"code": "insufficient_quota", "message": "No quota."}}, "billing", ""),
        (CHAT, 404, b"", "not found", ""),
        (CHAT, 307, b"", "redirect", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_failure_is_named_and_what_arrived_is_kept(api, status, body, kind, kept):
    answer = answer_to(api, status, body)
    assert (answer.failure.kind, answer.text) == (kind, kept)
    assert bool(answer.possible_usage) == (status == 200 and kind != "unreadable")


def test_a_rate_limit_is_retried(monkeypatch):
    waits = []
    monkeypatch.setattr("ctxlab.live.client._retry_delay", lambda error, _: waits.append(error) or 0)
    assert answer_to(CHAT, 429, {"error": {"message": "Slow down."}}).failure.kind == "rate limit"
    assert len(waits) == RETRIES


def test_a_server_that_has_gone_is_unreachable():
    with OpenAIServer() as model:
        pass
    run = finished(Rerun(windows_of(tickets(), model=GPT, api=CHAT), [1]), model)
    assert (run.results[0].outcome, run.possible_cost) == ("unreachable", 0)


def test_no_part_of_a_refused_key_is_kept():
    said = {"error": {"message": f"Incorrect key: dummy-ke********ests, or {API_KEY}."}}
    assert answer_to(RESPONSES, 401, said).failure.detail == "Incorrect key: [key], or [key]."


@both
def test_a_local_server_needs_no_key_and_gets_nothing_of_the_environment(model, monkeypatch, api):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "from-environment")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    with EndpointClient(find_endpoint(model.url, api=api)) as client:
        assert client.send(api.question("local", "Hello.", 20)).text == "Done."
    (request,) = model.requests
    assert "authorization" not in request.headers and "from-environment" not in str(request.headers)


def test_each_providers_variable_goes_only_to_its_own_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openais")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics")
    keys = {
        (api, url): find_endpoint(url, api=api).key
        for api in (ANTHROPIC, CHAT)
        for url in ("", ANTHROPIC_URL, OPENAI_URL)
    }
    assert list(keys.values()) == ["anthropics", "anthropics", "", "openais", "", "openais"]


@pytest.mark.parametrize(
    ("api", "key", "source"),
    [
        (RESPONSES, "sk-ant-hunter2", "the field"),
        (CHAT, "hunter2", "ANTHROPIC_API_KEY"),
        (ANTHROPIC, "sk-proj-hunter2", "the field"),
        (ANTHROPIC, "hunter2", "OPENAI_API_KEY"),
    ],
)
def test_one_providers_key_is_refused_for_the_other(api, key, source):
    with pytest.raises(CtxlabError, match="so it is not sent") as refused:
        find_endpoint("", key, source, api=api)
    assert "hunter2" not in str(refused.value)


def test_a_keys_prefix_counts_for_more_than_its_variable():
    assert find_endpoint("", "sk-ant-hunter2", "OPENAI_API_KEY").key == "sk-ant-hunter2"


@pytest.mark.parametrize("typed", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_a_base_url_may_be_typed_in_any_usual_way(typed):
    assert find_endpoint(f"http://127.0.0.1:8080{typed}", api=CHAT).url == "http://127.0.0.1:8080/v1"
    assert find_endpoint("https://a.invalid/v1beta/openai/", api=CHAT).url.endswith("/v1beta/openai")


def test_the_default_model_is_the_logged_one_in_openais_apis():
    assert (default_model("openai/gpt-5", RESPONSES), default_model("qwen3", CHAT)) == ("gpt-5", "qwen3")


LOCAL, GATEWAY = "http://127.0.0.1:8080", "https://gateway.invalid"


@pytest.mark.parametrize(
    ("variables", "url", "key", "named", "api"),
    [
        ({}, "", "", "", ANTHROPIC),
        ({"OPENAI_API_KEY": "k"}, "", "", "", RESPONSES),
        ({"OPENAI_BASE_URL": LOCAL}, "", "", "", RESPONSES),
        ({"OPENAI_BASE_URL": GATEWAY, "OPENAI_API_KEY": "k"}, GATEWAY, "", "", RESPONSES),
        ({}, OPENAI_URL, "k", "", RESPONSES),
        ({"ANTHROPIC_API_KEY": "k"}, "", "", GPT, RESPONSES),
        ({"OPENAI_API_KEY": "k"}, "", "", DEFAULT_MODEL, ANTHROPIC),
        ({"OPENAI_API_KEY": "k"}, "", "k", "", ANTHROPIC),
        ({"OPENAI_API_KEY": "k"}, LOCAL, "", "", ANTHROPIC),
        ({"OPENAI_API_KEY": "k"}, GATEWAY, "k", GPT, ANTHROPIC),
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}, "", "", "", ANTHROPIC),
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_BASE_URL": LOCAL}, "", "", GPT, ANTHROPIC),
    ],
)
def test_responses_is_the_default_only_where_messages_cannot_be_answered(
    monkeypatch, variables, url, key, named, api
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert default_api(GPT, named, lambda api: find_endpoint(url, key, api=api)) is api


@pytest.mark.parametrize(
    "named", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in ("claude-haiku-4-5", GPT))]
)
def test_a_codex_log_goes_to_a_base_url_and_to_an_export_in_messages(model, monkeypatch, named):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    rerun = ["rerun", str(CODEX_LOG), "--turn", "2", *(["--model", named] if named else [])]
    sent = CliRunner().invoke(app, [*rerun, "--base-url", model.url, "--yes"])
    (call,) = model.calls
    assert (call.path, call.model) == ("/v1/messages", named or DEFAULT_MODEL)
    assert ("add --api openai-responses" in sent.stderr) == (named != "claude-haiku-4-5")
    exported = CliRunner().invoke(app, [*rerun, "--export", "-"])
    assert call.body == json.loads(exported.stdout) | {"stream": True}


def test_the_command_reruns_a_codex_log_on_its_own_model_and_resumes_it(model, monkeypatch, tmp_path):
    def ctxlab(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--db", str(tmp_path / "db")])

    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("GATEWAY_KEY", "another")
    ctxlab("import", CODEX_LOG)
    rerun = "rerun", CODEX_LOG, "--turn", 2, "--yes"
    responses = "--api", "openai-responses"
    assert "Say with --base-url" in str(ctxlab(*rerun, *responses, "--key-env", "GATEWAY_KEY").exception)
    assert "must be one of" in str(ctxlab(*rerun, "--api", "openai").exception)
    assert "OpenAI Responses" in ctxlab(*rerun, "--cap", 0).stderr
    (stopped,) = json.loads(ctxlab("runs", "--json").stdout)
    assert (stopped["api"], stopped["status"], model.requests) == ("openai-responses", "stopped", [])

    (run,) = json.loads(ctxlab("runs", stopped["id"], "--resume", "--yes", "--json").stdout)
    (call,) = model.calls
    assert (run["status"], call.model) == ("finished", run["logged"][0]["model"])
    assert call.headers["authorization"] == f"Bearer {API_KEY}"
    assert call.body == json.loads(ctxlab(*rerun, *responses, "--export", "-").stdout) | {"stream": True}
    assert API_KEY.encode() not in (tmp_path / "db").read_bytes()
    assert ctxlab(*rerun, "--api", "openai-chat").exit_code == 0
    assert model.calls[-1].path == "/v1/chat/completions"
