import asyncio
import json

import pytest

import ctxlab
from tests.formats.reading import read_file
from tests.integrations.test_context import MODEL, TOOLS, context_of, prose
from tests.live.server import Fault, thinking, tool_use


def read(call):
    return {"a": "The gate opens at noon."}[call.input["path"]]


def test_only_the_conclusion_reaches_the_parent(server, client, tmp_path):
    parent = context_of(log=tmp_path / "log")
    subtask = [thinking("Both."), tool_use("read", path="a"), tool_use("read", path="b")]
    server.script([tool_use("read")], subtask, "Noon.")
    (call,) = parent.add_reply(client.messages.create(**parent.request()))
    options = {"model": MODEL, "tools": TOOLS, "execute": read, "parent": parent, "call_id": call.id}
    parent.add_result(call.id, ctxlab.run_subagent(client, "When does it open?", **options))
    parent.add_reply(client.messages.create(**parent.request()))

    _, _, child, after = map(json.dumps, server.bodies)
    assert "gate opens" in child and "KeyError" in child and "Read the files" not in child
    assert "Noon." in after and "gate opens" not in after
    main, subagent = read_file(tmp_path / "log")[0][0].threads
    assert (len(main.turns), len(subagent.turns), subagent.launched_by) == (2, 2, call.id)
    assert len(ctxlab.replay_recording(tmp_path / "log")) == 2


def test_async_with_async_tools(server):
    async def execute(call):
        return read(call)

    async def work():
        async with server.async_client() as client:
            return await ctxlab.arun_subagent(client, "When?", model=MODEL, tools=TOOLS, execute=execute)

    server.script([tool_use("read", path="a"), tool_use("read", path="b")], "Noon.")
    assert asyncio.run(work()) == "Noon."
    results = server.bodies[1]["messages"][-1]["content"]
    assert results[0]["content"][0]["text"] == "The gate opens at noon." and results[1]["is_error"]


def test_the_last_turn_is_for_the_conclusion(server, client):
    server.answer = lambda body: prose(500) if "tool_choice" in body else [tool_use("read", path="a")]
    options = {"model": MODEL, "tools": TOOLS, "execute": read, "max_turns": 3, "conclusion_tokens": 100}
    conclusion = ctxlab.run_subagent(client, "When?", **options)
    assert len(server.bodies) == 3
    assert conclusion.startswith(prose(20)) and "cut to fit" in conclusion and len(conclusion.split()) < 100


def test_a_missing_or_partial_conclusion_is_not_passed_off(server, client):
    server.script(Fault.REFUSAL, Fault.CUT_OFF)
    with pytest.raises(ctxlab.CtxlabError, match="refusal"):
        ctxlab.run_subagent(client, "When?", model=MODEL)
    assert ctxlab.run_subagent(client, "When?", model=MODEL).endswith("[unfinished: max_tokens]")
    with pytest.raises(TypeError, match="takes only"):
        ctxlab.run_subagent(client, "When?", model=MODEL, max_turn=3)


def test_a_chat_completion_is_judged_by_its_own_stop_reasons():
    def conclusion(reason):
        choice = {"finish_reason": reason, "message": {"role": "assistant", "content": "Noon."}}
        return ctxlab.run_subagent(lambda params: {"choices": [choice]}, "When?", model=MODEL)

    assert (conclusion("stop"), conclusion("length")) == ("Noon.", "Noon.\n[unfinished: length]")
    with pytest.raises(ctxlab.CtxlabError, match="content_filter"):
        conclusion("content_filter")
