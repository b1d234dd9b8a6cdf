"""What current Claude Code logs say of each window: head, attachments, compactions and forks."""

import json

import pytest

from ctxlab.formats.claude_code import ClaudeCode
from ctxlab.formats.report import Report
from tests.formats.claude_logs import Log, agent, text, tool, use
from tests.formats.reading import causes, encoded, kinds, outputs, prompts, read, session_of, split, windows


def main_of(log):
    return session_of(log.lines).main


def names(thread, number):
    """A window with each schema shown by its tool's name."""
    return [block.tool if block.kind == "tool_schema" else block.text for block in thread.window(number)]


def ask(log, prompt, **request):
    log.user(f"question {prompt}")
    log.reply(prompt, f"answer {prompt}", **log.request(**request))
    return log


def result(call_id, content):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": content}]


def test_the_head_comes_first_and_once_and_sent_messages_are_not_counted_again():
    log = ask(Log(), 100, tools=[tool("Read")], messages=["question 100"])
    main = main_of(ask(log, 200, tools=[tool("Read")]))
    assert names(main, 2) == ["Read", "rules", "question 100", "answer 100", "question 200"]
    assert (causes(main), [block.kind for block in main.blocks].count("system")) == ([[], []], 1)


def test_a_changed_head_is_a_refresh_of_what_changed():
    log = ask(Log(), 100, tools=[tool("Read"), tool("Edit")])
    main = main_of(ask(log, 200, system="new rules", tools=[tool("Read"), tool("mcp__port__tide")]))
    assert names(main, 2)[:4] == ["Read", "mcp__port__tide", "new rules", "question 100"]
    assert (causes(main)[1], len(main.turn(2).left)) == (["refresh"], 2)


def test_a_rewind_to_the_start_keeps_the_same_head():
    log = ask(Log(), 100)
    log.last = None
    main = main_of(ask(log, 110))
    assert (names(main, 2), main.window(1)[0]) == (["rules", "question 110"], main.window(2)[0])


def test_a_subagent_has_its_own_head():
    main, child = session_of(ask(Log(), 100).lines, ask(agent("x"), 50, system="helper").lines).threads
    assert (names(main, 1)[0], names(child, 1)[0]) == ("rules", "helper")


def test_a_deferred_tool_is_in_the_window_from_its_loading_until_a_compaction():
    tools = [tool("Search"), *(tool(name, defer_loading=True) for name in ("Tide", "Wind", "Unused"))]
    log = Log()
    log.user("go")
    log.reply(100, use("a", "Search", query="tide"), **log.request(tools=tools))
    log.result("a", [{"type": "tool_reference", "tool_name": "Tide"}])
    log.attach("deferred_tools_delta", "Now available", surfacedNames=["Wind"])
    log.reply(200, "ok", **log.request(tools=tools))
    log.compact("S")
    main = main_of(ask(log, 50, tools=tools))
    assert names(main, 1) == ["Search", "rules", "go"]
    assert names(main, 2)[4:] == ["", "Tide", "Now available", "Wind"]
    assert names(main, 3) == ["Search", "rules", "S", "question 50"]


def test_an_attachment_is_its_rendered_text_whatever_its_type():
    log = Log()
    log.attach("skill_listing", "Skills: knots", content="knots")
    log.attach("novel", "one", [text("two")])
    log.attach("hook_success", content="not sent")
    log.attach("queued_command", "They wrote: hurry. Go on.", prompt="hurry")
    log.reply(100, "ok")
    assert [(block.kind, block.text, block.source) for block in main_of(log).window(1)] == [
        ("injected", "Skills: knots", "skill_listing"),
        ("injected", "one", "novel"),
        ("injected", "two", "novel"),
        ("injected", "They wrote: ", "queued_command"),
        ("user", "hurry", ""),
        ("injected", ". Go on.", "queued_command"),
    ]


def test_each_instruction_file_is_a_note_cut_from_the_rendered_text():
    sent = "Obey.\nFile /home/CLAUDE.md (notes):\nnotes\nFile /repo/CLAUDE.md:\nUse tabs.\nEnd"
    files = [
        {"path": "/home/CLAUDE.md", "content": "notes\n"},
        {"path": "/repo/CLAUDE.md", "content": "Use tabs."},
    ]
    log = Log()
    log.attach("instructions", sent, files=files)
    log.reply(100, "ok")
    window = main_of(log).window(1)
    assert "".join(block.text for block in window) == sent
    assert [(block.source, block.text) for block in window[1::2]] == [
        ("/home/CLAUDE.md", "notes"),
        ("/repo/CLAUDE.md", "Use tabs."),
    ]
    assert window[0].text.endswith("(notes):\n") and [block.kind for block in window[1::2]] == ["note"] * 2


def test_what_a_hook_attaches_to_one_of_parallel_results_is_in_the_window():
    log = Log()
    log.user("go")
    second = log.reply(100, use("a"), use("b"))
    log.result("a", "A", parentUuid=log.lines[-2]["uuid"])
    log.attach("hook_additional_context", "checked A")
    log.result("b", "B", parentUuid=second)
    log.reply(200, "ok")
    assert windows(main_of(log))[1][3:] == ["A", "checked A", "B"]


@pytest.mark.parametrize("by_record", [False, True], ids=["blob", "content-replacement"])
def test_a_result_that_was_sent_as_a_preview_is_the_preview(by_record):
    log = Log()
    log.reply(100, use("a"))
    log.result("a", "a very long output")
    if by_record:
        log.record("content-replacement", replacements=[{"toolUseId": "a", "replacement": "a ve"}])
    log.reply(200, "ok", **log.request(messages=[] if by_record else [result("a", "a ve")]))
    main = main_of(ask(log, 300, messages=[result("a", "a ve")]))
    assert (windows(main)[2][2], causes(main)) == ("a ve", [[], [], []])


def test_a_result_that_is_later_sent_shorter_was_cleared():
    log = Log()
    log.reply(100, use("a"), **log.request())
    log.result("a", "a very long output")
    log.reply(200, "ok", **log.request(messages=[result("a", "a very long output\n\nwith a reminder")]))
    main = main_of(ask(log, 150, messages=[result("a", "[gone]")]))
    assert [window[2] for window in windows(main)[1:]] == ["a very long output", "[gone]"]
    assert causes(main) == [[], [], ["clearing"]]


def compacted(form="preservedMessages"):
    """A log whose compaction keeps the last call and its result, and injects the listings again."""
    log = Log()
    for listing in ("skills", "agents", "servers"):
        log.attach("listing", listing)
    log.user("go")
    head = log.reply(100, use("a"))
    tail = log.result("a", "A")
    kept = {"uuids": [head, tail]} if form == "preservedMessages" else {"headUuid": head, "tailUuid": tail}
    log.compact("S", **{form: kept})
    for listing in ("skills", "agents", "servers"):
        log.attach("listing", listing)
    return log, tail


AFTER_COMPACTION = ["S", '{"file_path":"a"}', "A", "skills", "agents", "servers", "question 60"]


@pytest.mark.parametrize("form", ["preservedMessages", "preservedSegment"])
def test_preserved_lines_stay_in_the_window_after_the_summary(form):
    main = main_of(compacted(form)[0].talk(60))
    (edit,) = main.turn(2).edits
    assert windows(main)[1] == AFTER_COMPACTION
    assert [main.blocks[block].text for block in edit.added] == ["S", "skills", "agents", "servers"]


def test_the_line_after_a_manual_compaction_may_name_the_preserved_tail_as_its_parent():
    log, tail = compacted()
    log.last = tail
    log.talk(60)
    log.last = tail  # by now, a rewind to before the compaction
    main = main_of(log.talk(130))
    assert (windows(main)[1], causes(main)) == (AFTER_COMPACTION, [[], ["compaction"], []])
    assert windows(main)[2][-4:] == ["go", '{"file_path":"a"}', "A", "question 130"]


def test_a_preserved_reply_that_a_fork_copies_is_history_and_no_call():
    log = Log("fork")
    log.compact("S", preservedMessages={"uuids": ["fork--2"]})
    log.reply(0, "kept", output=0)
    main = main_of(log.talk(60))
    assert (prompts(main), windows(main)) == ([60], [["S", "kept", "question 60"]])


def test_a_forks_copied_calls_are_marked_and_take_their_head_from_the_snapshots():
    fork = Log("fork")
    fork.user("go")
    fork.attach("prompt_snapshot", systemPrompt=["one", "two"])
    fork.reply(100, "ok", requestRef="in-the-other-log")
    fork.attach("prompt_snapshot", systemPrompt=["one", "two"], tools=[{"schema": tool("Read")}])
    main = main_of(ask(fork, 200, system="one\n\ntwo", tools=[tool("Read")]))
    assert (names(main, 1), causes(main)) == (["Read", "one\n\ntwo", "go"], [[], []])
    assert [turn.copied for turn in main.turns] == [True, False]


def test_a_forked_subagent_starts_with_its_parents_window_and_does_not_pay_for_it_again():
    log, child = ask(Log(), 100), agent("x")
    forked_at = log.user("split up")
    reference = log.request()
    log.reply(200, use("t", "Agent", description="Count"), **reference)
    log.result("t", "started", toolUseResult={"agentId": "x"})
    child.record("fork-context-ref", parentLastUuid=forked_at)
    child.reply(200, use("t", "Agent", description="Count"), **reference)
    child.result("t", "count the boats")
    child.reply(230, "two", requestRef="not-recorded")
    _, forked = session_of(log.lines, child.lines).threads
    history = ["rules", "question 100", "answer 100", "split up", '{"description":"Count"}']
    assert (prompts(forked), windows(forked)) == ([230], [[*history, "count the boats"]])
    assert (forked.parent, forked.launched_by, forked.turn(1).copied) == ("main", "t", False)


def test_the_window_of_a_call_with_several_passes_is_the_last_one():
    log = Log()
    log.user("go")
    advice = {"type": "advisor_tool_result", "tool_use_id": "v", "content": "hull first"}
    log.reply(250, {"type": "server_tool_use", "id": "v", "name": "advisor", "input": {}}, advice, "ok")
    steps = [("message", 100, None), ("advisor_message", 120, "opus"), ("message", 150, None)]
    log.lines[-1]["message"]["usage"] |= {
        "iterations": [{"type": kind, "input_tokens": size, "model": model} for kind, size, model in steps],
        "speed": "fast",
    }
    main = main_of(log)
    assert (prompts(main), kinds(main), outputs(main)) == (
        [150],
        ["user", "tool_call", "tool_result"],
        [["ok"]],
    )
    assert ([call.purpose for call in main.turn(1).side_calls], main.turn(1).tier) == (
        ["pass", "advisor"],
        "fast",
    )


def test_a_model_asked_for_with_the_long_window_has_it():
    log = Log().talk(100).talk(200, requestedModel="claude-sonnet-4-5[1m]")
    assert [turn.limit for turn in main_of(log).turns] == [None, 1_000_000]


def test_credentials_are_not_stored_but_schemas_and_cache_diagnostics_are():
    log = Log()
    schema = tool("Login", input_schema={"properties": {"api_key": {"type": "string"}}})
    server = {"url": "http://127.0.0.1/?key=hidden", "authorization_token": "hidden"}
    log.reply(100, "ok", **log.request(tools=[schema], model="m", mcp_servers=[server], gateway="hidden"))
    log.lines[-1]["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    log.record("atis-latch", atis="hidden")
    log.record("api-request-route", provider="custom", credential="hidden")
    log.record("bridge-session", headers={"x-team": "hidden"})
    log.attach("model_call", sent={"model": "m", "gateway": "hidden"})
    _, (source,) = split(encoded(log.lines), Report())
    stored = b"".join(line for _, line in source.lines()).decode()
    assert "hidden" not in stored and "tools_changed" in stored
    assert json.loads(main_of(log).window(1)[0].text) == schema


def test_a_malformed_request_record_is_named_and_the_rest_is_read():
    log = Log().talk(100)
    log.record("api-request-shape", shapeHash="h", shape={"tools": 3})
    (session,), report = read(log.lines)
    assert (prompts(session.main), [problem.reason[:7] for problem in report.problems]) == (
        [100],
        ["line 3:"],
    )


@pytest.mark.parametrize(
    "head",
    [
        [{"type": "user", "parentUuid": None, "message": {"role": "user", "parts": [{"text": "hi"}]}}],
        [{"type": "system", "parentUuid": "a", "subtype": "ui_telemetry", "systemPayload": {}}],
        [{"role": "user", "message": {"content": [text("hi")]}}],
        [{"type": "user", "message": {"content": [text("hi")]}}, {"type": "tool_call", "subtype": "started"}],
    ],
    ids=["Qwen Code", "Qwen Code's telemetry", "Cursor", "Cursor's stream"],
)
def test_a_log_that_only_resembles_one_is_not_recognised(head):
    assert not ClaudeCode().recognises(head)
