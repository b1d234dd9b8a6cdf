"""The loop API, through the real SDK."""

import asyncio
import base64
import json
import random
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import anthropic
import pytest

import ctxlab
from ctxlab.assembler.policy_files import presets
from ctxlab.runtime import conversation
from tests.formats.reading import read_file
from tests.live.server import Fault, redacted_thinking, text, thinking, tool_use
from tests.runtime.test_requests import picture

MODEL = "claude-sonnet-5-5"
TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]
COMPACTING = ("compaction.threshold=1500", "compaction.keep_recent=1", "compaction.summary_tokens=60")


def context_of(*settings, **options):
    policy = ctxlab.load_policy("as-logged", settings)
    context = ctxlab.Context(policy, **{"model": MODEL, "system": "Be brief.", "tools": TOOLS} | options)
    context.add_user("Read the files.")
    return context


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(["the", "harbour", "opens", "at", "noon", "today"], k=words))


def reader(body):
    return [thinking("More."), tool_use("read")] if "tools" in body else "The files say noon. " * 40


def work(context, client, turns, words=300):
    for turn in range(turns):
        for call in context.add_reply(client.messages.create(**context.request())):
            context.add_result(call.id, prose(words, turn))


@pytest.mark.parametrize("preset", presets())
def test_every_preset_runs(server, client, preset):
    server.answer = reader
    context = ctxlab.Context(preset, model=MODEL, tools=TOOLS, summariser=client, limit=40_000)
    context.add_user("Read the files.")
    work(context, client, 5, words=2_000)
    assert len(server.bodies) >= 5 and not context.report.over_budget


@pytest.mark.parametrize("characters_per_token", [2, 3, 5])
def test_bills_correct_the_sizes_so_that_requests_fit(server, client, characters_per_token):
    server.answer, server.characters_per_token = reader, characters_per_token
    context = context_of("budget.total=6000", "budget.reserve_for_output=1000")
    work(context, client, 18, words=300)
    billed = [server.count(body) for body in server.bodies]
    assert 4_000 < max(billed) <= context.report.limits["total"] == 5_000
    assert context.report.tokens == pytest.approx(billed[-1], rel=0.08)
    assert server.bodies[0]["max_tokens"] == 1_000


def test_each_request_reads_the_last_from_the_cache(server, client):
    server.answer = reader
    work(context_of(), client, 4)
    assert server.requests[3].usage["cache_read_input_tokens"] == server.count(server.bodies[2])


def test_a_long_summary_is_cut_and_async_gives_the_same(server, client):
    server.answer = reader
    work(context := context_of(*COMPACTING, summariser=client), client, 5)
    (summary,) = (entry for entry in context.report.window if entry.block.kind == "summary")
    assert summary.block.text.startswith("The files say noon.") and 40 < summary.tokens <= 60

    async def work_async():
        async with server.async_client() as client:
            context = context_of(*COMPACTING, summariser=client)
            for turn in range(5):
                for call in context.add_reply(await client.messages.create(**await context.arequest())):
                    context.add_result(call.id, prose(300, turn))
            return context.report.window

    assert [entry.block.text for entry in asyncio.run(work_async())] == [
        entry.block.text for entry in context.report.window
    ]


def test_an_async_summariser_needs_the_async_call(server, client):
    server.answer = reader
    with pytest.raises(ctxlab.CtxlabError, match="await"):
        work(context_of(*COMPACTING, summariser=server.async_client()), client, 5)


def test_a_failed_summary_or_call_changes_nothing(server, client, tmp_path):
    server.answer = reader
    context = context_of(*COMPACTING, summariser=client, log=tmp_path / "log")
    work(context, client, 2, words=400)
    server.script(Fault.OVERLOAD, "Noon.", Fault.RATE_LIMIT)
    for error in (anthropic.OverloadedError, anthropic.RateLimitError):
        with pytest.raises(error):
            work(context, client, 1)
    work(context, client, 1)
    assert server.bodies[-1] == server.bodies[-2] and "Noon." in json.dumps(server.bodies[-1])
    assert [len(thread.turns) for thread in read_file(tmp_path / "log")[0][0].threads] == [3, 1]


@pytest.mark.parametrize("refuses", [True, False])
def test_without_a_written_summary_the_report_says_so(server, client, refuses):
    server.answer = lambda body: reader(body) if "tools" in body else Fault.REFUSAL
    work(context := context_of(*COMPACTING, summariser=client if refuses else None), client, 5)
    assert "chosen by rule" in context.report.notes[0]


def test_a_pause_clears_and_replays(server, client, monkeypatch, tmp_path):
    server.answer, later = reader, conversation.now() + timedelta(minutes=10)
    work(context := context_of("clear_when_cold.keep=1", log=tmp_path / "log"), client, 3)
    assert "cleared" not in context.prompt()
    monkeypatch.setattr(conversation, "now", lambda: later)
    context.add_user("Back again.")
    work(context, client, 1)
    assert [entry.state for entry in ctxlab.replay_recording(tmp_path / "log")[-1]].count("cleared") == 2


def test_thinking_and_the_providers_own_tools_go_back_as_they_came(server, client):
    search = {"type": "web_search_20250305", "name": "web_search"}
    used = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tide"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    server.script([redacted_thinking(), used, found, thinking(""), text("Noon.")])
    context = context_of(tools=[search])
    reply = client.messages.create(**context.request())
    assert context.add_reply(reply) == []
    context.add_user("Thanks.")
    work(context, client, 1)
    assert server.bodies[1]["messages"][1]["content"] == reply.to_dict()["content"]
    assert server.bodies[1]["tools"] == [search]


def test_a_message_that_comes_during_a_call_follows_its_reply(server, client):
    server.answer = reader
    context = context_of()
    reply = client.messages.create(**context.request())
    context.add_user("Hurry.")
    context.add_result(context.add_reply(reply)[0].id, {"rows": 2}, images=[base64.b64decode(picture()[22:])])
    work(context, client, 1)
    result, said = server.bodies[1]["messages"][2]["content"]
    assert (result["content"][0]["text"], result["content"][1]["type"]) == ('{"rows":2}', "image")
    assert said["text"] == "Hurry." and not context.report.notes


def test_an_openai_loop():
    context = context_of(model="gpt-5.5", tools=[{"type": "function", "function": {"name": "read"}}])
    assert context.openai_request()["tools"][0]["function"]["name"] == "read"
    made = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"a": 1}'}}
    completion = {"choices": [{"message": {"tool_calls": [made]}}], "usage": {"prompt_tokens": 900}}
    assert context.add_reply(completion) == [ctxlab.ToolCall("c1", "read", {"a": 1})]
    context.add_result("c1", "A \udcff")
    assert context.openai_request()["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "c1",
        "content": "A \ufffd",
    }
    assert context.report.tokens > 900


def test_a_plain_openai_message_keeps_its_tool_calls():
    context = context_of(model="gpt-5.5")
    context.openai_request()
    made = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"a":  1}'}}
    message = {"role": "assistant", "content": "Reading.", "tool_calls": [made]}
    assert context.add_reply(message) == [ctxlab.ToolCall("c1", "read", {"a": 1})]
    context.add_result("c1", "Noon.")
    assert context.openai_request()["messages"][-2] == message


def test_a_paused_turn_goes_back_unchanged():
    context = context_of()
    context.request()
    used = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tide"}}
    content = [text("Searching."), used]
    assert context.add_reply({"role": "assistant", "content": content, "stop_reason": "pause_turn"}) == []
    last = context.request()["messages"][-1]
    for part in last["content"]:
        part.pop("cache_control", None)
    assert last == {"role": "assistant", "content": content} and not context.report.notes


def test_chunks_and_notes_are_budgeted():
    context = context_of("retrieval.min_score=0.5", "budget.memory=40")
    context.add_note(prose(200))
    context.add_chunks([ctxlab.Chunk("Tides.", "a.md", 0.9), ctxlab.Chunk("Ferries.", "b.md", 0.1)])
    assert '<chunk source="a.md">Tides.' in context.prompt() and "Ferries" not in context.prompt()
    assert context.report.components["memory"] == 40


def test_what_cannot_be_cut_is_flagged(caplog):
    context = context_of("budget.total=500")
    context.add_user(prose(2_000))
    assert prose(2_000) in json.dumps(context.request())
    assert context.report.over_budget == ("total",) and "exceeds the budget" in caplog.text


@pytest.mark.parametrize(
    "mistake",
    [
        lambda context: context.add_result("unknown", "x"),
        lambda context: context.add_user(" "),
        lambda context: context.add_user("Look", images=[b"not an image"]),
        lambda context: context.add_reply(None),
        lambda context: context_of(tools=TOOLS * 2),
        lambda context: ctxlab.Context("claude-code", model="unlisted"),
        lambda context: ctxlab.Context("no-such-policy", model=MODEL),
        lambda context: ctxlab.replay_recording(__file__),
    ],
)
def test_mistakes_are_explained(mistake):
    with pytest.raises(ctxlab.CtxlabError):
        mistake(context_of())


def test_a_log_that_cannot_be_written_catches_up(server, client, tmp_path, caplog):
    server.answer = reader
    (tmp_path / "logs").touch()
    work(context := context_of(log=tmp_path / "logs" / "run.jsonl"), client, 2)
    assert "could not record" in caplog.text
    (tmp_path / "logs").unlink()
    work(context, client, 1)
    assert len(ctxlab.replay_recording(tmp_path / "logs" / "run.jsonl")) == 3


def test_importing_is_light():
    code = (
        "import sys, ctxlab; assert 'pydantic' not in sys.modules; ctxlab.Context, ctxlab.Learner;"
        "assert not {'streamlit', 'duckdb'} & set(sys.modules); assert not hasattr(ctxlab, 'nothing')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_exists():
    assert [getattr(ctxlab, name).__name__ for name in ctxlab.__all__] == ctxlab.__all__


def test_values_are_taken_in_the_forms_that_people_have_them():
    context = context_of(system=[{"type": "text", "text": "Be brief."}])
    context.add_chunks("hello world")
    context.request()
    (call,) = context.add_reply({"role": "assistant", "content": [tool_use("read") | {"id": "one"}]})
    context.add_result(call.id, "né".encode())
    context.request()
    texts = {entry.block.kind: entry.block.text for entry in context.report.window}
    assert (texts["system"], texts["chunk"], texts["tool_result"]) == ("Be brief.", "hello world", "né")
    assert "system" not in context_of(system=None).request()
    assert ctxlab.load_policy("fixed-32k", "compaction.keep_recent=4").compaction.keep_recent == 4


def test_an_empty_context_and_a_summariser_that_is_a_name_are_refused():
    with pytest.raises(ctxlab.CtxlabError, match="nothing to answer"):
        ctxlab.Context("as-logged", model=MODEL, system="Be brief.").request()
    with pytest.raises(ctxlab.CtxlabError, match="summary_model"):
        context_of(summariser=MODEL)


@pytest.mark.parametrize(("words", "is_cut"), [(20, False), (2000, True)])
def test_the_report_says_when_a_new_result_is_cut(words, is_cut):
    context = context_of("budget.tool_output=200")
    context.request()
    (call,) = context.add_reply({"role": "assistant", "content": [tool_use("read") | {"id": "one"}]})
    context.add_result(call.id, prose(words))
    context.request()
    assert any("before the model saw" in note for note in context.report.notes) == is_cut


def test_no_value_in_a_tool_is_silently_lost():
    def sent(**schema):
        return context_of(tools=[{"name": "read", "input_schema": schema}]).request()["tools"][0]

    plain = sent(enum={"a"}, default=Decimal("1.5"), maximum=float("inf"))["input_schema"]
    assert plain == {"enum": ["a"], "default": "1.5", "maximum": None}
    with pytest.raises(TypeError, match="type object"):
        sent(default=object())


def test_calls_without_ids_are_given_some():
    context = context_of()
    context.openai_request()
    calls = [{"id": "", "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    for call in context.add_reply({"role": "assistant", "tool_calls": calls}):
        context.add_result(call.id, {call.name: "\ud83d"})
    *_, said, first, second = context.openai_request()["messages"]
    ids = [call["id"] for call in said["tool_calls"]]
    assert ids == [first["tool_call_id"], second["tool_call_id"]] and len({*ids} - {""}) == 2
    assert (first["content"], second["content"]) == ('{"a":"\ufffd"}', '{"b":"\ufffd"}')


def test_a_recording_is_replayed_from_the_path_that_it_was_given(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    context = context_of(log="~/run.jsonl")
    context.request()
    context.add_reply("Done.")
    assert len(ctxlab.replay_recording("~/run.jsonl")) == 1


def test_the_log_has_the_whole_bill_and_the_id_that_a_proxy_would_record(tmp_path):
    context = context_of(log=tmp_path / "log")
    context.request()
    passes = [{"type": "message", "input_tokens": size, "output_tokens": 10} for size in (500, 900)]
    usage = {"iterations": passes, "speed": "fast", "server_tool_use": {"web_search_requests": 2}}
    context.add_reply({"id": "msg_1", "model": MODEL, "content": [text("Noon.")], "usage": usage})
    (turn,) = read_file(tmp_path / "log")[0][0].main.turns
    assert (turn.tier, turn.server_tools, turn.reply_id) == ("fast", (("web_search", 2),), "msg_1")
    assert (turn.usage.prompt, [call.usage.prompt for call in turn.side_calls]) == (900, [500])


def test_the_log_and_the_scratch_store_stay_put_when_a_tool_changes_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    context = context_of(log="log", scratch="scratch")
    context.scratch["key"] = "text"
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for folder in (tmp_path, elsewhere):
        monkeypatch.chdir(folder)
        context.request()
        context.add_reply("Noon.")
        context.add_user("Sure?")
    assert len(read_file(tmp_path / "log")[0][0].main.turns) == 2
    assert context.scratch["key"] == "text" and not list(elsewhere.iterdir())
