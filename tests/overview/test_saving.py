"""Audits are saved, and made again only when something that they depend on changes."""

import pytest

from ctxlab.audit import library, results
from ctxlab.audit.library import LibraryAudit
from ctxlab.audit.results import AuditOptions
from ctxlab.errors import CtxlabError
from ctxlab.importer import import_logs
from ctxlab.prices import Override, Prices
from ctxlab.store import Store
from ctxlab.store.labels import set_labels
from ctxlab.store.queries import summaries
from ctxlab.workers import PACKAGE, workers
from tests.browser.logs import write_log
from tests.overview.libraries import run_audits

MODEL = "claude-sonnet-4-6"


@pytest.fixture
def store(tmp_path):
    write_log(tmp_path / "logs" / "a.jsonl", 6, session="a", tool="Quokka", lines=5)
    other = write_log(tmp_path / "logs" / "b.jsonl", 6, session="b", lines=5)
    other.write_text(other.read_text().replace(MODEL, "claude-haiku-4-5"))
    import_logs(store := Store(), [tmp_path / "logs"])
    return store


def audits_of(store):
    sessions = summaries(store, store.prices())
    return LibraryAudit(store, sessions, store.prices(), AuditOptions()), sessions


def saved(store):
    return [key for (key,) in store.database.rows("SELECT session_id FROM audits ORDER BY ALL")]


def test_only_what_changed_is_audited_again(store, tmp_path, monkeypatch):
    first, count = run_audits(store)
    assert (count, run_audits(store)) == (2, (first, 0))

    set_labels(store, ["a"], {"release": "2"})
    store.override("another-model", Override(input=1))
    assert run_audits(store)[1] == 0

    write_log(tmp_path / "logs" / "a.jsonl", 8, session="a", tool="Quokka", lines=5)
    import_logs(store, [tmp_path / "logs"])
    assert run_audits(store)[1] == 1

    store.override(MODEL, Override(window=5_000))  # leaves the bill as it is
    found, count = run_audits(store)
    assert count == 1 and "overflow" in [finding.rule for finding in found.findings]
    store.override(MODEL, Override(input=30, cache_read=3))
    assert run_audits(store)[1] == 1

    monkeypatch.setattr(results, "code_version", lambda *_: "other rules")
    assert run_audits(store)[1] == 2
    assert saved(store) == ["a", "b"]


def test_each_set_of_options_keeps_its_own_audits(store):
    usual, narrow = run_audits(store)[0], run_audits(store, usable_window=2_000)[0]
    assert ["context-rot" in [each.rule for each in found.findings] for found in (usual, narrow)] == [
        False,
        True,
    ]
    assert (run_audits(store), run_audits(store, usable_window=2_000)) == ((usual, 0), (narrow, 0))


def test_deleting_a_session_erases_its_audit_from_the_file(store, tmp_path):
    import_logs(store := Store(path := tmp_path / "db"), [tmp_path / "logs"])
    assert "Quokka" in [part.name for part in run_audits(store)[0].spending["tool"]]
    store.delete(["a"])
    assert saved(store) == ["b"] and b"Quokka" not in path.read_bytes()
    assert run_audits(store)[1] == 0


def test_nothing_is_saved_of_a_session_that_is_deleted_meanwhile(store):
    audits, sessions = audits_of(store)
    with workers(1) as executor:
        assert audits.run(sessions, executor, progress=lambda _: store.delete(["a"])) == 2
    assert saved(store) == ["b"]


def test_an_interrupted_run_keeps_what_it_finished(store, monkeypatch):
    monkeypatch.setattr(library, "MAX_SESSIONS_PER_TASK", 1)
    monkeypatch.setattr(library, "MAX_TASKS_WAITING", 1)
    audits, sessions = audits_of(store)

    def interrupt(share):
        if share:
            raise KeyboardInterrupt

    with workers(1) as executor, pytest.raises(KeyboardInterrupt):
        audits.run(sessions, executor, interrupt)
    assert (saved(store), run_audits(store)[1]) == (["a"], 1)


def test_a_worker_with_other_rules_refuses():
    assert all(any(PACKAGE.glob(pattern)) for pattern in results.AUDIT_CODE)
    with pytest.raises(CtxlabError, match="another version"):
        results.audit_packed(b"", Prices(), AuditOptions(), "other")


def test_rereads_are_counted(tmp_path):
    log = write_log(tmp_path / "log.jsonl", 4, session="again", result="the same long line of text\n" * 100)
    log.write_text(
        log.read_text().replace("module_3.py", "module_2.py").replace("module_4.py", "module_2.py")
    )
    import_logs(store := Store(), [log])
    audits, sessions = audits_of(store)
    assert audits.rereads(sessions) == {}
    run_audits(store)
    assert audits.rereads(sessions) == {"again": 1}  # no turn followed the last read
