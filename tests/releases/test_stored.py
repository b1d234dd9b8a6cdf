"""What users stored with any release opens whole."""

import lzma
from importlib.metadata import version

import pytest

import ctxlab
from ctxlab.importer import rebuild
from ctxlab.replay import Replayer
from ctxlab.replay.loop import ran_under
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.formats.reading import read_file
from tests.releases.store_release import STORED

pytestmark = pytest.mark.parametrize("release", sorted(STORED.iterdir()), ids=lambda it: it.name)


def test_the_present_version_is_among_them(release):
    assert (release.parent / version("ctxlab")).is_dir()


def test_the_database_opens_replays_and_rebuilds(release, tmp_path):
    (tmp_path / "db").write_bytes(lzma.decompress((release / "ctxlab.duckdb.xz").read_bytes()))
    store = Store(tmp_path / "db")
    assert store.prices().window("claude-sonnet-4-6") == 50_000
    for _ in ("as stored", "as rebuilt from its sources"):
        assert len(summaries(store, store.prices())) == 2
        session = store.load("tidy-parser")
        assert session.main.prompt_sizes() == [9000 + 220 * turn for turn in range(12)]
        assert "def step_11_9" in session.main.window(12)[-1].text + session.main.window(12)[-2].text
        assert Replayer(session, store.prices()).baseline.totals.turns == 12
        assert rebuild(store, everything=True).report.problems == []


def test_the_policy_keeps_its_meaning(release):
    policy = ctxlab.load_policy(release / "policy.toml")
    assert (policy.compaction.threshold, policy.compaction.keep_recent) == (900, 1)
    assert (policy.scratch.over, policy.budget.total) == (600, 8000)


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


def test_the_scratch_store_and_the_playbook_open(release):
    assert list(ctxlab.ScratchStore(release / "scratch").values()) == ["Page 0 of the tide table. " * 200]
    (bullet,) = ctxlab.Playbook.load(release / "playbook.json").bullets
    assert (bullet.text, bullet.helpful) == ("Give times in the harbour's zone.", 1)
