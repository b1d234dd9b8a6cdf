from dataclasses import replace

import pytest

from ctxlab.assembler.policy_files import load_policy
from ctxlab.explain.policy_warnings import idle_rules, unknown_tools, unpriced_models
from ctxlab.explain.verdicts import figures, verdict, warnings
from ctxlab.replay import Totals
from ctxlab.replay.savings import break_even_turns
from tests.replay.scripts import Script, replayed

LOGGED = Totals(prompt_tokens=1_000_000, peak_prompt_tokens=530_000, cost_usd=100, needs=3_162)
SMALLER = replace(LOGGED, prompt_tokens=560_000, peak_prompt_tokens=118_000)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"cost_usd": 60, "refetch_cost_usd": 9, "misses": 42, "misses_at_best": 42},
            "31% cheaper, peak 118k instead of 530k; 42 of 3,162 later-used values would have been missing.",
        ),
        ({"misses": 42}, "; up to 42 of 3,162"),
        ({"cost_usd": 100.2}, "About the same cost, peak 118k instead of 530k; none of 3,162"),
        ({"cost_usd": 112}, "12% more expensive"),
        ({"cost_usd": 549}, "5.5× the cost"),
        ({"cost_usd": None}, "Cost unknown"),
        ({"needs": 0}, "no evidence"),
        ({"peak_prompt_tokens": 530_100}, "peak still 530k"),
    ],
)
def test_a_verdict_gives_cost_peak_and_what_was_lost(changes, said):
    assert said in verdict(LOGGED, replace(SMALLER, **changes))


@pytest.mark.parametrize(
    ("changes", "turns", "said"),
    [
        ({"cost_usd": 80}, 40, "The saving is gone if the agent takes 40 more turns (25%)."),
        ({"cost_usd": 80, "refetch_cost_usd": 8}, 22, "22 more turns (14%)."),
        ({"cost_usd": 99.4}, 1, "1 more turn (0.6%)."),
        ({"cost_usd": 80, "needs": 0}, 40, "40 more turns (25%)."),
        ({"cost_usd": 100}, 0, "would have been missing."),
        ({"cost_usd": 120}, 0, "would have been missing."),
        ({"cost_usd": None}, None, "would have been missing."),
    ],
)
def test_a_saving_comes_with_the_turns_that_would_use_it_up(changes, turns, said):
    result = replace(SMALLER, turns=160, **changes)
    assert break_even_turns(LOGGED, result) == turns
    assert verdict(LOGGED, result).endswith(said)


def test_no_difference_is_said_plainly():
    assert (verdict(LOGGED, LOGGED), warnings(LOGGED, LOGGED)) == ("No difference from the log.", [])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"cost_usd": 150},
            "Tokens fall by 44%, but the bill rises by 50%. Less is read from the prompt cache",
        ),
        ({"cost_usd": 90, "refetch_cost_usd": 20}, "Fetching removed text again"),
        ({"cost_usd": 110, "extra_cost_usd": 30}, "summariser"),
        ({"infeasible_turns": 3}, "3 turns would not fit"),
        ({"over_budget_turns": 1}, "1 turn cannot meet the budget"),
        ({"cut_system_prompt_turns": 4}, "system prompt on 4 turns"),
        ({"unloaded_tool_calls": 2}, "2 calls went to a tool"),
        ({"turns": 100, "compactions": 60, "extra_calls": 60}, "compacts on 60 of 100 turns"),
    ],
)
def test_a_warning_names_its_cause(changes, said):
    (warning,) = warnings(LOGGED, replace(SMALLER, **changes))
    assert said in warning


def test_figures_show_a_range_and_never_call_the_unknown_zero():
    shown = figures(replace(SMALLER, misses=42, misses_at_best=3, cost_usd=None))
    assert shown["Later-used values missing"] == "3 to 42 of 3,162"
    assert shown["Cost with re-fetching"] == "unpriced"
    assert figures(Totals())["Later-used values missing"] == "no evidence"


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("select_tools=on", "no tool schemas"),
        ("retrieval=on", "no retrieved chunks"),
        ("drop_thinking=on", "no thinking"),
        ("scratch=on", "no tool results"),
        ("json_fields.keep=id", "no JSON"),
        ("placement=on", "Give a text to pin"),
        ("isolate=on", "Name tools"),
        ("isolate.inline=*", "No such sub-agent"),
        ("compaction=on", "no threshold"),
        ("compaction.threshold=50%", "window size is not known"),
        ("budget.total=1M", "never acts"),
    ],
)
def test_a_technique_with_nothing_to_act_on_says_so(setting, said):
    session = Script("home-made").user().say().session()
    ((rule, why),) = idle_rules(session, replayed(session, setting).result).items()
    assert setting.startswith(rule)
    assert said in why


def test_a_technique_that_acts_is_not_idle():
    session = Script().user().calls(5).say().session()
    assert (
        idle_rules(session, replayed(session, "budget.total=4k", "cap_tool_output.tokens=900").result) == {}
    )


@pytest.mark.parametrize("rule", ["clear_tool_results", "prune"])
def test_a_tool_that_the_log_lacks_is_named_with_the_nearest(rule):
    policy = load_policy(settings=[f"{rule}.exempt=read,Gr*", "scratch=on"])
    assert unknown_tools(Script().user().call("Read").call("Grep").session(), policy) == [
        f"{rule}.exempt: this log has no tool read. Did you mean Read?"
    ]


def test_unpriced_models_are_named():
    script = Script().user().say()
    assert unpriced_models(replayed(script).result) == []
    assert unpriced_models(replayed(script, "model=home-made").result) == ["home-made"]
