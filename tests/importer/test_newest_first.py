"""A large import lists its newest sessions first, each whole, and ends as a small one does."""

import json
import os
from itertools import permutations

import pytest
from typer.testing import CliRunner

from ctxlab.cli import app
from ctxlab.formats.report import Report
from ctxlab.importer import batches, import_logs, pool
from ctxlab.importer.files import LogFile, find_files
from ctxlab.importer.order import newest_first
from ctxlab.store import Store
from ctxlab.store.database import is_importing
from ctxlab.workers import local_pool
from tests.formats.claude_logs import Log
from tests.importer.stored import contents, prompt_totals


@pytest.fixture
def large(monkeypatch):
    """Makes any import a large one, with a batch for each session."""
    monkeypatch.setattr(pool, "LARGE_BYTES", 0)
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 1)


def age(folder, *names):
    """Dates the files in this order, the oldest first."""
    for second, name in enumerate(names):
        os.utime(folder / name, (second, second))


def test_the_newest_session_can_be_opened_before_an_older_one_is_stored(large, tmp_path):
    for name, prompt in {"a": 100, "b": 200, "c": 300}.items():
        Log(name).talk(prompt).save(tmp_path / f"logs/{name}.jsonl")
    age(tmp_path / "logs", "c.jsonl", "a.jsonl", "b.jsonl")
    store, other, seen = Store(tmp_path / "db"), Store(tmp_path / "db"), []

    def look():
        seen.append((prompt_totals(other), other.load("b"), is_importing(tmp_path / "db")))

    imported = import_logs(store, [tmp_path / "logs"], on_first=look)
    assert seen == [({"b": 200}, store.load("b"), True)]
    assert imported.changed == ["b", "a", "c"]
    assert imported.session_ids == ["a", "b", "c"]
    assert not is_importing(tmp_path / "db")


def test_an_interrupted_import_has_labelled_what_it_stored(large, store, tmp_path):
    for name in "ab":
        Log(name).talk(100).save(tmp_path / f"{name}.jsonl")
    age(tmp_path, "a.jsonl", "b.jsonl")

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_logs(store, [tmp_path], on_first=interrupt, labels={"release": "1"})
    assert import_logs(store, [tmp_path], labels={"release": "2"}).labelled_before == {"b"}
    assert [store.load(name).labels["release"] for name in "ab"] == ["2", "1"]


def test_an_interrupted_import_has_given_its_model_to_what_it_stored(large, store, tmp_path):
    for name in "ab":
        messages = [{"role": "user", "content": name * 200_000}, {"role": "assistant", "content": "Hello"}]
        (tmp_path / f"{name}.json").write_text(json.dumps(messages))

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_logs(store, [tmp_path], on_first=interrupt, model="gpt-5.1")
    sessions = map(store.load, import_logs(store, [tmp_path]).session_ids)
    assert sorted(session.main.turns[0].model for session in sessions) == ["", "gpt-5.1"]


def test_a_small_import_is_one_transaction(store, tmp_path):
    for name in "ab":
        Log(name).talk(100).save(tmp_path / f"{name}.jsonl")
    seen = []
    import_logs(store, [tmp_path], lambda _: seen.append(len(prompt_totals(store))), on_first=pytest.fail)
    assert seen == [0, 0, 2]


@pytest.mark.parametrize(("name", "is_large"), [("log.jsonl", False), ("log.jsonl.GZ", True)])
def test_compressed_logs_count_by_what_they_unpack_to(name, is_large):
    assert pool.is_large_import([LogFile(name, b"", pool.LARGE_BYTES // 2)] * 2) == is_large


def test_sub_agents_files_stay_with_their_session(tmp_path):
    owners = {
        "a.jsonl": "a",
        "agent-1.jsonl": "b",
        "c.jsonl": "c",
        "b.jsonl": "b",
        "a/subagents/agent-2.jsonl": "a",
    }
    for name, session in owners.items():
        Log(session).talk(100).save(tmp_path / name)
    age(tmp_path, *owners)
    ordered = newest_first(list(find_files([tmp_path], Report())))
    assert [owners[file.content.relative_to(tmp_path).as_posix()] for file in ordered] == list("aabbc")


def test_the_files_dates_do_not_change_what_is_stored(request, store, tmp_path):
    first = Log("a").talk(100, 200)
    first.save(tmp_path / "a.jsonl")
    first.continued_as("b", 10).talk(400).save(tmp_path / "b.jsonl")
    first.continued_as("c", 20).talk(500).save(tmp_path / "c.jsonl")
    import_logs(store, [tmp_path])
    assert prompt_totals(store) == {"a": 300, "b": 400, "c": 500}
    request.getfixturevalue("large")
    for names in permutations(["a.jsonl", "b.jsonl", "c.jsonl"]):
        age(tmp_path, *names)
        import_logs(other := Store(), [tmp_path])
        assert contents(other) == contents(store)


def test_the_command_starts_its_workers_before_it_creates_the_database(large, tmp_path, monkeypatch):
    Log("a").talk(100).save(log := tmp_path / "a.jsonl")
    pools = []

    def threads(count, processes):
        pools.append((processes, (tmp_path / "db").exists()))
        return local_pool(count, False)

    monkeypatch.setattr(pool, "local_pool", threads)
    assert CliRunner().invoke(app, ["import", str(log), "--db", str(tmp_path / "db")]).exit_code == 0
    assert pools == [(True, False)]
    assert prompt_totals(Store(tmp_path / "db")) == {"a": 100}
