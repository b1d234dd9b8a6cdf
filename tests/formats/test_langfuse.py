import json

import pytest

from ctxlab.model import StatedTotal, Usage
from tests.formats.reading import kinds, prompts, results, session_of, windows

TRACE = "cd" * 16


def observation(number, kind="GENERATION", **fields):
    return {
        "id": f"o{number}",
        "traceId": TRACE,
        "type": kind,
        "startTime": f"2026-03-01T10:00:0{number}Z",
    } | fields


def generation(number, question="a", **fields):
    given = json.dumps([{"role": "user", "content": question}])
    return observation(number, input=given, output="A", model="m", usageDetails={"input": 10}) | fields


def test_only_generations_with_usage_are_calls_and_copies_count_once():
    listed = [generation(1, "wrapper", usageDetails={}), generation(2, parentObservationId="o1")]
    session = session_of(
        {"trace": {"id": TRACE, "name": "bot", "observations": listed}, "observations": listed}
    )
    assert (windows(session.main), prompts(session.main), len(session.threads)) == ([["a"]], [10], 1)
    assert (session.id, session.agent, session.main.turns[0].model) == (f"langfuse-{TRACE}", "bot", "m")


@pytest.mark.parametrize(
    "details",
    [
        {"input": 40, "input_cached_tokens": 60, "output": 2, "output_reasoning_tokens": 3, "total": 105},
        {"input": 100, "input_cache_read": 60, "output": 5, "output_reasoning": 3, "total": 105},
    ],
    ids=["apart", "overlapping"],
)
def test_the_total_tells_whether_counts_overlap(details):
    assert session_of([generation(1, usageDetails=details)]).main.turns[0].usage == Usage(
        40, 0, 60, 5, reasoning=3
    )


def test_a_request_with_tools_and_a_retrieved_document():
    found = observation(1, "RETRIEVER", output=[{"page_content": "Otters hold hands.", "score": 0.9}])
    request = {
        "tools": [{"name": "ls"}],
        "messages": [{"role": "user", "content": "Otters hold hands. Why?"}],
    }
    main = session_of({"data": [found, generation(2, input=request)]}).main
    assert [(it.kind, it.score) for it in main.window(1)] == [
        ("tool_schema", None),
        ("chunk", 0.9),
        ("user", None),
    ]


def test_a_call_that_lost_its_input_continues_the_last():
    calls = json.dumps([{"toolCallId": "c", "toolName": "search", "input": {}}])
    first = generation(1, output=None, metadata={"attributes": {"ai.response.toolCalls": calls}})
    log = [first, observation(2, "TOOL", name="search", output="found"), generation(3, input=None)]
    assert windows(session_of(log).main) == [["a"], ["a", "{}", "found"]]


def test_langchains_cache_writes_by_lifetime():
    writes = {"input_ephemeral_5m_input_tokens": 300, "input_ephemeral_1h_input_tokens": 200}
    details = {"input": 10, "output": 20, "total": 530, "input_cache_creation": 0} | writes
    (turn,) = session_of([generation(1, usageDetails=details)]).main.turns
    assert turn.usage == Usage(10, 500, 0, 20, cache_write_1h=200)


@pytest.mark.parametrize(
    "fields",
    [
        {"usageDetails": {"input": 0, "input_flex": 10, "total": 10}},
        {"modelParameters": {"service_tier": "flex"}},
    ],
)
def test_the_service_tier(fields):
    (turn,) = session_of([generation(1, **fields)]).main.turns
    assert (turn.tier, turn.usage) == ("flex", Usage(10))


def test_costs_are_stated_with_the_prices_that_they_show():
    bill = {
        "usageDetails": {"input": 1000, "output": 100},
        "costDetails": {"input": 0.25, "output": 0.125, "total": 0.375},
    }
    session = session_of([generation(1, **bill), generation(2, "b", **bill)])
    assert session.stated == (
        StatedTotal("m", Usage(2000, output=200), 0.75, {"input": 250, "output": 1250}),
    )


@pytest.mark.parametrize(
    "schema", [{"type": "function", "function": {"name": "tide"}}, {"name": "tide", "input_schema": {}}]
)
@pytest.mark.parametrize(
    "content", ["", [{"type": "tool_use", "id": "c", "name": "tide", "input": {"port": "Brest"}}]]
)
def test_langchains_tool_schemas_and_calls(schema, content):
    calls = [{"name": "tide", "args": {"port": "Brest"}, "id": "c", "type": "tool_call"}]
    messages = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "content": content, "tool_calls": calls},
        {"role": "tool", "content": "06:10", "tool_call_id": "c"},
        {"role": "tool", "content": schema},
    ]
    main = session_of([generation(1, input=messages)]).main
    assert (kinds(main), main.blocks[0].tool) == (["tool_schema", "user", "tool_call", "tool_result"], "tide")
    assert results(main) == [("06:10", '{"port":"Brest"}', False)]


@pytest.mark.parametrize(("unit", "expected"), [("TOKENS", Usage(30, output=5)), ("CHARACTERS", None)])
def test_older_exports_have_only_usage(unit, expected):
    older = generation(1, usageDetails=None, usage={"input": 30, "output": 5, "total": 35, "unit": unit})
    assert session_of([older]).main.turns[0].usage == expected


def test_a_traces_metadata_and_scores_are_labels():
    trace = {
        "id": TRACE,
        "userId": "clerk",
        "release": "v2",
        "tags": ["beta", "eu"],
        "metadata": {"team": "gates", "api_key": "sk-SEKRET", "ls_provider": "openai"},
        "scores": [{"name": "solved", "value": 1}],
    }
    assert session_of({"trace": trace, "observations": [generation(1)]}).labels == {
        "release": "v2",
        "score": "1",
        "solved": "1",
        "tags": "beta,eu",
        "team": "gates",
        "user": "clerk",
    }
