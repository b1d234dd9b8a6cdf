"""What today's clients send, and all that a captured response says was billed."""

import base64
import gzip
import json
import zlib

import pytest
import yaml
import zstandard

from ctxlab.model import SideCall, StatedTotal, Usage
from tests.formats.reading import causes, kinds, outputs, prompts, read, session_of, windows
from tests.formats.test_capture import claude, completion, pair, responses, result, stream, talk, use


def test_tools_inside_the_input_and_a_compaction_trigger():
    namespace = {"type": "namespace", "name": "mcp__tides__", "tools": [{"name": "high"}, {"name": "low"}]}
    tools = {"type": "additional_tools", "role": "developer", "tools": [namespace]}
    summary = {"type": "compaction", "encrypted_content": "opaque"}
    log = [
        responses([tools, *talk("a"), {"type": "configuration_update"}], "A", "r1"),
        responses([tools, *talk("a", "A"), {"type": "compaction_trigger"}], [summary], "r2"),
        responses([tools, summary, *talk("b")], "B", "r3"),
    ]
    main, summariser = session_of(log).threads
    assert [block.tool for block in main.window(2)] == ["mcp__tides__high", "mcp__tides__low", "", ""]
    assert (causes(main), summariser.role, prompts(summariser)) == ([[], ["compaction"]], "summariser", [10])


def test_a_forked_sub_agent_that_names_its_thread_is_no_branch():
    def sent(thread_id, *texts):
        return responses(
            talk(*texts[:-1]), texts[-1], texts[-1], {"client_metadata": {"thread_id": thread_id}}
        )

    log = [sent("1", *"aA"), sent("2", *"aAbB"), sent("1", *"aAcC")]
    assert [outputs(thread) for thread in session_of(log).threads] == [[["A"], ["C"]], [["B"]]]


def test_anthropic_reminders_are_history_and_the_accounting_note_is_not_read():
    system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: v=1", "rules")]
    main = session_of([claude([*talk("a"), {"role": "system", "content": "Noon."}], "A", system=system)]).main
    assert (windows(main), kinds(main)) == ([["rules", "a", "Noon."]], ["system", "user", "injected"])


def test_a_deferred_tool_enters_where_a_result_names_it():
    tools = {"tools": [{"name": name, "defer_loading": True} for name in ("high", "low")]}
    found = result("1", [{"type": "tool_reference", "tool_name": "high"}])
    log = [
        claude(talk("a"), use("1"), 1, request=tools),
        claude(talk("a", use("1"), found), "A", 2, request=tools),
    ]
    main = session_of(log).main
    shown = [
        [block.tool for block in main.window(number) if block.kind == "tool_schema"] for number in (1, 2)
    ]
    assert shown == [[], ["high"]]


def test_the_window_is_the_last_pass_and_the_others_are_billed_on_their_own_models():
    said = [
        {"type": "server_tool_use", "id": "s", "name": "advisor", "input": {}},
        {"type": "advisor_tool_result", "tool_use_id": "s", "content": "Try tabs."},
        {"type": "text", "text": "A"},
    ]
    iterations = [
        {"type": "message", "input_tokens": 100, "output_tokens": 1},
        {"type": "advisor_message", "model": "wiser", "input_tokens": 90, "output_tokens": 4},
        {"type": "message", "input_tokens": 110, "output_tokens": 2},
    ]
    usage = {"input_tokens": 210, "output_tokens": 3, "iterations": iterations, "speed": "fast"}
    first = claude(talk("a"), said, usage=usage | {"server_tool_use": {"web_search_requests": 2}})
    (main,) = session_of([first, claude(talk("a", said, "b"), "B", 120)]).threads
    turn = main.turns[0]
    assert (prompts(main), causes(main)) == ([110, 120], [[], []])
    assert windows(main)[0] == ["rules", "a", "{}", "Try tabs."]
    assert turn.side_calls == (
        SideCall("pass", "claude", Usage(input=100, output=1)),
        SideCall("advisor", "wiser", Usage(input=90, output=4)),
    )
    assert (turn.tier, turn.server_tools) == ("fast", (("web_search", 2),))


@pytest.mark.parametrize(("served", "tier"), [("default", ""), ("flex", "flex"), (None, "priority")])
def test_the_tier_is_the_one_that_served(served, tier):
    call = responses("a", "A", "r", {"service_tier": "priority"}, service_tier=served)
    assert session_of([call]).main.turns[0].tier == tier


def test_openais_searches_are_counted_from_the_output_and_a_gateways_from_its_usage():
    searches = [
        {"type": "web_search_call"},
        {"type": "web_search_call", "status": "failed"},
        {"type": "file_search_call"},
    ]
    direct = session_of([responses("a", searches, "r")]).main
    assert direct.turns[0].server_tools == (("file_search", 1), ("web_search", 1))
    usage = {"prompt_tokens": 5, "server_tool_use": {"web_search_requests": 3}}
    relayed = session_of([pair({"messages": talk("a")}, completion("A") | {"usage": usage})]).main
    assert relayed.turns[0].server_tools == (("web_search", 3),)


@pytest.mark.parametrize(("lifetimes", "long_lived"), [(None, 80), ({"ttl_12h_tokens": 30}, 30)])
def test_writes_are_long_lived_as_the_usage_says_or_else_as_requested(lifetimes, long_lived):
    details = {"cache_write_tokens": 80, "cache_write_tokens_details": lifetimes}
    usage = {"input_tokens": 100, "input_tokens_details": details}
    call = responses("a", "A", "r", {"prompt_cache_options": {"ttl": "12h"}}, usage=usage)
    assert session_of([call]).main.turns[0].usage == Usage(
        input=20, cache_write=80, cache_write_1h=long_lived
    )


@pytest.mark.parametrize(
    "last",
    [
        {"choices": [{"usage": {"prompt_tokens": 9}}]},
        {"choices": [], "x_groq": {"usage": {"prompt_tokens": 9}}},
    ],
    ids=["Moonshot", "Groq"],
)
def test_a_streams_usage_may_be_nested(last):
    events = stream({"choices": [{"delta": {"content": "A"}}], "service_tier": "flex"}, last)
    (turn,) = session_of([pair({"messages": talk("a")}, None, body_raw=events)]).main.turns
    assert (turn.usage.prompt, turn.tier) == (9, "flex")


def test_stated_costs_add_up_by_model_and_count_a_repeated_call_once():
    def relayed(model, prompt, **cost):
        usage = {"usage": {"prompt_tokens": prompt, **cost}}
        return pair({"model": model, "messages": talk(f"ask {prompt}")}, completion("A", prompt) | usage)

    log = [relayed("x", 1, cost=0.5), relayed("x", 2, cost=0.25), relayed("x", 2, cost=0.25), relayed("y", 4)]
    assert session_of(log).stated == (StatedTotal("x", Usage(input=3), 0.75),)
    litellm = {"model": "z", "messages": talk("a"), "response": completion("A"), "response_cost": 0.125}
    assert session_of(litellm).stated == (StatedTotal("z", Usage(input=10), 0.125),)
    assert session_of(litellm | {"response_cost": 0}).stated == ()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress, zstandard.compress])
@pytest.mark.parametrize(
    "encode", [bytes.hex, lambda data: base64.b64encode(data).decode()], ids=["hex", "base64"]
)
def test_a_body_recorded_as_chunks(compress, encode):
    data = compress(json.dumps(completion("A")).encode())
    content = {"text": json.dumps([encode(data[:10]), encode(data[10:])])}
    assert outputs(session_of([pair({"messages": talk("a")}, None, content=content)]).main) == [["A"]]


def test_calls_keep_the_keys_that_stored_sessions_have():
    said = [{"type": "function_call", "namespace": "mcp__tides", "name": "high", "call_id": "c"}]
    passes = [{"type": "message", "input_tokens": tokens} for tokens in (4, 5)]
    calls = [
        responses("a", said, "r", usage={"input_tokens": 9, "cached_tokens": 4}),
        claude(talk("a"), "A", usage={"input_tokens": 9, "iterations": passes}),
    ]
    assert [session_of([call]).main.turns[0].call_key for call in calls] == [
        "121eddd39d558d29a3468693",
        "3e673192c87f691d09d405ea",
    ]


def test_a_cassette_that_ends_within_a_response_names_it_and_loads_the_rest():
    def interaction(prompt):
        request = {"uri": "https://api.example/chat/completions", "parsed_body": {"messages": talk("a")}}
        response = {"parsed_body": completion("A", prompt), "status": {"code": 200}}
        return {"request": request, "response": response}

    whole = yaml.safe_dump({"interactions": [interaction(10), interaction(234)], "version": 1})
    (session,), report = read(whole[: whole.rindex("234") + 2].encode())
    assert [prompts(thread) for thread in session.threads] == [[10]]
    assert "ends within" in report.problems[0].reason
