import pytest

from ctxlab.formats.qwen import QwenCode
from ctxlab.model import SideCall, Usage
from tests.formats.reading import causes, kinds, outputs, prompts, results, session_of, windows


def log(*entries, prefix="u", **shared):
    """Chains each record to the one before it, unless it names its parent."""
    return [
        {"uuid": f"{prefix}{at}", "parentUuid": f"{prefix}{at - 1}" if at else None, "sessionId": "s1"}
        | shared
        | entry
        for at, entry in enumerate(entries)
    ]


def said(role, *parts):
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def user(text, **fields):
    return {"type": "user", "message": said("user", text)} | fields


def reply(prompt, *parts, **fields):
    usage = {"usageMetadata": {"promptTokenCount": prompt}} if prompt else {}
    return {"type": "assistant", "message": said("model", *parts)} | usage | fields


def call(call_id, **arguments):
    return {"functionCall": {"id": call_id, "name": "agent", "args": arguments}}


def answer(call_id, text):
    return {"functionResponse": {"id": call_id, "response": {"output": text}}}


def result(call_id, text):
    return {"type": "tool_result", "message": said("user", answer(call_id, text))}


def system(subtype, **payload):
    return {"type": "system", "subtype": subtype, "systemPayload": payload}


def telemetry(prompt, **fields):
    event = {"event.name": "qwen-code.api_response", "model": "q", "input_token_count": prompt}
    return system("ui_telemetry", uiEvent=event | fields)


@pytest.mark.parametrize(("candidates", "total"), [(5, 105), (2, 105)], ids=["among", "beside"])
def test_thoughts_count_once_in_the_output(candidates, total):
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "thoughtsTokenCount": 3}
    usage = counts | {"candidatesTokenCount": candidates, "totalTokenCount": total}
    session = session_of(log(user("a"), reply(0, "A", usageMetadata=usage, contextWindowSize=1000)))
    assert (session.format, session.main.turns[0].limit) == ("qwen-code", 1000)
    assert session.main.turns[0].usage == Usage(40, 0, 60, 5, reasoning=3)


def test_a_rewind_leaves_billed_turns_behind():
    rewind = system("rewind") | {"parentUuid": "u1"}
    main = session_of(
        log(user("a"), reply(5, "A"), user("b"), reply(7, "B"), rewind, user("c"), reply(8, "C"))
    ).main
    assert (windows(main)[2], main.abandoned(), prompts(main)) == (["a", "A", "c"], {2}, [5, 7, 8])


def test_a_compression_restates_the_history_and_its_call_is_billed():
    summarised = telemetry(9, prompt_id="compress-1", response_text="gist")
    compressed = system("chat_compression", compressedHistory=[said("user", "gist"), said("model", "Noted")])
    entries = user("a"), telemetry(5), reply(5, "A"), summarised, compressed, user("b"), reply(4, "B")
    main, summariser = session_of(log(*entries)).threads
    assert (kinds(main), causes(main)) == (["summary", "assistant", "user"], [[], ["compaction"]])
    assert (summariser.role, windows(summariser), prompts(summariser)) == ("summariser", [["a", "A"]], [9])
    assert [turn.side_calls for turn in main.turns] == [(), ()]


def test_a_compression_without_a_summary_is_a_clearing():
    history = [said("user", "a"), said("model", call("c")), said("user", answer("c", "[cleared]"))]
    entries = user("a"), reply(5, call("c")), result("c", "long"), reply(9, "B")
    cleared = system("chat_compression", compressedHistory=[*history, said("model", "B")])
    main = session_of(log(*entries, cleared, user("b"), reply(7, "C"))).main
    assert (windows(main)[2], causes(main)[2]) == (["a", "{}", "[cleared]", "B", "b"], ["clearing"])


PARENT = log(
    *(user("a"), reply(5, call("c", prompt="brief"))),
    *(telemetry(20, subagent_name="scout"), telemetry(30, subagent_name="scout")),
    *(result("c", "found"), reply(7, "B")),
)
CHILD = log(
    *(user("brief"), reply(20, "Looking"), reply(0, call("d")), result("d", "two"), reply(30, "found")),
    prefix="v",
    agentId="scout-c",
    agentName="scout",
)


def test_a_sub_agents_file_is_a_thread_whose_model_the_telemetry_names():
    main, scout = session_of(CHILD, PARENT).threads
    assert (scout.role, scout.title, scout.parent, scout.launched_by) == ("subagent", "scout", "main", "c")
    assert (outputs(scout), results(scout)) == ([["Looking", "{}"], ["found"]], [("two", "{}", False)])
    assert [turn.model for turn in scout.turns] == ["q", "q"]
    assert not any(turn.side_calls for turn in main.turns)


def test_without_its_file_a_sub_agent_is_billed_from_the_telemetry():
    first, _ = session_of(PARENT).main.turns
    assert first.side_calls == (SideCall("other", "q", Usage(20)), SideCall("other", "q", Usage(30)))


def test_a_fork_marks_what_it_copied_and_keeps_its_own_side_calls():
    original = log(user("a"), reply(5, "A"))
    fork = log(user("a"), reply(5, "A"), telemetry(3), user("b"), reply(7, "B"), sessionId="s2")
    for entry in fork[:2]:
        entry["forkedFrom"] = {"sessionId": "s1"}
    copied, own = session_of(fork).main.turns
    assert (copied.copied, copied.call_key) == (True, session_of(original).main.turns[0].call_key)
    assert (own.copied, copied.side_calls, len(own.side_calls)) == (False, (), 1)


def test_notifications_are_injected_and_the_title_is_read():
    entries = user("a"), user("done", subtype="notification"), reply(5, "A")
    session = session_of(log(*entries, system("custom_title", customTitle="Boats")))
    assert (kinds(session.main), session.title) == (["user", "injected"], "Boats")


def test_a_chat_brings_its_sub_agents_files(tmp_path):
    (folder := tmp_path / "subagents" / "s1").mkdir(parents=True)
    for name in ("agent-x.jsonl", "agent-x.meta.json"):
        (folder / name).touch()
    assert QwenCode().companions(tmp_path / "chats" / "s1.jsonl", "s1") == [folder / "agent-x.jsonl"]
