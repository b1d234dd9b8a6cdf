import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass

import pytest

from ctxlab.cli import main
from tests.formats.claude_logs import Log
from tests.importer.stored import FIXTURES

HOSTILE = "[bold]x[/bold] \x1b]0;owned\x07 \x9b2J \u202eevil"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def ctxlab(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ctxlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code or 0, *capsys.readouterr())

    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "store" / "db"))
    return run


@pytest.fixture
def log(tmp_path):
    return Log("abc-1").talk(1000, 2000).save(tmp_path / "log.jsonl")


def test_import_reports_what_it_found_changed_and_skipped(ctxlab, log, tmp_path):
    first = ctxlab("import", log, tmp_path / "gone", "--json")
    assert first.json == {
        "sessions": 1,
        "changed": 1,
        "ids": ["abc-1"],
        "skipped": [{"path": str(tmp_path / "gone"), "reason": "No such file or directory"}],
        "unknown_records": {},
        "warnings": [],
    }
    assert "Skipped" in first.err
    assert ctxlab("import", log) == Result(0, "1 session: 0 new or changed.\n", "")


def test_import_fails_if_nothing_could_be_read(ctxlab, tmp_path):
    failed = ctxlab("import", tmp_path / "gone", "--json")
    assert (failed.code, json.loads(failed.out)["sessions"], ctxlab("import").code) == (1, 0, 2)


def test_a_flood_of_problems_is_cut_short_but_not_in_json(ctxlab, log):
    log.write_text(log.read_text() + '{"type": "novel"}\n' + "torn\n" * 30)
    result = ctxlab("import", log, "--json")
    assert (len(result.json["skipped"]), result.err.count("Skipped")) == (30, 20)
    assert "and 10 more" in result.err
    assert "1 record of unknown types: novel (1)" in result.err


def test_sessions_gives_the_logged_totals(ctxlab, log):
    assert (ctxlab("sessions", "--json").json, ctxlab("sessions").out[:15]) == ([], "No sessions yet")
    ctxlab("import", log)
    expected = {
        **{"id": "abc-1", "format": "claude-code", "threads": 1, "turns": 2, "compactions": 0},
        **{"input_tokens": 3000, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 40},
        **{"prompt_tokens": 3000, "peak_prompt_tokens": 2000, "cost_usd": 0.0096, "estimated": False},
    }
    (found,) = ctxlab("sessions", "--json").json
    assert {key: found[key] for key in expected} == expected
    assert (
        " ".join(ctxlab("sessions").out.splitlines()[1].split())
        == "abc-1 Claude Code 2026-03-01 2 2k $0.01 question 1000"
    )


def test_estimates_and_unknown_prices_are_labelled(ctxlab):
    ctxlab("import", FIXTURES["messages"])
    _, row, footnote = ctxlab("sessions").out.splitlines()
    assert ("~" in row, "unpriced" in row, "estimated" in footnote) == (True, True, True)


def test_the_db_option_beats_the_variable(ctxlab, log, tmp_path):
    ctxlab("import", log, "--db", tmp_path / "other")
    assert [len(ctxlab("sessions", "--json", *it).json) for it in ([], ["--db", tmp_path / "other"])] == [
        0,
        1,
    ]


def test_a_database_that_cannot_be_used_is_one_line_and_no_traceback(ctxlab, log):
    for unusable in (log, log / "below", log.parent):
        failed = ctxlab("sessions", "--db", unusable)
        assert (failed.code, failed.out, failed.err[:7], failed.err.count("\n")) == (1, "", "Error: ", 1)


def test_log_text_stays_text_in_the_terminal(ctxlab, tmp_path):
    log = Log(HOSTILE)
    log.user(HOSTILE)
    log.line(HOSTILE)
    results = ctxlab("import", log.talk(1).save(tmp_path / "log")), ctxlab("sessions")
    for shown in (results[0].err, results[1].out):
        assert "[bold]x[/bold]" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")
    listed = ctxlab("sessions", "--json")
    assert (listed.out.isascii(), listed.json[0]["id"]) == (True, HOSTILE)


def test_progress_goes_to_a_terminal_and_leaves_the_json_alone(log, tmp_path):
    terminal, attached = pty.openpty()
    command = [sys.executable, "-m", "ctxlab", "import", log, "--json", "--db", tmp_path / "db"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=attached, env=os.environ | {"TERM": "xterm"}
    )
    os.close(attached)
    with os.fdopen(terminal, "rb", buffering=0) as screen:
        assert (b"Importing" in screen.read(4096), json.loads(done.stdout)["sessions"]) == (True, 1)


def test_export_takes_a_path_a_prefix_or_its_own_output(ctxlab, log, tmp_path):
    from_path = ctxlab("export", log).out
    assert ctxlab("sessions", "--json").json == []
    ctxlab("import", log)
    ctxlab("export", "abc", "--out", tmp_path / "native")
    assert (tmp_path / "native").read_text() == from_path == ctxlab("export", tmp_path / "native").out
    assert json.loads(from_path.splitlines()[0])["id"] == "abc-1"


def test_export_says_why_it_cannot(ctxlab, log, tmp_path):
    before = log.read_bytes()
    Log("other").talk(1).save(tmp_path / "other.jsonl")
    for arguments, cause in [
        (["nothing"], "neither a file nor a stored session"),
        ([tmp_path], "holds 2 sessions"),
        ([log, "--out", tmp_path / "no" / "such"], "No such file"),
        ([log, "--out", log], "would overwrite"),
    ]:
        failed = ctxlab("export", *arguments)
        assert (failed.code, cause in failed.err) == (1, True), failed.err
    assert log.read_bytes() == before


@pytest.mark.parametrize(("options", "suffix"), [([], "parquet"), (["--format", "csv"], "csv")])
def test_export_tables_lists_what_it_wrote(options, suffix, ctxlab, tmp_path):
    files = ctxlab("export-tables", tmp_path / "out", *options, "--json").json["files"]
    assert (len(files), set(files)) == (5, set(map(str, (tmp_path / "out").glob(f"*.{suffix}"))))


def test_delete_takes_all_or_none_and_leaves_the_file(ctxlab, log):
    ctxlab("import", log)
    assert [ctxlab("delete", *ids).code for ids in (["abc", "nothing"], [""])] == [1, 1]
    assert ctxlab("delete", "abc", "--json").json == {"deleted": ["abc-1"]}
    assert (ctxlab("sessions", "--json").json, log.exists()) == ([], True)


def test_rebuild_needs_no_file(ctxlab, log):
    ctxlab("import", log)
    log.unlink()
    assert ctxlab("rebuild").out == "0 sessions rebuilt.\n"
    assert ctxlab("rebuild", "--all", "--json").json["ids"] == ["abc-1"]
