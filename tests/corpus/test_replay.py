"""Every public log through the replay engine."""

import pytest
from msgspec.structs import replace

from ctxlab.assembler.policy_files import load_policy, presets, validated
from ctxlab.replay import Replayer
from ctxlab.replay.compactions import logged_compactions
from ctxlab.replay.own_rules import own_preset
from ctxlab.replay.results import total
from tests.benchmarks.logs import every_session, is_long
from tests.replay.scripts import logged_cost
from tests.replay.test_attribution import UNREACHED, has_compaction
from tests.replay.test_invariants import NEVER_FIRES


@pytest.fixture(scope="module")
def replayers(corpus):
    return [Replayer(session) for session in every_session()]


@pytest.mark.slow
def test_as_logged_gives_each_billed_prompt_and_the_bill_to_the_cent(replayers):
    priced = 0
    for replayer in replayers:
        session, outcome = replayer.session, replayer.replay(load_policy()).result
        for thread in session.agents:
            for turn, it in zip(thread.turns, outcome.turns(thread.id), strict=True):
                if turn.usage:
                    assert sum(it.assembly.components.values()) == turn.usage.prompt, session.id
        turns = [turn for thread in session.threads for turn in thread.turns if not turn.inherited]
        if (bill := total(map(logged_cost, turns))) is not None:
            assert outcome.totals.cost_usd == pytest.approx(bill, abs=1e-6), session.id
            priced += 1
    assert priced > len(replayers) / 2


@pytest.mark.slow
def test_a_policy_that_never_fires_changes_nothing(replayers):
    for replayer in replayers:
        assert replayer.replay(validated(NEVER_FIRES)).result.totals == replayer.baseline.totals


def assert_no_unearned_credit(replayer, unreached=UNREACHED):
    """Returns whether the log has a preset of its own."""
    own = own_preset(replayer.session)
    for policy in (*unreached, *filter(None, [own])):
        assert replayer.replay(policy).result.totals == replayer.baseline.totals, replayer.session.id
    if own:
        # Its rules alone agree with these logs, even where replay cannot tell whose they are.
        nameless = Replayer(replace(replayer.session, format="native", agent=""))
        assert nameless.replay(own).result.totals == nameless.baseline.totals, replayer.session.id
    return bool(own)


def test_without_a_compaction_an_unreached_threshold_and_the_own_preset_change_nothing(replayers):
    plain = [replayer for replayer in replayers if not has_compaction(replayer.session)]
    assert sum(map(assert_no_unearned_credit, plain)) > 10


def test_a_slight_edit_makes_a_slight_difference(replayers):
    for replayer in (it for it in replayers if is_long(it.session)):
        largest = max(it.tokens for it in replayer.session.main.blocks if it.kind == "tool_result")
        totals = replayer.replay(
            load_policy(settings=[f"cap_tool_output.tokens={largest - 20}"])
        ).result.totals
        assert totals.cost_usd == pytest.approx(replayer.baseline.totals.cost_usd, rel=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("preset", presets())
def test_every_preset_runs_on_every_log(replayers, preset):
    policy = load_policy(preset, ["apply_to=all"])
    limit = policy.budget.limits["total"] if policy.budget else float("inf")
    for replayer in replayers:
        before, outcome = replayer.baseline.totals, replayer.replay(policy).result
        assert (outcome.totals.needs, outcome.totals.cost_usd is None) == (
            before.needs,
            before.cost_usd is None,
        )
        for turn in (turn for result in outcome.threads for turn in result.turns):
            assert turn.usage.prompt == turn.assembly.tokens
            assert turn.assembly.tokens <= limit or turn.assembly.over_budget


def test_sub_agents_can_be_inlined_without_losing_a_turn_or_a_need(replayers):
    inlined = 0
    for replayer in replayers:
        before, outcome = (
            replayer.baseline,
            replayer.replay(load_policy(settings=["isolate.inline=*"])).result,
        )
        assert (outcome.totals.turns, outcome.totals.needs) == (before.totals.turns, before.totals.needs)
        inlined += len(before.threads) - len(outcome.threads)
    assert inlined


def test_rereads_follow_their_compaction_and_name_a_block_that_it_removed(replayers):
    found = [it for replayer in replayers for it in logged_compactions(replayer, replayer.session.main.id)]
    rereads = [(compaction, reread) for compaction in found for reread in compaction.rereads]
    assert rereads
    assert all(
        it.turn >= compaction.turn and it.drop.block in compaction.removed for compaction, it in rereads
    )
