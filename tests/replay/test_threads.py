from pytest import approx

from ctxlab.model import Block
from tests.replay.scripts import Script, main_of, replayed, sizes, texts


def family():
    child = Script(system=1_500).given(Block("overhead", tokens=9_000)).user("Find it.")
    child.call(result="in file_9", tokens=3_000).call(path="file_9").say("Found.")
    parent = Script().user("Go.").call("Task", "Found.", 50).say()
    return parent.session(child.thread("scout", role="subagent", parent="main", launched_by="call-1"))


def test_totals_cover_the_whole_session():
    baseline = replayed(family()).baseline
    assert baseline.totals.turns == 5
    assert baseline.totals.peak_prompt_tokens == 14_640
    assert baseline.totals.cost_usd == approx(sum(it.totals.cost_usd for it in baseline.threads))
    assert baseline.totals.user_messages == 1  # a brief is not a person's message


def test_a_policy_acts_on_the_main_thread_unless_told_otherwise():
    def child_sizes(*settings):
        return sizes(replayed(family(), "cap_tool_output.tokens=1k", *settings).result.holding("scout"))

    assert child_sizes() == [10_600, 13_620, 14_640]
    assert child_sizes("apply_to=all") == [10_600, 11_620, 12_640]


def test_an_inlined_sub_agent_loses_its_overhead_and_leaves_its_trail():
    outcome = replayed(family(), "isolate.inline=*").result
    (merged,) = outcome.threads
    assert [(it.thread, it.number) for it in merged.turns] == [
        ("main", 1),
        *(("scout", number) for number in (1, 2, 3)),
        ("main", 2),
    ]
    assert sizes(merged) == [2_100, 2_220, 5_240, 6_260, 6_310]
    assert "in file_9" in texts(merged.window(merged.index("main", 2)), "tool_result")
    assert (outcome.totals.needs, outcome.totals.misses) == (1, 0)


def test_a_policy_acts_on_inlined_turns():
    assert replayed(family(), "isolate.inline=scout", "clear_tool_results.keep=0").result.totals.misses == 1


def test_a_miss_in_a_subtask_links_a_copy_that_was_hidden_and_not_one_that_had_left():
    script = Script().user("Close case_31.").say().user().call(result="case_31 is open").calls(2)
    result = main_of(
        script.call("Scout", case="case_31").say(),
        "clear_tool_results.keep=1",
        "isolate.tools=Scout",
        "isolate.min_run=1",
    )
    (miss,) = result.misses
    assert (miss.edit.action, miss.edit.entry.block.text) == ("isolated", "Close case_31.")
