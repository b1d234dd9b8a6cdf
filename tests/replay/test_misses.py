import json

import pytest

from ctxlab.model import Block
from ctxlab.replay.needs import Evidence
from ctxlab.replay.values import held_values, used_values
from tests.replay.scripts import Script, main_of

KEEP_ONE = "clear_tool_results.keep=1"
LINE = "return total / len(rows)"


def needs(script):
    found = Evidence.of(script.thread()).needs
    return [(need.turn, need.value) for turn in found for need in turn if not need.in_prose]


@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        ({"path": "src/app.py", "note": "plain words here"}, ["src/app.py"]),
        ({"command": "curl https://a.example/x; git show 3fa53d6."}, ["https://a.example/x", "3fa53d6"]),
        ({"items": [{"id": 1234567, "count": 12, "ok": True}], "name": "getUser"}, ["1234567", "getUser"]),
        ({"origin": "JFK", "note": "to LAX"}, ["JFK"]),
        ({"old_string": f"  {LINE}\n  pass", "new_string": "return something else entirely"}, [LINE]),
        ({"input": f"*** Begin Patch\n-  {LINE}\n+  return something else entirely"}, [LINE]),
    ],
)
def test_the_values_that_a_call_uses(arguments, values):
    assert used_values(Block("tool_call", json.dumps(arguments))) == values


def test_values_are_matched_whole_after_decoding():
    assert "order_12" not in held_values(Block("tool_result", "order_123"))
    assert {"order_12", "a/b.py"} <= held_values(Block("tool_result", r'{"log": "x\norder_12 a\/b.py"}'))
    assert {"src/app.py", LINE} <= held_values(Block("tool_result", f"src/app.py:12:    {LINE}"))
    assert LINE in held_values(Block("tool_result", f"   12→    {LINE}"))


def test_a_need_has_an_earlier_source_that_is_not_the_system_prompt():
    script = Script().given(Block("system", "Use api_v2.", tokens=9)).user("See case_31 with api_v2.")
    assert needs(script.call(case="case_31", api="api_v2", name="made_up")) == [(1, "case_31")]


def test_a_value_from_an_abandoned_branch_or_a_compacted_past_is_no_need():
    script = Script().user().call()
    mark = script.mark
    script.call(result="case_31").say().mark = mark
    assert needs(script.call(case="case_31")) == []
    assert needs(Script().user("case_31").call().compacted().user().call(case="case_31")) == []


def test_any_copy_in_the_window_will_do():
    script = Script().user().call(result="case_31").say("It is case_31.").user().call().call(case="case_31")
    assert main_of(script, KEEP_ONE).totals.misses == 0


def test_trimmed_text_is_searched():
    script = Script().user().call(result=f"head_1 {'filler ' * 300} tail_2").call(a="head_1", b="tail_2")
    assert [miss.need.value for miss in main_of(script, "cap_tool_output.tokens=200").misses] == ["tail_2"]


def test_a_miss_links_where_the_value_came_in_left_and_was_used():
    result = main_of(Script().user().call(result="case_31").calls(2).call(case="case_31"), KEEP_ONE)
    (miss,) = result.misses
    assert result.thread.blocks[miss.need.origin].text == "case_31"
    assert (miss.removed_on, miss.edit.action, miss.edit.rule) == (3, "cleared", "clear_tool_results")
    assert miss.need.turn == 4


def test_values_in_prose_are_counted_apart():
    totals = main_of(Script().user().call(result="case_31").call().say("It is case_31."), KEEP_ONE).totals
    assert (totals.needs, totals.misses, totals.prose_needs, totals.prose_misses) == (0, 0, 1, 1)


@pytest.mark.parametrize(
    ("tool", "edited", "refetchable"), [("Read", "b.txt", 1), ("Read", "a.txt", 0), ("Deploy", "b.txt", 0)]
)
def test_a_value_can_be_fetched_again_from_a_read_only_tool_whose_source_is_unchanged(
    tool, edited, refetchable
):
    script = (
        Script().user().call(tool, "case_31", path="a.txt").call("Write", path=edited).call(case="case_31")
    )
    totals = main_of(script, KEEP_ONE).totals
    assert (totals.misses, totals.refetchable_misses) == (1, refetchable)


def test_what_is_in_the_scratch_store_can_always_be_fetched():
    script = Script().user().call("Deploy", "case_31", 5_000).call(case="case_31")
    assert main_of(script, "scratch.preview_tokens=0").totals.refetchable_misses == 1


def test_what_the_user_said_cannot_be_read_again_and_costs_a_call_to_ask_for():
    script = Script().user("It is case_31.").call().user().calls(2).call(case="case_31")
    totals = main_of(script, "budget.total=4500").totals
    assert (totals.misses, totals.refetchable_misses, totals.refetch_calls, totals.refetch_tokens) == (
        1,
        0,
        1,
        100,
    )
    assert (totals.user_messages, totals.user_messages_kept) == (2, 1)


def miss_range(script, *settings):
    totals = main_of(script, "compaction.threshold=5k", *settings).totals
    return totals.misses_at_best, totals.misses


def test_without_a_real_summary_misses_are_a_range():
    script = Script().user("It is case_31.").calls(2).user().call().call(case="case_31")
    assert miss_range(script, "compaction.keep_recent=0") == (0, 1)
    assert miss_range(script, "compaction.keep_recent=0", "budget.memory=0") == (1, 1)


def test_a_summary_might_hold_a_value_whose_last_copy_was_cleared_later():
    script = Script().user("It is case_31.").calls(2).user().call(result="case_31").call(tokens=10)
    script.call(tokens=10).call(case="case_31")
    assert miss_range(
        script, "compaction.keep_recent=1", "clear_tool_results.keep=2", "compaction.threshold=4200"
    ) == (0, 1)
