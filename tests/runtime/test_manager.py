"""The manager: handed whole histories in any protocol, it patches the caller's own request."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxlab
from ctxlab.integrations.recordings.resuming import resume_manager
from ctxlab.runtime.log import Log
from ctxlab.runtime.manager import Manager
from ctxlab.runtime.summaries import Summariser
from ctxlab.wire.protocols import ANTHROPIC, GEMINI, PROTOCOLS, RESPONSES
from tests.formats.reading import causes, read_file
from tests.integrations.test_context import COMPACTING, TOOLS, prose, reader
from tests.runtime.agents import Agent

CAP = "cap_tool_output.tokens=100"
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol.name)


def manager_of(*settings, log=None, **options):
    policy = ctxlab.load_policy("as-logged", settings)
    return Manager(policy, log=log and Log(log, tracked=True), **options)


def step(manager, agent, result, **options):
    """One call, in which the model reads a file. Returns the body that the model got."""
    pending = manager.prepare(agent.request(), **options)
    manager.commit(pending, agent.call_tool(result))
    return pending.params


def test_a_share_is_one_of_the_input_limit_as_in_replay():
    # Of a 400k window, GPT-5 models take 272k as input. So the threshold is 2,720 tokens, and not 4,000.
    settings = "compaction.threshold=1%", "compaction.keep_recent=1", "compaction.summary_tokens=50"
    manager = manager_of(*settings, limit=400_000, summariser=Summariser(lambda request: "Notes."))
    agent, sizes = Agent(RESPONSES), []
    for turn in range(12):
        pending = manager.prepare(agent.request())
        sizes.append(pending.report.tokens)
        manager.commit(pending, agent.call_tool(prose(400, turn)))
    assert 2_000 < max(sizes) <= 2_720


@each_protocol
def test_an_empty_policy_sends_the_callers_own_object(protocol):
    manager, agent = manager_of(), Agent(protocol)
    for turn in range(3):
        request = agent.request()
        pending = manager.prepare(request)
        assert pending.params is request.body and not pending.report.notes
        manager.commit(pending, agent.call_tool(prose(500, turn)))


@each_protocol
def test_edits_are_the_only_change_and_outlast_a_new_system_prompt_and_tools(protocol, tmp_path):
    manager, agent, long = manager_of(CAP, log=tmp_path / "log"), Agent(protocol), prose(500)
    step(manager, agent, long)
    for system, tools in [("Monday.", ["read"]), ("Tuesday.", ["list", "read"]), ("Tuesday.", ["read"])]:
        agent.system, agent.tools = system, tools
        request = agent.request()
        before = copy.deepcopy(request.body)
        pending = manager.prepare(request)
        (cut,) = (entry.block.text for entry in pending.report.window if entry.state == "trimmed")
        assert pending.params == agent.request({long: cut}).body and request.body == before
        manager.commit(pending, agent.call_tool("Noon."))
    (main,) = read_file(tmp_path / "log")[0][0].threads
    assert causes(main) == [[], ["clearing"], ["refresh"], ["refresh"]]
    replayed = ctxlab.replay_recording(tmp_path / "log")[-1]
    assert [entry.block for entry in replayed] == [entry.block for entry in pending.report.window]


def test_a_call_that_is_not_committed_leaves_no_trace(tmp_path):
    manager, agent = manager_of(CAP, log=tmp_path / "log"), Agent(ANTHROPIC)
    step(manager, agent, prose(500))
    request = agent.request()
    assert manager.prepare(request).params != request.body
    assert manager.prepare(request, may_edit=False).params is request.body
    sent = step(manager, agent, prose(500, 1))
    counted = manager.prepare(agent.request(), may_edit=False).params["messages"]
    assert counted[:3] == sent["messages"] and counted[3:] == agent.history[3:]
    assert len(read_file(tmp_path / "log")[0][0].main.turns) == 2


def test_a_rewind_finds_the_edits_of_its_turn():
    manager, agent = (
        manager_of("clear_tool_results.trigger=600", "clear_tool_results.keep=1"),
        Agent(ANTHROPIC),
    )
    sent = [step(manager, agent, prose(300, turn)) for turn in range(9)]
    del agent.history[7:]
    assert manager.prepare(agent.request()).params == sent[3] != agent.request().body


def test_summaries_are_asked_for_once_and_requests_stay_valid(server, client):
    """The server refuses thinking whose signature an edit has broken."""
    server.answer = reader
    messages = [{"role": "user", "content": "Read the files."}]
    body = {"model": "claude-sonnet-5-5", "max_tokens": 99, "tools": TOOLS, "messages": messages}

    manager = manager_of(*COMPACTING, summariser=Summariser(client))
    for turn in range(6):
        manager.prepare(ANTHROPIC.request(copy.deepcopy(body)))  # a call that failed
        pending = manager.prepare(ANTHROPIC.request(copy.deepcopy(body)))
        manager.commit(pending, reply := client.messages.create(**pending.params))
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id}
        messages.append({"role": "assistant", "content": reply.to_dict()["content"]})
        messages.append({"role": "user", "content": [result | {"content": prose(400, turn)}]})
    asked = [json.dumps(body) for body in server.bodies if "tools" not in body]
    assert len(set(asked)) == len(asked) >= 2
    last = json.dumps(server.bodies[-1])
    assert "The files say noon." in last and prose(400, 0) not in last


def test_a_history_that_the_provider_holds_is_not_edited(tmp_path):
    manager, agent = manager_of(CAP, log=tmp_path / "log"), Agent(RESPONSES)
    manager.commit(manager.prepare(agent.request()), response := agent.call_tool(prose(500)))
    body = agent.request().body | {"previous_response_id": response["id"], "input": agent.history[-1:]}
    pending = manager.prepare(RESPONSES.request(body))
    assert pending.params is body
    manager.commit(pending, agent.call_tool("Noon."))
    assert read_file(tmp_path / "log")[0][0].main.window(2)[-1].text == prose(500)


def test_conversations_at_once_never_mix(tmp_path):
    manager = manager_of(CAP, log=tmp_path / "log")

    def converse(name):
        agent = Agent(ANTHROPIC, thread_id=name)  # all open alike, and use the same call ids
        return [step(manager, agent, f"{name} {prose(300)}") for _ in range(4)][-1]

    names = [f"agent-{number}" for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        for name, body in zip(names, pool.map(converse, names), strict=True):
            assert json.dumps(body).count("agent-") == json.dumps(body).count(name) == 3
    threads = read_file(tmp_path / "log")[0][0].threads
    assert [(thread.title, len(thread.turns)) for thread in threads] == [("", 4)] * 6


def test_a_side_call_is_untouched_though_the_policy_sets_cache_markers():
    manager, agent = manager_of(CAP, "cache.breakpoints=system,last"), Agent(ANTHROPIC)
    assert "cache_control" in json.dumps(manager.prepare(agent.request()).params)
    for _ in range(3):
        assert agent.request().body == step(manager, agent, prose(500), may_edit=False)


@pytest.mark.parametrize("apply_to", ["main", "all"])
def test_a_sub_agent_is_edited_only_by_a_policy_for_all_threads(apply_to, tmp_path):
    manager, agent = manager_of(CAP, f"apply_to={apply_to}", log=tmp_path / "log"), Agent(ANTHROPIC)
    step(manager, agent, prose(500), is_subagent=True)
    sent = step(resume_manager(tmp_path / "log", manager.policy), agent, "Noon.")
    assert (prose(500) in json.dumps(sent)) == (apply_to == "main")


def test_editing_stops_for_good_once_the_unedited_call_is_committed():
    manager, agent = manager_of(CAP), Agent(ANTHROPIC)
    sent = [step(manager, agent, prose(500, turn)) for turn in range(3)]
    request = agent.request()
    assert manager.stop_editing(manager.prepare(request)).params is request.body
    edited = manager.prepare(request)
    assert edited.params["messages"][:5] == sent[-1]["messages"] != agent.history[:5]
    manager.commit(manager.stop_editing(edited), agent.call_tool(prose(500)))
    assert agent.request().body == step(manager, agent, prose(500))
    del agent.history[5:]
    assert agent.request().body == step(manager, agent, prose(500))


def test_parallel_calls_without_ids_each_keep_their_result():
    manager, asked = manager_of(CAP), {"role": "user", "parts": [{"text": "Read."}]}
    said = {"role": "model", "parts": [{"functionCall": {"name": name, "args": {}}} for name in "ab"]}
    results = [{"functionResponse": {"name": name, "response": {"output": prose(500)}}} for name in "ab"]
    first = manager.prepare(GEMINI.request({"contents": [asked]}))
    manager.commit(first, {"candidates": [{"content": said}]})
    second = manager.prepare(GEMINI.request({"contents": [asked, said, {"role": "user", "parts": results}]}))
    assert second.params["contents"][:2] == [asked, said]
    window = [entry for entry in second.report.window if entry.block.kind == "tool_result"]
    assert [(entry.block.tool, entry.state) for entry in window] == [("a", "trimmed"), ("b", "trimmed")]


def test_a_turn_has_the_model_that_answered_and_a_restart_sees_no_change_of_model(tmp_path):
    manager, agent = manager_of(CAP, log=tmp_path / "log"), Agent(RESPONSES)
    for _ in range(2):
        pending = manager.prepare(agent.request())
        manager.commit(pending, agent.call_tool(prose(500)) | {"model": "gpt-5.5-2026-04-23"})
    assert [turn.model for turn in read_file(tmp_path / "log")[0][0].main.turns] == ["gpt-5.5-2026-04-23"] * 2
    resumed = resume_manager(tmp_path / "log", manager.policy).prepare(agent.request())
    assert resumed.params == manager.prepare(agent.request()).params
    assert not resumed.draft.assembled.step.cache_is_cold
