"""What holds of cost and lost evidence for any thread and policy."""

import re
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import validated
from ctxlab.assembler.summaries import text_of
from ctxlab.replay import Replayer
from tests.replay.generated import policies, threads
from tests.replay.scripts import logged_cost, main_of, replayed, session_of, sizes

HUGE = 10**8
NEVER_FIRES = {
    "logged_edits": "keep",
    "apply_to": "all",
    "budget": {"total": 2 * HUGE, "history": HUGE},
    "compaction": {"threshold": HUGE},
    "rolling_summary": {"at": HUGE},
    "scratch": {"over": HUGE},
    "cap_tool_output": {"tokens": HUGE},
    "clear_tool_results": {"trigger": HUGE},
    "clear_superseded": {"at_least": HUGE},
    "clear_when_cold": {"keep": HUGE},
    "drop_thinking": {"keep": HUGE},
    "select_history": {"trigger": HUGE},
    "select_tools": {"keep": HUGE},
    "json_fields": {"keep": "absent"},
    "isolate": {"tools": "absent"},
}


def run(thread, policy):
    return Replayer(session_of(thread)).replay(policy).result.threads[0]


def missed(result):
    return {(miss.need.turn, miss.need.value) for miss in result.misses}


def described(edit):
    return edit.action, edit.reason, edit.entry.block.id


def values_of(texts):
    return set(re.findall(r"item_\d{3}", " ".join(texts)))


@settings(max_examples=60)
@given(threads(with_usage=True))
def test_as_logged_gives_every_window_and_the_bill(thread):
    result = main_of(session_of(thread))
    assert sizes(result) == [turn.usage.prompt for turn in thread.turns]
    assert [turn.usage for turn in result.turns] == [turn.usage for turn in thread.turns]
    assert result.totals.cost_usd == pytest.approx(sum(map(logged_cost, thread.turns)))
    for turn in thread.turns:
        assert [entry.block for entry in result.window(turn.number)] == thread.window(turn.number)


@settings(max_examples=60)
@given(threads())
def test_a_policy_that_never_fires_changes_nothing(thread):
    rerun = Replayer(session_of(thread)).replay(validated(NEVER_FIRES))
    assert rerun.result.totals == rerun.baseline.totals


@given(threads(), policies())
def test_usage_adds_up_to_the_window_and_no_part_is_negative(thread, policy):
    result = run(thread, policy)
    for turn in result.turns:
        usage = turn.usage
        assert usage.prompt == turn.assembly.tokens
        assert min(usage.input, usage.cache_read, usage.cache_write - usage.cache_write_1h) >= 0
        assert usage.cache_write_1h >= 0
    totals = result.totals
    assert totals.misses_at_best <= totals.misses <= totals.needs
    assert totals.needs == Replayer(session_of(thread)).baseline.totals.needs
    assert (totals.refetch_cost_usd > 0) == (totals.misses > 0)


@settings(max_examples=60)
@given(threads())
def test_keeping_everything_gives_no_misses(thread):
    rerun = replayed(session_of(thread), preset="unmanaged")
    assert rerun.baseline.threads[0].misses == rerun.result.threads[0].misses == []


@given(threads(logged_edits=False), policies())
def test_misses_are_what_a_search_of_the_whole_text_finds(thread, policy):
    result, expected = run(thread, policy), set()
    for turn in thread.turns:
        used = values_of(thread.blocks[block].text for block in turn.output)
        logged = values_of(block.text for block in thread.window(turn.number))
        held = values_of(text_of(it) for it in result.window(turn.number) if it.state != "stand-in")
        expected |= {(turn.number, value) for value in used & logged - held}
    assert missed(result) == expected


@given(threads(), policies())
def test_each_miss_links_its_source_its_removal_and_its_use(thread, policy):
    result = run(thread, policy)
    for miss in result.misses:
        need = miss.need
        assert need.value in thread.blocks[need.origin].text
        assert need.value in miss.edit.before.block.text
        # A sub-agent's launch is one edit, spelled out anew for each reader, so edits are compared by value.
        changes = result.turns[miss.removed_on - 1].assembly.changes
        assert described(miss.edit) in map(described, changes)
        assert miss.removed_on in {turn.number for turn in thread.lineage(need.turn)}
        assert need.value in thread.blocks[need.used_in].text
        assert need.used_in in thread.turn(need.turn).output


@settings(max_examples=60)
@given(threads(), st.integers(0, 4), st.integers(1, 4), st.sampled_from(["keep", "undo"]))
def test_removing_more_never_cures_a_miss(thread, keep, more, logged_edits):
    fewer, kept = (
        run(thread, Policy(logged_edits=logged_edits, clear_tool_results={"keep": it}))
        for it in (keep, keep + more)
    )
    assert missed(kept) <= missed(fewer)


@settings(max_examples=60)
@given(threads(), policies())
def test_following_only_the_needs_at_risk_finds_every_miss(thread, policy):
    def found():
        return [
            (
                miss.need,
                miss.removed_on,
                described(miss.edit),
                miss.maybe_summarised,
                miss.fetch,
                miss.name_only,
            )
            for miss in run(thread, policy).misses
        ]

    with patch("ctxlab.replay.misses.needs_at_risk", lambda evidence, _: evidence.needs):
        following_all = found()
    assert found() == following_all
