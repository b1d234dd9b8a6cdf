"""Each protocol has one reply parser, which a body, a stream and an SDK's object all go through."""

import itertools
import json

import pytest
from anthropic.types import Message
from hypothesis import given
from hypothesis import strategies as st

from ctxlab.model import Usage
from ctxlab.wire.protocols import read_reply
from ctxlab.wire.sse import EventStream, events_in
from ctxlab.wire.types import WireError

ARGUMENTS = '{"path":"é.txt"}'


def anthropic():
    opening = {"id": "r1", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 4, "cache_read_input_tokens": 6}
    call = {"type": "tool_use", "id": "c1", "name": "read", "input": {}, "caller": {"type": "direct"}}
    citation = {"type": "future_location", "at": 1}
    content = [
        {"type": "thinking", "thinking": "Let me see.", "signature": "sig"},
        {"type": "text", "text": "Reading.", "citations": [citation]},
        call | {"input": json.loads(ARGUMENTS)},
    ]

    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for key, value in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": {"type": "delta", key: value}}
        yield {"type": "content_block_stop", "index": index}

    thinking = [("thinking", "Let "), ("thinking", "me see."), ("signature", "sig")]
    return opening | {"content": content, "stop_reason": "tool_use", "usage": usage | {"output_tokens": 3}}, [
        {
            "type": "message_start",
            "message": opening | {"content": [], "usage": usage | {"output_tokens": 1}},
        },
        {"type": "ping"},
        *block(0, {"type": "thinking", "thinking": "", "signature": ""}, *thinking),
        *block(1, {"type": "text", "text": ""}, ("text", "Read"), ("citation", citation), ("text", "ing.")),
        *block(2, call, ("partial_json", ARGUMENTS[:5]), ("partial_json", ARGUMENTS[5:])),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]


def chat():
    opening = {"id": "r1", "model": "m"}
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 6}}
    call = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": ARGUMENTS}}
    message = {"role": "assistant", "reasoning": "Let me see.", "content": "Reading.", "tool_calls": [call]}
    deltas = [
        *({"reasoning": text} for text in ("Let ", "me see.")),
        *({"content": text} for text in ("Read", "ing.")),
        {"tool_calls": [call | {"index": 0, "function": {"name": "read", "arguments": ARGUMENTS[:5]}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": ARGUMENTS[5:]}}]},
    ]
    return opening | {"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage}, [
        *(opening | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        opening | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
        opening | {"choices": [], "usage": usage},
    ]


def responses():
    usage = {"input_tokens": 10, "output_tokens": 3, "input_tokens_details": {"cached_tokens": 6}}
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Let me see."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Reading."}]},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": ARGUMENTS},
    ]
    body = {"id": "r1", "model": "m", "status": "completed", "output": output, "usage": usage}
    return body, [
        {"type": "response.created", "response": {"id": "r1", "output": []}},
        {"type": "response.output_text.delta", "delta": "Read"},
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": "response.completed", "response": body | {"output": []}},
    ]


def gemini():
    def body(*parts, **candidate):
        content = {"role": "model", "parts": list(parts)}
        return {"responseId": "r1", "modelVersion": "m", "candidates": [{"content": content} | candidate]}

    usage = {
        "usageMetadata": {"promptTokenCount": 10, "cachedContentTokenCount": 6, "candidatesTokenCount": 3}
    }
    thought = {"text": "Let me see.", "thought": True}
    call = {"functionCall": {"id": "c1", "name": "read", "args": json.loads(ARGUMENTS)}}
    return body(thought, {"text": "Reading."}, call, finishReason="STOP") | usage, [
        *map(body, (thought, {"text": "Read"}, {"text": "ing."})),
        body(call, finishReason="STOP") | usage,
    ]


def stream(events, end="\n"):
    lines = (f"event: any{end}data: {json.dumps(event, ensure_ascii=False)}{end}{end}" for event in events)
    return "".join([f": comment{end}", *lines, f"data: [DONE]{end}{end}"]).encode()


@pytest.mark.parametrize("protocol", [anthropic, chat, responses, gemini])
def test_every_form_of_a_response_gives_the_same_reply(protocol):
    body, events = protocol()
    expected = read_reply(body)
    assert [(block.kind, block.text) for block in expected.blocks] == [
        ("thinking", "Let me see."),
        ("assistant", "Reading."),
        ("tool_call", ARGUMENTS),
    ]
    assert (expected.id, expected.billing.model, expected.usage) == ("r1", "m", Usage(4, 0, 6, 3))
    assert [call.call_id for call in expected.calls] == ["c1"]
    objects = [Message.construct(**body)] if protocol is anthropic else []
    for form in (json.dumps(body).encode(), events, stream(events), *objects):
        reply = read_reply(form)
        assert [message.json for message in reply.messages] == [message.json for message in expected.messages]
        assert (reply.id, reply.billing, reply.stop_reason) == ("r1", expected.billing, expected.stop_reason)


def test_a_stream_that_is_cut_gives_what_had_come():
    data = stream(anthropic()[1])
    reply = read_reply(data[: data.index(b"ing.")])
    assert (reply.text, reply.usage, reply.stop_reason) == ("Read", Usage(4, 0, 6, 1), "")


@pytest.mark.parametrize(
    "response", [b"", b"<html>", {"type": "error", "error": {}}, 7, object(), [{"type": "ping"}]]
)
def test_what_is_no_reply_is_refused(response):
    with pytest.raises(WireError, match="Expected a model's response"):
        read_reply(response)


def test_half_an_emoji_is_repaired_on_the_way_in():
    body = {"content": [{"type": "text", "text": "a\ud83d"}]}
    for form in (body, json.dumps(body).encode(), "a\ud83d"):
        assert read_reply(form).text == "a\ufffd"


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sets(st.integers(0, 2500), max_size=60))
def test_a_stream_may_be_cut_into_chunks_anywhere(end, cuts):
    events = anthropic()[1]
    data, parser = b"\xef\xbb\xbf" + stream(events, end), EventStream()
    edges = [0, *sorted(cuts), None]
    chunks = [data[start:stop] for start, stop in itertools.pairwise(edges)]
    assert [event for chunk in chunks for event in parser.feed(chunk)] == events
    assert parser.close() == []


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_event_is_returned_with_the_byte_that_completes_it(end):
    data, parser = f'data: {{"a": "é😀"}}{end}{end}'.encode(), EventStream()
    returned = [parser.feed(bytes([byte])) for byte in data]
    assert returned == [[]] * (len(data) - 1) + [[{"a": "é😀"}]]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'data: {"a":\ndata: 1}\n\n', [{"a": 1}]),
        (b'id: 7\nretry: 9\n: data: {"b": 2}\ndata\ndata:{"a": 1}\n\n', [{"a": 1}]),
        ('data: {"a": "\u2028\u0085"}\n\n'.encode(), [{"a": "\u2028\u0085"}]),
        (b'data: {"a": "\xff"}\n\n', [{"a": "\ufffd"}]),
        (b'data: {"a": 1}\ndata: {"b": 2}', [{"a": 1}, {"b": 2}]),
        (b'data: {"a\n\ndata: [1]\n\ndata: {"b": 2}\n\n', [{"b": 2}]),
    ],
    ids=["several lines", "other fields", "line separators", "not UTF-8", "no blank lines", "not objects"],
)
def test_the_forms_that_an_event_can_have(data, expected):
    assert events_in(data) == expected
