"""What an incomplete trace says, and what it then does not support."""

import json

import pytest
from typer.testing import CliRunner

from ctxlab.cli import app
from ctxlab.explain.verdicts import NO_CONTENT
from ctxlab.formats.traces import gaps
from tests.formats.reading import encoded, prompts, read, session_of, windows

CACHED = "llm.token_count.prompt_details.cache_read"
TOOLS = ("read", "mail", "fax", "print")
RESULT = "The gate log of berth {} shows a vessel that came and left. " * 40


def message(at, prefix, role, content="", call="", answers=""):
    fields = {"role": role, "content": content, "tool_call_id": answers}
    if call:
        tool_call = {"id": call, "function.name": "read", "function.arguments": "{}"}
        fields |= {f"tool_calls.0.tool_call.{key}": value for key, value in tool_call.items()}
    return {f"llm.{prefix}_messages.{at}.message.{key}": value for key, value in fields.items() if value}


def run(turns=6, trace="ab" * 16):
    """A whole trace in OpenInference's terms: the root, then calls that each read a log but the last."""
    root = {"trace_id": trace, "span_id": "00000000000000ff", "name": "run", "start_time": 1772359200}
    spans, history = [root | {"attributes": {}}], message(0, "input", "user", "Check the gates.")
    for turn in range(turns):
        reply = {"call": f"call_{turn}"} if turn < turns - 1 else {"content": "All is well."}
        attributes = {
            "input.value": json.dumps({"messages": list(history.values())}),
            "llm.token_count.prompt": 1100 + 600 * turn,
            "llm.token_count.completion": 9,
            "llm.token_count.total": 1109 + 600 * turn,
            **history,
            **message(0, "output", "assistant", **reply),
            **{f"llm.tools.{at}.tool.json_schema": json.dumps({"name": it}) for at, it in enumerate(TOOLS)},
            "llm.system": "openai",
            "llm.model_name": "gpt-5.1",
            "openinference.span.kind": "LLM",
        }
        ids = {"span_id": f"{turn + 1:016x}", "parent_id": root["span_id"]}
        spans.append(root | ids | {"start_time": root["start_time"] + turn + 1, "attributes": attributes})
        history |= message(2 * turn + 1, "input", "assistant", call=f"call_{turn}")
        history |= message(2 * turn + 2, "input", "tool", RESULT.replace("{}", str(turn)), "", f"call_{turn}")
    return spans


def changed(change, spans=None):
    return [span | {"attributes": change(span["attributes"])} for span in spans or run()]


def without(*prefixes):
    return lambda attributes: {key: it for key, it in attributes.items() if not key.startswith(prefixes)}


def limited(limit=30):
    """As Python's SDK does it, the oldest attributes go."""
    return [
        span | {"attributes": dict(items[-limit:]), "dropped_attributes_count": max(0, len(items) - limit)}
        for span in run()
        for items in [list(span["attributes"].items())]
    ]


def truncated(attributes):
    return {key: value[:500] if isinstance(value, str) else value for key, value in attributes.items()}


def hidden(attributes):
    return without("llm.input_messages")(attributes) | {"input.value": "__REDACTED__"}


NO_TEXT = changed(without("llm.input_messages", "llm.output_messages", "input.value"))
LOST_CALL = [*run()[:3], *run()[4:]]
NOT_RECORDED = gaps.no_content(gaps.TraceSpan("", "", attributes={"llm.model_name": ""}))
INCOMPLETE = {
    "whole": (run(), 6, []),
    "root in another service": ([run()[0] | {"parent_id": "00000000000000aa"}, *run()[1:4]], 3, []),
    "limited": (limited(), 6, [gaps.DROPPED, gaps.DROPPED_USAGE]),
    "truncated": (changed(truncated), 6, [gaps.TRUNCATED]),
    "only the raw copy truncated": (changed(lambda it: it | {"input.value": '{"messages": ["Che'}), 6, []),
    "no text": (NO_TEXT, 6, [NOT_RECORDED]),
    "hidden": (changed(hidden), 6, [NOT_RECORDED]),
    "a call without usage": ([*run()[:6], *changed(without("llm.token"), run()[6:])], 6, [gaps.NO_USAGE]),
    "only the prompt's count lost": (
        [*run()[:6], *changed(lambda it: without("llm.token_count.p")(it) | {CACHED: 1024}, run()[6:])],
        6,
        [gaps.NO_USAGE],
    ),
    "no usage at all": (changed(without("llm.token")), 6, [gaps.ESTIMATED]),
    "a call lost": (LOST_CALL, 5, [gaps.LOST_CALLS]),
    "unfinished": (run()[1:4], 3, [gaps.UNFINISHED]),
    "no cache counts": (changed(without("llm.token_count.total")), 6, [gaps.NO_CACHE_COUNTS]),
    "begins midway": ([run()[0], *run()[3:]], 4, [gaps.NO_CONVERSATION]),
}


@pytest.mark.parametrize("name", INCOMPLETE)
def test_each_gap_is_named_and_the_calls_stay_one_thread(name):
    spans, turns, expected = INCOMPLETE[name]
    session = session_of(spans)
    assert ([len(thread.turns) for thread in session.threads], list(session.gaps)) == ([turns], expected)
    assert not any(turn.edits for turn in session.main.turns)


def test_a_count_that_cannot_be_read_leaves_the_bill_incomplete():
    (session,), _ = read([*run()[:6], *changed(lambda it: it | {CACHED: "n/a"}, run()[6:])])
    assert (len(session.main.turns), session.gaps) == (5, (gaps.BAD_USAGE,))


def test_calls_that_lost_their_start_still_give_the_windows():
    main = session_of(limited()).main
    assert prompts(main) == [1100, 1700, 2300, None, None, None]
    assert windows(main) == windows(session_of(run()).main)


def test_a_dump_does_not_count_its_dropped_attributes_but_shows_that_they_are_gone():
    def filled(attributes):
        return attributes | {f"other.{at}": at for at in range(128 - len(attributes))}

    spans = changed(lambda it: it | {"output.value": "{}"}, run(1)[1:])
    assert session_of(changed(filled, spans)).gaps == ()
    assert session_of(changed(filled, changed(without("input.value"), spans))).gaps == (gaps.DROPPED,)


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_calls_whose_history_the_provider_holds_are_one_thread(link):
    def chained(turn, span):
        earlier = {"id": "conv_1"} if link == "conversation" else f"resp_{turn - 1}" * bool(turn)
        response = {"object": "response", "id": f"resp_{turn}", "instructions": "Be brief.", link: earlier}
        said = message(0, "input", "system", "Be brief.") | message(1, "input", "user", f"Question {turn}")
        answer = message(0, "output", "assistant", "Yes") | {"output.value": json.dumps(response)}
        return span | {
            "attributes": without("llm.in", "llm.out", "llm.tools")(span["attributes"]) | said | answer
        }

    session = session_of([chained(turn, span) for turn, span in enumerate(run()[1:3])])
    first = ["Be brief.", "Question 0"]
    assert (windows(session.main), session.gaps) == ([first, [*first, "Yes", "Question 1"]], ())


def test_a_short_conversation_id_joins_only_the_traces_of_one_release():
    def trace(name, release):
        return changed(
            lambda it: it | {"session.id": "chat-1", "service.version": release}, run(1, name * 32)
        )

    sessions, _ = read([*trace("a", "1"), *trace("b", "1"), *trace("c", "2")])
    turns = [sum(len(thread.turns) for thread in session.threads) for session in sessions]
    assert (turns, [session.labels["release"] for session in sessions]) == ([2, 1], ["1", "2"])


@pytest.fixture(scope="module")
def ctxlab(tmp_path_factory):
    """Runs a command on a store with a whole trace, one without content, and one that lost a call."""
    folder = tmp_path_factory.mktemp("gaps")
    for name, spans in {"a": run(), "b": NO_TEXT, "c": LOST_CALL}.items():
        (folder / f"{name}.jsonl").write_bytes(encoded([span | {"trace_id": name * 32} for span in spans]))

    def command(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--db", str(folder / "db")])

    command.imported = command("import", *folder.glob("*.jsonl"), "--json")
    return command


def test_import_and_the_list_warn(ctxlab):
    warnings = {f"In 1 session: {gap.message}" for gap in (NOT_RECORDED, gaps.LOST_CALLS)}
    assert set(json.loads(ctxlab.imported.stdout)["warnings"]) == warnings
    listed = ctxlab("sessions").stdout
    assert all(warning in ctxlab.imported.stderr and warning in listed for warning in warnings)


def test_without_content_no_finding_or_practice_rests_on_it(ctxlab):
    whole, empty = (json.loads(ctxlab("audit", name, "--json").stdout) for name in ("otel-a", "otel-b"))
    rules = [{found["rule"] for found in (*audit["findings"], *audit["minor"])} for audit in (whole, empty)]
    assert "unused-tools" in rules[0] - rules[1]
    assert {practice["status"] for practice in empty["checklist"]} == {"unknown"}
    assert ("unused-tools" in empty["unchecked"], whole["unchecked"]) == (True, [])
    assert "No findings" not in ctxlab("audit", "otel-b").stdout


def test_without_content_no_tool_is_called_unused(ctxlab, tmp_path):
    items = json.loads(ctxlab("startup", "otel-b", "--json").stdout)["items"]
    assert {(item["uses"], item["saving_usd"]) for item in items} == {(None, None)}
    ctxlab("report", "otel-b", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ("Not checked" in page, "No rule found" in page) == (True, False)


@pytest.mark.parametrize(
    ("gate", "exits"),
    [
        (["--max-cost", 9, "--max-peak", "1m"], [0, 0, 3]),
        (["--fail-on", "retry-loop"], [0, 3, 0]),
        (["--max-finding-cost", 9, "--fail-on-practice", "raw-output"], [0, 3, 3]),
    ],
)
def test_a_gate_passes_only_if_the_trace_has_what_it_depends_on(gate, exits, ctxlab):
    results = [ctxlab("audit", f"otel-{name}", *gate) for name in "abc"]
    assert [result.exit_code for result in results] == exits
    assert all("cannot be checked" in result.stderr for result in results if result.exit_code)


def test_without_content_there_is_no_saving(ctxlab):
    policy = "--set", "clear_tool_results.trigger=1", "--set", "clear_tool_results.keep=1", "--json"
    whole, empty = (json.loads(ctxlab("replay", name, *policy).stdout) for name in ("otel-a", "otel-b"))
    assert whole["result"]["prompt_tokens"] < whole["baseline"]["prompt_tokens"]
    assert (empty["result"], empty["verdict"]) == (empty["baseline"], NO_CONTENT)
    assert NOT_RECORDED.message in empty["warnings"]
    assert NOT_RECORDED.message in str(ctxlab("tune", "otel-b").exception)
