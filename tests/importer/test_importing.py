import gzip
import os
import zipfile

import pytest
from msgspec.structs import replace

from ctxlab.formats.claude_code import ClaudeCode
from ctxlab.formats.native import write_native
from ctxlab.formats.report import UnreadableError
from ctxlab.importer import batches, import_logs, pool, rebuild
from ctxlab.importer.files import LogFile
from ctxlab.paths import agent_folders, sample_logs
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from ctxlab.store.store import SESSION_TABLES
from tests.formats.claude_logs import Log, agent
from tests.formats.reading import encoded
from tests.formats.test_contract import CREDENTIAL
from tests.importer.stored import FIXTURES, contents, prompt_totals, reasons, upload


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are read."""
    names, parts = [], LogFile.parts
    monkeypatch.setattr(LogFile, "parts", lambda file: names.append(file.content.name) or parts(file))
    return names


@pytest.mark.parametrize("name", FIXTURES)
def test_every_format_goes_through_the_store(name, store):
    imported = import_logs(store, [FIXTURES[name]])
    (summary,), session = summaries(store, store.prices()), store.load(*imported.session_ids)
    assert (reasons(imported), summary.format, summary.estimated) == ([], name, session.estimated)

    totals = Replayer(session).baseline.totals
    for figure in ("turns", "prompt_tokens", "peak_prompt_tokens", "compactions", "cost_usd"):
        assert getattr(summary, figure) == pytest.approx(getattr(totals, figure)), figure

    upload(other := Store(), b"".join(write_native(session)))
    assert other.load(session.id) == session

    (kept,) = store.sources_of([session.id]).values()
    assert CREDENTIAL not in repr((contents(store), [list(it.lines()) for it in kept.sources])).encode()


def test_importing_again_changes_nothing(store, tmp_path):
    first = import_logs(store, FIXTURES.values())
    before = contents(store, (*SESSION_TABLES, "files"))
    again = import_logs(store, FIXTURES.values())
    uploaded = upload(store, *(path.read_bytes() for path in FIXTURES.values()))
    assert (len(first.changed), again.changed, uploaded.changed) == (len(FIXTURES), [], [])
    assert again.session_ids == uploaded.session_ids == first.session_ids
    assert contents(store, (*SESSION_TABLES, "files")) == before


def test_only_what_changed_is_read(store, tmp_path, opened):
    growing = Log("a").talk(100)
    growing.save(tmp_path / "a.jsonl")
    Log("b").talk(100).save(tmp_path / "b.jsonl")
    (tmp_path / "bad.jsonl").write_text("{torn")
    first = import_logs(store, [tmp_path])
    opened.clear()
    assert (import_logs(store, [tmp_path]).report, opened) == (first.report, [])
    growing.talk(200).save(tmp_path / "a.jsonl")
    assert (import_logs(store, [tmp_path]).changed, opened) == (["a"], ["a.jsonl"])
    assert prompt_totals(store) == {"a": 300, "b": 100}
    assert len(store.sources_of(["a"])["a"].sources) == 1


def test_a_deleted_session_comes_back_with_its_file(store, tmp_path):
    path = Log().talk(100).save(tmp_path / "a.jsonl")
    import_logs(store, [path])
    store.delete(["s1"])
    assert (prompt_totals(store), import_logs(store, [path]).changed) == ({}, ["s1"])
    assert store.source_paths("s1") == [path]


def test_a_growing_log_without_an_id_stays_one_session(store, tmp_path):
    exchange = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "A"}]
    for length in (1, 2):
        (tmp_path / "chat.jsonl").write_bytes(encoded(exchange * length))
        import_logs(store, [tmp_path])
    assert [it.turns for it in summaries(store, store.prices())] == [2]


@pytest.mark.parametrize("side_file", ["agent-x.jsonl", "s1/subagents/agent-x.jsonl"])
def test_a_log_that_is_named_brings_its_own_subagents(side_file, store, tmp_path):
    path = Log().talk(100).save(tmp_path / "s1.jsonl")
    agent("y", "other").talk(7).save(tmp_path / "agent-y.jsonl")
    import_logs(store, [path])
    agent("x").talk(50).save(tmp_path / side_file)
    assert (import_logs(store, [path]).changed, prompt_totals(store)) == (["s1"], {"s1": 150})


def test_sessions_are_rebuilt_from_the_store_by_a_newer_reader(store, tmp_path, monkeypatch):
    paths = [Log().talk(100).save(tmp_path / "a.jsonl"), agent("x").talk(50).save(tmp_path / "b.jsonl")]
    import_logs(store, [*paths, FIXTURES["pi"]])
    for path in paths:
        path.unlink()
    before, read = contents(store), ClaudeCode.read
    assert (rebuild(store).changed, len(rebuild(store, everything=True).changed)) == ([], 2)
    assert contents(store) == before
    monkeypatch.setattr(ClaudeCode, "version", ClaudeCode.version + 1)
    monkeypatch.setattr(ClaudeCode, "read", lambda *given: replace(read(*given), title="Mended"))
    assert (rebuild(store).changed, rebuild(store).changed) == (["s1"], [])
    assert (store.load("s1").title, prompt_totals(store)["s1"]) == ("Mended", 150)


def test_a_session_that_a_newer_reader_fails_on_stays_as_it_was(store, monkeypatch):
    def refuse(*_):
        raise UnreadableError("no")

    upload(store, Log().talk(100))
    monkeypatch.setattr(ClaudeCode, "read", refuse)
    assert (reasons(rebuild(store, everything=True)), prompt_totals(store)) == (["no"], {"s1": 100})


def test_an_id_that_another_format_holds_is_refused(store):
    upload(store, Log("native-1").talk(100))
    assert "already stored from a claude-code log" in reasons(import_logs(store, [FIXTURES["native"]]))[0]
    store.delete(["native-1"])
    assert import_logs(store, [FIXTURES["native"]]).changed == ["native-1"]


def test_archives_give_what_their_files_do(store, tmp_path):
    main, side, other = (encoded(it.lines) for it in (Log().talk(100), agent("x").talk(50), Log("b").talk(7)))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(other))
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("p/s1.jsonl", main)
        archive.writestr("p/s1/subagents/agent-x.jsonl", side)
        for stray in ("__MACOSX/p/._s1.jsonl", "p/notes.txt", "p/s1/subagents/agent-x.meta.json"):
            archive.writestr(stray, "{}")
    assert (reasons(import_logs(store, [tmp_path])), prompt_totals(store)) == ([], {"s1": 150, "b": 7})


def test_batches_and_worker_processes_make_no_difference(store, tmp_path, monkeypatch):
    for at in range(6):  # one session's files lie in several batches
        agent(f"x{at}", f"s{at % 2}").talk(50 + at).save(tmp_path / f"{at}.jsonl")
    import_logs(store, [tmp_path, *sample_logs()[:1]])
    monkeypatch.setattr(batches, "BATCH_SESSIONS", 1)
    monkeypatch.setattr(pool, "LARGE_BYTES", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    shares = []
    import_logs(batched := Store(), [tmp_path, *sample_logs()[:1]], shares.append, processes=True)
    assert contents(batched) == contents(store)
    assert (shares, shares[-1], len(set(shares)) > 2) == (sorted(shares), 1, True)


def test_agent_folders_are_those_that_exist(tmp_path, monkeypatch):
    (tmp_path / "sessions").mkdir()
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert agent_folders() == {"Codex": tmp_path / "sessions"}


def test_a_title_leaves_out_the_tags_around_a_command(tmp_path):
    log = Log()
    log.user("<command-message>init</command-message> <bash-input>ls <src></bash-input>")
    log.reply(100, "Done.")
    log.save(tmp_path / "log.jsonl")
    store = Store()
    assert store.load(*import_logs(store, [tmp_path]).session_ids).title == "init ls <src>"
