import pytest

from ctxlab.assembler.policy_files import load_policy
from ctxlab.live.summaries import Summarising, folds, replay_with
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.summaries import forget_summaries, written_summaries
from tests.live.asking import COMPACTING, finished, prompt_of, tickets
from tests.live.server import Fault, Server
from tests.replay.scripts import SONNET

KEEPS_ONE = "So far: ticket_77 is open"


@pytest.fixture
def server():
    with Server(KEEPS_ONE) as started:
        yield started


@pytest.fixture
def store():
    return Store()


def plan_of(store, *settings, model=SONNET, **options):
    policy = load_policy("as-logged", (*COMPACTING, *settings))
    return Summarising(Replayer(tickets()), policy, store, model, **options)


def recalled(plan):
    return replay_with(plan.replayer, plan.policy, written_summaries(plan.store, "scripted"))[0]


def miss_range(outcome):
    return outcome.totals.misses_at_best, outcome.totals.misses


def test_real_summaries_turn_the_range_into_a_number(server, store):
    plan = plan_of(store, prompt="Keep the tickets.")
    assert miss_range(recalled(plan)) == (0, 2)
    first, quoted = next(plan.wanted()), len(plan.calls())
    assert not finished(plan, server).job.problem
    assert miss_range(recalled(plan)) == (1, 1)
    assert len(server.bodies) == quoted > 1
    assert server.bodies[0] == first | {"stream": True}
    assert "Keep the tickets." in prompt_of(first)
    assert KEEPS_ONE in prompt_of(server.bodies[1])


def test_none_is_paid_for_twice_even_after_a_restart(server, tmp_path):
    finished(plan_of(Store(tmp_path / "db")), server)
    sent, again = len(server.bodies), plan_of(Store(tmp_path / "db"), "compaction.threshold=2600")
    assert again.calls() == finished(again, server).results == []
    assert len(server.bodies) == sent


@pytest.mark.parametrize("change", [{"model": "claude-haiku-4-5"}, {"prompt": "Be brief."}])
def test_another_model_or_prompt_writes_its_own_and_the_last_chosen_is_used(server, store, change):
    first, other = plan_of(store), plan_of(store, **change)
    finished(first, server)
    server.answer = "ticket_77 is open, and ticket_88 is open"
    assert finished(other, server).results
    assert miss_range(recalled(first)) == (0, 0)
    assert finished(first, server).results == []
    assert miss_range(recalled(first)) == (1, 1)


def test_other_input_gets_a_stand_in(server, store):
    finished(plan_of(store), server)
    assert not any(it.is_written for it in folds(recalled(plan_of(store, "compaction.keep_recent=2"))))


@pytest.mark.parametrize("answer", [Fault.BROKEN_STREAM, Fault.REFUSAL, Fault.CUT_OFF, Fault.OVERFLOW, " "])
def test_a_failed_summary_is_not_kept_and_the_next_run_goes_on_from_there(server, store, answer):
    plan = plan_of(store)
    quoted = len(plan.calls())
    server.script(KEEPS_ONE, answer)
    assert finished(plan, server).job.problem
    assert [it.text for it in written_summaries(store, "scripted")] == [KEEPS_ONE]
    assert miss_range(recalled(plan)) == (1, 2)
    assert len(finished(plan, server).results) == quoted - 1


def test_a_summary_that_is_too_long_is_cut_and_scored_as_cut(server, store):
    server.answer = "Nothing much. " * 200 + KEEPS_ONE
    finished(plan := plan_of(store), server)
    assert max(it.entry.tokens for it in folds(recalled(plan))) <= 60
    assert miss_range(recalled(plan)) == (2, 2)


def test_forgetting_brings_the_stand_ins_back(server, store):
    finished(plan := plan_of(store), server)
    forget_summaries(store, "another session")
    assert miss_range(recalled(plan)) == (1, 1)
    forget_summaries(store, "scripted")
    assert miss_range(recalled(plan)) == (0, 2)
