"""A proxy with a policy, before a model that enforces the request rules and bills the cache."""

import gc
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import anthropic
import pytest
import zstandard

from ctxlab.assembler.strategies.clear_tool_results import ClearToolResults
from ctxlab.cli.proxy import proxy_settings
from ctxlab.integrations.proxy.exchange import Exchange
from ctxlab.integrations.recordings import sessions
from ctxlab.proxy_files import ProxyFiles
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.loop import simulate
from ctxlab.runtime import conversation
from ctxlab.runtime.windows import ThreadAssembler
from tests.live.request_rules import Invalid, canonical, positions
from tests.live.server import API_KEY, Fault, Server, tool_use
from tests.proxy.agent import (
    CLEARS,
    MODEL,
    TOOLS,
    Agent,
    ledger,
    policy_of,
    post,
    proxy_to,
    read_next,
    recorded,
    results_in,
)
from tests.proxy.upstream import RawUpstream

POLICY = policy_of(*CLEARS)
POINTER = re.compile(r"\[full text: (.+?)\]")
CLAUDE_CODE = {"user-agent": "claude-cli/2.1.358 (external, cli)", "x-claude-code-session-id": "s1"}
STUB = "Wasted call: file unchanged since your last Read."


@pytest.fixture
def server():
    with Server(answer=read_next) as server:
        yield server


def prompt(body):
    return [canonical(role, part) for role, part in positions(body)]


def rewrites(bodies):
    """The calls, from 1, that do not extend the one before."""
    prompts = pairwise(map(prompt, bodies))
    return [number for number, (old, new) in enumerate(prompts, 2) if new[: len(old)] != old]


def is_edited(body):
    return "full text" in json.dumps(body)


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-sonnet-4-6"])
def test_edits_persist_and_the_recording_holds_what_the_model_got(server, tmp_path, model):
    with proxy_to(
        server.url, tmp_path, policy=policy_of("thin.patience=1", "thin.min_uses=50", preset="recommended")
    ) as url:
        agent = Agent(server, url, model=model)
        agent.run(16)
    assert not [request.error for request in server.requests if request.error]
    (session,) = recorded(tmp_path)
    edited = [turn.number for turn in session.main.turns if turn.edits]
    assert 0 < len(edited) < 6
    assert rewrites(server.bodies) == edited
    assert server.count(server.bodies[-1]) < 0.6 * server.count(agent.request())
    for turn, body in zip(session.main.turns, server.bodies, strict=True):
        window = session.main.window(turn.number)
        assert [block.text for block in window if block.kind == "tool_result"] == results_in(body)
        assert turn.usage.prompt == server.count(body)
    assert {ledger(f"fees-{number}.txt") for number in range(15)} <= {
        block.text for block in session.main.blocks
    }


def test_only_results_change_and_each_pointer_leads_to_the_full_text(server, tmp_path):
    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url, model="claude-sonnet-4-6", mark={"type": "ephemeral", "ttl": "1h"})
        agent.run(8)
        expected = agent.request()
        agent.step()
    cleared = 0
    for own, sent in zip(expected["messages"], server.bodies[-1]["messages"], strict=True):
        if pointer := POINTER.search(str(sent["content"][0].get("content"))):
            assert Path(pointer[1]).read_text() == own["content"][0]["content"]
            own["content"][0]["content"] = sent["content"][0]["content"]
            cleared += 1
    assert cleared >= 3
    assert server.bodies[-1] == expected | {"max_tokens": 1000, "stream": True}


def test_a_restart_or_an_eviction_changes_no_request(tmp_path, monkeypatch):
    def bodies(folder, steps_between_restarts, headers=None):
        with Server(answer=read_next) as server:
            agent = Agent(server, "http://127.0.0.1:1", headers=headers)
            for _ in range(12 // steps_between_restarts):
                with proxy_to(server.url, folder, policy=POLICY) as url:
                    agent.connect(url)
                    agent.run(steps_between_restarts)
            assert [len(session.main.turns) for session in recorded(folder)] == [12]
            assert not [request.error for request in server.requests if request.error]
            return rewrites(server.bodies), [list(map(is_edited, results_in(body))) for body in server.bodies]

    steady = bodies(tmp_path / "steady", 12)
    assert steady[0]
    assert bodies(tmp_path / "restarted", 3, CLAUDE_CODE) == steady
    monkeypatch.setattr(sessions, "MAX_HELD_SESSIONS", 0)
    assert bodies(tmp_path / "evicted", 12) == steady


def test_an_evicted_session_is_freed_without_the_garbage_collector(tmp_path, monkeypatch):
    def assemblers():
        return {id(held) for held in gc.get_objects() if type(held) is ThreadAssembler}

    def call(name):
        body = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": "Go."}]}).encode()
        exchange = Exchange(held, "/v1/messages", {"x-session-id": name}, body)
        exchange.edited()
        exchange.feed(b'{"content": []}')
        exchange.record()

    monkeypatch.setattr(sessions, "MAX_HELD_SESSIONS", 2)
    held = sessions.Sessions(ProxyFiles(tmp_path / "db"), sessions.Settings(policy_of(preset="recommended")))
    gc.disable()  # as the proxy runs it rarely
    try:
        before = assemblers()
        for name in "abcde":
            call(name)
        assert len(assemblers() - before) == 2
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("ttl", "pause", "model", "is_cold"),
    [
        ("5m", 299, MODEL, False),
        ("5m", 301, MODEL, True),
        ("1h", 3599, MODEL, False),
        ("1h", 3601, MODEL, True),
        ("1h", 1, "claude-haiku-4-5", True),
    ],
)
def test_the_proxy_knows_a_cold_cache_before_sending_as_replay_does(
    server, tmp_path, monkeypatch, ttl, pause, model, is_cold
):
    policy, start = policy_of("clear_when_cold.keep=1"), conversation.now()
    server.answer = lambda body: read_next(body)[1:]
    agent = Agent(server, "http://127.0.0.1:1", mark={"type": "ephemeral", "ttl": ttl})
    for seconds, steps, agent.model in ((0, 3, MODEL), (pause, 1, model)):
        monkeypatch.setattr(conversation, "now", lambda seconds=seconds: start + timedelta(seconds=seconds))
        with proxy_to(server.url, tmp_path, policy=policy) as url:
            agent.connect(url)
            agent.run(steps)
    assert list(map(is_edited, server.bodies)) == [False, False, False, is_cold]
    thread = recorded(tmp_path)[0].main
    replayed = simulate(thread, policy, CacheSettings.from_log(thread, thread.turns))
    assert [turn.cache_was_cold for turn in replayed] == [False, False, False, is_cold]


def test_fifty_conversations_at_once_never_mix(server, tmp_path):
    def work(number):
        namings = [{}, {"x-session-id": str(number)}, CLAUDE_CODE | {"x-claude-code-agent-id": str(number)}]
        Agent(server, url, f"task{number}", namings[number % 3]).run(4)

    policy = policy_of("clear_tool_results.keep=1", "clear_tool_results.trigger=1", "apply_to=all")
    with proxy_to(server.url, tmp_path, policy=policy) as url, ThreadPoolExecutor(50) as pool:
        list(pool.map(work, range(50)))
    assert not [request.error for request in server.requests if request.error]
    assert sum(map(is_edited, server.bodies)) == 100
    for body in server.bodies:
        saved = [Path(path).read_text() for path in POINTER.findall(json.dumps(body))]
        assert len(set(re.findall(r"task\d+", json.dumps([body, saved])))) == 1
    threads = [thread for session in recorded(tmp_path) for thread in session.threads]
    assert [len(thread.turns) for thread in threads] == [4] * 50
    assert all(len(set(re.findall(r"task\d+", str([b.text for b in t.blocks])))) == 1 for t in threads)


def test_a_count_and_the_clients_compaction_get_the_earlier_edits_and_make_none(server, tmp_path):
    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url, headers=CLAUDE_CODE)
        agent.run(8)
        agent.step(ledger("large", 600))
        earlier = prompt(server.bodies[-1])
        call = {"type": "tool_use", "id": "toolu_next", "name": "Read", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "toolu_next", "content": "Short."}
        agent.messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        agent.client.messages.count_tokens(**agent.request())
        server.script("All eight ledgers were read, and none of them has a fault in it.")
        purpose = {"x-claude-code-request-class": "compaction"}
        agent.client.messages.create(max_tokens=99, extra_headers=purpose, **agent.request())
        agent.step()
    count, compaction, working = (prompt(request.body) for request in server.requests[-3:])
    assert count == compaction
    assert count[: len(earlier)] == earlier != working[: len(earlier)]
    (session,) = recorded(tmp_path)
    assert [(thread.role, len(thread.turns)) for thread in session.threads] == [
        ("main", 10),
        ("summariser", 1),
    ]


def test_side_calls_and_continuations_are_never_edited(upstream, tmp_path):
    history = [{"role": role, "content": ledger(role)} for role in ("user", "assistant", "user")]
    body = {"model": "claude-haiku-4-5", "messages": history}
    tools = {"tools": [{"name": "Read", "input_schema": {}}]}
    calls = [
        ("/v1/messages", body, CLAUDE_CODE),
        ("/v1/messages", body | tools, CLAUDE_CODE | {"x-claude-code-request-class": "auxiliary"}),
        (
            "/v1/messages",
            body | tools | {"thread": {"type": "continue", "previous_message_id": "msg_0"}},
            CLAUDE_CODE,
        ),
        ("/v1/responses", {"model": "gpt-5.5", "input": history, "previous_response_id": "resp_0"}, {}),
        ("/v1/messages", body | tools, CLAUDE_CODE),
    ]
    with proxy_to(
        upstream.url, tmp_path, policy=policy_of("budget.total=1000", "budget.reserve_for_output=0")
    ) as url:
        for path, sent, headers in calls:
            post(url + path, json=sent, headers=headers)
    unchanged = [
        json.loads(seen.body) == sent for seen, (_, sent, _) in zip(upstream.seen, calls, strict=True)
    ]
    assert unchanged == [True, True, True, True, False]


def test_gemini_calls_are_only_recorded_and_join_no_arm(upstream, tmp_path, caplog):
    parts = [
        {"text": "Look."},
        {"functionCall": {"name": "read", "args": {}}},
        {"functionResponse": {"name": "read", "response": {"output": ledger("long", 500)}}},
    ]
    roles = ("user", "model", "user")
    body = {"contents": [{"role": role, "parts": [part]} for role, part in zip(roles, parts, strict=True)]}
    upstream.answer = lambda seen: (200, {}, [b'{"candidates": [{"content": {"parts": [{"text": "Ok"}]}}]}'])
    with proxy_to(
        upstream.url, tmp_path, policy=policy_of("cap_tool_output.tokens=200"), control=1e-9
    ) as url:
        post(f"{url}/v1beta/models/gemini-2.5-pro:generateContent", json=body)
    assert json.loads(upstream.seen[0].body) == body
    assert "Gemini calls are only recorded" in caplog.text
    (path,) = tmp_path.rglob("*.jsonl")
    assert not json.loads(path.read_text().partition("\n")[0])["labels"]


def test_instructions_tools_and_what_only_the_provider_understands_stay_in_place(upstream, tmp_path):
    def exchange(name, result, *said):
        call = {"type": "tool_use", "id": name, "name": "Read", "input": {}}
        answer = {"type": "tool_result", "tool_use_id": name, "content": result}
        return [{"role": "assistant", "content": [*said, call]}, {"role": "user", "content": [answer]}]

    found = [{"type": "web_search_result", "url": "tides.example", "encrypted_content": ledger("tides")}]
    search = [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "tides"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": found},
    ]
    body = {
        "model": MODEL,
        "safeguards": [{"kind": "unheard of"}],
        "system": [{"type": "text", "text": text} for text in ("Sent by: desk 4", "Keep the books.")],
        "tools": [*TOOLS, {"name": "Weigh", "input_schema": {}, "defer_loading": True}],
        "messages": [
            {"role": "user", "content": "Check the fees."},
            *exchange("loads", [{"type": "tool_reference", "tool_name": "Weigh"}], *search),
            *exchange("long", ledger("long")),
            {"role": "system", "content": "The office closes soon."},
            *exchange("short", "Paid."),
        ],
    }
    with proxy_to(upstream.url, tmp_path, policy=policy_of("cap_tool_output.tokens=200")) as url:
        post(f"{url}/v1/messages", json=body)
    sent = json.loads(upstream.seen[0].body)
    result = sent["messages"][4]["content"][0]
    result["content"] = Path(POINTER.search(result["content"])[1]).read_text()
    assert sent == body


def test_the_client_can_compact_a_history_that_has_outgrown_the_window(server, tmp_path):
    server.window = 8000
    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url, headers=CLAUDE_CODE)
        agent.run(12)
        assert server.count(agent.request()) > server.window
        server.script("Twelve ledgers were read.")
        purpose = {"x-claude-code-request-class": "compaction"}
        summary = agent.client.messages.create(max_tokens=99, extra_headers=purpose, **agent.request())
    assert summary.content[0].text == "Twelve ledgers were read."


def test_an_edited_body_loses_its_old_encoding(upstream, tmp_path):
    call = {"type": "function_call", "call_id": "c1", "name": "shell", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": ledger("long", 500)}
    body = {"model": "gpt-5.5", "input": [{"role": "user", "content": "Look."}, call, result]}
    with proxy_to(upstream.url, tmp_path, policy=policy_of("cap_tool_output.tokens=200")) as url:
        packed = zstandard.compress(json.dumps(body).encode())
        post(f"{url}/v1/responses", content=packed, headers={"content-encoding": "zstd"})
    (seen,) = upstream.seen
    assert "content-encoding" not in seen.headers
    assert (
        Path(POINTER.search(json.loads(seen.body)["input"][2]["output"])[1]).read_text() == result["output"]
    )


def test_a_stub_never_points_at_text_that_was_removed(server, tmp_path):
    with proxy_to(server.url, tmp_path, policy=policy_of(*CLEARS, "clear_tool_results.keep=2")) as url:
        agent = Agent(server, url)
        agent.step()
        server.script([tool_use("Read", file_path="fees-0.txt")])
        agent.step(STUB)
        agent.step()
        assert results_in(server.bodies[-1]) == [ledger("fees-0.txt"), STUB]
        agent.run(5)
        assert Path(POINTER.search(results_in(server.bodies[-1])[1])[1]).read_text() == ledger("fees-0.txt")
        server.script([tool_use("Read", file_path="fees-0.txt")])
        agent.step(STUB)
        agent.step()
    assert results_in(server.bodies[-1])[-1] == ledger("fees-0.txt")


def test_a_refused_edit_is_sent_once_as_it_came_and_ends_the_editing(server, tmp_path, caplog):
    def refusing_edits(body):
        if is_edited(body):
            raise Invalid("a rule that is new")
        return read_next(body)

    server.answer = refusing_edits
    agent = Agent(server, "http://127.0.0.1:1")
    for _ in range(2):
        with proxy_to(server.url, tmp_path, policy=POLICY) as url:
            agent.connect(url)
            agent.run(8)
    assert [request.error for request in server.requests if request.error] == ["a rule that is new"]
    assert not rewrites([body for body in server.bodies if not is_edited(body)])
    assert "refused an edited request" in caplog.text
    assert len(recorded(tmp_path)[0].main.turns) == 16


def test_an_error_that_the_edits_did_not_cause_is_relayed_and_the_edits_stay(server, tmp_path):
    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url)
        agent.run(8)
        server.script(Fault.OVERFLOW, Fault.OVERFLOW)
        with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
            agent.step()
        agent.step()
    assert list(map(is_edited, server.bodies[-3:])) == [True, False, True]
    assert server.bodies[-1] == server.bodies[-3]


def test_a_fault_in_the_policy_keeps_the_earlier_edits(server, tmp_path, monkeypatch, caplog):
    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url)
        agent.run(8)
        monkeypatch.setattr(ClearToolResults, "apply", lambda *_: 1 / 0)
        agent.run(6)
    assert is_edited(server.bodies[-1])
    assert not rewrites(server.bodies[7:])
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("policy", [None, POLICY])
def test_calls_go_through_when_nothing_can_be_written(server, tmp_path, caplog, policy):
    ProxyFiles(tmp_path / "ctxlab.duckdb").folder.write_text("in the way")
    with proxy_to(server.url, tmp_path, policy=policy) as url:
        Agent(server, url, headers=CLAUDE_CODE).run(7)
    assert len(server.bodies) == 7
    assert not rewrites(server.bodies)
    assert "could not record" in caplog.text


def test_a_damaged_index_is_named_and_calls_go_through(server, tmp_path, caplog):
    files = ProxyFiles(tmp_path / "ctxlab.duckdb")
    files.create()
    files.reply_index.write_text("not a database " * 99)
    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        assert Agent(server, url).step().stop_reason == "tool_use"
    assert f"{files.reply_index}: file is not a database" in caplog.text


@pytest.mark.parametrize("steps", [2, 9])
def test_a_recording_that_is_deleted_during_a_call_starts_again_whole(server, tmp_path, caplog, steps):
    def deleting(body):
        files = ProxyFiles(tmp_path / "ctxlab.duckdb")
        files.delete([path.stem for path in files.recordings.iterdir()])
        return read_next(body)

    with proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url, headers=CLAUDE_CODE)
        agent.run(steps)
        server.script(deleting)
        agent.run(2)
    (session,) = recorded(tmp_path)
    has_edits = is_edited(server.bodies[-2])  # which the new recording cannot know of
    assert has_edits == (steps == 9) == ("changed its recording" in caplog.text)
    assert len(session.main.turns) == (1 if has_edits else 2)


def test_a_refusal_ends_the_edits_even_if_the_recording_is_deleted_during_the_call(tmp_path):
    files = ProxyFiles(tmp_path / "db")
    held = sessions.Sessions(files, sessions.Settings(policy_of("cap_tool_output.tokens=100")))
    call = {"type": "tool_use", "id": "a", "name": "Read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": ledger("fees")}
    said = [("user", "Go."), ("assistant", [call]), ("user", [result])]
    body = {"model": MODEL, "messages": [{"role": role, "content": content} for role, content in said]}

    def exchange():
        return Exchange(held, "/v1/messages", {"x-session-id": "one"}, json.dumps(body).encode())

    def answer(sent):
        sent.feed(b'{"content": [{"type": "text", "text": "Paid."}]}')
        sent.record()

    first, refused = exchange(), exchange()
    assert first.edited()
    answer(first)
    assert refused.edited() and not refused.unedited()
    files.delete([path.stem for path in files.recordings.iterdir()])
    answer(refused)
    body["messages"] += [{"role": "assistant", "content": "Paid."}, {"role": "user", "content": "Sure?"}]
    assert exchange().edited() is None


def test_a_damaged_recording_is_kept_and_the_conversation_goes_on(server, tmp_path, caplog):
    agent = Agent(server, "http://127.0.0.1:1", headers=CLAUDE_CODE)
    for _ in range(2):
        with proxy_to(server.url, tmp_path, policy=POLICY) as url:
            agent.connect(url)
            agent.run(2)
        if len(paths := list(tmp_path.rglob("*.jsonl"))) == 1:
            damaged = paths[0].read_bytes().replace(b'"type":"block"', b'"type:', 1)
            (first := paths[0]).write_bytes(damaged)
    assert len(paths) == 2
    assert first.read_bytes() == damaged
    assert "new session" in caplog.text


def with_summaries(monkeypatch, writer, *settings):
    """The command's own settings, in an environment that also has the agent's credentials."""
    monkeypatch.setenv("CTXLAB_SUMMARY_KEY", API_KEY)
    monkeypatch.setenv("CTXLAB_SUMMARY_URL", writer.url)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "agents-token")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: agents-pass\nAuthorization: Bearer agents-key")
    chosen = proxy_settings(None, list(settings), None, None)
    monkeypatch.delenv("ANTHROPIC_CUSTOM_HEADERS")
    return {"policy": chosen.policy, "summariser": chosen.summariser}


@pytest.mark.parametrize(
    ("model", "threshold", "cause", "tries"),
    [("unheard-of", "50%", "Give the threshold in tokens", 0), ("claude-sonnet-4-6", "1000", "307", 1)],
)
def test_a_summary_that_cannot_be_had_is_reported_and_the_call_goes_through(
    upstream, tmp_path, monkeypatch, caplog, model, threshold, cause, tries
):
    history = [{"role": role, "content": ledger(role)} for role in ("user", "assistant") * 9]
    with RawUpstream() as writer:
        writer.answer = lambda seen: (307, {"location": upstream.url}, [])
        settings = with_summaries(
            monkeypatch, writer, f"compaction.threshold={threshold}", "compaction.unit=requests"
        )
        upstream.answer = lambda seen: (200, {}, [b'{"content": []}'])
        with proxy_to(upstream.url, tmp_path, **settings) as url:
            post(f"{url}/v1/messages", json={"model": model, "messages": history[:-1]})
    assert [json.loads(seen.body)["messages"] for seen in upstream.seen] == [history[:-1]]
    assert len(writer.seen) == tries
    assert cause in caplog.text
    assert len(recorded(tmp_path)[0].main.turns) == 1


def test_summaries_use_their_own_key_and_are_not_asked_for_again(server, tmp_path, monkeypatch):
    with Server(answer="Four ledgers were read.") as writer:
        settings = with_summaries(
            monkeypatch, writer, "compaction.threshold=5000", "compaction.keep_recent=1"
        )
        agent = Agent(server, "http://127.0.0.1:1", headers={"x-agents-key": "1"})
        server.answer = lambda body: [tool_use("Read", file_path=f"{len(server.bodies)}.txt")]
        for steps in (6, 1):
            with proxy_to(server.url, tmp_path, **settings) as url:
                agent.connect(url)
                agent.run(steps)
    (asked,) = writer.requests
    assert API_KEY in str(asked.headers)
    assert "agents" not in str(asked.headers).lower()
    assert "Four ledgers were read." in json.dumps(server.bodies[-1])
    assert len(server.bodies) == 7


def test_the_control_arm_is_untouched_and_keeps_its_label(server, tmp_path, monkeypatch):
    draws = iter([0.9, 0.1, 0.6, 0.4])
    monkeypatch.setattr(sessions.random, "random", lambda: next(draws))
    agents = [Agent(server, "http://127.0.0.1:1", f"task{number}") for number in range(4)]
    for _ in range(2):
        with proxy_to(server.url, tmp_path, policy=POLICY, control=0.5, labels={"team": "docks"}) as url:
            for agent in agents:
                agent.connect(url)
                agent.run(4)
    assert list(map(is_edited, server.bodies[-13::4])) == [True, False, True, False]
    arms = {}
    for path in tmp_path.rglob("*.jsonl"):
        text = path.read_text()
        arms[re.search(r"task\d", text)[0]] = json.loads(text.partition("\n")[0])["labels"]
    assert [arms[f"task{number}"] for number in range(4)] == [
        {"team": "docks", "arm": arm} for arm in ("policy", "control") * 2
    ]


def test_two_proxies_take_turns_at_one_session(server, tmp_path):
    with (
        proxy_to(server.url, tmp_path, policy=POLICY) as one,
        proxy_to(server.url, tmp_path, policy=POLICY) as other,
    ):
        agent = Agent(server, one, headers=CLAUDE_CODE)
        for url in (one, other) * 5:
            agent.connect(url)
            agent.step()
    (session,) = recorded(tmp_path)
    assert len(session.main.turns) == 10
    assert rewrites(server.bodies) == [turn.number for turn in session.main.turns if turn.edits] != []
