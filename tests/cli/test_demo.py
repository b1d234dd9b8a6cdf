"""A visitor's commands: the help, and the samples under --demo."""

import json
import re
import socket

import pytest

from ctxlab.assembler.policy_files import presets
from ctxlab.cli import GROUPS
from tests.compare.logs import write_session


def test_the_help_lists_each_command_once_under_its_step(run):
    code, text, _ = run("--help")
    _, *sections = text.partition("Options:")[2].split("\n\n")
    listed = {it.split()[0]: re.findall(r"^  (\S+)", it, re.MULTILINE) for it in sections}
    assert code == 0 and list(listed) == ["Inspect", "Predict", "Apply", "Measure", "Look"]
    assert list(listed.values()) == [list(names) for names in GROUPS.values()]
    assert not re.search(r"\.\.\.$", "\n".join(sections), re.MULTILINE)


def test_the_audit_names_what_broke_the_cache(run):
    _, output, errors = run("audit", "sample-triage", "--json")
    found = json.loads(output)
    rewrites = found["cache_rewrites"]
    assert not found["estimated"] and "scripted" in errors
    assert [it["turn"] for it in rewrites] == [5, 9, 13, 16, 21]
    assert {it["cause"] for it in rewrites} == {"system prompt changed"}
    assert sum(it["cost_usd"] for it in rewrites) / found["cost_usd"] == pytest.approx(0.5, abs=0.05)


def test_the_arms_give_a_verdict_beside_the_prediction(run, tmp_path):
    code, output, errors = run("compare", "--demo", "--by", "arm", "--json", "--workers", 1)
    found = json.loads(output)
    policy = found["groups"][1]
    cost = policy["measures"]["cost_per_session"]
    assert code == 0 and found["scripted"] and not found["randomised"] and "scripted" in errors
    assert (policy["verdict"], policy["paired_tasks"]) == ("costlier", 10)
    documented = {"predicted": -0.27, "change": 0.23, "low": 0.04, "high": 0.47}
    assert {name: cost[name] for name in documented} == pytest.approx(documented, abs=0.006)
    assert policy["measures"]["rereads"]["low"] > 0
    audited = " ".join(run("audit", "sample-policy-06")[1].split())
    assert "fetched-again" in audited and "what was cut by the policy" in audited
    assert "raise its limits" in audited and "No policy that was tried" not in audited
    assert not (tmp_path / "db").exists()


def test_the_samples_and_the_users_sessions_stay_apart(run, tmp_path):
    write_session(tmp_path / "logs", "mine", {"arm": "control"})
    run("import", tmp_path / "logs")
    before = (tmp_path / "db").read_bytes()
    listed = [session["id"] for session in json.loads(run("sessions", "--demo", "--json")[1])]
    assert len(listed) == 5 and all(name.startswith("sample-") for name in listed)
    assert "1 session: 24 turns" in run("audit", "--demo", "--project", "nightly-jobs", "--workers", 1)[1]
    sweep = "--sweep", "cap_tool_output.tokens=400,800", "--project", "nightly-jobs", "--workers", 1
    assert run("tune", "--demo", *sweep)[0] == 0
    assert (tmp_path / "db").read_bytes() == before
    assert [session["id"] for session in json.loads(run("sessions", "--json")[1])] == ["mine"]
    assert "only one group" in run("compare", "--by", "arm")[2]


@pytest.mark.parametrize("command", ["audit", "tune"])
def test_demo_takes_no_log(run, command):
    code, _, errors = run(command, "--demo", "sample-chat")
    assert code == 1 and "Leave out either" in errors


def test_a_policy_that_takes_the_demos_tool_away_fails_its_tasks(run):
    code, output, errors = run("run", "--demo", "--set", "budget.total=300", "--set", "compaction=on")
    assert code == 0 and "10 of the tasks got no report" in output
    assert "leaves compaction out" in errors and "CTXLAB_SUMMARY_KEY" not in errors


def test_running_the_samples_policy_gives_the_samples_result(run, tmp_path):
    code, output, errors = run("run", "--demo")
    assert code == 0 and "scripted" in errors and "got no report" not in output
    assert run("compare", "--demo", "--by", "arm", "--workers", 1)[1] in output
    assert not (tmp_path / "db").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("--set cap_tool_output.tokens=450 --set cap_tool_output.keep=head", "Cost per session"),
        ("--set cap_tool_output.tokens=450 --set cap_tool_output.keep=tail", "Cost per session"),
        ("--set cap_tool_output.tokens=60", "10 of the tasks got no report"),
        ("--set budget.total=1200", "got no report"),
        (
            "--set clear_tool_results.trigger=1k --set clear_tool_results.keep=1",
            "10 of the tasks got no report",
        ),
        ("--set scratch.over=100", "got no report"),
        ("--set prune.keep_recent=1 --set prune.patience=0", "Cost per session"),
        ("--set compaction.threshold=2k", "made no edit"),
        *((f"--policy {preset}", "Cost per session") for preset in presets()),
    ],
)
def test_the_scripted_agent_copes_with_any_policy(run, policy, words):
    code, output, _ = run("run", "--demo", *policy.split())
    assert code == 0 and words in output


@pytest.mark.parametrize("line", ["--policy recommended --control 50%", "--policy recommended claude"])
def test_the_scripted_agent_takes_a_policy_and_nothing_else(run, line):
    code, _, errors = run("run", "--demo", *line.split())
    assert code == 1 and "takes a policy and nothing else" in errors


def test_demo_before_a_command_never_reaches_the_users_sessions(run, tmp_path):
    write_session(tmp_path / "logs", "mine", {"arm": "control"})
    run("import", tmp_path / "logs")
    code, _, errors = run("--demo", "delete", "--label", "arm=control")
    assert (code, "takes no --demo" in errors, "mine" in run("sessions")[1]) == (1, True, True)


@pytest.mark.slow
def test_a_port_before_serve_holds_for_it(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is not free" in run("--port", port, "--no-browser", "serve")[2]
