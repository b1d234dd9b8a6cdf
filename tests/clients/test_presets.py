"""Each agent's preset, replayed on one run's log, against a second run with other settings."""

import json
import tomllib

import pytest

from ctxlab.assembler.policy_files import load_policy, policy_data, validated
from ctxlab.tune.exports import claude_code_settings, codex_config
from ctxlab.tune.spaces import codex_cap
from tests.clients.availability import require
from tests.clients.long_task import Trail, assert_as_predicted, observed, predicted
from tests.clients.programs import CLAUDE_CODE, CLIENTS, CODEX
from tests.clients.wire import Call

SIZES = (28_000, 3_000, 19_000, 70_000, 12_000, 24_000, 7_000)


def check(client, folder, task, policy, settings, base=None):
    """Returns the second run."""
    logged = task.run(require(client), folder / "logged", settings=base)
    changed = task.run(client, folder / "changed", settings=(base or {}) | settings)
    assert_as_predicted(observed(changed), predicted(logged, policy))
    return changed


def assert_changes_nothing(run, policy):
    """What the client has capped already is neither cut again nor restored."""
    real, replayed = observed(run), predicted(run, policy.model_copy(update={"compaction": None}))
    assert replayed.prompts == real.prompts


@pytest.mark.slow
def test_claude_code_previews_output_by_its_characters_and_keeps_its_last_call(tmp_path):
    task = Trail((19_900, 20_100, *SIZES * 3))
    policy = load_policy("claude-code", ["compaction.threshold=100k", "scratch.over_characters=20k"])
    # For this model the client estimates a new result about as the scripted model counts it.
    base = {"model": "claude-sonnet-4-6"}
    run = check(CLAUDE_CODE, tmp_path, task, policy, json.loads(claude_code_settings(policy)), base)
    under_the_cap, over_it = (
        part.text for part in run.billed("main")[2].parts if part.component == "tool_output"
    )
    assert len(under_the_cap) >= 19_899 and len(over_it) == pytest.approx(2_250, rel=0.1)
    assert_changes_nothing(run, policy)


@pytest.mark.parametrize("model", ["default", pytest.param("gpt-5.5", marks=pytest.mark.slow)])
def test_codex_compacts_and_cuts_by_bytes_on_either_kind_of_model(model, tmp_path, monkeypatch):
    if base := {} if model == "default" else {"model": model}:
        monkeypatch.setattr(CODEX, "shell", lambda command: Call("exec_command", {"cmd": command}))
    data = policy_data(load_policy("codex", ["compaction.threshold=40k"]))
    policy = validated(data | {"cap_tool_output": codex_cap(4_000)})
    run = check(CODEX, tmp_path, Trail(SIZES * 2), policy, tomllib.loads(codex_config(policy)), base)
    assert_changes_nothing(run, policy)


def test_opencode_compacts_within_a_request_and_keeps_a_tail(tmp_path):
    client, policy = CLIENTS["opencode"], load_policy("opencode", ["compaction.threshold=100k"])
    task = Trail(SIZES * 2)
    logged = task.run(require(client), tmp_path / "logged")
    run = task.run(client, tmp_path / "changed", settings=client.compacts_early)
    # Only the main thread is compared: OpenCode shows its summariser just the start of each result.
    real, prediction = observed(run), predicted(logged, policy)
    assert real.compactions == prediction.compactions != []
    assert sum(real.prompts) == pytest.approx(sum(prediction.prompts), rel=0.05)
    assert_changes_nothing(logged, policy)


def test_gemini_cli_compresses_only_after_the_next_user_message(tmp_path):
    task = Trail((9_000, 45_000, 14_000, 26_000, 6_000, 3_000, 8_000, 5_000), new_requests=(5,))
    policy = load_policy("gemini-cli", ["compaction.threshold=3%"])
    client = require(CLIENTS["gemini-cli"])
    run = task.run(client, tmp_path, settings=client.compacts_early)
    real, prediction = observed(run), predicted(run, policy)
    assert real.prompts[4] > policy.compaction.threshold_tokens(1_048_576)
    assert prediction.compactions == [7]
    assert real.compactions[0] in (7, 8)
    assert real.prompts[-1] == pytest.approx(prediction.prompts[-1], rel=0.05)
