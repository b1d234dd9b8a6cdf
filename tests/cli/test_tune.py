import json
import shlex
import signal

import pytest
from msgspec.structs import replace

from ctxlab.assembler.policy_files import load_policy
from ctxlab.cli.tune_output import print_search
from ctxlab.formats.native import write_native
from ctxlab.store import Store
from ctxlab.tune.figures import Limits
from ctxlab.tune.scorer import Scorer
from tests.browser.logs import write_log
from tests.tune.libraries import coding, library, tuned

QUICK = ("--trials", 6, "--workers", 1)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for session in [*library(5), coding("mystery", model="acme-1")]:
        (folder / f"{session.id}.jsonl").write_bytes(b"".join(write_native(session)))
    return folder


def test_the_library_is_tuned_and_the_written_policy_replays_to_the_same_cost(run, logs, tmp_path):
    run("import", logs)
    code, output, errors = run(
        "tune", "--max-miss-rate", 0.05, "--out", tmp_path / "best.toml", "--json", *QUICK
    )
    found = json.loads(output)
    assert (code, found["status"], found["left_out"]) == (0, "validated", {"mystery": "acme-1 is unpriced"})
    assert "Left out mystery" in errors and found["frontier"] and found["held_out"]["cost_change"] < 0
    replays = [run("replay", it, "--policy", tmp_path / "best.toml", "--json")[1] for it in found["sessions"]]
    results = [json.loads(it)["result"] for it in replays]
    assert found["recommended"]["cost_usd"] == pytest.approx(
        sum(it["cost_usd"] + it["refetch_cost_usd"] for it in results)
    )
    _, _, *options, _, _ = shlex.split(found["proxy"]["command"])
    offered = json.loads(run("replay", "s0", *options, "--json")[1])
    assert offered["result"] == results[0]
    assert options == ["--policy", str(tmp_path / "best.toml")]
    # The export only compacts, which the proxy leaves to the client.
    assert (found["proxy"]["policy"], found["proxy"]["cost_change"]) == ({"logged_edits": "keep"}, 0)
    assert f'PolicyCapability("{tmp_path / "best.toml"}", record=' in found["adapters"]["pydantic-ai"]


def test_a_folder_is_tuned_for_a_target_and_shown_as_a_table(run, logs, tmp_path):
    code, output, _ = run(
        "tune", logs, "--target", "anthropic", "--max-miss-rate", "50%", "--out", tmp_path / "a", *QUICK
    )
    assert code == 0 and json.loads((tmp_path / "a").read_text())["context_management"]["edits"]
    for words in (
        "95% intervals",
        "check on held-out sessions",
        "hindsight, at its budget",
        "preset langchain",
    ):
        assert words in output
    assert "ctxlab run" not in output  # the target's own settings do the work
    assert json.loads(run("sessions", "--json")[1]) == []


def test_a_frameworks_sessions_get_the_answer_first_and_only_their_own_line(capsys):
    sessions = [replace(session, format="langgraph") for session in library(1)]
    print_search(tuned(sessions, trials=1, limits=Limits(1)), "policy.toml", as_json=False)
    output = capsys.readouterr().out
    assert output.startswith("The exported policy is")
    assert 'PolicyMiddleware("policy.toml", record="recordings", control=0.5)' in output
    assert output.index("ctxlab compare --by arm") < output.index("Without largest")
    assert not any(other in output for other in ("ctxlab run", "PolicyCapability", "preset unmanaged"))


def test_a_long_search_says_first_how_long_it_takes(run, logs, monkeypatch):
    monkeypatch.setattr(Scorer, "scores", lambda *_: signal.raise_signal(signal.SIGINT))
    errors = run("tune", logs / "s0.jsonl", "--trials", 60_000, "--workers", 1)[2]
    assert "60,000 policies on 31 turns: about 3 minutes" in errors


def test_when_nothing_beats_the_log_the_file_changes_nothing(run, tmp_path):
    (tmp_path / "short.jsonl").write_bytes(b"".join(write_native(coding("short", 6, tokens=100))))
    code, output, _ = run("tune", tmp_path / "short.jsonl", "--out", tmp_path / "p.toml", *QUICK)
    assert (code, load_policy(tmp_path / "p.toml")) == (0, load_policy())
    assert output.startswith("Nothing to tune yet")


def test_unmet_limits_fail_and_write_nothing(run, logs, tmp_path):
    code, _, errors = run("tune", logs / "s0.jsonl", "--max-peak", "1k", "--out", tmp_path / "p", *QUICK)
    assert (code, (tmp_path / "p").exists()) == (1, False) and "no policy meets the limits" in errors


def test_a_sweep_agrees_with_replay(run, logs):
    axes = ["--sweep", "compaction.threshold=30k,60k,off", "--sweep", "compaction.keep_recent=2,6"]
    fixed = ["--set", "compaction.summary_tokens=2k"]
    found = json.loads(run("tune", logs / "s0.jsonl", *axes, *fixed, "--json", *QUICK)[1])
    settings = ["--set", "compaction.threshold=60k", "--set", "compaction.keep_recent=2"]
    alone = json.loads(run("replay", logs / "s0.jsonl", *settings, *fixed, "--json")[1])["result"]
    cell = found["sweep"][2]
    assert cell["settings"] == {"compaction.threshold": "60k", "compaction.keep_recent": "2"}
    assert (cell["peak_prompt_tokens"], cell["misses"]) == (alone["peak_prompt_tokens"], alone["misses"])
    assert cell["cost_usd"] == pytest.approx(alone["cost_usd"] + alone["refetch_cost_usd"])
    assert found["sweep"][-1]["cost_usd"] == found["logged"]["cost_usd"] != cell["cost_usd"]
    assert "as logged" in run("tune", logs / "s0.jsonl", *axes, *QUICK)[1]


def test_ctrl_c_saves_and_says_how_to_go_on(run, logs, monkeypatch, tmp_path):
    scores = Scorer.scores
    monkeypatch.setattr(Scorer, "scores", lambda *it: (scores(*it), signal.raise_signal(signal.SIGINT)))
    code, output, errors = run("tune", logs / "s0.jsonl", *QUICK)
    assert (code, output) == (130, "") and "goes on from what was saved" in errors
    with Store(tmp_path / "db").database.reading() as connection:
        assert connection.execute("SELECT session_id FROM tuning_scores").fetchall() == [("s0",)]


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ("", "No session is stored"),
        ("nowhere", "neither a file nor a stored session"),
        ("--max-miss-rate 2", "between 0 and 1"),
        ("--max-miss-rate nan", "between 0 and 1"),
        ("--max-peak lots", "--max-peak lots"),
        ("--target claude", "Did you mean claude-code?"),
        ("--sweep compaction.treshold=1k", "Did you mean compaction.threshold?"),
        ("--sweep compaction.threshold", "not of the form"),
        ("--sweep model=a,b", "keeps the logged models"),
        ("--sweep budget.total=9k --sweep budget.total=8k", "two different ones"),
        ("--sweep budget.total=9k --out p", "nothing for --out"),
        ("--policy codex", "A search takes neither"),
        ("--out no/such/folder/p.toml", "a folder that exists"),
    ],
)
def test_a_mistake_is_explained(run, arguments, complaint, tmp_path):
    Store(tmp_path / "db")
    code, output, errors = run("tune", *arguments.split())
    assert (code, output) == (1, "") and complaint in errors


def test_an_agents_settings_file_is_replaced_only_if_it_holds_nothing_else(run, tmp_path):
    log, file = write_log(tmp_path / "log.jsonl", 70, lines=150), tmp_path / "settings.json"
    command = ("tune", log, "--target", "claude-code", "--max-miss-rate", 1, "--out", file, *QUICK)
    # As the first release exported them.
    file.write_text(
        '{"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "150000", "BASH_MAX_OUTPUT_LENGTH": "16000"}}'
    )
    assert [run(*command)[0] for _ in range(2)] == [0, 0]
    file.write_text(own := json.dumps(json.loads(file.read_text()) | {"permissions": {}}))
    code, _, errors = run(*command)
    assert (code, file.read_text()) == (1, own)
    assert "CLAUDE_CODE_AUTO_COMPACT_WINDOW" in errors


def test_a_sweep_lists_what_it_starts_a_rule_with_and_refuses_a_thousands_comma(run):
    sweep = ("tune", "sample-coding", "--workers", 1, "--sweep")
    assert "compaction.summary_tokens=3000" in run(*sweep, "compaction.threshold=40k")[2]
    assert "commas separate the values" in run(*sweep, "cap_tool_output.tokens=30,000")[2]
