"""The overview on the Sessions page, and its audits in the background."""

import threading
from datetime import UTC, datetime

import pytest

from ctxlab.audit import library
from ctxlab.importer import import_logs
from ctxlab.jobs import local_job
from ctxlab.model import Block, Usage
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord, begin_job
from ctxlab.ui.sessions import auditing
from tests.browser.logs import write_log
from tests.cli.test_hints import session
from tests.prices.sessions import stored
from tests.replay.scripts import Script
from tests.ui.app import checked, run, words


@pytest.fixture
def store(tmp_path, monkeypatch, database):
    monkeypatch.setenv("CTXLAB_DB", str(path := tmp_path / "own.duckdb"))
    logs = [write_log(tmp_path / f"{name}.jsonl", 8, session=name, request=f"Tidy {name}.") for name in "abc"]
    import_logs(store := Store(path), logs)
    return store


def finish(store):
    if job := local_job(store, auditing.JOB):
        job.wait()


def test_an_audit_is_shared_between_tabs_stopped_and_resumed(store, monkeypatch):
    has_begun, may_go_on = threading.Event(), threading.Event()

    def held(*arguments, audit_packed=library.audit_packed):
        has_begun.set()
        may_go_on.wait()
        return audit_packed(*arguments)

    monkeypatch.setattr(library, "audit_packed", held)
    monkeypatch.setattr(library, "MAX_SESSIONS_PER_TASK", 1)
    monkeypatch.setattr(library, "MAX_TASKS_WAITING", 1)
    monkeypatch.setattr(auditing, "GLANCE_SECONDS", 0)
    try:
        app = run("sessions", usable="10000")
        assert app.subheader[0].value.startswith("3 sessions: 24 turns, ")
        assert "Audited 0 of 3 sessions." in words(app) and app.metric[3].value == "unknown"
        has_begun.wait()
        job = local_job(store, auditing.JOB)
        other = run("sessions", usable="10000")
        assert local_job(store, auditing.JOB) is job
        checked(other.button("stop-audit").click().run())
    finally:
        may_go_on.set()
    finish(store)
    assert "Audited 1 of 3 sessions. Stopped." in words(checked(app.run()))
    assert "so far, fix “" in app.subheader[0].value and not local_job(store, auditing.JOB)

    checked(app.button("resume-audit").click().run())
    finish(store)
    assert "Audited 3 of 3 sessions." in words(checked(app.run()))
    assert app.button("worst-context-rot-2") and "usable window is set to 10,000" in words(app)
    assert "Unlogged tokens were billed but" in words(app)


def test_an_audit_waits_for_an_import_and_goes_on_after_a_restart(store):
    begin_job(store, JobRecord(auditing.JOB, "audit"))  # as a killed server leaves it
    with store.database.importing():
        app = run("sessions", samples="1")
        assert "Audited 0 of 3 sessions. The rest follow once the import ends." in words(app)
        assert not local_job(store, auditing.JOB)
    checked(app.run())
    finish(store)
    assert "Audited 3 of 3 sessions." in words(checked(app.run()))


@pytest.mark.slow
def test_a_run_that_is_stored_from_two_kinds_of_log_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    now = datetime(2026, 1, 1, tzinfo=UTC)
    logs = (session(name, (900, 1900), now, format=name) for name in ("langgraph", "otel"))
    store = stored(*logs, path=tmp_path / "db")
    assert "Counted twice: 1 run stored from two kinds of log, such as langgraph and otel." in words(
        run("sessions")
    )
    finish(store)


def test_output_that_stubs_leave_out_is_noted(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    reply = Script().user().respond(Block("assistant", tokens=3_002), usage=Usage(2_100, output=2))
    store = stored(reply.session(), path=tmp_path / "db")
    run("sessions")
    finish(store)
    assert "3k more output tokens, which would add $0.03 to the total" in words(run("sessions"))
