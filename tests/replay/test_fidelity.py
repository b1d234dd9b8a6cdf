import pytest
from msgspec.structs import replace
from pytest import approx

from ctxlab.explain.verdicts import caveats
from ctxlab.model import Block, Usage
from ctxlab.prices import Prices
from ctxlab.replay.fidelity import fidelity, held_out_sizes, output_stubs
from ctxlab.tokens.sizing import sized_thread
from tests.replay.scripts import Script, billed, main_of, session_of


def measured(late_ratio=1.3, model="claude-sonnet-5", **changed):
    """A log whose provider counts 1.3 tokens a word, or `late_ratio` in the second half."""
    script = Script(model)
    for number in range(24):
        words = 300 + 170 * (number % 5)
        script.user(" word" * words, round(words * (1.3 if number < 12 else late_ratio))).respond()
    return sized_thread(replace(billed(script.thread(), **changed), sized=False))


def test_a_provider_that_keeps_its_rules_is_predicted_closely():
    found = fidelity(measured(), Prices())
    assert found.growth_error < 0.01
    assert (found.growth_turns, found.input_cost_error, found.unexplained_breaks) == (12, approx(0), 0)


def test_growth_is_predicted_without_the_second_halfs_bills():
    assert fidelity(measured(late_ratio=2.6), Prices()).growth_error == approx(0.5, abs=0.01)
    shown, hidden = measured(), measured(late_ratio=2.6)
    assert [it for it in held_out_sizes(shown) if it] == approx([it for it in held_out_sizes(hidden) if it])


def test_cost_is_predicted_without_later_cache_counts():
    regular = measured()
    usage = regular.turn(20).usage
    found = fidelity(measured(turn_20=Usage(cache_write=usage.prompt)), Prices())
    assert found.predicted_input_cost_usd == approx(fidelity(regular, Prices()).predicted_input_cost_usd)
    assert found.unexplained_breaks == 1
    assert found.unexplained_break_cost_usd == approx(usage.cache_read * (2.5 - 0.2) / 1e6)
    assert found.input_cost_error == approx(found.unexplained_break_cost_usd / found.input_cost_usd)


def test_growth_is_predicted_without_the_second_halfs_output_counts():
    script = Script()
    for number in range(12):
        script.user(" word" * 300, 390).say(" word" * 100, 130 if number < 6 else 900)
    thread = billed(script.thread())
    assert thread.turn(8).usage.output == 900
    assert held_out_sizes(thread)[thread.turn(8).output[0]] == approx(130, abs=10)


def rebilled(thread, change):
    return replace(thread, turns=tuple(replace(turn, usage=change(turn)) for turn in thread.turns))


def without_writes(turn):
    return Usage(turn.usage.prompt - turn.usage.cache_read, 0, turn.usage.cache_read, turn.usage.output)


@pytest.mark.parametrize("model", ["claude-sonnet-5", "gpt-5.6"])
def test_a_gateway_that_reports_reads_alone_is_predicted_to_cache(model):
    thread = rebilled(measured(model=model), without_writes)
    assert thread.turn(1).usage.cache_read == 0
    assert fidelity(thread, Prices()).input_cost_error == approx(0)


@pytest.mark.parametrize("first", [None, Usage(2_390)], ids=["no usage", "no caching"])
def test_a_first_call_that_shows_no_caching_does_not_decide_the_rest(first):
    found = fidelity(measured(turn_1=first), Prices())
    assert found.input_cost_error == approx(0, abs=0.001)


def test_a_client_that_never_caches_is_predicted_not_to():
    thread = rebilled(measured(), lambda turn: Usage(turn.usage.prompt))
    assert fidelity(thread, Prices()).input_cost_error == 0


def test_behind_such_a_gateway_a_policy_pays_for_writes_only_if_it_asks_for_a_longer_lifetime():
    session = session_of(rebilled(billed(Script().user().calls(6).say().thread()), without_writes))
    cleared, longer = (main_of(session, it) for it in ("clear_tool_results.keep=1", 'cache.lifetime="1h"'))
    assert cleared.turns[-1].usage.input > 1_000
    assert not any(turn.usage.cache_write for turn in cleared.turns)
    assert longer.turns[-1].usage.cache_write_1h > 1_000


def test_what_cannot_be_measured_is_unknown():
    without_usage = fidelity(Script().user().say().thread(), Prices())
    assert (without_usage.growth_error, without_usage.input_cost_error) == (None, None)
    unpriced = fidelity(measured(model="home-made"), Prices())
    assert unpriced.input_cost_error is None
    assert unpriced.growth_error < 0.01
    assert fidelity(billed(Script().user().say().thread()), Prices()).growth_error is None


@pytest.mark.parametrize(("logged", "stubs"), [(2, 1), (2_900, 0)])
def test_an_output_count_far_below_the_output_is_a_stub(logged, stubs):
    script = Script().user().respond(Block("assistant", tokens=3_002), usage=Usage(2_100, output=logged))
    found = output_stubs((script.thread(),), Prices())
    assert (found.turns, found.missing_cost_usd) == (stubs, approx(0.03 * stubs))
    said = "1 turn is a stub. The log says 2 output tokens; we estimate 3k, which would add $0.03"
    assert [said in it for it in caveats(session_of(script.thread()), Prices())] == [True] * stubs


def test_a_log_without_usage_is_called_estimated():
    session = Script().user().say().session()
    (caveat,) = caveats(session, Prices())
    assert "tokens are estimated" in caveat
