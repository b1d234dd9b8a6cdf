"""Recordings in the store: their labels, and each call counted once beside the client's own log."""

import csv
import json
from datetime import UTC, datetime
from itertools import permutations

import pytest

from ctxlab.cli import app
from ctxlab.formats.native import write_native
from ctxlab.proxy_files import ProxyFiles
from ctxlab.replay.own_rules import own_preset
from ctxlab.store import Store
from ctxlab.store.export import export_tables
from ctxlab.store.queries import summaries
from tests.formats import claude_logs
from tests.formats.claude_logs import MODEL, Log
from tests.formats.test_codex import billed, line, meta, say
from tests.importer.stored import prompt_totals, upload
from tests.live.server import Server
from tests.proxy.agent import Agent, proxy_to, read_next

LABELS = {"arm": "control", "team": "quay <b>"}
LONG_ID = "msg_01234567890123456789"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A recording's bytes, and the id and prompt size of each reply that the client got."""
    folder = tmp_path_factory.mktemp("recorded")
    with Server(answer=read_next) as server, proxy_to(server.url, folder, labels=LABELS) as url:
        replies = Agent(server, url, headers={"user-agent": "claude-cli/2.1.0"}).run(3)
    (path,) = ProxyFiles(folder / "ctxlab.duckdb").recordings.iterdir()
    sizes = [
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        for usage in (reply.usage for reply in replies)
    ]
    return path.read_bytes(), dict(zip((reply.id for reply in replies), sizes, strict=True))


def claude_log(replies):
    log = Log("log", minute=(datetime.now(UTC) - claude_logs.START).total_seconds() / 60)
    for reply_id, prompt in replies.items():
        log.talk(prompt, id=reply_id)
    return log


def codex_log(replies):
    lines = [meta("log")]
    for reply_id, prompt in replies.items():
        usage = line("token_usage_record", response_id=reply_id, usage={"input_tokens": prompt})
        lines += [say("user", "Go on."), say("assistant", reply_id), usage, billed(prompt)]
    return [record | {"timestamp": datetime.now(UTC).isoformat()} for record in lines]


def recording_of(reply_id, prompt):
    """Made long after `claude_logs.START`."""
    turn = {"number": 1, "added": [0], "usage": {"input": prompt}, "time": "2026-03-02T10:00:00Z"}
    return [
        {"ctxlab": 1, "type": "session", "id": "recording", "proxied": True},
        {"type": "block", "id": 0, "kind": "user", "text": "Go."},
        {"type": "turn", "reply_id": reply_id, "call_key": "k"} | turn,
    ]


def store_of(*logs):
    store = Store()
    for number, log in enumerate(logs):
        assert not upload(store, log, name=f"log-{number}").report.problems
    return store


@pytest.mark.parametrize("client_log", [claude_log, codex_log])
def test_the_recording_owns_its_calls_in_either_order_until_it_is_deleted(run, client_log):
    recording, replies = run
    recording_id, total = json.loads(recording.splitlines()[0])["id"], sum(replies.values())
    for logs in permutations([recording, client_log(replies)]):
        store = store_of(*logs)
        assert prompt_totals(store) == {recording_id: total, "log": 0}
    duplicates = [session for session in summaries(store, store.prices()) if session.is_duplicate]
    assert [(session.id, session.recorded_as) for session in duplicates] == [("log", recording_id)]
    store.delete([recording_id])
    assert prompt_totals(store) == {"log": total}


def test_a_log_that_goes_on_without_the_proxy_counts_the_rest(run):
    recording, replies = run
    store = store_of(recording, claude_log(replies).talk(90_000))
    (log,) = (session for session in summaries(store, store.prices()) if session.id == "log")
    assert (log.prompt_tokens, log.is_duplicate, bool(log.recorded_as)) == (90_000, False, True)


@pytest.mark.parametrize(
    ("reply_id", "prompt", "counted"), [(LONG_ID, 100, 0), (LONG_ID, 101, 100), ("msg_1", 100, 100)]
)
def test_another_prompt_or_a_short_id_at_another_time_is_another_call(reply_id, prompt, counted):
    store = store_of(Log("log").talk(100, id=reply_id), recording_of(reply_id, prompt))
    assert prompt_totals(store) == {"recording": prompt, "log": counted}


def test_a_summary_that_the_log_gives_no_id_goes_with_the_call_before_it():
    log = Log("log").talk(100, id=LONG_ID)
    log.compact("The story so far.")
    log.talk(50).exit({MODEL: (100 + 120 + 50, 70)})
    store = store_of(log)
    assert [thread.role for thread in store.load("log").threads] == ["main", "summariser"]
    assert prompt_totals(store) == {"log": 270}
    upload(store, recording_of(LONG_ID, 100))
    assert prompt_totals(store) == {"recording": 100, "log": 50}


def test_labels_are_stored_listed_and_exported(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    store = Store(tmp_path / "db")
    upload(store, run[0], claude_log(run[1]))
    app(command := ["sessions", "--db", str(tmp_path / "db")], standalone_mode=False)
    _, *rows, note = capsys.readouterr().out.splitlines()
    assert [row for row in rows if "Claude Code" in row] == rows[-1:]
    assert "Claude Code (proxy)" in rows[-1] and "arm=control, team=quay <b>" in rows[-1]
    assert note == "Not listed: 1 client log that the proxy recorded in full."
    app([*command, "--json"], standalone_mode=False)
    (listed,) = (session for session in json.loads(capsys.readouterr().out) if session["proxied"])
    assert listed["labels"] == LABELS
    with export_tables(store, tmp_path, "csv")[0].open(encoding="utf-8-sig") as file:
        assert LABELS in [json.loads(row["labels"]) for row in csv.DictReader(file)]
    session = store.load(listed["id"])
    assert (session.labels, own_preset(session)) == (LABELS, own_preset(store.load("log")))
    assert store_of(b"".join(write_native(session))).load(session.id) == session


@pytest.mark.parametrize(("stated", "labels"), [({"n": 2, "a": None}, {"a": "null", "n": "2"}), (["x"], {})])
def test_labels_of_another_form_never_stop_an_import(stated, labels):
    header, *lines = recording_of(LONG_ID, 100)
    assert store_of([header | {"labels": stated}, *lines]).load("recording").labels == labels
