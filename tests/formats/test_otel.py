import json

import pytest

from ctxlab.formats.report import UnreadableError
from ctxlab.model import StatedTotal, Usage
from tests.formats.reading import kinds, outputs, prompts, read, results, session_of, windows

TRACE = "ab" * 16
DOCUMENTS = ["Otters hold hands while asleep.", "Wombats leave cubic droppings."]


def span(number, attributes, parent=0, trace=TRACE):
    ids = {"trace_id": trace, "span_id": f"{number:016x}", "parent_span_id": f"{parent:016x}"}
    return ids | {"name": "span", "start_time": (1772359200 + number) * 10**9, "attributes": attributes}


def said(role, *parts):
    return {
        "role": role,
        "parts": [{"type": "text", "content": it} if isinstance(it, str) else it for it in parts],
    }


def chat(given, output, prompt=10):
    messages = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([output])}
    return messages | {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": prompt}


def simple(question, prompt=10):
    return chat([said("user", question)], said("assistant", "A"), prompt)


def otlp(it):
    values = [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in it["attributes"].items()
    ]
    return {
        "traceId": TRACE,
        "spanId": it["span_id"],
        "name": "span",
        "startTimeUnixNano": str(it["start_time"]),
        "attributes": values,
    }


def jaeger(it):
    tags = [{"key": key, "value": value} for key, value in it["attributes"].items()]
    return {
        "traceID": TRACE,
        "spanID": it["span_id"],
        "operationName": "span",
        "startTime": it["start_time"] // 1000,
        "tags": tags,
    }


@pytest.mark.parametrize(
    "envelope",
    [
        lambda it: {"resourceSpans": [{"scopeSpans": [{"spans": [otlp(it)]}]}]},
        lambda it: {"batches": [{"instrumentationLibrarySpans": [{"spans": [otlp(it)]}]}]},
        lambda it: {"data": [{"spans": [jaeger(it)]}]},
        lambda it: {
            "spans": [
                it
                | {"span_id": None, "trace_id": None, "context": {"trace_id": int(TRACE, 16), "span_id": 1}}
            ]
        },
    ],
    ids=["OTLP", "Tempo", "Jaeger", "SDK"],
)
def test_every_envelope_gives_the_same_session(envelope):
    call = span(1, simple("a"))
    assert session_of(envelope(call)) == session_of([call])


def test_genai_messages_in_order_of_start():
    use = {"type": "tool_call", "id": "call_1", "name": "ls", "arguments": {"a": 1}}
    resent = use | {"id": "fc_1", "arguments": '{"a": 1}'}
    answer = said("tool", {"type": "tool_call_response", "id": "call_1", "response": "a.py"})
    head = {
        "gen_ai.tool.definitions": '[{"name":"ls"}]',
        "gen_ai.system_instructions": '[{"type":"text","content":"rules"}]',
    }
    first = chat([said("user", "go")], said("assistant", use)) | {"gen_ai.usage.cache_read.input_tokens": 4}
    second = chat([said("user", "go"), said("assistant", resent), answer], said("assistant", "ok"))
    (main,) = session_of([span(2, second | head), span(1, first | head)]).threads
    assert [block.text for block in main.blocks] == ['{"name":"ls"}', "rules", "go", '{"a":1}', "a.py", "ok"]
    assert (main.turns[0].usage, results(main)) == (Usage(6, 0, 4), [("a.py", '{"a":1}', False)])


@pytest.mark.parametrize(
    ("content", "tokens"),
    [
        ("gen_ai.prompt.{}.content", "gen_ai.usage.prompt_tokens"),
        ("llm.input_messages.{}.message.content", "llm.token_count.prompt"),
        ("llm.input_messages.{}.message.contents.0.message_content.text", "llm.token_count.prompt"),
    ],
)
def test_indexed_messages_sort_by_number_and_the_raw_input_is_ignored(content, tokens):
    attributes = {content.format(at): f"m{at}" for at in (10, 2, 0)} | {tokens: 5, "input.value": "copy"}
    main = session_of([span(1, attributes)]).main
    assert (windows(main), prompts(main)) == ([["m0", "m2", "m10"]], [5])


def test_a_prompt_figure_that_omits_the_cache():
    main = session_of([span(1, simple("a", 3) | {"gen_ai.usage.cache_read_input_tokens": 90})]).main
    assert main.turns[0].usage == Usage(3, 0, 90)


def test_only_the_innermost_span_counts():
    agent = span(1, {"openinference.span.kind": "AGENT", "llm.token_count.prompt": 99})
    embedding = span(5, {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 4}, parent=1)
    inner = span(4, {"gen_ai.usage.input_tokens": 10}, parent=3)
    (main,) = session_of(
        [agent, span(2, simple("a"), parent=1), span(3, simple("a"), parent=2), inner, embedding]
    ).threads
    assert (windows(main), prompts(main)) == ([["a"]], [10])


def test_named_agents_get_their_own_threads():
    handed_over = chat([said("user", "a"), said("assistant", "A")], said("assistant", "B"), 5)
    log = [span(1, {"gen_ai.agent.name": "triage"}), span(2, simple("a"), parent=1)]
    log += [span(3, {"gen_ai.agent.name": "expert"}), span(4, handed_over, parent=3)]
    assert [(it.title, prompts(it)) for it in session_of(log).threads] == [("triage", [10]), ("expert", [5])]


def test_calls_without_input_are_rebuilt_from_tool_spans():
    first = chat(
        [said("user", "go")], said("assistant", {"type": "tool_call", "name": "ls", "arguments": "{}"})
    )
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ls", "gen_ai.output": "denied"}
    second = {"gen_ai.usage.input_tokens": 20, "gen_ai.output": "ok"}
    main = session_of([span(1, first), span(2, tool) | {"status": {"code": "ERROR"}}, span(3, second)]).main
    assert (windows(main)[1], outputs(main)[1]) == (["go", "{}", "denied"], ["ok"])
    assert results(main) == [("denied", "{}", True)]


def retrieval(scores):
    attributes = {"retrieval.documents.0.document.metadata": '{"source": "zoo.txt"}'}
    for at, (text, score) in enumerate(zip(DOCUMENTS, scores, strict=True)):
        attributes |= {
            f"retrieval.documents.{at}.document.content": text,
            f"retrieval.documents.{at}.document.score": score,
        }
    return attributes


def test_documents_are_cut_out_of_the_prompt():
    main = session_of(
        [span(1, retrieval([0.9, 0.4])), span(2, simple("Use: {}\n\n{} Why?".format(*DOCUMENTS)))]
    ).main
    assert [(it.kind, it.text, it.score, it.source) for it in main.window(1)] == [
        ("user", "Use: ", None, ""),
        ("chunk", DOCUMENTS[0], 0.9, "zoo.txt"),
        ("chunk", DOCUMENTS[1], 0.4, ""),
        ("user", " Why?", None, ""),
    ]


def test_distances_on_another_span_become_scores():
    hits = [
        {"document.content": text, "document.score": it}
        for text, it in zip(DOCUMENTS, (0.25, 1), strict=True)
    ]
    log = [span(1, retrieval([None, None])), span(2, {"db.query.retrieved_documents": json.dumps(hits)})]
    main = session_of([*log, span(3, simple(" ".join(DOCUMENTS)))]).main
    assert [(it.score, it.source) for it in main.window(1)] == [(0.8, "zoo.txt"), (0.5, "")]


def test_documents_in_a_tool_result_stay_with_their_call():
    use = said("assistant", {"type": "tool_call", "id": "c", "name": "search"})
    answer = said("tool", {"type": "tool_call_response", "id": "c", "response": f"1. {DOCUMENTS[0]}"})
    main = session_of(
        [span(1, retrieval([0.9, 0.4])), span(2, chat([use, answer], said("assistant", "A")))]
    ).main
    assert kinds(main) == ["tool_call", "tool_result", "chunk"]
    assert [block.answers for block in main.window(1)] == [None, 0, 0]


def test_traces_are_sessions_unless_they_name_one_conversation():
    def log(conversation):
        return [span(at, simple(str(at)) | {"session.id": conversation}, trace=str(at) * 32) for at in (1, 2)]

    assert [len(read(log(name))[0]) for name in ("default", "conversation-0123456789")] == [2, 1]


def test_a_parent_cycle_does_not_hang():
    assert prompts(
        session_of([span(1, {}, parent=2), span(2, {}, parent=1), span(3, simple("a"), parent=1)]).main
    ) == [10]


def test_negative_usage_is_named():
    (session,), report = read([span(1, simple("a", -1)), span(2, simple("b"))])
    assert windows(session.main) == [["b"]]
    assert report.problems[0].reason.startswith("line 1: usage of span")


def test_a_trace_without_model_calls_is_refused():
    with pytest.raises(UnreadableError, match="no span is a call"):
        read([span(1, {"http.method": "GET"})])


def flat(side, role, *parts):
    """One OpenInference message with content parts."""
    prefix = f"llm.{side}_messages.0.message"
    fields = {
        f"{prefix}.contents.{at}.{key}": value for at, part in enumerate(parts) for key, value in part.items()
    }
    return fields | {f"{prefix}.role": role}


def part(part_type, **fields):
    return {f"message_content.{key}": value for key, value in (fields | {"type": part_type}).items()}


def test_openinferences_part_types():
    document = part("document", **{"document.document.content": DOCUMENTS[0], "document.document.id": "d1"})
    sound = part("audio", **{"audio.audio.url": "data:audio/wav;base64,AAAA"})
    call = {"tool_call.id": "c", "tool_call.function.name": "tide", "tool_call.function.arguments": "{}"}
    reply = part("reasoning", text="Hm", signature="sig"), part("tool_use") | call, part("text", text="Six")
    attributes = flat("input", "user", document, sound, part("text", text="When?")) | flat(
        "output", "assistant", *reply
    )
    attributes |= {f"llm.output_messages.0.message.tool_calls.0.{key}": value for key, value in call.items()}
    blocks = session_of([span(1, attributes | {"llm.token_count.prompt": 9})]).main.blocks
    assert [block.kind for block in blocks] == [
        "chunk",
        "image",
        "user",
        "thinking",
        "tool_call",
        "assistant",
    ]
    assert (blocks[0].text, blocks[0].source, blocks[3].signature) == (DOCUMENTS[0], "d1", "sig")


BARE = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10}


def logged(name, attributes=(), **fields):
    record = otlp(span(1, dict(attributes)))
    record["timeUnixNano"] = record.pop("startTimeUnixNano")
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record | {"eventName": name} | fields]}]}]}


def body(**fields):
    values = [{"key": key, "value": {"stringValue": value}} for key, value in fields.items()]
    return {"kvlistValue": {"values": values}}


DETAILS = logged("gen_ai.client.inference.operation.details", simple("When?"))
ONE_EACH = [
    logged("gen_ai.system.message", body=body(content="Be brief")),
    logged("gen_ai.user.message", body=body(content="When?")),
    logged("gen_ai.choice", body=body(message="A")),
]


@pytest.mark.parametrize(("records", "window"), [([DETAILS], ["When?"]), (ONE_EACH, ["Be brief", "When?"])])
def test_content_in_log_records_joins_its_span_from_any_file(records, window):
    spans = [otlp(span(1, BARE))]
    for files in ([spans + records], [records, spans], [spans, records, records]):
        session = session_of(*files)
        assert (windows(session.main), outputs(session.main), prompts(session.main)) == (
            [window],
            [["A"]],
            [10],
        )


def test_a_log_record_with_usage_is_the_same_call_as_its_span():
    alone, joined = (
        session_of([DETAILS]),
        session_of([otlp(span(1, BARE)) | {"startTimeUnixNano": "1"}, DETAILS]),
    )
    assert prompts(alone.main) == [10]
    assert alone.main.turns[0].call_key == joined.main.turns[0].call_key
    assert session_of(ONE_EACH).threads == ()


def test_a_span_with_an_event_for_each_message():
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "When?"}]'}},
        {"name": "gen_ai.choice", "attributes": {"message": '[{"text": "Six"}]'}},
    ]
    main = session_of([span(1, BARE) | {"events": events}]).main
    assert (windows(main), outputs(main)) == ([["When?"]], [["Six"]])


@pytest.mark.parametrize(
    ("attributes", "tier"),
    [
        ({"openai.response.service_tier": "priority"}, "priority"),
        ({"gen_ai.openai.request.service_tier": "flex"}, "flex"),
        ({"openai.request.service_tier": "priority", "openai.response.service_tier": "default"}, ""),
        ({"output.value": '{"usage": {"service_tier": "standard", "speed": "fast"}}'}, "fast"),
        ({"llm.invocation_parameters": '{"service_tier": "flex"}'}, "flex"),
    ],
)
def test_the_tier_that_was_served_is_preferred_to_the_one_asked_for(attributes, tier):
    assert session_of([span(1, simple("a") | attributes)]).main.turns[0].tier == tier


@pytest.mark.parametrize(
    ("costs", "rates"),
    [
        ({"operation.cost": 0.75}, {}),
        ({"gen_ai.usage.input_cost": 0.5, "gen_ai.usage.output_cost": 0.25}, {"input": 500, "output": 2500}),
        ({"llm.cost.total": 0.75, "llm.cost.prompt_details.input": 0.5}, {"input": 500}),
    ],
)
def test_costs_are_stated_once_though_a_wrapper_repeats_them(costs, rates):
    call = simple("a", 1000) | costs | {"gen_ai.usage.output_tokens": 100, "gen_ai.request.model": "m"}
    session = session_of([span(1, call), span(2, call, parent=1)])
    assert session.stated == (StatedTotal("m", Usage(1000, output=100), 0.75, rates),)


def test_a_count_that_is_still_in_its_otlp_wrapper():
    counts = {"ai.usage.reasoningTokens": '{"intValue":0}', "ai.usage.cachedInputTokens": '{"intValue":4}'}
    assert session_of([span(1, simple("a") | counts)]).main.turns[0].usage == Usage(6, cache_read=4)
