"""What a provider's request holds beyond our model survives, with and without an edit beside it."""

import copy
import json

import pytest
from msgspec.structs import replace

from ctxlab import Context
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import validated
from ctxlab.json_text import parse_json
from ctxlab.wire.anthropic.cache import Caching
from ctxlab.wire.protocols import ANTHROPIC, CHAT, RESPONSES
from ctxlab.wire.types import WireError
from tests.wire.editing import edited, under_policy

MODEL, MARKER = "claude-sonnet-4-6", {"type": "ephemeral", "ttl": "1h"}
READ = {"name": "read", "input_schema": {"type": "object"}}
DEFERRED = {"name": "late", "input_schema": {"type": "object"}, "defer_loading": True}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [{"encrypted_content": "e"}]},
]
REDACTED = {"type": "redacted_thinking", "data": "opaque"}
LINKED_IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}


def conversation(asked=(), said=(), call=CALL, result=None, **fields):
    answer = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "OUTPUT"} | (result or {})
    messages = [
        {"role": "user", "content": [*asked, {"type": "text", "text": "Go."}]},
        {"role": "assistant", "content": [*said, call]},
        {"role": "user", "content": [answer]},
    ]
    return {"model": MODEL, "max_tokens": 100, "tools": [READ], "messages": messages} | fields


def cleared(block):
    return replace(block, text="[cleared]") if block.text == "OUTPUT" else block


def without(text):
    return lambda block: None if block.text == text else block


CHAT_BODY = {
    "tools": [{"type": "function", "function": {"name": "read", "parameters": {}, "strict": True}}],
    "messages": [
        {"role": "user", "content": "Go."},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Read it first.",
            "tool_calls": [
                {"id": "read:0", "type": "function", "function": {"name": "read", "arguments": "{ }"}}
            ],
        },
        {"role": "tool", "tool_call_id": "read:0", "content": "OUTPUT"},
    ],
}
RESPONSES_BODY = {
    "tools": [{"type": "function", "name": "read", "parameters": {}, "strict": True}],
    "reasoning": {"effort": "high"},
    "input": [
        {"role": "user", "content": "Go."},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": "Reading."},
        {"type": "function_call", "id": "fc_1", "call_id": "read:0", "name": "read", "arguments": "{ }"},
        {"type": "function_call_output", "call_id": "read:0", "output": "OUTPUT"},
    ],
}
BODIES = {
    "redacted thinking": (ANTHROPIC, conversation(said=[REDACTED])),
    "a server tool's call": (ANTHROPIC, conversation(said=SEARCH)),
    "an image by URL": (ANTHROPIC, conversation(asked=[LINKED_IMAGE])),
    "a deferred tool": (ANTHROPIC, conversation(tools=[READ, DEFERRED])),
    "cache markers": (ANTHROPIC, conversation(result={"cache_control": MARKER}, cache_control=MARKER)),
    "tool_choice": (ANTHROPIC, conversation(tool_choice={"type": "tool", "name": "read"})),
    "caller and toolset": (
        ANTHROPIC,
        conversation(call=CALL | {"caller": {"type": "direct"}, "toolset_name": "files"}),
    ),
    "Chat's strict, reasoning and ids": (CHAT, CHAT_BODY),
    "Responses' strict, reasoning and ids": (RESPONSES, RESPONSES_BODY),
}


@pytest.mark.parametrize("name", BODIES)
def test_nothing_is_lost(name):
    protocol, body = BODIES[name]
    request = protocol.request(copy.deepcopy(body))
    assert json.dumps(under_policy(request, Policy())[0].params) == json.dumps(body)
    written = edited(request, cleared)
    assert json.dumps(written.params) == json.dumps(body).replace("OUTPUT", "[cleared]")
    assert not written.notes


def test_a_context_sends_a_reply_back_as_it_came():
    content = [REDACTED, *SEARCH, CALL | {"caller": {"type": "direct"}, "toolset_name": "files"}]
    context = Context("as-logged", model=MODEL, tools=[READ, DEFERRED])
    context.add_user("Go.")
    context.request()
    calls = context.add_reply({"content": content, "stop_reason": "tool_use"})
    assert [call.id for call in calls] == ["toolu_1"]
    context.add_result("toolu_1", "OUTPUT")
    request = context.request()
    assert request["messages"][1] == {"role": "assistant", "content": content}
    assert request["tools"][1] == DEFERRED


def test_a_paused_turn_goes_back_unchanged_and_last():
    paused = {"role": "assistant", "content": [{"type": "text", "text": "OUTPUT"}, SEARCH[0]]}
    body = conversation()
    body["messages"].append(paused)
    for edit in (cleared, without("OUTPUT")):
        assert edited(ANTHROPIC.request(body), edit).params["messages"][-1] == paused
    context = Context("as-logged", model=MODEL)
    context.add_user("Go.")
    context.request()
    assert context.add_reply({"content": paused["content"], "stop_reason": "pause_turn"}) == []
    last = context.request()["messages"][-1]
    assert [{**part, "cache_control": None} for part in last["content"]] == [
        {**part, "cache_control": None} for part in paused["content"]
    ]


def test_a_breakpoint_never_lands_on_a_deferred_tool():
    request = ANTHROPIC.request(conversation(tools=[READ, DEFERRED]))
    tools = [number for number, block in enumerate(request.blocks) if block.kind == "tool_schema"]
    written = edited(request, caching=Caching([tools]))
    assert written.params["tools"] == [READ | {"cache_control": {"type": "ephemeral"}}, DEFERRED]


def test_the_marker_of_a_removed_part_moves_to_the_part_before():
    asked = [{"type": "text", "text": "First."}, {"type": "text", "text": "Old.", "cache_control": MARKER}]
    written = edited(ANTHROPIC.request(conversation(asked)), without("Old."))
    assert written.params == conversation([asked[0] | {"cache_control": MARKER}])


def test_a_policys_breakpoints_take_the_free_slots_and_long_lifetimes_come_first():
    asked = [{"type": "text", "text": f"Part {number}."} for number in range(5)]
    request = ANTHROPIC.request(conversation(asked, result={"cache_control": MARKER}))
    sent = edited(request, caching=Caching([[number] for number in range(1, 6)])).params
    assert [part.get("cache_control") for part in sent["messages"][0]["content"]] == [MARKER] * 3 + [None] * 3
    assert sent["messages"][1:] == request.body["messages"][1:]


def test_the_tool_that_tool_choice_names_stays():
    body = conversation(tool_choice={"type": "tool", "name": "read"})
    written = edited(ANTHROPIC.request(body), lambda block: None if block.kind == "tool_schema" else block)
    assert written.params == body


def test_reasoning_goes_with_the_item_that_followed_it():
    written = edited(RESPONSES.request(RESPONSES_BODY), without("Reading."))
    user, _, _, call, result = RESPONSES_BODY["input"]
    assert written.params["input"] == [user, {key: call[key] for key in call if key != "id"}, result]
    assert [block.kind for block in written.blocks] == ["tool_schema", "user", "tool_call", "tool_result"]
    assert [note.split(",")[0] for note in written.notes] == [
        "Thinking blocks left out",
        "Items sent without their ids",
    ]


def test_a_plain_openai_message_keeps_its_tool_calls():
    context = Context("as-logged", model="gpt-5.5", tools=CHAT_BODY["tools"])
    context.add_user("Go.")
    context.openai_request()
    assert [call.id for call in context.add_reply(CHAT_BODY["messages"][1])] == ["read:0"]
    context.add_result("read:0", "OUTPUT")
    request = context.openai_request()
    assert (request["messages"], request["tools"]) == (CHAT_BODY["messages"], CHAT_BODY["tools"])


@pytest.mark.parametrize("body", [{"messages": "Go."}, {"messages": [1]}, {"tools": {"name": "read"}}])
def test_a_malformed_request_is_named(body):
    with pytest.raises(WireError, match="is not a list of objects"):
        ANTHROPIC.request(body)


def test_half_an_emoji_is_repaired_before_any_strategy_meets_it(tmp_path):
    policy = validated({"scratch": {"preview_tokens": 5}, "cap_tool_output": {"tokens": 9000}})
    broken = "half \ud83d " * 3000
    context = Context(policy, model="claude-sonnet-5-5", system="a\ud83d", scratch=tmp_path)
    context.add_user("b\ud83d")
    context.request()
    context.add_reply({"content": [REDACTED, CALL | {"name": "c\ud83d"}]})
    context.add_result("toolu_1", broken)
    body = parse_json(json.dumps(conversation(result={"content": broken})))
    for sent in (context.request(), under_policy(ANTHROPIC.request(body), policy)[0].params):
        text = json.dumps(sent, ensure_ascii=False).encode().decode()
        assert "half \ufffd" in text
        assert "stored under the key" in text


@pytest.mark.parametrize("call_id", ["call_0", ""])
def test_parallel_responses_calls_that_share_an_id_survive_an_edit(call_id):
    def step(*pages):
        calls = [{"type": "function_call", "name": "read", "arguments": f'{{"page":{n}}}'} for n in pages]
        results = [{"type": "function_call_output", "output": f"Page {n}. " * 200} for n in pages]
        return [item | {"call_id": call_id} for item in (*calls, *results)]

    items = [{"role": "user", "content": "Go."}, *step(1, 2, 3), *step(4, 5)]
    request = RESPONSES.request({"model": "gpt-5", "input": items})
    written, _ = under_policy(request, validated({"cap_tool_output": {"tokens": 60}}))
    sent = written.params["input"]
    assert [item.get("arguments") for item in sent] == [item.get("arguments") for item in items]
    assert [item["output"][:6] for item in sent if "output" in item] == [f"Page {n}" for n in range(1, 6)]
    assert len(json.dumps(sent)) < len(json.dumps(items)) / 2
