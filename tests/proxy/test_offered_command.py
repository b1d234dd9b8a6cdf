"""The command that What-if and Tune offer runs the policy that they simulated."""

import shlex

import pytest

from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import load_policy, policy_data, presets, validated
from ctxlab.explain.policy_warnings import idle_rules
from ctxlab.explain.proxy_command import PROGRAMS, proxy_notes, run_command
from ctxlab.integrations.launch import SETUPS
from ctxlab.replay import Replayer
from tests.tune.libraries import coding

RECOMMENDED = policy_data(load_policy("recommended"))
AWKWARD = ["it's $HOME; `ls`", 'a "b", c\\', "two\nlines\x7f", "off", "7", "é=[x]"]
POLICIES = [
    *map(load_policy, presets()),
    *(validated({strategy.rule: {}}) for strategy in STRATEGIES),
    *(validated({"recall": {"folder": text}, "placement": {"pin": AWKWARD}}) for text in AWKWARD),
    validated(RECOMMENDED | {"thin": {}}),
    validated(RECOMMENDED | {"thin": RECOMMENDED["thin"] | {"quoted": {"base": -1.5}}}),
    validated({"cache": {"breakpoints": []}, "compaction": {"threshold": "80%"}}),
]


def test_every_command_gives_its_policy_back():
    for policy in POLICIES:
        command = run_command(policy, "Codex")
        words = shlex.split(command)
        assert [*words[:2], *words[-2:]] == ["ctxlab", "run", "--", "codex"]
        options = list(zip(words[2:-2:2], words[3:-2:2], strict=True))
        settings = [value for option, value in options if option == "--set"]
        assert load_policy(dict(options).get("--policy", "as-logged"), settings) == policy, command
        assert "\n" not in command


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (Policy(), ""),
        (load_policy("recommended"), "--policy recommended "),
        (load_policy("recommended", "thin.patience=2"), "--policy recommended --set thin.patience=2 "),
    ],
)
def test_a_command_is_short(policy, options):
    assert run_command(policy, "Claude Code") == f"ctxlab run {options}-- claude"


def test_recall_is_called_idle_only_if_nothing_is_shortened():
    replayer = Replayer(session := coding("short", turns=4))
    for rules, idle in (({"cap_tool_output": {"tokens": 500}}, []), ({}, ["recall"])):
        outcome = replayer.replay(validated({"recall": {}} | rules)).result
        assert list(idle_rules(session, outcome)) == idle


def test_a_policy_without_a_presets_rule_is_not_named_after_it():
    assert "recommended" not in run_command(load_policy("recommended", "thin=off"), "pi")


def test_the_notes_say_what_the_proxy_leaves_out():
    assert set(PROGRAMS.values()) == set(SETUPS)
    summaries, own_cuts, program = proxy_notes(validated({"compaction": {"threshold": 50_000}}), "Cursor")
    assert "CTXLAB_SUMMARY_KEY" in summaries and "own cuts" in own_cuts and "YOUR_AGENT" in program
    assert proxy_notes(validated({"recall": {}, "prune": {}}), "pi") == []
