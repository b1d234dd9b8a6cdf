import pytest

from ctxlab.model import SideCall, StatedTotal, Usage
from tests.formats.reading import causes, kinds, outputs, prompts, read, results, session_of, windows


def log(*events):
    """Events given as (type, data) or (type, data, agent), after the session's start."""
    start = ("session.start", {"sessionId": "s1", "selectedModel": "m", "context": {"cwd": "/harbour"}})
    return [
        {"type": kind, "data": data, "id": f"e{at}", "parentId": None, "timestamp": 1772359200 + at}
        | ({"agentId": agent[0]} if agent else {})
        for at, (kind, data, *agent) in enumerate((start, *events))
    ]


def user(text, **fields):
    return "user.message", {"content": text} | fields


def system(text):
    return "system.message", {"role": "system", "content": text}


def reply(text, call="", **fields):
    requests = [{"toolCallId": call, "name": "bash", "arguments": {}}] if call else []
    return "assistant.message", {"content": text, "apiCallId": text, "toolRequests": requests} | fields


def result(call, text):
    return "tool.execution_complete", {"toolCallId": call, "success": True, "result": {"content": text}}


def billed(text, prompt, **fields):
    return "session.usage_record", {"usage": {"apiCallId": text, "inputTokens": prompt} | fields}


def test_a_usage_record_is_the_bill_of_the_reply_after_it():
    counts = {"cacheReadTokens": 60, "cacheWriteTokens": 30, "outputTokens": 5, "cacheTtlSeconds": 3600}
    session = session_of(log(user("a"), billed("A", 100, maxPromptTokens=64000, **counts), reply("A")))
    (turn,) = session.main.turns
    assert (turn.usage, turn.model, turn.limit) == (Usage(10, 30, 60, 5, cache_write_1h=30), "m", 64000)
    assert (session.id, session.project, session.estimated) == ("s1", "/harbour", False)


def test_a_call_that_left_no_reply_is_still_billed():
    events = log(user("a"), billed("lost", 90), billed("A", 100), reply("A"), user("b"), reply("B"))
    first, second = session_of(events).main.turns
    assert (first.usage.prompt, first.side_calls) == (100, (SideCall("other", "m", Usage(90)),))
    assert (second.usage, second.side_calls) == (None, ())


def test_the_chunks_of_one_response_are_one_turn():
    chunks = reply("A", reasoningText="Hm"), reply("A2", "c", apiCallId="A")
    main = session_of(log(user("a"), billed("A", 100), *chunks)).main
    assert (outputs(main), prompts(main)) == ([["Hm", "A", "A2", "{}"]], [100])


def test_the_system_prompt_comes_first_and_a_new_one_replaces_it():
    main = session_of(log(user("a"), system("old"), reply("A"), system("new"), user("b"), reply("B"))).main
    assert (windows(main), causes(main)) == ([["old", "a"], ["new", "a", "A", "b"]], [[], ["refresh"]])


def test_only_what_the_person_typed_is_theirs():
    sent = user("Boats?", transformedContent="<time>6</time>\nBoats?\n<reminder/>")
    main = session_of(log(sent, user("Go on", source="system"), reply("A"))).main
    assert kinds(main) == ["injected", "user", "injected", "injected"]


def test_a_failed_tool_gives_its_error():
    failure = "tool.execution_complete", {"toolCallId": "c", "success": False, "error": {"message": "no"}}
    assert results(session_of(log(user("a"), reply("A", "c"), failure, reply("B"))).main) == [
        ("no", "{}", True)
    ]


def test_interleaved_sub_agents_are_threads():
    started = "subagent.started", {"toolCallId": "c", "agentDisplayName": "scout"}, "x"
    events = user("a"), reply("A", "c"), started, (*user("brief"), "x"), result("c", "begun"), reply("B")
    main, scout = session_of(log(*events, (*reply("S"), "x"))).threads
    assert (scout.role, scout.title, scout.parent, scout.launched_by) == ("subagent", "scout", "main", "c")
    assert (windows(scout), windows(main)[1]) == ([["brief"]], ["a", "A", "{}", "begun"])


def compaction(success=True):
    details = [{"tokenType": "cache_write", "tokenCount": 80, "batchSize": 10**6, "costPerBatch": 125e10}]
    used = {
        "model": "m",
        "inputTokens": 100,
        "cacheWriteTokens": 0,
        "copilotUsage": {"tokenDetails": details},
    }
    data = {"success": success, "summaryContent": "gist", "compactionTokensUsed": used}
    return "session.compaction_complete", data


def test_a_compaction_keeps_what_was_said_while_it_ran_and_is_billed():
    before = system("rules"), user("a"), reply("A"), ("session.compaction_start", {})
    session = session_of(log(*before, user("b"), reply("B"), compaction(), user("c"), reply("C")))
    main, summariser = session.threads
    assert (windows(main)[2], causes(main)[2]) == (["rules", "gist", "b", "B", "c"], ["compaction"])
    assert (windows(summariser), summariser.turns[0].usage) == ([["rules", "a", "A"]], Usage(20, 80))
    assert session.stated == (StatedTotal("m", rates={"cache_write": 12.5}),)


def test_a_failed_compaction_changes_no_window():
    main = session_of(log(user("a"), reply("A"), compaction(success=False), reply("B"))).main
    assert windows(main)[1] == ["a", "A"]


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        (("session.truncation", {"messagesRemovedDuringTruncation": 1}), ["A"]),
        (("session.context_cleared", {}), []),
    ],
)
def test_messages_that_are_dropped_leave_the_window(edit, left):
    main = session_of(log(system("rules"), user("a"), reply("A"), edit, user("b"), reply("B"))).main
    assert windows(main)[1] == ["rules", *left, "b"]


def shutdown(prompt, credits):
    metrics = {"usage": {"inputTokens": prompt, "cacheReadTokens": 40}, "totalNanoAiu": credits * 1e9}
    return "session.shutdown", {"modelMetrics": {"m": metrics}, "totalNanoAiu": credits * 1e9}


def test_totals_run_on_across_resumes_and_never_become_a_turns_usage():
    events = user("a"), reply("A", outputTokens=5), shutdown(100, 25), ("session.resume", {}), reply("B")
    session = session_of(log(*events, shutdown(250, 50)))
    assert session.stated == (StatedTotal("m", Usage(210, cache_read=40), 0.5),)
    assert (prompts(session.main), session.estimated, session.main.total_usage) == ([None, None], True, None)
    later = session_of(log(*events, ("session.usage_checkpoint", {"totalNanoAiu": 75e9})))
    assert later.stated == (StatedTotal(cost_usd=0.75),)


def test_a_fragment_has_the_keys_of_the_whole():
    whole = log(user("a"), billed("A", 9), reply("A"), user("b"), billed("B", 12), reply("B"))
    (tail,), _ = read(whole[-1:])
    assert tail.main.starts_midway
    assert tail.main.turns[0].call_key == session_of(whole).main.turns[1].call_key
