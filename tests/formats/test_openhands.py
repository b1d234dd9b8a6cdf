import pytest

from ctxlab.model import StatedTotal, Usage
from tests.formats.reading import causes, kinds, prompts, results, session_of, windows


def events(*listed):
    return [{"id": number, "source": "agent"} | event for number, event in enumerate(listed)]


def message(text, source="user"):
    return {"source": source, "action": "message", "args": {"content": text}}


def ran(*commands, **usage):
    """The actions and observations of one response."""
    calls = [{"id": it, "function": {"name": "bash", "arguments": it}} for it in commands]
    response = {
        "id": commands[0],
        "choices": [{"message": {"tool_calls": calls}}],
        "usage": {"prompt_tokens": 10} | usage,
    }
    for command in commands:
        metadata = {"tool_call_metadata": {"tool_call_id": command, "model_response": response}}
        yield {"action": "run", "args": {"command": command}} | metadata
        yield {"observation": "run", "content": command.upper(), "success": command != "bad"} | metadata


def test_a_response_counts_once_however_often_it_is_repeated():
    first = ran("ls", "bad", cache_creation_input_tokens=3, cache_read_input_tokens=5)
    main = session_of(events(message("go"), *first, *ran("pwd"))).main
    assert windows(main) == [["go"], ["go", "ls", "bad", "LS", "BAD"]]
    assert main.turns[0].usage == Usage(2, 3, 5)
    assert results(main)[:2] == [("LS", "ls", False), ("BAD", "bad", True)]


def test_what_is_context_and_what_is_not():
    log = events(
        {"action": "system", "args": {"content": "rules", "tools": [{"name": "bash"}]}},
        {"observation": "agent_state_changed", "content": "x"},
        {"observation": "null", "content": "x"},
        {"observation": "recall", "content": "x", "extras": {"repo_instructions": "use tabs"}},
        message("hello", "agent"),
        *ran("ls"),
    )
    assert kinds(session_of(log).main) == ["tool_schema", "system", "note", "assistant"]


@pytest.mark.parametrize(
    "forgotten",
    [{"forgotten_event_ids": [1, 2]}, {"forgotten_events_start_id": 1, "forgotten_events_end_id": 2}],
)
def test_condensation(forgotten):
    first = {"action": "condensation", "args": forgotten | {"summary": "S1", "summary_offset": 1}}
    second = {
        "action": "condensation",
        "args": {"forgotten_event_ids": [3], "summary": "S2", "summary_offset": 1},
    }
    main = session_of(events(message("go"), *ran("a"), *ran("b"), first, *ran("c"), second, *ran("d"))).main
    assert windows(main)[2:] == [["go", "S1", "b", "B"], ["go", "S2", "c", "C"]]
    assert causes(main)[2:] == [["compaction"], ["compaction"]]


def test_without_function_calling_each_action_is_a_call():
    action = {"action": "run", "args": {"command": "ls", "thought": "look"}}
    log = events(
        message("go"), action, {"observation": "run", "content": "a.py", "cause": 1}, message("done", "agent")
    )
    main = session_of({"instance_id": "x", "history": log}).main
    assert (prompts(main), results(main)) == ([None, None], [("a.py", '{"command":"ls"}', False)])


def test_long_lived_writes_and_the_latest_totals():
    details = {"cache_creation_tokens": 6, "cache_creation_token_details": {"ephemeral_1h_input_tokens": 4}}
    log = events(message("go"), *ran("ls", prompt_tokens_details=details))
    for event, cost in zip(log[1:], (0.25, 0.5), strict=True):
        used = {"prompt_tokens": 10, "cache_write_tokens": 6}
        event["llm_metrics"] = {"accumulated_cost": cost, "accumulated_token_usage": used}
    session = session_of(log)
    assert session.main.turns[0].usage == Usage(4, 6, cache_write_1h=4)
    assert session.stated == (StatedTotal("", Usage(4, 6), 0.5),)
