from ctxlab.assembler.policy_files import load_policy
from ctxlab.model import Block
from ctxlab.replay import Replayer
from tests.live.asking import COMPACTING, tickets


def replayed(summarise=None):
    return Replayer(tickets()).replay(load_policy("as-logged", COMPACTING), summarise).result


def test_a_summariser_that_has_nothing_changes_nothing():
    assert replayed(lambda *_: None).totals == replayed().totals


def test_a_written_summary_is_searched_and_billed_at_its_own_size():
    outcome = replayed(lambda *_: Block("summary", "Open: ticket_88", tokens=7))
    result = outcome.threads[0]
    found = [(miss.need.value, miss.name_only, miss.maybe_summarised) for miss in result.misses]
    assert found == [("ticket_77", False, False), ("ticket_88", True, False)]
    assert {call.usage.output for turn in result.turns for call in turn.extra_calls} == {7}
