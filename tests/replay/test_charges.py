"""What becomes of tiers, side calls, unpriced threads and guessed turns in a what-if."""

from msgspec.structs import replace
from pytest import approx

from ctxlab.explain import verdicts
from ctxlab.model import SideCall, Usage
from ctxlab.prices import Prices
from ctxlab.tune.cohort import Cohort
from tests.replay.scripts import Script, billed, replayed, session_of

OPUS = "claude-opus-5"
CAP = "cap_tool_output.tokens=500"


def logged(model=OPUS, turns=6):
    return billed(Script(model).user().calls(turns, tokens=5_000).say().thread())


def changed(thread, numbers=None, **facts):
    turns = (
        replace(turn, **facts) if not numbers or turn.number in numbers else turn for turn in thread.turns
    )
    return replace(thread, turns=tuple(turns))


def with_helper(main):
    return session_of(main, replace(logged("home-made", 2), id="helper", role="subagent", parent="main"))


def test_a_what_if_keeps_the_tier_for_its_summariser_calls_too():
    standard, fast = (
        replayed(
            session_of(changed(logged(), tier=tier)), "compaction.threshold=15000", "compaction.keep_recent=1"
        ).result.totals
        for tier in ("", "fast")
    )
    assert standard.extra_cost_usd > 0
    assert fast.cost_usd == approx(2 * standard.cost_usd)


def test_a_tier_that_the_other_model_lacks_is_said():
    result = replayed(session_of(changed(logged(), tier="fast")), "model=claude-sonnet-5").result
    assert [note.kind for note in result.price_notes] == ["unknown_tier"]


def test_an_advisor_reads_the_smaller_window_and_fees_stay():
    thread = logged()
    advice = SideCall("advisor", "claude-opus-4-8", Usage(thread.turn(7).usage.prompt, output=1_000))
    session = session_of(changed(thread, [7], side_calls=(advice,), server_tools=(("web_search", 1),)))
    for settings in ([], [CAP], ["model=claude-sonnet-5"]):
        turn = replayed(session, *settings).result.turns("main")[-1]
        assert (turn.usage.prompt < 10_000) == (settings == [CAP])
        assert turn.side_cost_usd == approx(turn.usage.prompt * 5e-6 + 0.025 + 0.01)


def test_an_earlier_pass_moves_to_the_other_model():
    session = session_of(changed(logged(), [1], side_calls=(SideCall("pass", OPUS, Usage(1_000)),)))
    assert replayed(session, "model=claude-sonnet-5").result.turns("main")[0].side_cost_usd == approx(0.002)


def test_a_providers_compaction_is_billed_once_and_not_at_all_when_undone():
    thread = billed(Script(OPUS).user().calls(3).compacted().say().thread())
    session = session_of(changed(thread, [4], side_calls=(SideCall("compaction", OPUS, Usage(6_000)),)))
    replay, undone = replayed(session), replayed(session, preset="unmanaged").result
    assert replay.baseline.turns("main")[3].side_cost_usd == approx(0.03)
    assert replay.baseline.totals.unlogged_summariser_cost_usd == 0
    assert undone.turns("main")[3].side_cost_usd == 0
    assert undone.totals.cost_usd == approx(sum(turn.cost_usd for turn in undone.turns("main")))


def test_an_unpriced_sub_agent_leaves_at_least_the_rest():
    alone, replay = replayed(session_of(logged()), CAP), replayed(with_helper(logged()), CAP)
    was, now = replay.baseline.totals, replay.result.totals
    assert (was.cost_usd, now.cost_usd) == (alone.baseline.totals.cost_usd, alone.result.totals.cost_usd)
    assert "cheaper on the priced calls" in verdicts.verdict(was, now)
    assert verdicts.figures(now)["Cost with re-fetching"].startswith("at least $")


def test_moving_to_an_unpriced_model_is_no_saving():
    session = session_of(logged(), replace(logged(), id="helper", role="subagent", parent="main"))
    replay = replayed(session, "model=home-made", "apply_to=main")
    assert replay.result.totals.cost_is_partial
    assert verdicts.verdict(replay.baseline.totals, replay.result.totals).startswith("Cost unknown")


def test_tuning_takes_an_unpriced_sub_agent_and_says_what_is_assumed():
    cohort = Cohort.of([with_helper(logged("claude-opus-4-9"))], Prices())
    assert (cohort.left_out, cohort.cost_is_partial) == ({}, True)
    assert all(words in " ".join(cohort.notes) for words in ("assumed from claude-opus-4-8", "at least"))


def test_a_guessed_turn_is_apart_from_the_bill_but_in_the_comparison():
    whole = replayed(session_of(logged())).baseline
    replay = replayed(session_of(changed(logged(), [7], usage=None)), CAP)
    was, last = replay.baseline.totals, whole.turns("main")[-1]
    assert was.cost_usd == approx(whole.totals.cost_usd - last.cost_usd)
    assert was.prompt_tokens == whole.totals.prompt_tokens - last.assembly.tokens
    assert was.full_cost_usd == approx(whole.totals.cost_usd)
    assert 0 < replay.result.totals.guessed_cost_usd < was.guessed_cost_usd
