"""What users stored with any release opens whole."""

import json
import lzma
import shutil
from importlib.metadata import version

import duckdb
import pytest

import ctxlab
from ctxlab.importer import import_logs, outdated, rebuild
from ctxlab.live.runs import stored_runs
from ctxlab.replay import Replayer
from ctxlab.replay.loop import ran_under
from ctxlab.store import Store
from ctxlab.store.preferences import load_preferences
from ctxlab.store.queries import summaries
from tests.collector.spans import WINDOWS
from tests.formats.reading import read_file
from tests.live.server import Server
from tests.proxy.agent import CLEARS, Agent, proxy_to, recorded, results_in
from tests.releases.store_release import STORED

RELEASES = sorted(STORED.iterdir(), key=lambda it: tuple(map(int, it.name.split("."))))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name)
since_0_2 = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda it: it.name)


def database_of(release, folder):
    (path := folder / "ctxlab.duckdb").write_bytes(
        lzma.decompress((release / "ctxlab.duckdb.xz").read_bytes())
    )
    return path


def row_counts(path):
    with duckdb.connect(path, read_only=True) as connection:
        tables = connection.execute("SELECT table_name FROM information_schema.tables").fetchall()
        return {name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables}


def test_the_present_version_is_the_last_of_them():
    assert RELEASES[-1].name == version("ctxlab")


@every_release
def test_no_table_loses_a_row(release, tmp_path):
    before = row_counts(path := database_of(release, tmp_path))
    Store(path).prices()
    after = row_counts(path)
    assert [table for table, rows in before.items() if after.get(table, 0) < rows] == []


def test_the_first_releases_sessions_are_offered_a_rebuild_once(tmp_path):
    store = Store(database_of(RELEASES[0], tmp_path))
    assert len(outdated(store)) == 2
    rebuild(store)
    assert outdated(store) == []


@since_0_2
def test_labels_runs_and_preferences_outlast_a_rebuild(release, tmp_path):
    store = Store(database_of(release, tmp_path))
    rebuild(store, everything=True)
    labels = {it.id: it.labels for it in summaries(store, store.prices())}
    assert labels["tidy-parser"]["team"] == "tides"
    (run,) = stored_runs(store)
    assert [answer.text for answer in run.answers.values()] == ["The parser is tidy."]
    assert load_preferences(store, "tidy-parser") == {"cap": 2.5}


@since_0_2
def test_a_saved_context_makes_the_request_that_it_would_have_made(release):
    request = ctxlab.Context.load(release / "context.json").request()
    assert request == json.loads((release / "context-request.json").read_bytes())
    assert "cleared" in str(results_in(request)[0])


@since_0_2
def test_the_proxy_goes_on_with_a_conversation_and_keeps_its_edits(release, tmp_path):
    shutil.copytree(release / "ctxlab.proxy", tmp_path / "ctxlab.proxy")
    with (
        Server() as server,
        proxy_to(server.url, tmp_path, policy=ctxlab.load_policy(settings=CLEARS)) as address,
    ):
        agent = Agent(server, address)
        agent.messages = json.loads((release / "agent-history.json").read_bytes())
        agent.step()
    (session,) = recorded(tmp_path)
    assert len(session.main.turns) == 7
    assert "cleared" in results_in(server.bodies[0])[0]


@since_0_2
def test_the_collectors_spans_import(release):
    store = Store()
    (session_id,) = import_logs(store, [release / "ctxlab.proxy" / "traces"]).session_ids
    session = store.load(session_id)
    assert [block.text for block in session.main.window(1) if block.text] == WINDOWS[0]
    assert (session.main.prompt_sizes(), session.labels["team"]) == ([20], "tides")


@every_release
def test_the_database_opens_replays_and_rebuilds(release, tmp_path):
    store = Store(database_of(release, tmp_path))
    assert store.prices().limits("claude-sonnet-4-6").window == 50_000
    for _ in ("as stored", "as rebuilt from its sources"):
        assert len(summaries(store, store.prices())) == 2
        session = store.load("tidy-parser")
        assert session.main.prompt_sizes() == [9000 + 220 * turn for turn in range(12)]
        assert "def step_11_9" in session.main.window(12)[-1].text + session.main.window(12)[-2].text
        assert Replayer(session, store.prices()).baseline.totals.turns == 12
        assert rebuild(store, everything=True).report.problems == []


@every_release
def test_the_policy_keeps_its_meaning(release):
    policy = ctxlab.load_policy(release / "policy.toml")
    assert (policy.compaction.threshold, policy.compaction.keep_recent) == (900, 1)
    assert (policy.scratch.over, policy.budget.total) == (600, 8000)


@every_release
def test_the_recording_replays_to_the_windows_that_were_sent(release):
    (session,), _ = read_file(release / "recording.jsonl")
    windows = ctxlab.replay_recording(release / "recording.jsonl")
    sent = [
        [block.text for block in session.main.window(turn.number) if block.text]
        for turn in session.main.turns
    ]
    assert [[entry.block.text for entry in window if entry.block.text] for window in windows] == sent
    assert len(sent) == 6
    assert ran_under(session.main, ctxlab.load_policy(release / "policy.toml"))
    assert any(turn.compactions for turn in session.main.turns)


@every_release
def test_the_scratch_store_and_the_playbook_open(release):
    assert list(ctxlab.ScratchStore(release / "scratch").values()) == ["Page 0 of the tide table. " * 200]
    (bullet,) = ctxlab.Playbook.load(release / "playbook.json").bullets
    assert (bullet.text, bullet.helpful) == ("Give times in the harbour's zone.", 1)
