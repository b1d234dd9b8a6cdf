import json

import pytest

from ctxlab.formats.report import UnreadableError
from ctxlab.model import SideCall, StatedTotal, Usage
from tests.formats.reading import causes, kinds, outputs, prompts, read, results, session_of, windows

HEADER = {"type": "session", "id": "s-1", "cwd": "/repo"}


def message(role, content=None, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def reply(content, prompt=10, **fields):
    return message("assistant", content, usage={"input": prompt}, **fields)


def tree(*entries):
    """Entries with ids 1, 2 and so on, each the child of the last unless it names a parent."""
    ids = [{"id": str(at + 1), "parentId": str(at) if at else None} for at in range(len(entries))]
    return [HEADER | {"version": 3}, *(link | entry for link, entry in zip(ids, entries, strict=True))]


def test_a_call_with_a_failed_tool():
    content = [
        {"type": "thinking", "thinking": "hm"},
        {"type": "toolCall", "id": "c", "name": "ls", "arguments": {}},
    ]
    usage = {"input": 1, "cacheWrite": 2, "cacheRead": 3, "output": 4}
    first = message("assistant", content, usage=usage, model="m", timestamp=1772359200000)
    result = message("toolResult", [{"type": "text", "text": "no"}], toolCallId="c", isError=True)
    session = session_of(
        tree(message("user", "go"), first, result, reply("ok"), {"type": "session_info", "name": "T"})
    )
    turn = session.main.turns[0]
    assert (turn.usage, turn.model, turn.time.year) == (Usage(1, 2, 3, 4), "m", 2026)
    assert windows(session.main) == [["go"], ["go", "hm", "{}", "no"]]
    assert results(session.main) == [("no", "{}", True)]
    assert (session.id, session.title, session.project) == ("s-1", "T", "/repo")


def test_a_branch_sees_its_ancestors_and_the_summary_of_what_it_left():
    left = {"type": "branch_summary", "summary": "tried b", "parentId": "2"}
    main = session_of(
        tree(message("user", "a"), reply("A"), message("user", "b"), reply("B"), left, reply("C"))
    ).main
    assert windows(main)[-1] == ["a", "A", "tried b"]
    assert main.abandoned() == {2}


def test_compaction_keeps_entries_from_the_named_one():
    talk = [message("user", "a"), reply("A"), message("user", "b"), reply("B")]
    by_id = tree(*talk, {"type": "compaction", "summary": "S", "firstKeptEntryId": "3"}, reply("C"))
    by_index = [HEADER, *talk, {"type": "compaction", "summary": "S", "firstKeptEntryIndex": 3}, reply("C")]
    for log in by_id, by_index:
        main = session_of(log).main
        assert (windows(main)[-1], causes(main)[-1]) == (["S", "b", "B"], ["compaction"])


def test_a_second_compaction_drops_the_first_summary_and_may_be_billed():
    first = {"type": "compaction", "summary": "S1", "firstKeptEntryId": "2"}
    second = {"type": "compaction", "summary": "S2", "firstKeptEntryId": "2", "usage": {"input": 30}}
    main, summariser = session_of(
        tree(message("user", "a"), reply("A"), first, reply("B"), second, reply("C"))
    ).threads
    assert windows(main)[-1] == ["S2", "A", "B"]
    assert (summariser.role, prompts(summariser), outputs(summariser)) == ("summariser", [30], [["S2"]])


def test_failed_calls_leave_later_windows_and_count_only_if_billed():
    log = tree(
        message("user", "a"),
        reply("half", stopReason="aborted"),
        reply("x", 0, stopReason="error"),
        reply("A"),
    )
    main = session_of(log).main
    assert (windows(main), outputs(main)) == ([["a"], ["a"]], [["half"], ["A"]])


def test_shell_commands_and_extension_messages():
    shown = message("bashExecution", command="make", output="boom", exitCode=2)
    hidden = message("bashExecution", command="ls", output="x", excludeFromContext=True)
    custom = [{"type": "custom_message", "content": "hint"}, {"type": "custom", "data": 1}]
    main = session_of(tree(shown, hidden, *custom, reply("A"))).main
    assert kinds(main) == ["tool_call", "tool_result", "injected"]
    assert results(main) == [("boom", "make", True)]


def test_a_parent_cycle_reads_as_a_list():
    log = tree(
        message("user", "a") | {"parentId": "2"},
        reply("A"),
        message("user", "b") | {"parentId": "3"},
        reply("B"),
    )
    assert windows(session_of(log).main) == [["a"], ["a", "A", "b"]]


def test_a_bad_entry_does_not_cut_off_its_children():
    (session,), report = read(tree(message("user", "a"), reply("A", -5), message("user", "b"), reply("B")))
    assert windows(session.main) == [["a", "b"]]
    assert report.problems[0].reason.startswith("line 3:")


def test_a_fork_shares_the_keys_of_the_calls_that_it_copied():
    log = tree(message("user", "a"), reply("A", timestamp=1), reply("A", timestamp=2))
    keys, forked = (
        [it.call_key for it in session_of(it).main.turns] for it in (log, [HEADER | {"id": "s-2"}, *log[1:]])
    )
    assert keys == forked
    assert len(set(keys)) == 2


def system(tools=(), **sections):
    return message("system", "", sections=sections, toolsAdded=[{"name": name} for name in tools])


def labels(thread, number):
    return [block.tool or block.text for block in thread.window(number)]


def test_the_system_message_gives_the_prompt_tools_instruction_files_and_skills():
    files = "".join(
        f'<project_instructions path="{path}">Rule.</project_instructions>' for path in ("/a", "/b")
    )
    first = system(
        ["ls", "mcp__tide__table"], intro="Help.", project_context=f"Files: {files}", skills="Knots"
    )
    window = session_of(tree(first, message("user", "a"), reply("A"))).main.window(1)
    assert [(block.kind, block.tool or block.source) for block in window] == [
        ("tool_schema", "ls"),
        ("tool_schema", "mcp__tide__table"),
        ("system", ""),
        ("system", ""),
        ("note", "/a"),
        ("note", "/b"),
        ("system", "skill_listing"),
        ("user", ""),
    ]


def test_a_tool_that_asks_for_strict_sampling_has_the_schema_that_is_sent():
    row = {"properties": {"a": {"type": "string"}}}
    tool = {"name": "t", "parameters": {"required": ["rows"], "properties": {"rows": {"items": row}}}}
    tools = [tool, tool | {"name": "u", "constrainedSampling": {"type": "json_schema"}}]
    window = session_of(tree(message("system", toolsAdded=tools), reply("A"))).main.window(1)
    plain, strict = (json.loads(block.text)["parameters"] for block in window)
    assert plain == tool["parameters"]
    assert strict["properties"]["rows"]["items"] == {
        "properties": {"a": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
        "required": ["a"],
        "additionalProperties": False,
    }


def changed_prompt(cache_read):
    change = system(["cat"], intro="new", rules=None)
    change["message"]["toolsRemoved"] = [{"name": "ls"}]
    second = message("assistant", "B", usage={"input": 5, "cacheRead": cache_read})
    return [system(["ls"], intro="old", rules="R"), message("user", "a"), reply("A", 100), change, second]


def test_a_change_that_breaks_the_cache_replaced_the_prompt():
    main = session_of(tree(*changed_prompt(0))).main
    assert (labels(main, 2), causes(main)[1]) == (["cat", "new", "a", "A"], ["refresh"])


def test_a_change_that_keeps_the_cache_is_a_message_until_the_next_compaction():
    compaction = {"type": "compaction", "summary": "S", "firstKeptEntryId": "3"}
    main = session_of(tree(*changed_prompt(100), compaction, reply("C"))).main
    assert (labels(main, 2), causes(main)[1]) == (["ls", "old", "R", "a", "A", "cat", "new"], [])
    assert labels(main, 3) == ["cat", "new", "S", "A", "B"]


def test_a_compaction_states_the_prompt_and_may_keep_nothing():
    checkpoint = system(["ls"], intro="new")["message"]
    compaction = {"type": "compaction", "summary": "S", "firstKeptEntryId": "3", "systemMessage": checkpoint}
    main = session_of(tree(system(["ls"], intro="old"), reply("A"), compaction, reply("B"))).main
    assert labels(main, 2) == ["ls", "new", "S"]
    assert main.window(2)[0] == main.window(1)[0]


def test_a_context_edit_replaces_or_omits_a_message_on_its_branch_alone():
    call = {"type": "toolCall", "id": "c", "name": "ls", "arguments": {}}
    talk = [message("user", "a"), reply([call]), message("toolResult", "long", toolCallId="c"), reply("B")]
    edits = [
        {"type": "context_edit", "targetId": "3", "replacement": {"content": "short"}},
        {"type": "context_edit", "targetId": "4", "replacement": None},
    ]
    compaction = {"type": "compaction", "summary": "S", "firstKeptEntryId": "2"}
    main = session_of(
        tree(*talk, *edits, reply("C"), compaction, reply("D"), reply("E") | {"parentId": "4"})
    ).main
    assert windows(main)[2:] == [["a", "{}", "short"], ["S", "{}", "short", "C"], ["a", "{}", "long", "B"]]
    assert causes(main)[2] == ["clearing", "truncation"]


def test_calls_outside_the_conversation_are_billed_with_the_turn_before():
    warm = {"type": "usage", "kind": "cache_warm", "model": "m", "usage": {"cacheRead": 50}}
    nested = message("toolResult", "x", toolName="draw", usage={"output": 7})
    first, second = session_of(tree(reply("A"), nested, warm, reply("B"))).main.turns
    assert first.side_calls == (
        SideCall("other", "tool:draw", Usage(output=7)),
        SideCall("other", "m", Usage(cache_read=50)),
    )
    assert second.side_calls == ()


def priced(usage, **cost):
    return message("assistant", "A", model="m", usage=usage | {"cost": cost | {"total": sum(cost.values())}})


def test_its_own_costs_give_a_total_and_the_rates_of_the_shortest_prompts():
    log = tree(
        priced({"input": 300_000}, input=1.2),
        priced(
            {"input": 1000, "cacheWrite": 2000, "output": 100}, input=0.002, cacheWrite=0.005, output=0.001
        ),
        priced(
            {"cacheRead": 5000, "cacheWrite": 1000, "cacheWrite1h": 1000}, cacheRead=0.001, cacheWrite=0.004
        ),
        {"type": "compaction", "summary": "S", "usage": {"input": 500, "cost": {"total": 0.001}}},
    )
    rates = {"input": 2, "cache_write": 2.5, "output": 10, "cache_read": 0.2, "cache_write_1h": 4}
    assert session_of(log).stated == (StatedTotal("m", Usage(301_500, 3000, 5000, 100, 1000), 1.214, rates),)


@pytest.mark.parametrize("cost", [0, -10])
def test_a_model_that_it_cannot_price_has_no_stated_total(cost):
    assert session_of(tree(priced({"input": 10}, input=cost))).stated == ()


def test_a_fork_marks_what_it_copied_and_keeps_its_own_side_calls():
    warm = {"type": "usage", "model": "m", "usage": {"cacheRead": 50}}
    header, *entries = tree(
        reply("A") | {"timestamp": 1}, warm | {"timestamp": 6}, reply("B") | {"timestamp": 7}
    )
    turns = session_of([header | {"timestamp": 5}, *entries]).main.turns
    assert [(turn.copied, len(turn.side_calls)) for turn in turns] == [(True, 0), (False, 1)]


def test_a_copy_from_before_pi_gave_the_entries_ids_adds_nothing():
    talk = [message("user", "a"), reply("A"), message("user", "b"), reply("B")]
    assert session_of([HEADER, *talk[:2]], tree(*talk)) == session_of(tree(*talk))


def test_a_fragment_without_the_header_starts_midway():
    main = session_of(tree(message("user", "a"), reply("A"), message("user", "b"), reply("B", 50))[3:]).main
    assert (main.starts_midway, windows(main), prompts(main)) == (True, [["b"]], [50])


@pytest.mark.parametrize(
    "foreign",
    [message("assistant", "A", usage={"input_tokens": 5}), message("assistant", [{"type": "tool_use"}])],
)
def test_a_look_alike_is_refused(foreign):
    with pytest.raises(UnreadableError):
        read(tree(message("user", "a"), foreign))
