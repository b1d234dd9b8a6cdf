import io
import json
import zipfile

import pytest

from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.model import StatedTotal, Usage
from ctxlab.store import Store
from tests.formats.reading import causes, kinds, outputs, prompts, read, results, session_of, windows

HEADER = {"version": 2, "status": "success", "eval": {"task": "tides"}}


def say(role, content, **fields):
    return {"role": role, "content": content} | fields


def model(messages, reply, prompt=10, **fields):
    reply = say("assistant", reply) if isinstance(reply, str | list) else reply
    usage = {"input_tokens": prompt} if isinstance(prompt, int) else prompt
    output = {"model": "m-1", "choices": [{"message": reply}], "usage": usage}
    return {"event": "model", "model": "maker/m", "input": messages, "output": output} | fields


def span(span_id, span_type, parent=None):
    return {"event": "span_begin", "id": span_id, "type": span_type, "name": span_id, "parent_id": parent}


def sample(*events, epoch=1, **fields):
    stamped = [{"timestamp": 1772359200 + 100 * epoch + at} | event for at, event in enumerate(events)]
    return {"id": 7, "epoch": epoch, "target": "six", "events": stamped} | fields


ASKED = [say("user", "Tide?")]


def test_each_sample_and_epoch_of_a_json_log_is_a_session():
    sessions, _ = read(HEADER | {"samples": [sample(model(ASKED, "Six"), epoch=epoch) for epoch in (1, 2)]})
    assert [session.title for session in sessions] == ["Sample 7, epoch 1: Tide?", "Sample 7, epoch 2: Tide?"]
    assert len({session.main.turns[0].call_key for session in sessions}) == 2


def test_an_archive_gives_its_samples_and_no_complaint():
    one, packed = sample(model(ASKED, "Six")), io.BytesIO()
    members = {
        "_journal/start.json": HEADER,
        "samples/7_epoch_1.json": one,
        "summaries.json": [{"id": 7, "epoch": 1, "input": [*ASKED, say("assistant", "An example")]}],
        "reductions.json": [{"scorer": "match"}],
        "header.json": HEADER,
    }
    with zipfile.ZipFile(packed, "w") as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    imported = import_logs(Store(), [LogFile.uploaded("tides.eval", packed.getvalue())])
    assert imported.report.problems == []
    assert imported.session_ids == [session_of(HEADER | {"samples": [one]}).id]


@pytest.mark.parametrize(
    "pooled", [lambda pool: {"message_pool": pool}, lambda pool: {"events_data": {"messages": pool}}]
)
def test_attachments_and_pooled_messages_are_resolved(pooled):
    calls = [{"id": "c", "function": "tide", "arguments": {"port": "attachment://2"}}]
    asking = say("assistant", "", tool_calls=calls)
    pool = [
        say("user", "attachment://1"),
        say("user", "unused"),
        asking,
        say("tool", "six", tool_call_id="c"),
    ]
    events = model([], asking, input_refs=[[0, 1]]), model([], "Six", 20, input_refs=[[0, 1], [2, 4]])
    main = session_of(sample(*events, attachments={"1": "Tide?", "2": "Brest"}, **pooled(pool))).main
    assert windows(main) == [["Tide?"], ["Tide?", '{"port":"Brest"}', "six"]]


@pytest.mark.parametrize(("prompt", "output"), [(40, 5), (100, 5), (40, 2)], ids=["now", "older", "Gemini"])
def test_the_total_tells_what_the_counts_include(prompt, output):
    counts = {"input_tokens": prompt, "output_tokens": output, "input_tokens_cache_read": 60}
    usage = counts | {"reasoning_tokens": 3, "total_tokens": 105}
    assert session_of(sample(model(ASKED, "Six", usage))).main.turns[0].usage == Usage(
        40, 0, 60, 5, reasoning=3
    )


def test_the_raw_response_gives_the_tier_and_long_lived_writes():
    raw = {"usage": {"service_tier": "batch", "cache_creation": {"ephemeral_1h_input_tokens": 30}}}
    usage = {"input_tokens": 1, "input_tokens_cache_write": 30}
    (turn,) = session_of(sample(model(ASKED, "Six", usage, call={"response": raw}))).main.turns
    assert (turn.tier, turn.usage) == ("batch", Usage(1, 30, cache_write_1h=30))


@pytest.mark.parametrize(
    ("opening", "place"),
    [
        ([span("judge", "scorer")], {"span_id": "judge"}),
        ([{"event": "step", "action": "begin", "type": "scorer", "name": "judge"}], {}),
    ],
    ids=["spans", "steps"],
)
def test_a_scorer_is_never_the_main_thread(opening, place):
    grading = model([say("user", "Grade it")], "C", 900, **place)
    main, judge = session_of(sample(model(ASKED, "Six"), *opening, grading)).threads
    assert (prompts(main), prompts(judge)) == ([10], [900])
    assert (judge.role, judge.parent, judge.title) == ("subagent", "main", "judge")


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_sub_agent_is_tied_to_the_call_that_briefed_it(is_nested):
    asking = say(
        "assistant", "", tool_calls=[{"id": "c", "function": "scout", "arguments": {"input": "Look"}}]
    )
    inner = [span("scout", "agent"), model([say("user", "Look")], "Six", 900, span_id="scout")]
    events = [{"event": "tool", "events": inner}] if is_nested else inner
    _, scout = session_of(sample(model(ASKED, asking), *events)).threads
    assert (scout.title, scout.launched_by, prompts(scout)) == ("scout", "c", [900])


def test_a_compaction_has_a_summariser():
    gist = "High water is at six in every port that we have tried."
    second = [*ASKED, say("assistant", "Long " * 50), say("user", "And?")]
    asking = [*second, say("assistant", "More"), say("user", "Summarise")]
    before = model(ASKED, "Long " * 50), model(second, "More", 70)
    after = model([*ASKED, say("user", f"So far: {gist}")], "Six", 30)
    main, summariser = session_of(
        sample(*before, model(asking, gist, 90, origin="compaction"), after)
    ).threads
    assert (causes(main), kinds(main)) == ([[], [], ["compaction"]], ["user", "summary"])
    assert (summariser.role, prompts(summariser)) == ("summariser", [90])


def test_cached_and_failed_calls_are_not_billed_but_retried_ones_are():
    failed = model(ASKED, "") | {"output": {}, "error": "overloaded"}
    events = model(ASKED, "Old", 7, cache="read"), failed, model(ASKED, "Six")
    session = session_of(sample(*events, error_retries=[{"events": [model(ASKED, "Fi", 9)]}]))
    assert sorted(prompt for thread in session.threads for prompt in prompts(thread)) == [9, 10]


def test_reasoning_media_and_tool_errors():
    asking = say("assistant", "", tool_calls=[{"id": "c", "function": "tide", "arguments": {}}])
    picture = say("user", [{"type": "image", "image": "data:image/png;base64,AAAA"}])
    messages = [picture, asking, say("tool", "", tool_call_id="c", error={"message": "no such port"})]
    reply = [{"type": "reasoning", "reasoning": "opaque", "redacted": True}, {"type": "text", "text": "Six"}]
    main = session_of(sample(model(messages, reply))).main
    assert (kinds(main)[0], results(main)) == ("image", [("no such port", "{}", True)])
    assert (outputs(main), main.blocks[-2].signature) == ([["", "Six"]], "opaque")


def test_the_samples_own_totals_are_stated_under_the_model_that_answered():
    totals = {"maker/m": {"input_tokens": 10, "total_cost": 0.25}}
    assert session_of(sample(model(ASKED, "Six"), model_usage=totals)).stated == (
        StatedTotal("m-1", Usage(10), 0.25),
    )
