import json

import pytest

from ctxlab.assembler.policy_files import load_policy, presets
from ctxlab.formats.native import write_native
from ctxlab.model import COMPONENTS, Usage
from ctxlab.paths import sample_logs
from tests.replay.scripts import session_of
from tests.replay.test_fidelity import measured

TOTALS = {
    "prompt_tokens",
    "peak_prompt_tokens",
    "cost_usd",
    "refetch_cost_usd",
    "compactions",
    "needs",
    "misses",
}
TOOL_RESULTS = ["ticket_77 is open", "nothing new", "closed"]


@pytest.fixture
def answer(run):
    def answer(*arguments):
        code, output, errors = run(*arguments, "--json")
        assert not code, errors
        return json.loads(output)

    return answer


@pytest.fixture
def log(tmp_path):
    """A message list with no model and no usage. Its third call uses a value from its first result."""
    messages = [{"role": "user", "content": "Close the open ticket."}]
    for at, (tool, arguments) in enumerate([("list", {}), ("news", {}), ("close", {"id": "ticket_77"})]):
        call = {
            "id": f"c{at}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": f"c{at}", "content": TOOL_RESULTS[at] + " and so on" * 50}
        )
    (tmp_path / "log.json").write_text(json.dumps([*messages, {"role": "assistant", "content": "Closed."}]))
    return tmp_path / "log.json"


def sample(name):
    return next(path for path in sample_logs() if name in path.name)


def test_replay_gives_the_public_keys(answer):
    # The sample's agent truncates before the policy's threshold, unless that is undone.
    settings = ("--set", "budget.system=900", "--set", "logged_edits=undo")
    found = answer("replay", sample("chat"), "--policy", "fixed-32k", *settings)
    assert found["baseline"].keys() >= TOTALS and found["result"].keys() >= TOTALS
    assert found["result"]["prompt_tokens"] == sum(turn["prompt_tokens"] for turn in found["turns"])
    assert found["result"]["compactions"] > found["baseline"]["compactions"]
    for number, turn in enumerate(found["turns"], 1):
        assert (turn["turn"], turn["over_budget"], tuple(turn["components"])) == (number, False, COMPONENTS)
        assert turn["budget"]["system"] == {"used": turn["components"]["system"], "limit": 900}


def test_the_default_policy_is_the_log(answer, log):
    found = answer("replay", log)
    assert found["result"] == found["baseline"]
    assert found["verdict"] == "No difference from the log."


def test_each_miss_is_listed_with_its_three_turns(answer, run, log):
    (miss,) = answer("replay", log, "--set", "clear_tool_results.keep=1")["missed"]
    assert [miss[key] for key in ("value", "entered_on", "removed_on", "used_on")] == ["ticket_77", 2, 3, 3]
    _, output, _ = run("replay", log, "--set", "clear_tool_results.keep=1", "--misses", "--turns")
    assert "1 of 1 later-used values" in output.splitlines()[0]
    assert " ".join(output.split()[-7:]) == "2 3 3 clear_tool_results nothing re-fetchable ticket_77"
    assert "tool_output" in output


def test_a_log_without_a_model_is_unpriced_until_one_is_chosen(answer, run, log):
    assert answer("replay", log)["result"]["cost_usd"] is None
    assert "--set model=" in run("replay", log)[2]
    assert answer("replay", log, "--set", "model=claude-sonnet-5")["result"]["cost_usd"] > 0


def test_cautions_go_to_standard_error(run, log):
    code, output, errors = run("replay", log, "--set", "select_tools.always=lsit", "--json")
    assert not code
    assert errors.splitlines() == json.loads(output)["warnings"]
    assert "no tool schemas" in errors and "Did you mean list?" in errors


def test_a_wrong_policy_is_refused_in_one_line(run, log):
    code, output, errors = run("replay", log, "--set", "budget.totl=5", "--json")
    assert (code, output, errors.count("\n")) == (1, "", 1)
    assert "Did you mean budget.total?" in errors


def test_another_thread_can_be_chosen(answer, run):
    whole = answer("replay", sample("research"))
    code, _, errors = run("replay", sample("research"), "--thread", "absent")
    child = errors.strip().removesuffix(".").rpartition(", ")[2]
    found = answer("replay", sample("research"), "--thread", child)
    assert (code, found["thread"], found["baseline"]) == (1, child, whole["baseline"])
    assert found["turns"] != whole["turns"]


def test_fidelity_is_unknown_without_usage(answer, run, log):
    found = answer("fidelity", log)
    assert (found["growth_error"], found["input_cost_error"]) == (None, None)
    assert run("fidelity", log)[1].count("unknown") == 2


def test_fidelity_gives_fractions_and_names_unexplained_breaks(answer, run, tmp_path):
    thread = measured(turn_20=Usage(cache_write=measured().turn(20).usage.prompt))
    (tmp_path / "billed.jsonl").write_bytes(b"".join(write_native(session_of(thread))))
    found = answer("fidelity", tmp_path / "billed.jsonl")
    assert 0 <= found["growth_error"] < 0.01 < found["input_cost_error"] < 1
    assert "The cache broke on 1 turn" in run("fidelity", tmp_path / "billed.jsonl")[1]


def test_a_preset_prints_as_a_policy_file(answer, run, tmp_path):
    assert answer("presets") == presets()
    assert "naive-truncation" in run("presets")[1]
    (tmp_path / "mine.toml").write_text(run("presets", "codex")[1])
    assert load_policy(tmp_path / "mine.toml").model_dump() == load_policy("codex").model_dump()
    assert answer("presets", "unmanaged") == {"logged_edits": "undo"}


def test_the_result_has_name_only_misses_and_the_break_even(answer, run):
    coding = next(it for it in sample_logs() if "coding" in it.name)
    pruning = ("--set", "prune.patience=20", "--set", "prune.keep_recent=3")
    found = answer("replay", coding, *pruning)
    logged, result = found["baseline"], found["result"]
    assert 0 < result["name_only"] == sum(it["name_only"] for it in found["missed"]) <= result["misses"]
    assert result["edited_line_misses"] == sum(it["edited_line"] for it in found["missed"])
    cost, turns = result["cost_usd"] + result["refetch_cost_usd"], result["break_even_turns"]
    assert turns - 1 < (logged["cost_usd"] - cost) / (cost / result["turns"]) <= turns
    assert f"takes {turns} more turns" in found["verdict"]
    assert logged["break_even_turns"] == 0
    lines = [" ".join(line.split()) for line in run("replay", coding, *pruning)[1].splitlines()]
    assert f"only the name is left 0 {result['name_only']}" in lines
