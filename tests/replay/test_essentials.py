import pytest

from ctxlab.explain.verdicts import verdict
from ctxlab.model import Block
from ctxlab.store import Store
from ctxlab.tune.figures import Figures, Limits
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.workers import workers
from tests.replay.scripts import Script, replayed
from tests.tune.libraries import scoring


def agent():
    """Has a prompt of 2,000 tokens and two schemas of 300. It calls only the first tool, on 4 turns of 5."""
    schemas = (Block("tool_schema", name, tokens=300, tool=name) for name in ("Read", "Unused"))
    prompt = Block("system", "Follow the house rules. " * 400, tokens=2_000)
    return Script(system=0).given(*schemas, prompt).user().calls(4).say()


@pytest.mark.parametrize(
    ("setting", "turns", "calls", "said"),
    [
        ("budget.system=0", 5, 0, "It would break the agent: the system prompt is cut on 5 turns."),
        ("budget.system=1500", 5, 0, "It would break the agent: the system prompt is cut on 5 turns."),
        ("budget.tools=0", 0, 4, "It would break the agent: the tool's schema is missing for 4 calls."),
        ("select_tools.keep=0", 0, 4, "It would break the agent: the tool's schema"),
        ("budget.total=1000", 5, 4, "cut on 5 turns, and the tool's schema is missing for 4 calls."),
        ("budget.tools=300", 0, 0, "cheaper"),
        ("budget.system=2000", 0, 0, "No difference"),
    ],
)
def test_a_lost_prompt_or_needed_schema_counts_against_any_policy(setting, turns, calls, said):
    replay = replayed(agent(), setting)
    totals = replay.result.totals
    assert (totals.cut_system_prompt_turns, totals.unloaded_tool_calls) == (turns, calls)
    sentence = verdict(replay.baseline.totals, totals)
    assert said in sentence
    assert sentence.startswith("It would break") == bool(turns or calls)


def test_a_call_on_an_abandoned_branch_counts_too():
    script = agent().user()
    before = script.mark
    script.calls(2).mark = before
    assert replayed(script.say(), "budget.tools=0").result.totals.unloaded_tool_calls == 6


def test_a_cut_prompt_stops_counting_once_the_agent_replaces_it():
    script = Script().user().say().user()
    script.restate([[Block("system", "Shorter.", tokens=50)], *script.messages()[1:]])
    assert replayed(script.say(), "budget.system=100").result.totals.cut_system_prompt_turns == 1


def test_tune_admits_neither_loss_whether_a_score_is_new_or_stored():
    store, budgets = Store(), ({"system": 0}, {"tools": 0}, {"tools": 300})
    trials = [Trial.of({"budget": budget}) for budget in budgets]
    for replays in (4, 0):
        with workers(1) as executor, scoring([agent().session()], executor, store) as scorer:
            scores = scorer.scores([AS_LOGGED, *trials])
        figures = [Figures.of(scores[trial], scores[AS_LOGGED]) for trial in trials]
        assert scorer.replays == replays
        assert all(figure.cost_change < 0 for figure in figures)
        assert [Limits().admit(figure) for figure in figures] == [False, False, True]
