import pytest

from ctxlab.replay import Totals
from ctxlab.replay.summarisers import SummaryCall, totals_if_kept, totals_if_undone
from tests.replay.scripts import Script, billed, replayed, session_of

ONE_LOGGED = [Totals(turns=1, prompt_tokens=900, peak_prompt_tokens=900, cost_usd=7.0)]
TWO = [SummaryCall(1000, 2.0), SummaryCall(1000, 3.0)]
HALVED = [SummaryCall(500, 1.0), SummaryCall(500, 1.5)]
UNPRICED = [SummaryCall(1000, None)]


@pytest.mark.parametrize(
    ("logged", "before", "after", "tokens", "cost", "estimate"),
    [
        pytest.param([], TWO, TWO, 0, 0, 5, id="no call logged, no change"),
        pytest.param([], TWO, HALVED, 0, -2.5, 2.5, id="no call logged, windows halved"),
        pytest.param(ONE_LOGGED, TWO, TWO, 900, 7, 2, id="one of two logged, no change"),
        pytest.param(ONE_LOGGED, TWO[1:], HALVED[1:], 450, 5.5, 0, id="all logged, window halved"),
        pytest.param([], UNPRICED, UNPRICED, 0, 0, None, id="unpriced, no change"),
    ],
)
def test_kept_compactions_cost_their_bill_plus_the_change(logged, before, after, tokens, cost, estimate):
    totals = Totals.of(totals_if_kept(logged, before, after))
    assert (totals.prompt_tokens, totals.cost_usd) == (tokens, cost)
    assert totals.unlogged_summariser_cost_usd == estimate


@pytest.mark.parametrize(
    ("logged", "before", "cost"),
    [([], TWO, -5), (ONE_LOGGED, TWO, -2), (ONE_LOGGED, TWO[1:], 0), ([], UNPRICED, None)],
)
def test_undone_compactions_save_the_estimate_for_the_calls_that_were_not_logged(logged, before, cost):
    assert totals_if_undone(logged, before) == [Totals(cost_usd=cost)]


def test_a_logged_summarisers_prompt_shrinks_with_the_window_that_it_read():
    script = Script().user().calls(4, tokens=10_000).say()
    script.summarise(script.messages(), [], model=script.model)
    threads = script.compacted().user().say().threads("main", sized=True)
    replay = replayed(session_of(*map(billed, threads)), "cap_tool_output.tokens=1000")
    was, now = (
        it.totals.prompt_tokens - it.threads[0].totals.prompt_tokens
        for it in (replay.baseline, replay.result)
    )
    assert was > 42_000 and 6_000 < now < 7_000
    assert replay.result.totals.peak_prompt_tokens == replay.result.threads[0].totals.peak_prompt_tokens < now
