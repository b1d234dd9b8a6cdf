"""Models that the table lacks, and limits."""

import pytest
from pytest import approx

from ctxlab.audit import audit
from ctxlab.model import StatedTotal, Usage
from ctxlab.prices import Override, Prices
from ctxlab.prices.comparison import agent_total
from ctxlab.prices.notes import note_texts
from ctxlab.replay import Replayer
from tests.prices.sessions import call, session_of

NEW, EARLIER = "claude-opus-4-9", "claude-opus-4-8"
"""A version that will never be listed, and its nearest: $5 in, $25 out, $0.50 read, $6.25 or $10 written."""
USAGE = Usage(10_000, 0, 100_000, 2_000)
"""$0.15 at those prices."""


def outcome(model=NEW, *stated, usage=USAGE, prices=None, **facts):
    return Replayer(session_of(call(model, usage, **facts), stated=stated), prices).baseline


@pytest.mark.parametrize(
    ("model", "earlier"),
    [
        (NEW, EARLIER),
        ("us.anthropic.claude-opus-4-9-20270101-v1:0", EARLIER),
        ("claude-opus-4-10", EARLIER),  # the table's prefix for 4.1 matches it, at thrice the price
        ("gemini-3.7-flash-lite", "gemini-3.5-flash-lite"),  # and its prefix for 3.7 Flash this
        ("claude-opus-4-5-turbo", "claude-opus-4-5"),
        ("gemini-3.2-pro", "gemini-3.1-pro-preview"),
        ("openai/gpt-5.9-luna", "gpt-5.6-luna"),
        ("us.anthropic.claude-opus-4-9-v1", EARLIER),
        ("gpt-5.7", "gpt-5.6-sol"),  # which the table also lists as gpt-5.6
        ("o5-mini", "o4-mini"),
    ],
)
def test_the_nearest_earlier_model_of_the_family_stands_in(model, earlier):
    prices = Prices()
    assert prices.pricing(model, None).tiers == prices.pricing(earlier, None).tiers
    assert prices.limits(model) == prices.limits(earlier)._replace(assumed_from=earlier)
    assert note_texts(outcome(model).price_notes) == [
        f"Prices and window of {model} are assumed from {earlier}."
    ]


@pytest.mark.parametrize(
    "model",
    [
        *("claude-opus-4-5-20251101", "claude-4.5-opus", "claude-opus-4-6[1m]", "claude-opus-4-20250514"),
        *("gpt-5.6", "gpt-5.1-codex-max", "gpt-4o-2024-08-06", "gemini-2.0-flash-001", "deepseek-r1-0528"),
        "us.anthropic.claude-opus-4-6-v1",
    ],
)
def test_another_spelling_of_a_listed_model_is_not_an_assumption(model):
    assert (Prices().pricing(model, None).source, outcome(model).price_notes) == ("table", [])


@pytest.mark.parametrize("model", ["claude-opus-1", "gpt-9-unheard", "codex-auto-review"])
def test_without_an_earlier_model_nothing_is_assumed(model):
    assert (outcome(model).totals.cost_usd, Prices().limits(model).window) == (None, None)


def test_a_price_is_the_users_else_the_tables_else_the_logs_else_assumed():
    def cost(model, has_total, **own):
        stated = [StatedTotal(model, USAGE, 0.6)] * has_total
        return outcome(model, *stated, prices=Prices({model: Override(**own)})).totals.cost_usd

    assert cost(NEW, True, input=1, output=5) == cost(EARLIER, True, input=1, output=5, cache_read=0.1)
    assert cost(NEW, True, input=1, output=5) == approx(0.03)
    assert [cost(EARLIER, True), cost(NEW, True), cost(NEW, False)] == approx([0.15, 0.6, 0.15])


def test_the_users_figures_end_the_assumption():
    assert outcome(prices=Prices({NEW: Override(1, 5, window=500_000)})).price_notes == []
    (note,) = outcome(prices=Prices({NEW: Override(1, 5)})).price_notes
    assert note.text == f"The window of {NEW} is assumed from {EARLIER}."
    (note,) = outcome(limit=500_000).price_notes
    assert note.text == f"Prices of {NEW} are assumed from {EARLIER}."


def test_rates_that_the_log_states_are_used_as_they_are():
    found = outcome("home-made", StatedTotal("home-made", rates={"input": 1, "output": 3, "cache_read": 0.2}))
    assert (found.totals.cost_usd, found.price_notes[0].kind) == (approx(0.036), "stated")


@pytest.mark.parametrize("named", [NEW, f"{NEW}[1m]", ""])
def test_a_total_for_part_of_the_log_prices_all_of_it(named):
    half = StatedTotal(named, Usage(5_000, 0, 50_000, 1_000), 0.15)
    assert outcome(NEW, half).totals.cost_usd == approx(0.3)


def test_a_total_that_lumps_the_writes_together_still_confirms_the_earlier_models_prices():
    usage, lumped = Usage(0, 100_000, 0, 0, 100_000), StatedTotal(NEW, Usage(0, 100_000), 1.0)
    session = session_of(call(NEW, usage), call(NEW, usage, tier="fast"), stated=(lumped,))
    assert Replayer(session).baseline.totals.cost_usd == approx(1 + 2)


@pytest.mark.parametrize(
    "stated",
    [
        StatedTotal("home-made", USAGE, 0.0, {"input": 0, "output": 0}),
        StatedTotal("home-made", USAGE),
        StatedTotal("home-made", None, 5.0),
        StatedTotal("another", USAGE, 5.0),
    ],
)
def test_a_zero_or_half_a_statement_is_no_price(stated):
    assert outcome("home-made", stated).totals.cost_usd is None


def test_notes_without_names_hold_nothing_from_the_log():
    (text,) = note_texts(outcome().price_notes, with_names=False)
    assert "assumed from" in text and "opus" not in text


@pytest.mark.parametrize(
    ("model", "window", "limit"),
    [
        ("gpt-5.3-codex", 400_000, 272_000),
        ("gpt-5.6-sol", 1_050_000, 922_000),
        ("gpt-5.4", 1_050_000, 1_050_000),
        ("gemini-3.1-pro-preview", 1_048_576, 1_048_576),
        ("gemini-3-flash-preview", 1_048_576, 1_048_576),
        ("claude-sonnet-4-5[1m]", 1_000_000, 1_000_000),
    ],
)
def test_windows_and_input_limits(model, window, limit):
    assert Prices().limits(model) == (window, limit, "")


def test_a_billed_prompt_disproves_an_input_limit():
    assert Prices().limits("gpt-5.3-codex", billed=300_000).input == 400_000


def test_codex_logs_95_percent_of_its_window():
    turn = call("gpt-5.5", Usage(260_000), limit=258_400)
    assert Replayer(session_of(turn, format="codex")).baseline.threads[0].turns[0].limit == 272_000


@pytest.mark.parametrize(("prompt", "is_found"), [(250_000, False), (271_000, True)])
def test_a_prompt_near_the_input_limit_overflows(prompt, is_found):
    findings = audit(Replayer(session_of(call("gpt-5.3-codex", Usage(prompt, output=20_000))))).findings
    assert ["input limit" in found.summary for found in findings if found.rule == "overflow"] == [
        True
    ] * is_found


def test_a_total_that_sets_our_prices_is_not_said_to_confirm_them():
    session = session_of(call(NEW, USAGE), stated=(StatedTotal(NEW, USAGE, 9.0),))
    sentence = agent_total(session, Prices().for_session(session)).sentence
    assert (
        sentence == "The agent's own total is $9.00. Our prices are taken from it, so it is no check on them."
    )
