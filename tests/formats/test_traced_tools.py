"""Tools' failures, pictures and call ids, as frameworks trace them."""

import json

import pytest

from ctxlab.formats.traces import gaps
from tests.collector.spans import request_of, span
from tests.formats.reading import causes, results, session_of

PICTURE = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AA+/"}
QUESTION = {"role": "user", "content": "When is high water?"}


def asks(*ids):
    calls = [{"type": "tool_call", "id": name, "name": "read", "arguments": {}} for name in ids]
    return {"role": "assistant", "parts": calls}


def answer(call_id, result):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "result": result}]}


def chat(number, messages, reply=None, **attributes):
    attributes |= {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": 10 * number,
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.output.messages": json.dumps([reply or {"role": "assistant", "content": "At noon."}]),
    }
    return span(1, number, attributes)


def ran(number, attributes, failed):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read"}
    return span(1, number, tool | attributes) | {"status": {"code": 2 * failed}}


def traced(*spans):
    return session_of(request_of(spans)[1])


A, B = ({"gen_ai.tool.call.id": name} for name in "ab")
LANGCHAIN_B = {"metadata": '{"lc_tool_call_id": "b"}'}


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(B, True), (A, False)], [False, True]),
        ([(LANGCHAIN_B, True), ({}, False)], [False, True]),
        ([(A, True), (A, False), (B, False)], [False, False]),
        ([({}, True), ({}, True)], [True, True]),
        ([({}, True), ({}, False)], [False, False]),
    ],
    ids=["by id", "by LangChain's id", "retried", "by name", "not known which"],
)
def test_a_result_is_an_error_if_its_tools_span_failed(runs, expected):
    history = [QUESTION, asks("a", "b"), answer("a", "One"), answer("b", "Two")]
    main = traced(
        chat(1, history[:1], history[1]),
        *(ran(number, *run) for number, run in enumerate(runs, 2)),
        chat(8, history),
        chat(9, [*history, {"role": "assistant", "content": "At noon."}, QUESTION]),
    ).main
    assert ([failed for *_, failed in results(main)], causes(main)) == (expected, [[]] * 3)


@pytest.mark.parametrize("result", [PICTURE, [PICTURE]])
def test_a_picture_in_a_result_is_no_text(result):
    main = traced(chat(1, [QUESTION], asks("a")), chat(2, [QUESTION, asks("a"), answer("a", result)])).main
    assert [(block.text, block.media) for block in main.window(2)[-2:]] == [
        ("", ""),
        ("[image/png]", "data:image/png;base64,AA+/"),
    ]


def test_adks_streamed_calls_have_ids_that_its_prompts_lack():
    adk = {"gcp.vertex.agent.event_id": "1"}
    reply = asks("adk-76d22c61-355d-4081-b5e6-3cd8da3934cc")
    reply["parts"].insert(0, {"type": "text", "content": "I will look."})
    repeated = reply | {"parts": [reply["parts"][0], *asks("read_1")["parts"]]}
    session = traced(
        chat(1, [QUESTION], reply, **adk), chat(2, [QUESTION, repeated, answer("read_0", "Noon")], **adk)
    )
    assert (session.gaps, results(session.main)) == ((), [("Noon", "{}", False)])


def test_a_call_that_the_anthropic_sdk_traced_outside_any_run_names_the_sdks_settings():
    attributes = {"gen_ai.usage.input_tokens": 10, "anthropic.request.id": "req_1"}
    content, alone = traced(span(1, 1, attributes) | {"name": "anthropic.messages.create"}).gaps
    assert ("ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE" in content.message, alone) == (
        True,
        gaps.SDK_ALONE,
    )
