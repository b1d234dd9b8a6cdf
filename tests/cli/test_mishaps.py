"""Missing and busy databases, Ctrl+C, a full disk, and who can read what the commands write."""

import json
import os
import stat
import subprocess
import sys
from contextlib import contextmanager

import pytest

from ctxlab.prices import Override
from ctxlab.store import Store, database
from tests.formats.claude_logs import MODEL, Log
from tests.importer.stored import prompt_totals, upload
from tests.store.test_database import HOLDER

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals, limits and permissions")

# Ctrl+C arrives while DuckDB is running a query in the middle of a save.
INTERRUPTED = """
import os, signal, threading
from ctxlab.store import store

def insert(connection, *_):
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    connection.execute("SELECT sum(hash(range)) FROM range(100_000_000_000)").fetchall()

signal.signal(signal.SIGINT, signal.default_int_handler)
store.insert = insert
"""
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"


@pytest.fixture
def log(tmp_path):
    return Log().talk(100, 200).save(tmp_path / "logs/s1.jsonl")


def import_after(script, *arguments):
    command = [sys.executable, "-B", "-c", f"{script}\nfrom ctxlab.cli import main; main()", "import"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


@contextmanager
def held(path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        yield holder


@pytest.mark.parametrize(
    "command", ["sessions", "rebuild", "delete s1", "audit s1", "replay s1", "export s1", "tune"]
)
def test_a_mistyped_database_is_named_and_not_created(command, run, tmp_path):
    code, _, errors = run(*command.split())
    assert (code, "There is no database at" in errors, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize("command", ["audit", "replay", "fidelity", "export", "startup"])
def test_a_command_on_a_path_creates_no_database(command, run, log, tmp_path):
    assert (run(command, log)[0], list(tmp_path.iterdir())) == (0, [log.parent])


def test_a_path_is_priced_by_the_database_only_while_that_is_free(run, log, tmp_path):
    Store(tmp_path / "db").override(MODEL, Override(input=1e6, output=0))
    assert json.loads(run("audit", log, "--json")[1])["cost_usd"] == pytest.approx(300)
    with held(tmp_path / "db"):
        code, output, errors = run("audit", log, "--json")
    assert (code, json.loads(output)["cost_usd"] < 1, "without any prices of your own" in errors) == (
        0,
        True,
        True,
    )


def test_a_wait_for_an_import_is_announced_and_given_up(run, log, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 3)
    with Store(tmp_path / "db").database.exclusive():
        code, _, errors = run("import", log)
    waiting, refusal = errors.splitlines()
    assert (code, waiting.startswith("Waiting for another import"), "suspended" in refusal) == (1, True, True)


def test_ctrl_c_during_a_write_loses_nothing(log, tmp_path):
    upload(store := Store(tmp_path / "db"), Log().talk(100))
    ended = import_after(INTERRUPTED, log, "--db", tmp_path / "db")
    assert (ended.returncode, ended.stderr[:8], len(ended.stderr.strip().splitlines())) == (
        130,
        "Stopped.",
        1,
    )
    assert prompt_totals(store) == {"s1": 100}


@pytest.mark.parametrize("room", [0, 20_000])
def test_a_full_disk_leaves_no_half_of_a_new_database(room, log, tmp_path):
    ended = import_after(SMALL_DISK.format(room), log, "--db", tmp_path / "db")
    assert (ended.returncode, "the disk is full" in ended.stderr, "Traceback" in ended.stderr) == (
        1,
        True,
        False,
    )
    assert {file.name for file in tmp_path.iterdir()} <= {"logs", "db.lock"}


def test_a_full_disk_loses_nothing_that_was_stored(log, tmp_path):
    upload(store := Store(tmp_path / "db"), Log().talk(100))
    ended = import_after(SMALL_DISK.format(100), log, "--db", tmp_path / "db")
    assert (ended.returncode, "the disk is full" in ended.stderr, prompt_totals(store)) == (
        1,
        True,
        {"s1": 100},
    )


@pytest.mark.parametrize(
    "command",
    [
        "export s1 --out OUT/a.jsonl",
        "report s1 --include-text --out OUT/a.html",
        "export-tables OUT",
        "export-tables OUT --format csv",
        "rerun s1 --turn 1 --export OUT/a.json",
    ],
)
def test_files_with_log_text_are_their_owners_alone(command, run, log, tmp_path):
    run("import", log)
    (out := tmp_path / "out").mkdir()
    previous = os.umask(0)
    try:
        for _ in ("new files", "files that others could read"):
            assert run(*(word.replace("OUT", str(out)) for word in command.split()))[0] == 0
            assert {stat.S_IMODE(file.stat().st_mode) for file in out.iterdir()} == {0o600}
            for file in out.iterdir():
                file.chmod(0o666)
    finally:
        os.umask(previous)
