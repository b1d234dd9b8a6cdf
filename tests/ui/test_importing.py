"""A large import from the Sessions page goes on in the background."""

import os
import threading

import pytest

from ctxlab.importer import batches, pool
from ctxlab.jobs import local_job
from ctxlab.store import Store
from ctxlab.store.jobs import load_jobs
from tests.formats.claude_logs import Log
from tests.importer.stored import prompt_totals
from tests.ui.app import checked, run


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    return Store(tmp_path / "db")


@pytest.fixture
def second_batch(monkeypatch):
    """Makes any import a large one, on threads, whose later batches wait for this event."""
    event, start = threading.Event(), batches._BatchImporter.start

    def held(run, batch):
        assert not (run.changed and run.store.database.path) or event.wait(60)  # the samples have no path
        start(run, batch)

    monkeypatch.setattr(pool, "LARGE_BYTES", 0)
    monkeypatch.setattr(pool, "WORKERS", 1)
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 1)
    monkeypatch.setattr(batches._BatchImporter, "start", held)
    yield event
    event.set()


def click(app, label):
    return checked(next(it for it in app.button if it.label == label).click().run())


def imports(store):
    return load_jobs(store, "kind = 'import'", [])


def wait_for_import(store):
    for record in imports(store):
        assert not (job := local_job(store, record.id)) or job.wait(60)


def test_another_tab_can_stop_an_import_and_continue_it(store, second_batch, tmp_path):
    for second, name in enumerate(["old", "new"]):
        Log(name).talk(100).save(tmp_path / f"logs/{name}.jsonl")
        os.utime(tmp_path / f"logs/{name}.jsonl", (second, second))
    checked(run("sessions").text_input(key="path-0").set_value(str(tmp_path / "logs")).run())
    assert prompt_totals(store) == {"new": 100}

    other = click(run("sessions"), "Stop")
    second_batch.set()
    wait_for_import(store)
    assert prompt_totals(store) == {"new": 100}

    click(checked(other.run()), "Continue")
    wait_for_import(store)
    assert "Found 2 sessions, 1 new or changed." in [it.value for it in checked(other.run()).markdown]
    assert prompt_totals(store) == {"new": 100, "old": 100}
    assert not imports(store)
