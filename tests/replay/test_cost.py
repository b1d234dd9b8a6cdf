"""A what-if's cost is the bill, plus the simulated difference."""

import pytest
from msgspec.structs import replace
from pytest import approx

from ctxlab.model import Block, Usage
from ctxlab.prices import Override, Prices
from tests.replay.scripts import SONNET, Script, billed, logged_cost, main_of, replayed, session_of, sizes

COMPACT = "compaction.threshold=5k", "compaction.keep_recent=0"


def test_a_whole_bill_by_hand():
    written, read, output = 2_100 + 1_020, 2_100, 40
    cost = replayed(Script().user().call().say()).baseline.totals.cost_usd
    assert cost == approx((written * 2.5 + read * 0.2 + output * 10) / 1e6)


def test_the_summarisers_call_reads_the_cache_and_is_paid_for():
    result = main_of(Script().user().calls(3).say(), *COMPACT)
    (call,) = result.turns[-1].extra_calls
    assert call.usage == Usage(input=1_020 + 80, cache_read=4_140, output=400)
    assert result.totals.extra_cost_usd == approx((1_100 * 2 + 4_140 * 0.2 + 400 * 10) / 1e6)
    assert result.turns[-1].cost_usd == approx(
        result.totals.extra_cost_usd + (400 * 2.5 + 2_100 * 0.2 + 200) / 1e6
    )


def test_clearing_on_every_turn_cuts_tokens_and_raises_the_bill():
    rerun = replayed(Script().user().calls(40).say(), preset="last-10-results")
    before, after = rerun.baseline.totals, rerun.result.totals
    assert after.prompt_tokens < 0.6 * before.prompt_tokens
    assert after.cost_usd > 2 * before.cost_usd


def test_a_cache_break_that_no_rule_explains_falls_on_both_sides():
    thread = billed(Script().user().calls(3, tokens=5_000).say().thread(), turn_3=Usage(0, 12_140, 0, 20))
    result = main_of(session_of(thread), "cap_tool_output.tokens=1k")
    assert [turn.usage.cache_read for turn in result.turns] == [0, 2_100, 0, 4_140]


@pytest.mark.parametrize("setting", ["cache.breakpoints=last", "cap_tool_output.tokens=9k"])
def test_an_entry_that_outlived_its_lifetime_does_so_on_both_sides(setting):
    script = Script().user().call(tokens=9_000).say().wait(320).user().call(tokens=20_000).say()
    thread = billed(script.thread(), turn_3=Usage(0, 120, 11_120, 20))
    assert main_of(session_of(thread), setting).turns[2].usage == Usage(0, 120, 11_120, 20)


def test_a_small_unexplained_hit_does_not_cover_what_the_policy_adds():
    script = Script().user().calls(3).compacted().user().say().wait(900).user().say()
    thread = billed(script.thread(), turn_5=Usage(0, 2_020, 500, 20))
    assert main_of(session_of(thread), preset="unmanaged").turns[4].usage.cache_read == 500


def test_a_longer_lifetime_mends_an_expiry_and_costs_more_to_write():
    thread = billed(Script().user().call(tokens=50_000).say().wait(900).user().say().thread())
    assert thread.turn(3).usage.cache_read == 0
    assert main_of(session_of(thread), "cache.lifetime=1h").turns[2].usage == Usage(0, 120, 52_120, 20, 120)


def test_a_policy_can_bring_a_call_under_a_price_tier():
    script = Script("claude-haiku-5-5").user().call(tokens=120_000).respond()
    rerun = replayed(script, "cap_tool_output.tokens=90k", "cache.breakpoints=[]")
    assert rerun.result.threads[0].turns[1].cost_usd == approx(92_120 * 0.10 / 1e6)
    assert rerun.baseline.threads[0].turns[1].cost_usd == approx(5 * (120_020 * 0.125 + 2_100 * 0.01) / 1e6)


def test_another_model_brings_its_prices_tokenizer_and_window():
    thread = billed(Script().user().call(tokens=300_000).say().thread())
    result = main_of(session_of(thread), "model=claude-haiku-4-5")
    assert sizes(result) == [approx(turn.usage.prompt * 1.20 / 1.52, abs=2) for turn in thread.turns]
    assert [turn.is_infeasible for turn in result.turns] == [False, True]
    assert result.turns[0].cost_usd == approx((1_658 * 1 + 16 * 5) / 1e6)  # too short for Haiku to cache


def test_an_unpriced_model_has_no_cost_until_the_user_gives_one():
    script = Script("home-made").user().say()
    assert replayed(script).result.totals.cost_usd is None
    prices = Prices({"home-made": Override(input=1, output=5)})
    assert replayed(script, prices=prices).result.totals.cost_usd == approx((2_100 + 20 * 5) / 1e6)


def compacted_log():
    return Script().user().calls(3).compacted(reinjected="Project rules.").user().calls(3).say()


def summariser(usage):
    script = Script(system=0).given(Block("user", tokens=usage.prompt)).say(usage=usage)
    return script.thread("main/summary", role="summariser", parent="main")


def test_a_summariser_call_that_the_log_omits_is_estimated_apart_from_the_bill():
    thread = billed(compacted_log().thread())
    totals = replayed(session_of(thread)).baseline.totals
    assert totals.cost_usd == approx(sum(map(logged_cost, thread.turns)))
    assert totals.unlogged_summariser_cost_usd == approx((1_200 * 2 + 4_140 * 0.2 + 300 * 10) / 1e6)


def test_a_logged_summariser_call_is_in_the_bill_and_is_no_thread():
    thread = billed(compacted_log().thread())
    alone = replayed(session_of(thread)).baseline
    both = replayed(session_of(thread, summariser(Usage(5_000, output=300)))).baseline
    assert both.totals.cost_usd == approx(alone.totals.cost_usd + 0.013)
    assert both.totals.unlogged_summariser_cost_usd == 0
    assert [result.thread.id for result in both.threads] == ["main"]


@pytest.mark.parametrize("is_logged", [True, False])
def test_undoing_a_compaction_takes_away_its_call_and_its_cache_break(is_logged):
    side = [summariser(Usage(5_000, output=300))] * is_logged
    rerun = replayed(session_of(billed(compacted_log().thread()), *side), preset="unmanaged")
    never_compacted = replayed(Script().user().calls(3).user().calls(3).say()).baseline.totals
    saved = rerun.baseline.totals.unlogged_summariser_cost_usd
    assert rerun.result.totals.cost_usd == approx(never_compacted.cost_usd - saved)
    assert rerun.result.totals.compactions == 0


def test_a_policy_that_compacts_reinjects_as_much_as_the_agent_did():
    assert sizes(main_of(compacted_log(), *COMPACT))[3] == 2_100 + 400 + 200
    assert sizes(main_of(compacted_log(), *COMPACT, "compaction.reinject_tokens=0"))[3] == 2_100 + 400


def test_abandoned_turns_keep_their_numbers_and_cost():
    script = Script().user().call()
    mark = script.mark
    script.calls(2).mark = mark
    result = main_of(script.say(), "cap_tool_output.tokens=500")
    assert [(turn.number, turn.assembly.tokens) for turn in result.turns] == [
        (1, 2_100),
        (2, 2_620),
        (3, 3_140),
        (4, 2_620),
    ]
    assert result.totals.cost_usd == approx(sum(turn.cost_usd for turn in result.turns))


def test_inherited_turns_are_context_and_not_cost():
    thread = billed(Script().user().calls(2).say().thread())
    thread = replace(thread, turns=tuple(replace(it, inherited=it.number < 3) for it in thread.turns))
    totals = replayed(session_of(thread)).baseline.totals
    assert (totals.turns, totals.prompt_tokens) == (1, 4_140)
    assert totals.cost_usd == approx(Prices().pricing(SONNET, None).cost(thread.turn(3).usage))
