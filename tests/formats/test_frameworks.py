"""The parts of frameworks' dumps that the real agents in tests/frameworks do not write."""

import json
import sqlite3
from contextlib import closing

import pytest

from ctxlab.formats.frameworks import gaps
from ctxlab.model import Usage
from tests.formats.reading import causes, kinds, outputs, prompts, read, results, session_of, windows

PICTURE = "data:image/png;base64,AA+/"
QUESTION = {"type": "human", "content": "Hello"}


def ai(content="", tokens=10, **fields):
    counts = tokens and {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    return {"type": "ai", "content": content, "usage_metadata": counts, **fields}


CALL = {"name": "read", "args": {"a": 1}, "id": "c"}


@pytest.mark.parametrize(
    "reply",
    [
        ai(
            [
                {"type": "thinking", "thinking": "Hm", "signature": "s"},
                {"type": "tool_use", "name": "read", "input": {"a": 1}, "id": "c"},
            ],
            tool_calls=[CALL],
        ),
        ai(
            [
                {"type": "reasoning", "reasoning": "Hm", "extras": {"signature": "s"}},
                {"type": "tool_call"} | CALL,
            ]
        ),
        ai(
            additional_kwargs={
                "reasoning": {"summary": [{"text": "Hm"}], "encrypted_content": "s"},
                "tool_calls": [{"id": "c", "function": {"name": "read", "arguments": '{"a":1}'}}],
            }
        ),
    ],
    ids=["Anthropic's blocks", "standard blocks", "older OpenAI fields"],
)
def test_langchain_reads_thinking_and_each_call_once(reply):
    main = session_of([QUESTION, reply]).main
    assert [(block.kind, block.text, block.signature, block.call_id) for block in main.blocks[1:]] == [
        ("thinking", "Hm", "s", ""),
        ("tool_call", '{"a":1}', "", "c"),
    ]


def test_langchain_reads_system_messages_images_and_failed_tools():
    picture = {"type": "image", "base64": "AA+/", "mime_type": "image/png"}
    failure = {"type": "tool", "content": "No", "tool_call_id": "c", "status": "error"}
    opening = [{"type": "system", "content": "Rules"}, {"type": "human", "content": ["See", picture]}]
    session = session_of([*opening, ai(tool_calls=[CALL]), failure, ai("Sorry")])
    assert kinds(session.main) == ["system", "user", "image", "tool_call", "tool_result"]
    assert (session.main.blocks[2].media, results(session.main)) == (PICTURE, [("No", '{"a":1}', True)])
    assert session.gaps[0].message == gaps.NO_HEAD.format("the tool schemas")


@pytest.mark.parametrize(
    "fields",
    [
        {
            "usage_metadata": {
                **{"input_tokens": 100, "output_tokens": 5, "total_tokens": 105},
                "input_token_details": {"cache_read": 30, "cache_creation": 10},
            }
        },
        {
            "response_metadata": {
                "usage": {
                    **{"input_tokens": 60, "output_tokens": 5},
                    **{"cache_read_input_tokens": 30, "cache_creation_input_tokens": 10},
                }
            }
        },
        {
            "response_metadata": {
                "token_usage": {
                    **{"prompt_tokens": 100, "completion_tokens": 5},
                    "prompt_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 10},
                }
            }
        },
    ],
    ids=["LangChain's", "Anthropic's", "OpenAI's"],
)
def test_langchain_usage(fields):
    assert session_of([QUESTION, ai("Hi", None) | fields]).main.turn(1).usage == Usage(60, 10, 30, 5)


@pytest.mark.parametrize("about", [{}, {"model_name": "m"}])
def test_a_reply_without_usage_among_others_is_context_and_is_warned_of_if_a_model_wrote_it(about):
    log = [QUESTION, ai("Hi", None), QUESTION, ai("Hi again")]
    session = session_of([message | {"response_metadata": about} for message in log])
    assert (windows(session.main), gaps.SOME_USAGE in session.gaps) == (
        [["Hello", "Hi", "Hello"]],
        bool(about),
    )


@pytest.mark.parametrize(("later", "is_cut"), [(70, False), (69, True)])
def test_a_prompt_that_falls_by_more_than_its_thinking_is_warned_of(later, is_cut):
    first = ai("Hi", 100)
    first["usage_metadata"]["output_token_details"] = {"reasoning": 30}
    assert (gaps.NO_EDITS in session_of([QUESTION, first, QUESTION, ai("Hi", later)]).gaps) == is_cut


def test_langchain_conversations_one_a_line_keep_their_metadata():
    state = {"values": {"messages": [QUESTION, ai("Two")]}, "metadata": {"step": 3, "user": "u"}}
    sessions, _ = read([[QUESTION, ai("One")], state])
    assert [(outputs(session.main), session.labels) for session in sessions] == [
        ([["One"]], {}),
        ([["Two"]], {"user": "u"}),
    ]


def request(*parts, **fields):
    return {"kind": "request", "parts": [{"part_kind": kind} | rest for kind, rest in parts], **fields}


def response(text, tokens, *parts):
    usage = {"request_tokens": tokens, "response_tokens": 1}
    return request(*parts, ("text", {"content": text})) | {"kind": "response", "usage": usage}


def prompt(content):
    return "user-prompt", {"content": content}


def test_pydantic_ai_instructions_that_change_and_a_compaction():
    log = [
        request(prompt("a"), instructions="Old"),
        response("A", 10),
        request(prompt("b"), instructions="New"),
        response("B", 20),
        request(("compaction", {"content": "So far"}), prompt("c"), instructions="New"),
        response("C", 5),
    ]
    main = session_of(log).main
    assert windows(main) == [["Old", "a"], ["New", "a", "A", "b"], ["New", "So far", "c"]]
    assert (causes(main), prompts(main)) == ([[], ["refresh"], ["compaction"]], [10, 20, 5])


def test_pydantic_ai_requests_that_a_later_run_merged_count_once():
    """A structured output ends its run on a request. Merged with the next, it loses its ids."""
    first, second = ({"conversation_id": "c" * 36, "run_id": run} for run in "12")
    times = [{"timestamp": f"2026-03-01T10:00:0{at}Z"} for at in range(5)]
    opening = [request(prompt("a"), **first, **times[0]), response("A", 10) | first | times[1]]
    done = "tool-return", {"content": "Done", "tool_call_id": "c"} | times[2]
    again = "user-prompt", {"content": "b"} | times[3]
    closing = response("B", 20) | second | times[4]
    earlier = [*opening, request(done, **first), request(again, **second), closing]
    later = [*opening, request(done, again), closing]
    for dumps in ([later], [earlier, later], [later, earlier]):
        main = session_of(*(json.dumps(dump).encode() for dump in dumps)).main
        assert windows(main) == [["a"], ["a", "A", "Done", "b"]]


def test_a_picture_in_a_langchain_tools_result_is_no_text():
    content = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    result = {"type": "tool", "tool_call_id": "c", "content": content}
    main = session_of([QUESTION, ai(tool_calls=[CALL]), result, ai("Seen", 20)]).main
    assert (results(main), main.window(2)[-1].media) == ([("See", '{"a":1}', False)], PICTURE)


def test_pydantic_ai_media_and_retries():
    picture = {"kind": "binary", "data": "AA-_", "media_type": "image/png"}
    call = {"tool_name": "read", "tool_call_id": "c"}
    log = [
        request(prompt(["See", picture, {"kind": "cache-point"}])),
        response("", 10, ("tool-call", call | {"args": {"a": 1}})),
        request(("retry-prompt", call | {"content": "Wrong"}), ("retry-feedback", {"content": "Again"})),
        response("B", 20),
    ]
    main = session_of(log).main
    assert kinds(main) == ["user", "image", "tool_call", "tool_result", "injected"]
    assert (main.blocks[1].media, results(main)) == (PICTURE, [("Wrong", '{"a":1}', True)])


def test_langsmith_reads_a_wrapped_clients_call_among_a_runs_children():
    call = {
        **{"id": "2", "trace_id": "t" * 36, "parent_run_id": "1", "run_type": "llm", "total_cost": "0.25"},
        "inputs": {"model": "m", "messages": [{"role": "user", "content": "Hello"}]},
        "outputs": {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]},
        **{"prompt_tokens": 100, "completion_tokens": 5, "prompt_token_details": {"raw": {"cache_read": 30}}},
    }
    root = {"id": "1", "trace_id": "t" * 36, "run_type": "CHAIN", "prompt_tokens": 100, "child_runs": [call]}
    session = session_of(root | {"feedback_stats": {"correct": {"avg": 0.5}}})
    (turn,) = session.main.turns
    assert (windows(session.main), outputs(session.main)) == ([["Hello"]], [["Hi"]])
    assert (turn.model, turn.usage, session.stated[0].cost_usd) == ("m", Usage(70, 0, 30, 5), 0.25)
    assert (session.labels["score"], session.labels["feedback.correct"]) == ("0.5", "0.5")


def test_langsmith_runs_with_hidden_content_say_so():
    run = {
        "id": "1",
        "trace_id": "t" * 36,
        "run_type": "llm",
        "inputs": {},
        "outputs": {},
        "prompt_tokens": 100,
    }
    (gap,) = session_of(run).gaps
    assert (gap.missing, "do not mask or hide" in gap.message) == ("content", True)


def adk_event(author, text, tokens=None):
    content = {"role": "user" if author == "user" else "model", "parts": [{"text": text}]}
    about = {"modelVersion": "m", "usageMetadata": tokens and {"promptTokenCount": tokens}}
    return {"id": text, "invocationId": "i", "author": author, "content": content} | about


def test_adk_counts_a_streamed_reply_once_and_warns_of_one_without_usage():
    log = [adk_event("user", "a"), adk_event("bot", "A", 10) | {"partial": True}]
    log += [adk_event("bot", "A1", 10), adk_event("bot", "A2", 10), adk_event("user", "b")]
    session = session_of([*log, adk_event("bot", "B"), adk_event("user", "c"), adk_event("bot", "C", 20)])
    assert (outputs(session.main), prompts(session.main)) == ([["A1", "A2"], ["C"]], [10, 20])
    assert gaps.SOME_USAGE in session.gaps


def test_adk_saves_pictures_in_the_alphabet_for_urls():
    question = adk_event("user", "a")
    question["content"]["parts"] = [{"inline_data": {"mime_type": "image/png", "data": "AA-_"}}]
    assert session_of([question, adk_event("bot", "A", 10)]).main.blocks[0].media == PICTURE


def agents_sdk_database(rows):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "CREATE TABLE agent_messages (id INTEGER PRIMARY KEY, session_id, message_data, created_at)"
        )
        database.executemany("INSERT INTO agent_messages (session_id, message_data) VALUES (?, ?)", rows)
        return database.serialize()


def test_the_agents_sdks_failed_tools_are_known_by_its_words():
    items = [
        *({"type": "function_call", "name": "read", "call_id": name} for name in "ab"),
        {
            "type": "function_call_output",
            "call_id": "a",
            "output": "An error occurred while running the tool.",
        },
        {"type": "function_call_output", "call_id": "b", "output": "No error occurred."},
        {"role": "assistant", "content": "Hi"},
    ]
    main = session_of(agents_sdk_database(("1", json.dumps(item)) for item in items)).main
    assert [failed for *_, failed in results(main)] == [True, False]


def test_the_agents_sdks_bad_rows_are_named_and_the_rest_is_read():
    items = [{"role": "user", "content": "Hello"}, "torn", {"role": "assistant", "content": "Hi"}]
    rows = [*(("1", json.dumps(item)) for item in items), ("2", '{"__enc__": 1}')]
    (session,), report = read(agents_sdk_database(rows))
    assert windows(session.main) == [["Hello"]]
    reasons = [problem.reason.partition(";")[0] for problem in report.problems]
    assert reasons == ["message 2: not a JSON object", "session 2 is encrypted"]
