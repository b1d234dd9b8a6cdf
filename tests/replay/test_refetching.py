"""Every miss is priced: one more call a turn, and the fetched text for as long as it would stay."""

import pytest
from pytest import approx

from ctxlab.replay.refetching import CALL_TOKENS, EXTRA_CALLS
from tests.replay.scripts import Script, main_of

READ, WRITE, INPUT, OUTPUT = 0.2e-6, 2.5e-6, 2e-6, 10e-6
KEEP_TWO = "clear_tool_results.keep=2"
CUT_ON_ENTRY = "scratch.preview_tokens=0"
"""Leaves the cache whole, and evicts nothing later."""


def fetches(result):
    return [miss.fetch for miss in result.misses if miss.fetch]


def copy_size(result):
    return CALL_TOKENS + result.thread.blocks[fetches(result)[0].source].tokens


def one_miss():
    return Script().user().call(result="it is case_31", tokens=5_000).call(case="case_31")


def test_a_miss_costs_a_call_on_the_cached_window_and_its_source_as_new_text():
    result = main_of(one_miss(), CUT_ON_ENTRY)
    call = round(EXTRA_CALLS * result.turns[1].assembly.tokens) * READ + CALL_TOKENS * OUTPUT
    assert result.totals.refetch_cost_usd == approx(call + copy_size(result) * WRITE)
    assert result.totals.full_cost_usd == approx(result.totals.cost_usd + result.totals.refetch_cost_usd)


@pytest.mark.parametrize(
    ("pause", "settings", "rate"),
    [(0, (), READ), (600, (), WRITE), (0, ("cache.breakpoints=[]",), INPUT)],
)
def test_fetched_text_is_paid_for_on_each_later_turn_as_the_cache_then_stands(pause, settings, rate):
    short = main_of(one_miss(), CUT_ON_ENTRY, *settings)
    long = main_of(one_miss().wait(pause).call().wait(pause).call(), CUT_ON_ENTRY, *settings)
    carrying = long.totals.refetch_cost_usd - short.totals.refetch_cost_usd
    assert carrying == approx(2 * copy_size(short) * rate)


def test_a_source_is_fetched_once_until_it_would_be_evicted_again():
    script = Script().user().call(result="aaa_1 bbb_2 ccc_3").calls(2).call(a="aaa_1").call(b="bbb_2")
    result = main_of(script.calls(3).call(c="ccc_3"), KEEP_TWO)
    assert [bool(miss.fetch) for miss in result.misses] == [True, False, True]
    assert [(fetch.turn, fetch.evicted_on) for fetch in fetches(result)] == [(4, [6]), (9, [])]


@pytest.mark.parametrize("is_compacted", [False, True])
def test_text_that_the_policy_or_the_agent_evicts_costs_no_more(is_compacted):
    def cost(later_turns):
        script = Script().user().call(result="it is case_31", tokens=5_000).calls(2).call(case="case_31")
        script = script.compacted().user() if is_compacted else script.calls(2)
        setting = CUT_ON_ENTRY if is_compacted else KEEP_TWO
        return main_of(script.calls(later_turns), setting, "logged_edits=keep").totals.refetch_cost_usd

    assert cost(1) == cost(9) > 0


def test_a_rewind_leaves_the_fetched_text_behind():
    script = Script().user().call(result="it is case_31", tokens=5_000)
    mark = script.mark
    script.call(case="case_31").mark = mark
    abandoned = main_of(script.calls(3), CUT_ON_ENTRY).totals
    assert abandoned.refetch_cost_usd == approx(main_of(one_miss(), CUT_ON_ENTRY).totals.refetch_cost_usd)
    assert main_of(script.call(case="case_31"), CUT_ON_ENTRY).totals.refetch_calls == 2


def test_the_misses_of_one_turn_share_a_call_and_each_source_is_fetched():
    script = Script().user().call(result="aaa_1 bbb_2").call(result="ccc_3", tokens=400).calls(2)
    result = main_of(script.call(a="aaa_1", b="bbb_2", c="ccc_3"), KEEP_TWO)
    assert (result.totals.misses, result.totals.refetch_calls) == (3, 1)
    assert [result.thread.blocks[fetch.source].tokens for fetch in fetches(result)] == [1_000, 400]


@pytest.mark.parametrize(("tool", "edited"), [("Read", "a.txt"), ("Deploy", "b.txt")])
def test_an_edited_file_is_read_again_and_a_command_is_run_again(tool, edited):
    script = Script().user().call(tool, "case_31", 700, path="a.txt").call("Write", path=edited).calls(2)
    result = main_of(script.call(case="case_31"), KEEP_TWO)
    assert [result.thread.blocks[fetch.source].tokens for fetch in fetches(result)] == [700]
    assert result.totals.refetchable_misses == 0 < result.totals.refetch_cost_usd
