"""A context that is saved and loaded goes on as if it had never stopped."""

import base64
import json
import subprocess
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

import ctxlab
from ctxlab.importer import import_logs
from ctxlab.runtime import conversation
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.clients.wire import Call, Reply
from tests.formats.reading import read_file
from tests.integrations.test_context import COMPACTING, context_of, prose, reader, work
from tests.live.openai_server import GPT, OPENAI_APIS, OpenAIServer, create
from tests.runtime.test_requests import picture

SETTINGS = (*COMPACTING, "scratch.over=900", "clear_tool_results.keep=2", "budget.retrieved=60")
VERSION_1 = Path(__file__).with_name("context_version_1.json")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "context.json"


@pytest.mark.parametrize("api", ["anthropic", *OPENAI_APIS])
def test_every_request_after_loading_is_byte_for_byte_the_same(server, client, tmp_path, path, api):
    """One context runs without a break. Its twin is saved and loaded around every step."""
    numbers, written = count(), {}
    server.answer = reader

    def summariser(params):  # never the same answer twice, and the twin must ask no more often
        asked.append(key := json.dumps(params))
        return written.setdefault(key, f"Summary {next(numbers)}.")

    def both(step):
        nonlocal twin
        twin.save(path)
        twin = ctxlab.Context.load(path, summariser=summariser, scratch=tmp_path / f"new-{next(numbers)}")
        results = step(context), step(twin)
        assert json.dumps(results[0]) == json.dumps(results[1])
        return results[0]

    asked, options = [], {"api": api} | ({} if api == "anthropic" else {"model": GPT})
    options |= {"summariser": summariser, "scratch": tmp_path / "scratch"}
    context, twin = context_of(*SETTINGS, **options), context_of(*SETTINGS, **options)
    with OpenAIServer() as model:
        model.otherwise = lambda _: Reply(calls=[Call("read", {})], thinking="More.")
        for turn in range(6):
            request = both(ctxlab.Context.request)
            assert both(ctxlab.Context.request) == request
            if turn == 2:  # while the request is out
                both(
                    lambda one: one.add_user(
                        "And this.", images=[base64.b64decode(picture().partition(",")[2])], pinned=True
                    )
                )
            reply = (
                client.messages.create(**request) if api == "anthropic" else create(model.client(), request)
            )
            (call,) = both(lambda one: one.add_reply(reply))  # noqa: B023
            both(lambda one: one.add_result(call.id, prose(3000 if turn == 1 else 450, turn)))  # noqa: B023
            if turn == 3:
                both(lambda one: one.add_chunks([ctxlab.Chunk(prose(40, n), "a", n / 3) for n in range(3)]))
    assert len(asked) == 2 * len(written) > 0
    assert "Summary" in json.dumps(both(ctxlab.Context.request))


@pytest.mark.slow
def test_another_process_makes_the_same_request(server, client, path):
    server.answer, context = reader, context_of(*COMPACTING)
    work(context, client, 5)
    context.save(path)
    code = f"import ctxlab, json; print(json.dumps(ctxlab.Context.load({str(path)!r}).request()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == json.dumps(
        context.request()
    )
    assert path.stat().st_mode & 0o077 == 0


def test_a_request_that_is_out_keeps_its_time(server, client, path, monkeypatch):
    server.answer, context = reader, context_of("clear_when_cold.keep=1")
    work(context, client, 4)
    context.save(path)
    request = context.request()
    context.save(out := path.with_name("out.json"))
    later = conversation.now() + timedelta(hours=2)
    monkeypatch.setattr(conversation, "now", lambda: later)
    assert ctxlab.Context.load(out).request() == request != ctxlab.Context.load(path).request()


@pytest.mark.parametrize("is_folder", [False, True])
def test_the_log_goes_on_as_one_session(server, client, tmp_path, path, is_folder):
    (folder := tmp_path / "logs").mkdir()
    server.answer, options = (
        reader,
        {"summariser": client, "log": folder if is_folder else folder / "run.jsonl"},
    )
    context = context_of(*COMPACTING, **options)
    for _ in range(6):
        work(context, client, 1, words=500)
        context.save(path)
        context = ctxlab.Context.load(path, **options)
    (log,) = folder.iterdir()
    (session,), report = read_file(log)
    assert not report.problems and len(session.threads) > 2
    assert sum(len(thread.turns) for thread in session.threads) == len(server.bodies)
    sent = [[block.text for block in session.main.window(n) if block.text] for n in range(1, 7)]
    assert [
        [it.block.text for it in window if it.block.text] for window in ctxlab.replay_recording(log)
    ] == sent


def test_a_log_that_went_on_after_the_save_loses_nothing_and_counts_no_call_twice(
    server, client, tmp_path, path
):
    server.answer, options = reader, {"summariser": client, "log": (log := tmp_path / "run.jsonl")}
    context = context_of(*COMPACTING, **options)
    work(context, client, 4, words=500)
    context.save(path)
    work(context, client, 1)
    before = log.read_bytes()
    work(loaded := ctxlab.Context.load(path, **options), client, 1)
    assert log.read_bytes().startswith(before)
    assert [entry.block.text for entry in ctxlab.replay_recording(log)[-1]] == [
        entry.block.text for entry in loaded.report.window
    ]
    import_logs(store := Store(), [log])
    billed = sum(request.usage["output_tokens"] for request in server.requests)
    assert sum(summary.output_tokens for summary in summaries(store, store.prices())) == billed


def test_a_file_of_version_1_still_opens():
    asked = []
    context = ctxlab.Context.load(VERSION_1, summariser=lambda request: asked.append(request) or "Later.")
    context.add_result("call_3", "Page 3.")
    items = context.request()["input"]
    assert "The first pages say noon." in json.dumps([items, asked])
    assert [item["type"] for item in items[-3:]] == ["reasoning", "function_call", "function_call_output"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "Upgrade ctxlab"),
        ({"type": "playbook"}, "not a context file"),
        ({"messages": 3}, "is damaged"),
        ({"conversation": {}}, "is damaged"),
        ({"has_summariser": True}, "Pass one to load"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(path, change, words):
    context_of().save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ctxlab.CtxlabError, match=words):
        ctxlab.Context.load(path)
