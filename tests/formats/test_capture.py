import base64
import gzip
import json

import pytest
import yaml

from ctxlab.model import SideCall, Usage
from tests.formats.reading import causes, kinds, outputs, prompts, read, results, session_of, windows

SUMMARY = "The parser is fixed; the tests for the lexer still have to be written."


def talk(*contents):
    return [{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(contents)]


def pair(request, body, path="/v1/messages", **response):
    sent = {"method": "POST", "url": f"https://api.example{path}", "body": request}
    return {"request": sent, "response": {"status_code": 200, **({"body": body} if body else {}), **response}}


def claude(messages, said, prompt=10, system="rules", request=(), **fields):
    content = [{"type": "text", "text": said}] if isinstance(said, str) else said
    body = {"id": f"msg_{prompt}", "type": "message", "content": content, "usage": {"input_tokens": prompt}}
    return pair({"model": "claude", "system": system, "messages": messages, **dict(request)}, body | fields)


def completion(said, prompt=10):
    return {
        "id": f"chat-{prompt}",
        "choices": [{"message": {"content": said}}],
        "usage": {"prompt_tokens": prompt},
    }


def responses(given, said, name, request=(), **fields):
    output = [{"type": "message", "role": "assistant", "content": said}] if isinstance(said, str) else said
    body = {"id": name, "output": output, "usage": {"input_tokens": 10}} | fields
    return pair({"input": given, **dict(request)}, body, "/v1/responses")


def use(call_id, name="read", **arguments):
    return [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]


def result(call_id, text):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]


def stream(*events):
    return "".join(f"event: x\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events) + "data: [DONE]\n"


def test_side_calls_and_sub_agents_get_their_own_threads():
    marked = [{"type": "text", "text": "fix it", "cache_control": {"type": "ephemeral"}}]
    task = use("t1", "Task", prompt="find the bug")
    log = [
        claude(talk("fix it"), "A title", 1, system="name the topic"),
        claude(talk(marked), task, 100),
        claude(talk("find the bug"), "line 3", 500, system="explore"),
        claude(talk("fix it", task, result("t1", "line 3")), "fixed", 120),
    ]
    main, side, helper = session_of(log).threads
    assert windows(main) == [["rules", "fix it"], ["rules", "fix it", '{"prompt":"find the bug"}', "line 3"]]
    assert causes(main) == [[], []]
    assert [(it.role, it.parent, it.launched_by) for it in (side, helper)] == [
        ("subagent", "main", ""),
        ("subagent", "main", "t1"),
    ]


def test_interleaved_runs_with_one_opening_stay_apart():
    log = [claude(talk("go"), "A", 1), claude(talk("go"), "B", 2)]
    log += [claude(talk("go", "A", "a"), "end", 3), claude(talk("go", "B", "b"), "end", 4)]
    assert sorted(map(prompts, session_of(log).threads)) == [[1, 3], [2, 4]]


def test_asking_again_from_an_earlier_point_is_a_branch():
    log = [
        claude(talk("a"), "A", 1),
        claude(talk("a", "A", "b"), "B", 2),
        claude(talk("a", "A", "c"), "C", 3),
    ]
    (main,) = session_of(log).threads
    assert [turn.parent for turn in main.turns] == [0, 1, 1]


def test_history_that_the_client_edits_stays_in_its_thread():
    log = [
        claude(talk("go"), use("1"), 1),
        claude(talk("go", use("1"), result("1", "long")), use("2"), 2),
        claude(talk("go", use("1"), result("1", "[gone]"), use("2"), result("2", "more")), use("3"), 3),
        claude(talk("go", use("3"), result("3", "last")), "done", 4),
    ]
    (main,) = session_of(log).threads
    assert causes(main) == [[], [], ["clearing"], ["truncation"]]
    assert windows(main)[2:] == [["rules", "go", "{}", "[gone]", "{}", "more"], ["rules", "go", "{}", "last"]]


def test_thinking_that_is_not_sent_back_never_enters_the_window():
    said = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "A"}]
    main = session_of([claude(talk("a"), said, 1), claude(talk("a", "A", "b"), "B", 2)]).main
    assert (windows(main)[1], causes(main)[1]) == (["rules", "a", "A", "b"], [])


def test_client_side_compaction():
    restart = f"Continued from before.\n{SUMMARY}"
    log = [
        claude(talk("a" * 200), "A", 1),
        claude(talk("a" * 200, "A", "Write a summary."), f"<summary>\n{SUMMARY}\n</summary>", 2),
        claude(talk(restart), "B", 3),
        claude(talk(restart, "B", "c"), "C", 4),
    ]
    main, summariser = session_of(log).threads
    assert (prompts(main), causes(main)) == ([1, 3, 4], [[], ["compaction"], []])
    assert kinds(main) == ["system", "summary", "assistant", "user"]
    assert (summariser.role, summariser.parent, prompts(summariser)) == ("summariser", "main", [2])


def test_a_summary_does_not_compact_a_conversation_that_began_after_it():
    log = [
        claude(talk("Summarise this."), SUMMARY, 1),
        claude(talk("a" * 200), "A", 2),
        claude(talk(SUMMARY), "B", 3),
    ]
    assert sorted(map(prompts, session_of(log).agents)) == [[1], [2], [3]]


def test_a_summary_that_a_person_asks_for_is_an_ordinary_turn():
    log = [claude(talk("a"), "A", 1), claude(talk("a", "A", "summarise"), SUMMARY, 2)]
    (main,) = session_of([*log, claude(talk("a", "A", "summarise", SUMMARY, "thanks"), "B", 3)]).threads
    assert causes(main) == [[], [], []]


def test_server_side_compaction_is_billed_on_top_and_supersedes_earlier_messages():
    said = [{"type": "compaction", "content": "S"}, {"type": "text", "text": "A"}]
    iterations = [
        {"type": "compaction", "input_tokens": 900, "output_tokens": 5},
        {"type": "message", "input_tokens": 20},
    ]
    first = claude(talk("long"), said, usage={"input_tokens": 20, "iterations": iterations})
    (main,) = session_of([first, claude(talk("long", said, "b"), "B", 30)]).threads
    assert windows(main) == [["rules", "S"], ["rules", "S", "A", "b"]]
    assert (prompts(main), causes(main)) == ([20, 30], [["compaction"], []])
    assert main.turns[0].side_calls == (SideCall("compaction", "claude", Usage(input=900, output=5)),)


def test_context_editing_clears_the_oldest_results_that_are_not_exempt():
    messages = talk(
        "go",
        use("1", "memo"),
        result("1", "keep"),
        use("2"),
        result("2", "old"),
        use("3"),
        result("3", "new"),
    )
    asked = {"context_management": {"edits": [{"exclude_tools": ["memo"]}]}}
    call = claude(
        messages, "ok", request=asked, context_management={"applied_edits": [{"cleared_tool_uses": 1}]}
    )
    texts = [text for text, _, _ in results(session_of([call]).main)]
    assert texts == ["keep", "[Tool result cleared by context editing]", "new"]


def test_context_editing_clears_the_oldest_thinking():
    old, new = (
        [{"type": "thinking", "thinking": it}, {"type": "text", "text": "."}] for it in ("old", "new")
    )
    edits = {"applied_edits": [{"cleared_thinking_turns": 1}]}
    main = session_of([claude(talk("a", old, "b", new, "c"), "ok", context_management=edits)]).main
    assert windows(main) == [["rules", "a", ".", "b", "new", ".", "c"]]


def test_token_counts_errors_and_repeated_lines_are_not_calls():
    counted = pair({"messages": talk("a")}, {"input_tokens": 5}, "/v1/messages/count_tokens?beta=true")
    refused = pair({"messages": talk("a")}, {"error": {}}, status_code=529)
    assert prompts(session_of([counted, refused, claude(talk("a"), "A"), claude(talk("a"), "A")]).main) == [
        10
    ]


def test_an_anthropic_stream_ends_with_its_latest_usage():
    events = stream(
        {
            "type": "message_start",
            "message": {"id": "m", "usage": {"input_tokens": 5, "cache_read_input_tokens": 7}},
        },
        {"type": "content_block_start", "index": 0, "content_block": use("1")[0]},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"partial_json": it}}
            for it in ('{"a"', ": 1}")
        ),
        {
            "type": "message_delta",
            "usage": {"input_tokens": 50, "output_tokens": 3, "cache_read_input_tokens": None},
        },
    )
    main = session_of([pair({"messages": talk("a")}, None, body_raw=events)]).main
    assert (outputs(main), main.turns[0].usage) == ([['{"a":1}']], Usage(50, 0, 7, 3))


def test_a_chat_stream():
    pieces = [{"id": "c", "function": {"name": "ls", "arguments": "{"}}, {"function": {"arguments": "}"}}]
    deltas = [{"content": "o"}, {"content": "k"}, *({"tool_calls": [piece]} for piece in pieces)]
    usage = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3}}
    events = stream(*({"choices": [{"delta": it}]} for it in deltas), {"choices": [], "usage": usage})
    main = session_of([pair({"messages": talk("a")}, None, body_raw=events)]).main
    assert (outputs(main), main.turns[0].usage) == ([["ok", "{}"]], Usage(2, 3, 4))


def test_a_conversation_without_usage_survives_beside_a_billed_one():
    unbilled = pair({"messages": talk("b")}, completion("B") | {"usage": None})
    assert [prompts(it) for it in session_of([claude(talk("a"), "A"), unbilled]).threads] == [[10], [None]]


def test_previous_response_ids_chain_everything_but_the_instructions():
    log = [
        responses("a", "A", "r1", {"instructions": "old"}),
        responses("b", "B", "r2", {"instructions": "new", "previous_response_id": "r1"}),
        responses("c", "C", "r3", {"previous_response_id": "lost"}),
    ]
    main, other = session_of(log).threads
    assert windows(main) == [["old", "a"], ["new", "a", "A", "b"]]
    assert (main.starts_midway, other.starts_midway) == (False, True)


def test_the_compact_endpoint_is_a_summariser():
    item = {"type": "compaction", "encrypted_content": "opaque"}
    compact = responses([], [item], "r2", {"previous_response_id": "r1"}, object="response.compaction")
    log = [responses("a", "A", "r1"), compact]
    assert session_of(log).main.late_compactions == 1
    main, summariser = session_of([*log, responses([item, *talk("b")], "B", "r3")]).threads
    assert (kinds(main), causes(main), main.late_compactions) == (
        ["summary", "user"],
        [[], ["compaction"]],
        0,
    )
    assert (summariser.role, windows(summariser)) == ("summariser", [["a", "A"]])


def test_one_websocket_carries_several_calls():
    sent = [
        {"type": "response.create", "input": "a"},
        {"type": "response.create", "input": "b", "previous_response_id": "r1"},
    ]
    received = [
        {"type": "response.output_item.done", "item": {"role": "assistant", "content": "A"}},
        *({"type": "response.completed", "response": {"id": it, "output": []}} for it in ("r1", "r2")),
    ]
    record = {
        "request": {"path": "/responses", "ws_events": sent},
        "response": {"status": 101, "ws_events": received},
    }
    assert windows(session_of([record]).main) == [["a"], ["a", "A", "b"]]


def test_har_with_a_base64_body_and_other_traffic():
    content = {"text": base64.b64encode(json.dumps(completion("A")).encode()).decode(), "encoding": "base64"}
    request = {
        "url": "https://api.example/chat/completions",
        "postData": {"text": json.dumps({"messages": talk("a")})},
    }
    call = {
        "startedDateTime": "2026-03-01T10:00:00Z",
        "request": request,
        "response": {"status": 200, "content": content},
    }
    page = {"request": {"method": "GET", "url": "https://example.org/"}, "response": {"status": 200}}
    (session,), report = read({"log": {"entries": [page, call]}})
    assert (windows(session.main), outputs(session.main), session.main.turns[0].time.hour) == (
        [["a"]],
        [["A"]],
        10,
    )
    assert (report.problems, report.unknown_records.total()) == ([], 1)


@pytest.mark.parametrize("pack", [str, lambda text: gzip.compress(text.encode())], ids=["text", "gzip"])
def test_a_cassette(pack):
    request = {"uri": "https://api.example/chat/completions", "body": json.dumps({"messages": talk("a")})}
    response = {"status": {"code": 200}, "body": {"string": pack(json.dumps(completion("A")))}}
    cassette = yaml.safe_dump({"interactions": [{"request": request, "response": response}], "version": 1})
    assert outputs(session_of(cassette.encode()).main) == [["A"]]


def test_litellm_files_of_one_run_make_one_session_in_any_order():
    def logged(messages, said, prompt):
        tools = [{"type": "function", "function": {"name": "ls"}}]
        call = {"messages": messages, "tools": tools, "kwargs": {"tools": tools}, "context_window": 999}
        return call | {
            "response": completion(said, prompt),
            "timestamp": 1e9 + prompt * 60,
            "latency_sec": 30,
        }

    logs = logged(talk("a"), "A", 1), logged(talk("a", "A", "b"), "B", 2)
    session = session_of(*logs)
    assert session == session_of(*reversed(logs))
    assert kinds(session.main) == ["tool_schema", "user", "assistant", "user"]
    assert [(turn.limit, turn.time.timestamp()) for turn in session.main.turns] == [
        (999, 1e9 + 30),
        (999, 1e9 + 90),
    ]
    assert session_of(logged(talk("other"), "A", 1)).id != session.id


def test_a_stored_completion_is_one_call():
    main = session_of({"messages": talk("a", "A", "b"), **completion("B")}).main
    assert (windows(main), prompts(main)) == ([["a", "A", "b"]], [10])


def test_a_reused_response_id_does_not_merge_calls():
    log = [pair({"messages": talk(text)}, completion("same")) for text in "ab"]
    assert len({thread.turns[0].call_key for thread in session_of(log).threads}) == 2


def test_command_output_sent_as_a_user_message_is_a_tool_result():
    log = [
        claude(talk("go"), "Look.\n```\nls\n```", 1),
        claude(talk("go", "Look.\n```\nls\n```", "Observation: a"), "ok", 2),
    ]
    (main,) = session_of(log).threads
    assert windows(main)[1] == ["rules", "go", "Look.\n", "```\nls\n```", "Observation: a"]
    assert results(main) == [("Observation: a", "```\nls\n```", False)]


def test_negative_usage_is_named_and_the_rest_loads():
    (session,), report = read([claude(talk("a"), "A", -1), claude(talk("a", "A", "b"), "B")])
    assert windows(session.main) == [["rules", "a", "A", "b"]]
    assert report.problems[0].reason.startswith("line 1:")


def test_a_call_billed_as_zero_counts_but_does_not_empty_the_conversation():
    calls = [claude(talk("a"), "A"), claude(talk("a", "A", "b"), "B", 0), claude(talk(*"aAbBc"), "C", 30)]
    main, alone = session_of(calls).threads
    assert (prompts(main), prompts(alone)) == ([10, 30], [0])
    assert windows(main)[1] == ["rules", *"aAbBc"]


def test_a_capture_of_nothing_but_zeros_is_estimated():
    assert prompts(session_of([claude(talk("a"), "A", 0)]).main) == [None]
