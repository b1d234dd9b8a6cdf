from dataclasses import astuple
from datetime import UTC, date, datetime

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from ctxlab.model import Session, Thread, Turn, Usage
from ctxlab.prices import Override, Prices
from ctxlab.prices.rates import Rates
from ctxlab.replay import Replayer

DAY = date(2026, 12, 1)


def cost(model, usage):
    return Prices().pricing(model, DAY).cost(usage)


def rates(model, **override):
    return astuple(Prices({model: Override(**override)}).pricing(model, DAY).rates(0))


def test_five_minute_and_one_hour_writes_are_priced_apart():
    assert cost("claude-sonnet-5-5", Usage(5_000, 15_000, 80_000, 1_000)) == approx(0.0655)
    assert cost("claude-sonnet-5-5", Usage(5_000, 15_000, 80_000, 1_000, 15_000)) == approx(0.088)


@pytest.mark.parametrize(("model", "share"), [("opus-5", 0.1), ("opus-5-5", 0.05), ("fable-5-1", 0.025)])
def test_reads_cost_what_the_model_charges(model, share):
    assert cost(f"claude-{model}", Usage(cache_read=1_000)) == approx(
        share * cost(f"claude-{model}", Usage(1_000))
    )


def test_above_a_tier_the_whole_call_costs_more():
    assert cost("claude-haiku-5-5", Usage(100_000)) == approx(0.01)
    assert cost("claude-haiku-5-5", Usage(1, cache_read=100_000, output=1_000)) == approx(5 * 0.0015001)


counts = st.integers(0, 200_000)


@given(
    st.sampled_from(["claude-haiku-5-5", "claude-sonnet-4-5", "gpt-5.5", "gpt-5.6"]),
    counts,
    counts,
    counts,
    counts,
)
def test_any_call_costs_what_the_price_library_says(model, plain, written, read, output):
    usage = Usage(plain, written, read, output)
    theirs = genai_prices.Usage(
        input_tokens=usage.prompt, cache_write_tokens=written, cache_read_tokens=read, output_tokens=output
    )
    noon = datetime(2026, 12, 1, 12, tzinfo=UTC)
    assert cost(model, usage) == approx(
        float(genai_prices.calc_price(theirs, model, genai_request_timestamp=noon).total_price)
    )


def test_a_call_costs_what_it_did_on_its_day():
    before, after = (Prices().pricing("o3", day).rates(0).input for day in (date(2025, 5, 1), DAY))
    assert (before, after) == (10, 2)


@pytest.mark.parametrize("name", ["anthropic/claude-opus-5", "litellm_proxy/anthropic/claude-opus-5"])
def test_a_gateways_prefix_does_not_hide_the_model(name):
    assert rates(name) == rates("claude-opus-5")


@pytest.mark.parametrize("model", ["", "home-made"])
def test_an_unknown_model_is_unpriced_until_it_has_both_prices(model):
    assert Prices().pricing(model, DAY) is None
    assert Prices({model: Override(input=1)}).pricing(model, DAY) is None
    assert rates(model, input=1, output=5) == (1, 5, 1, 1, 1)


def test_an_override_changes_only_what_it_names():
    assert rates("claude-opus-5", output=0, cache_read=0.1) == (5, 0, 0.1, 6.25, 10)


def test_cache_prices_that_nobody_gives_follow_the_providers_multiples():
    assert rates("claude-opus-9", input=4, output=20) == approx((4, 20, 0.2, 5, 8))  # as on Opus 5.5
    assert rates("gpt-5.6")[-2:] == (6.25, 12.5)


def test_usage_that_the_log_reports_apart_is_billed_too():
    turn = Turn(1, usage=Usage(200), extra_usage=Usage(50_000), model="claude-opus-5")
    session = Session("apart", threads=(Thread("main", (), (turn,), sized=True),))
    assert Replayer(session).baseline.totals.cost_usd == approx(50_200 * 5 / 1e6)


def test_the_window_is_the_users_else_the_logs_else_the_tables():
    model = "claude-haiku-4-5"
    assert Prices({model: Override(window=9)}).limits(model, stated=50_000).window == 9
    assert Prices().limits(model, stated=50_000).window == 50_000
    assert Prices().limits(model).window == 200_000
    assert Prices().limits(model, billed=300_000).window == 1_000_000
    assert Prices().limits("home-made", billed=300_000).window is None


@pytest.mark.parametrize(
    "name", ["opus-4-8", "opus-5", "opus-5-5", "sonnet-5", "sonnet-5-5", "haiku-5-5", "fable-5", "fable-5-1"]
)
def test_a_read_that_is_derived_from_the_input_price_costs_what_the_table_lists(name):
    model = f"claude-{name}"
    listed = Prices().pricing(model, DAY).rates(0)
    assert Rates.completed(model, {"input": listed.input, "output": 0}).cache_read == approx(
        listed.cache_read
    )
