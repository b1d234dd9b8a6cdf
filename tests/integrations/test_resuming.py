"""Stopping and resuming at any call gives the requests and the session of a run that never stopped."""

import copy
import json
from datetime import UTC, datetime

import pytest

import ctxlab
from ctxlab.integrations.recordings.resuming import resume_manager, resume_recorder
from ctxlab.runtime import conversation
from ctxlab.runtime.call import call_of
from ctxlab.runtime.log import Log
from ctxlab.runtime.manager import Manager
from ctxlab.runtime.recorder import Recorder
from ctxlab.runtime.summaries import Summariser
from ctxlab.wire.protocols import ANTHROPIC, RESPONSES, read_reply
from tests.formats.reading import read, read_file
from tests.integrations.test_context import MODEL, TOOLS, prose
from tests.live.request_rules import Signatures, check
from tests.live.server import thinking, tool_use
from tests.runtime.agents import Agent
from tests.runtime.test_manager import CAP, manager_of, step
from tests.runtime.traffic import Traffic

CLEARING = ["clear_tool_results.trigger=300", "clear_tool_results.keep=1"]
COMPACTING = ["compaction.threshold=900", "compaction.keep_recent=1", "compaction.summary_tokens=40"]
POLICIES = [["cap_tool_output.tokens=40"], [*CLEARING, "apply_to=all"], [*COMPACTING, "apply_to=all"]]


@pytest.fixture(autouse=True)
def _still_clock(monkeypatch):
    monkeypatch.setattr(conversation, "now", lambda: datetime(2026, 1, 1, tzinfo=UTC))


def session_in(path):
    (session,), report = read_file(path)
    assert not report.problems and not report.unknown_records
    return session


def managers(path, settings, restarts):
    """Yields the manager for each call. With `restarts`, each follows a death in the middle of a write."""
    policy = ctxlab.load_policy("as-logged", settings)
    options = {"summariser": Summariser(lambda params: f"Noted {len(str(params))} things.")}
    manager = Manager(policy, log=Log(path, tracked=True, id="one", agent="mine"), **options)
    while True:
        yield manager
        if restarts:
            with path.open("ab") as file:
                file.write(b'{"type":"thread","id":"main"}\n{"type":"block","id":9')
            manager = resume_manager(path, policy, **options)
            assert manager.log.header["agent"] == "mine" and manager.log.is_current


@pytest.mark.parametrize("seed", range(6))
def test_a_manager_resumes_at_any_call(seed, tmp_path):
    exchanges = Traffic(seed, odd_bills=seed > 3, words=100).exchanges

    def run(path, restarts):
        sent = []
        for (body, response), manager in zip(
            exchanges, managers(path, POLICIES[seed % 3], restarts), strict=False
        ):
            sent.append((pending := manager.prepare(ANTHROPIC.request(body))).params)
            manager.commit(pending, response)
        return json.dumps(sent), session_in(path)

    resumed = run(tmp_path / "resumed", restarts=True)
    assert resumed == run(tmp_path / "steady", restarts=False)
    assert resumed[0] != json.dumps([body for body, _ in exchanges])


def test_signed_thinking_and_the_end_of_editing_outlast_restarts(tmp_path):
    def run(path, restarts):
        messages, signatures, sent = [{"role": "user", "content": "Read."}], Signatures(), []
        for turn, manager in zip(range(9), managers(path, CLEARING, restarts), strict=False):
            body = {"model": MODEL, "max_tokens": 99, "tools": TOOLS, "messages": copy.deepcopy(messages)}
            pending = manager.prepare(ANTHROPIC.request(body))
            pending = manager.stop_editing(pending) if turn == 6 else pending
            check(pending.params, signatures)
            content = [thinking(f"Step {turn}."), tool_use("read") | {"id": f"c{turn}"}]
            signatures.sign(pending.params, content)
            manager.commit(pending, {"content": content, "usage": {"input_tokens": 500 + 200 * turn}})
            result = {"type": "tool_result", "tool_use_id": f"c{turn}", "content": prose(100, turn)}
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
            sent.append(json.dumps(pending.params))
        return sent

    sent = run(tmp_path / "resumed", restarts=True)
    assert sent == run(tmp_path / "steady", restarts=False)
    assert [prose(100, 0) in body for body in sent[5:]] == [False, True, True, True]
    assert "Step 7." in sent[-1]


def recorded(path, exchanges, restarts):
    recorder = Recorder(Log(path, tracked=True, id="one"))
    for request, response in exchanges:
        recorder.record(call_of(request, read_reply(response, request), json.dumps(request.body).encode(), 9))
        recorder = resume_recorder(path) if restarts else recorder
    return path.read_bytes()


@pytest.mark.parametrize("seed", range(6))
def test_a_recorder_resumes_at_any_call(seed, tmp_path):
    exchanges = [
        (ANTHROPIC.request(body | {"tool_choice": {"type": ("auto", "any")[at // 4 % 2]}}), response)
        for at, (body, response) in enumerate(Traffic(seed, odd_bills=seed > 3).exchanges)
    ]
    assert recorded(tmp_path / "resumed", exchanges, True) == recorded(tmp_path / "steady", exchanges, False)


def test_a_response_is_continued_by_its_id_after_a_restart(tmp_path):
    agent = Agent(RESPONSES, thread_id="mine")
    exchanges = [(agent.request(), agent.call_tool("One."))]
    for result in ("Two.", "Three."):
        body = agent.request().body | {"client_metadata": {"thread_id": "mine"}, "input": agent.history[-1:]}
        body["previous_response_id"] = exchanges[-1][1]["id"]
        exchanges.append((RESPONSES.request(body), agent.call_tool(result)))
    assert recorded(tmp_path / "resumed", exchanges, True) == recorded(tmp_path / "steady", exchanges, False)
    assert [turn.parent for turn in session_in(tmp_path / "resumed").main.turns] == [0, 1, 2]


def test_the_trackers_fields_mean_nothing_in_a_log_that_is_not_tracked():
    lines = [{"ctxlab": 1, "type": "session", "id": "own"}, {"type": "block", "kind": "user", "text": "Hi"}]
    (session,), report = read([*lines, {"type": "turn", "number": 1, "added": [0], "scope": 7}])
    assert len(session.main.turns) == 1 and not report.problems


def test_what_cannot_be_resumed_is_refused_and_left_alone(tmp_path):
    manager, agent = manager_of(CAP, log=(path := tmp_path / "log")), Agent(ANTHROPIC)
    for turn in range(3):
        step(manager, agent, prose(500, turn))
    whole, other = path.read_bytes(), ctxlab.load_policy("as-logged", "cap_tool_output.tokens=99")
    lines = whole.splitlines(keepends=True)
    for content, policy, reason in [
        (whole + b'{"ty', other, "another policy"),
        (whole.replace(b"cut to fit", b"cut to size"), manager.policy, "edited differently"),
        (b"".join(lines[:3] + lines[4:]), manager.policy, "no earlier line defines"),
        (whole * 2, manager.policy, "2 sessions"),
        (b"", manager.policy, "0 sessions"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ctxlab.CtxlabError, match=reason):
            resume_manager(path, policy)
        assert path.read_bytes() == content and not manager.log.is_current
    path.write_bytes(whole)
    with pytest.raises(ctxlab.CtxlabError, match="under a policy"):
        resume_recorder(path)
    assert manager.log.is_current
    path.unlink()
    assert not manager.log.is_current
