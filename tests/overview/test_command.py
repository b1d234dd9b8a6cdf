"""`ctxlab audit --all`, and `ctxlab audit FOLDER`."""

import json

import pytest
from msgspec.structs import replace

from ctxlab.audit import results
from ctxlab.formats.native import write_native
from ctxlab.model import Block, Gap, Usage
from ctxlab.store import Store
from tests.browser.logs import write_log
from tests.cli.conftest import run  # noqa: F401 (a fixture)
from tests.prices.sessions import call, session_of, stored
from tests.replay.scripts import Script

USABLE = ["--usable-window", "12k"]


@pytest.fixture
def ctxlab(run):  # noqa: F811
    def command(*arguments):
        code, out, err = run(*arguments)
        return code, json.loads(out) if out and "--json" in arguments else out, err

    return command


@pytest.fixture
def logs(tmp_path):
    for name, turns in {"long": 20, "middling": 12, "brief": 2}.items():
        write_log(tmp_path / "logs" / f"{name}.jsonl", turns, session=name, request=f"Tidy {name}.", lines=40)
    return tmp_path / "logs"


def test_a_folder_and_the_stored_sessions_give_the_same(ctxlab, logs, tmp_path):
    code, of_folder, _ = ctxlab("audit", logs, *USABLE, "--json")
    assert (code, of_folder["sessions"], of_folder["newly_audited"]) == (0, 3, 3)
    assert ctxlab("audit", logs, *USABLE, "--json")[1] == of_folder | {"newly_audited": 0}
    assert ctxlab("sessions", "--json")[1] == []

    ctxlab("import", logs)
    assert ctxlab("audit", "--all", *USABLE, "--workers", 2, "--json")[1] == of_folder
    rot = next(finding for finding in of_folder["findings"] if finding["rule"] == "context-rot")
    assert [worst["session"] for worst in rot["worst"]] == ["long", "middling"]
    own = ctxlab("audit", "long", *USABLE, "--json")[1]
    own_rot = next(finding for finding in own["findings"] if finding["rule"] == "context-rot")
    assert rot["worst"][0]["cost_usd"] == own_rot["cost_usd"]
    assert (rot["fix"]["session"], rot["fix"]["arguments"]) == ("long", own_rot["fix"]["arguments"])

    _, out, _ = ctxlab("audit", "--all", *USABLE)
    assert out.startswith("3 sessions: 34 turns, $")
    for words in ("Audited 3 of 3 sessions", "Tidy long.", "By hour", "By tool", "src/module_1.py"):
        assert words in out

    ctxlab("delete", "brief")  # takes the folder's audits with it
    assert Store(tmp_path / "db").database.rows("SELECT count(*) FROM audits") == [(2,)]


def test_filters_choose_the_sessions_and_limits_cover_each_of_them(ctxlab, logs):
    ctxlab("import", logs)
    ctxlab("label", "brief", "middling", "--set", "release=2")
    code, found, err = ctxlab("audit", "--all", "--max-peak", "12k", "--json")
    assert (code, [breach["session"] for breach in found["breaches"]]) == (3, ["long", "middling"])
    assert "Failed --max-peak: middling: The prompt peaked" in err
    code, found, _ = ctxlab("audit", "--label", "release=2", "--max-peak", "20k", "--json")
    assert (code, found["sessions"], found["breaches"]) == (0, 2, [])
    code, found, _ = ctxlab("audit", "--all", *USABLE, "--fail-on", "context-rot", "--json")
    assert (code, [breach["threshold"] for breach in found["breaches"]]) == (3, ["fail-on"] * 2)
    code, _, err = ctxlab("audit", "--all", "--label", "release=3", "--max-peak", "20k")
    assert code == 1 and "No session passes" in err


def test_what_could_not_be_audited_fails_any_limit(ctxlab, logs, monkeypatch):
    def faulty(replayer, rewrites, spending=results.spending):
        return 1 / 0 if replayer.session.id == "brief" else spending(replayer, rewrites)

    monkeypatch.setattr(results, "spending", faulty)
    (logs / "package.json").write_text('{"name": "not a log"}')
    (logs / "torn.jsonl").write_text('{"type": "user", "mess')
    code, found, err = ctxlab("audit", logs, "--json")
    assert (code, found["audited"], found["not_audited"][0]["session"]) == (0, 2, "brief")
    assert "Could not audit brief" in err and "torn.jsonl" in err
    code, found, _ = ctxlab("audit", logs, "--max-cost", 100, "--json")
    breaches = [(breach["session"], breach["threshold"]) for breach in found["breaches"]]
    assert (code, breaches) == (3, [("brief", "not-audited"), (None, "not-audited")])
    assert "torn.jsonl" in found["breaches"][1]["message"]


def test_an_incomplete_log_passes_no_limit_that_depends_on_what_it_lacks(ctxlab, tmp_path):
    gap = Gap("usage", "Some calls are missing.")
    turn = call("claude-sonnet-4-6", Usage(input=1_000))
    stored(session_of(turn, id="cut", gaps=(gap,)), session_of(turn, id="whole"), path=tmp_path / "db")
    code, found, err = ctxlab("audit", "--all", "--max-cost", 100, "--json")
    assert (code, found["incomplete"], found["cost_is_partial"]) == (3, ["cut"], True)
    assert [(breach["session"], breach["threshold"]) for breach in found["breaches"]] == [("cut", "max-cost")]
    assert "Some calls are missing." in err


def test_a_folder_with_one_session_is_that_session_unless_all_is_given(ctxlab, tmp_path):
    folder = write_log(tmp_path / "logs" / "only.jsonl", 2, session="only").parent
    assert ctxlab("audit", folder, "--json")[1]["session"] == "only"
    assert ctxlab("audit", "--all", folder, "--json")[1]["sessions"] == 1


def test_wrong_command_lines(ctxlab, logs):
    assert ctxlab("audit")[0] == 2
    for arguments, words in (
        ([logs, "--thread", "main"], "for one session"),
        ([logs, "--usable-window", "0"], "usable"),
        (["sample-coding", "--all"], "not a file or a folder"),
        (["--all"], "no database"),
    ):
        code, _, err = ctxlab("audit", *arguments)
        assert code == 1 and words in err


def test_output_counts_that_are_stubs_are_added_up(ctxlab, tmp_path):
    def logged(name, output):
        reply = Script().user().respond(Block("assistant", tokens=3_002), usage=Usage(2_100, output=output))
        session = replace(reply.session(), id=name)
        (tmp_path / f"{name}.jsonl").write_bytes(b"".join(write_native(session)))
        ctxlab("import", tmp_path / f"{name}.jsonl")

    logged("whole", 3_002)
    assert "stub" not in ctxlab("audit", "--all")[2]
    logged("first", 2)
    logged("second", 2)
    assert "we estimate 3k, which would add $0.03 to the total" in ctxlab("audit", "first")[2]
    assert "6k more output tokens, which would add $0.06 to the total" in ctxlab("audit", "--all")[2]
