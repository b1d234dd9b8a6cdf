import io
import json
import sys

import pytest
from typer.testing import CliRunner

from ctxlab.cli import app, main
from ctxlab.importer import import_logs
from ctxlab.store import Store
from tests.browser.logs import write_log
from tests.live.server import API_KEY, Fault, Server, text, tool_use

LOGGED = tool_use("Read", file_path="src/module_10.py")
COMPACTING = ("--set", "compaction.threshold=20k", "--set", "compaction.keep_recent=2")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def server(monkeypatch):
    with Server([LOGGED]) as started:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", started.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
        yield started


@pytest.fixture
def rerun(server, tmp_path, capsys, monkeypatch):
    """Runs the command on turn 10, and gives its exit code, output and errors."""
    log = write_log(tmp_path / "log.jsonl", 12)

    def run(*arguments, typed=None):
        command = ["ctxlab", "rerun", log, "--turn", 10, "--db", tmp_path / "db", *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        monkeypatch.setattr(sys, "stdin", io.StringIO("yes\n") if typed is None else Terminal(typed))
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert API_KEY not in printed.out + printed.err
        return ended.value.code, *printed

    return run


def test_json_has_the_logged_answer_and_the_reruns(rerun, server):
    code, out, err = rerun("--yes", "--json", "--to", 11, "--samples", 2, "--control")
    answer = json.loads(out)
    assert code == 0
    assert answer["logged"]["tool_calls"] == [{"tool": "Read", "arguments": LOGGED["input"]}]
    assert answer["rerun"]["tool_calls"] == answer["logged"]["tool_calls"]
    assert [{it["agreement"] for it in turn["reruns"]} for turn in answer["turns"]] == [
        {"same call"},
        {"same tool"},
    ]
    assert len(server.bodies) == 8
    assert "The log has no system prompt" in err


@pytest.mark.parametrize(("typed", "sent"), [("y\n", 1), ("\n", 0), ("", 0), (None, 0)])
def test_it_sends_only_after_a_yes_on_a_terminal(rerun, server, typed, sent):
    code, _, err = rerun(typed=typed)
    assert (len(server.requests), code) == (sent, 1 - sent)
    assert server.url in err
    assert "up to about $" in err
    assert ("Add --yes" in err) == (typed is None)


def test_the_export_needs_no_key_and_is_what_would_be_sent(rerun, server, monkeypatch, tmp_path):
    (tmp_path / "system.txt").write_text("Be exact.")
    options = ("--system", tmp_path / "system.txt", "--policy", "fixed-32k")
    with monkeypatch.context() as patch:
        patch.delenv("ANTHROPIC_API_KEY")
        printed = json.loads(rerun(*options, "--export", "-")[1])
        rerun(*options, "--export", tmp_path / "request.json")
    assert server.requests == []
    assert json.loads((tmp_path / "request.json").read_text()) == printed
    assert printed["system"][0]["text"] == "Be exact."
    rerun(*options, "--yes")
    assert server.bodies == [printed | {"stream": True}]


def test_the_environments_key_goes_to_another_server_only_by_name(rerun):
    with Server() as other:
        code, _, err = rerun("--yes", "--base-url", other.url)
        assert code == 1
        assert "meant for another server" in err
        assert API_KEY not in str(other.requests[0].headers)
        assert rerun("--yes", "--base-url", other.url, "--key-env", "ANTHROPIC_API_KEY")[0] == 0


def test_a_failure_keeps_the_answers_and_model_text_cannot_control_the_terminal(rerun, server):
    server.script([text("\x1b[2JHello"), LOGGED], Fault.BROKEN_STREAM)
    code, out, err = rerun("--yes", "--samples", 3)
    assert code == 1
    assert "broke off" in err
    assert "1 of 1 rerun chose the same tools" in out
    assert "Hello" in out
    assert "\x1b" not in out


def test_a_run_is_stored_and_can_be_listed_resumed_and_deleted(rerun, server, tmp_path):
    def runs(*arguments):
        return CliRunner().invoke(app, ["runs", "--db", str(tmp_path / "db"), *arguments])

    server.script("First.", *[Fault.RATE_LIMIT] * 3)
    code, _, err = rerun("--yes", "--samples", 2)
    (run,) = json.loads(runs("--json").stdout)
    assert (code, run["status"], run["answered"], run["planned"]) == (1, "failed", 1, 2)
    assert [(answer["text"], answer["failure"]) for answer in run["answers"]] == [
        ("First.", None),
        ("", "rate limit"),
    ]
    assert f"ctxlab runs {run['id']} --resume" in err
    assert "1/2" in runs().stdout
    assert "First." in runs(run["id"][:4]).stdout
    assert "Nothing was done" in str(runs(run["id"], "--stop").exception)

    assert "`ctxlab import` its log" in str(runs(run["id"], "--resume", "--yes").exception)
    import_logs(Store(tmp_path / "db"), [tmp_path / "log.jsonl"])
    (resumed,) = json.loads(runs(run["id"], "--resume", "--yes", "--json").stdout)
    assert [result["agreement"] for result in resumed["results"]] == ["no call", "same call"]
    assert (resumed["status"], len(server.bodies)) == ("finished", 5)
    assert runs(run["id"], "--delete").exit_code == 0
    assert json.loads(runs("--json").stdout) == []


def test_the_cap_can_stop_even_the_first_call(rerun, server):
    code, out, err = rerun("--yes", "--json", "--cap", 0.01)
    assert (code, server.requests, json.loads(out)["rerun"]) == (1, [], None)
    assert "Stopped by the cap of $0.01" in err


def test_summaries_are_written_once_and_then_sent_in_place_of_stand_ins(rerun, server):
    server.script("The real summary.")
    assert "not written by a model" in rerun(*COMPACTING, "--export", "-")[1]
    assert rerun(*COMPACTING, "--summarise", "--yes")[0] == 0
    assert "The real summary." in json.dumps(server.bodies[-1])
    assert "The real summary." in rerun(*COMPACTING, "--export", "-")[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--to", 13), "from 1 to 12"),
        (("--summarise", "--export", "-"), "cannot write summaries"),
        (("--to", 9), "from 1 to 12"),
        (("--without", 9999), "not in the window"),
        (("--key-env", "NO_SUCH_VARIABLE"), "is not set"),
        (("--tools", "no-such-file"), "no-such-file"),
    ],
)
def test_bad_options_are_explained(rerun, server, options, words):
    code, _, err = rerun("--yes", *options)
    assert (code, server.requests) == (1, [])
    assert words in err


def test_only_the_summaries_made_by_the_turn_are_paid_for(rerun, server):
    server.answer = "Notes."
    assert rerun(*COMPACTING, "--summarise", "--yes", "--turn", 2)[0] == 0
    assert len(server.bodies) == 1


def test_replay_uses_the_stored_summaries_and_says_so(rerun, server, tmp_path):
    def replayed():
        arguments = [
            "replay",
            str(tmp_path / "log.jsonl"),
            *COMPACTING,
            "--json",
            "--db",
            str(tmp_path / "db"),
        ]
        return json.loads(CliRunner().invoke(app, arguments).stdout)

    server.answer, before = "Notes.", replayed()
    rerun(*COMPACTING, "--summarise", "--yes", "--turn", 12)
    after = replayed()
    assert before["result"]["misses_at_best"] < after["result"]["misses_at_best"] == after["result"]["misses"]
    assert ["a model wrote" in str(it["warnings"]) for it in (before, after)] == [False, True]


def test_a_call_that_gave_nothing_is_not_compared(rerun, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-key")
    code, out, err = rerun("--yes", "--control")
    assert (code, out) == (1, "")
    assert "did not accept the key" in err and "The control is the logged window of" in err
