"""Speed and service tiers, side calls and server tools."""

from datetime import UTC, date, datetime

import genai_prices
import pytest
from pytest import approx

from ctxlab.model import SideCall, Usage
from ctxlab.prices import Override, Prices
from ctxlab.replay import Replayer
from tests.prices.sessions import call, session_of

DAY = date(2026, 12, 1)
OPUS = "claude-opus-5"
"""$5 a million tokens in and $25 out."""


def outcome(*turns):
    return Replayer(session_of(*turns)).baseline


@pytest.mark.parametrize("prompt", [10_000, 300_000])
@pytest.mark.parametrize(
    ("model", "condition", "tier"),
    [
        ("claude-opus-5-5", "speed", "fast"),
        ("claude-haiku-5-5", "processing", "batch"),
        ("gpt-5.5", "service_tier", "priority"),
        ("gpt-5.6-sol", "service_tier", "flex"),
        ("gpt-6.2-sol", "service_tier", "ultrafast"),
        ("gemini-4-argon", "service_tier", "priority"),
    ],
)
def test_a_tier_costs_what_the_price_library_says(model, condition, tier, prompt):
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=prompt, cache_read_tokens=4_000, output_tokens=700),
        model,
        genai_request_timestamp=datetime(2026, 12, 1, 12, tzinfo=UTC),
        price_context={condition: tier},
    )
    usage = Usage(prompt - 4_000, 0, 4_000, 700)
    assert Prices().pricing(model, DAY, tier).cost(usage) == approx(float(theirs.total_price))
    assert Prices().pricing(model, DAY).cost(usage) != approx(float(theirs.total_price))


@pytest.mark.parametrize(
    ("model", "tier", "day", "multiple"),
    [
        ("gpt-5.5", "priority", date(2026, 5, 1), 2.5),  # before the table began to list tiers
        ("claude-opus-4-6", "fast", date(2026, 4, 1), 6),  # withdrawn, and so not in the table
        ("gpt-6.1-sol", "priority", DAY, 2),  # with a long-lived write that the table does not list
        ("claude-opus-5-9", "fast", DAY, 2),  # assumed
    ],
)
def test_a_tier_multiplies_every_rate(model, tier, day, multiple):
    standard, tiered = (Prices().pricing(model, day, name).rates(0) for name in ("", tier))
    assert vars(tiered) == approx(vars(standard.times(multiple)))


def test_a_tier_multiplies_the_users_own_prices():
    assert Prices({OPUS: Override(input=1)}).pricing(OPUS, DAY, "fast").rates(0).input == 2


def test_a_tier_whose_price_is_unknown_is_said():
    found = outcome(call(OPUS, Usage(1_000), tier="glacial"))
    assert found.totals.cost_usd == approx(0.005)
    assert [(note.kind, "glacial" in note.text) for note in found.price_notes] == [("unknown_tier", True)]


def test_each_side_call_has_its_own_model_and_size_tier():
    haiku = "claude-haiku-5-5"  # $0.10, and five times that above 100,000 tokens
    calls = SideCall("pass", haiku, Usage(60_000)), SideCall("advisor", OPUS, Usage(1_000, output=100))
    totals = outcome(call(haiku, Usage(70_000), side_calls=calls)).totals
    assert totals.cost_usd == approx(0.007 + 0.006 + 0.005 + 0.0025)
    assert totals.peak_prompt_tokens == 70_000
    large = (SideCall("compaction", "", Usage(150_000)),)
    assert outcome(call(haiku, Usage(10_000), side_calls=large)).totals.cost_usd == approx(0.001 + 0.075)


def test_fast_mode_covers_the_models_own_passes_but_not_an_advisor():
    calls = SideCall("pass", OPUS, Usage(1_000)), SideCall("advisor", "claude-opus-4-8", Usage(1_000))
    assert outcome(call(OPUS, Usage(1_000), tier="fast", side_calls=calls)).totals.cost_usd == approx(0.025)


def test_a_request_of_its_own_is_at_the_standard_tier():
    title = (SideCall("other", OPUS, Usage(1_000)),)
    assert outcome(call(OPUS, Usage(1_000), tier="fast", side_calls=title)).totals.cost_usd == approx(0.015)


def test_searches_have_a_fee_and_fetches_none():
    found = outcome(call(OPUS, Usage(1_000), server_tools=(("web_search", 3), ("web_fetch", 2))))
    assert (found.totals.cost_usd, found.totals.cost_is_partial) == (approx(0.035), False)
    assert not found.price_notes


@pytest.mark.parametrize(
    ("facts", "kind"),
    [
        ({"server_tools": (("crystal_ball", 1),)}, "unknown_fee"),
        ({"side_calls": (SideCall("advisor", "home-made", Usage(9)),)}, "unpriced"),
    ],
)
def test_an_unknown_charge_leaves_the_known_part(facts, kind):
    found = outcome(call(OPUS, Usage(1_000), **facts))
    assert (found.totals.cost_usd, found.totals.cost_is_partial) == (approx(0.005), True)
    assert [note.kind for note in found.price_notes] == [kind]
