"""Bad input gives the right result, or a message that names the file, the line and the cause."""

import gzip
import io
import json
import lzma
import sqlite3
import tarfile
import zipfile

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxlab.importer import files, import_logs
from ctxlab.importer.sessions import build, split
from ctxlab.store import Store
from tests.formats.claude_logs import Log, agent, use
from tests.formats.reading import encoded, windows
from tests.formats.test_contract import mutated
from tests.importer.stored import FIXTURES, prompt_totals, reasons, upload

GOOD = encoded(Log().talk(100, 200).lines)
OTLP = b"\x0a\x1a\x0a\x18\x0a\x16\x0a\x0cservice.name\x12\x06\x0a\x04demo"


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def sqlite_file():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE notes AS SELECT ? AS text", ["\n" + GOOD.decode()])
    return connection.serialize()


def tarred():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("log.jsonl"))
    return data.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + GOOD,
        GOOD.decode().encode("utf-16"),
        GOOD.replace(b"\n", b"\r\n"),
        GOOD.replace(b"\n", b"\r"),
        b"\n" + GOOD.replace(b"\n", b"\n\t\n"),
        GOOD.rstrip(),
        "\n".join(json.dumps(json.loads(line), indent=2) for line in GOOD.splitlines()).encode(),
        json.dumps([json.loads(line) for line in GOOD.splitlines()], indent=2).encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "CR", "blank lines", "no last newline", "pretty-printed", "an array"],
)
def test_a_file_saved_another_way_under_another_name_is_the_same_log(saved, store, tmp_path):
    upload(store, GOOD)
    (tmp_path / "export.txt").write_bytes(saved)
    imported = import_logs(store, [tmp_path])
    assert (imported.session_ids, imported.changed, reasons(imported)) == (["s1"], [], [])


@pytest.mark.parametrize(
    ("said", "stored"),
    [("a\ud83d", "a\ufffd"), ("<|endoftext|>", None), ("\0\u2028", None), (" " * 10**6, None)],
    ids=["lone surrogate", "special token", "controls", "a million spaces"],
)
def test_odd_text_is_kept_and_billed_as_logged(said, stored, store):
    log = Log()
    log.user(said)
    log.reply(9000, "ok")
    assert reasons(upload(store, log)) == []
    main = store.load("s1").main
    assert (windows(main)[0][-1], main.prompt_sizes()) == (stored or said, [9000])


def test_a_line_of_20_mb_is_read_whole(store):
    log, output = Log(), "a line of output\n" * 1_200_000
    log.reply(100, use("a"))
    log.result("a", output)
    log.reply(500_000, "ok")
    assert reasons(upload(store, log)) == []
    assert output in windows(store.load("s1").main)[1]


@pytest.mark.parametrize("usage", [None, {}, {"input_tokens": None, "output_tokens": None}])
def test_null_usage_is_estimated_and_says_so(usage, store):
    log = Log().talk(100, 200)
    log.lines[1]["message"]["usage"] = usage
    assert reasons(upload(store, log)) == []
    session = store.load("s1")
    assert (session.estimated, session.main.prompt_sizes()[1]) == (True, 200)


@pytest.mark.parametrize("count", [-1, 10**30, "many"])
def test_impossible_usage_is_named_and_the_rest_loads(count, store):
    log = Log().talk(100, 200)
    log.lines[1]["message"]["usage"]["input_tokens"] = count
    (problem,) = upload(store, log, name="day.jsonl").report.problems
    assert (problem.path, problem.reason[:7], prompt_totals(store)) == ("day.jsonl", "line 2:", {"s1": 200})
    assert "usage.input_tokens" in problem.reason


def test_a_torn_line_is_named_until_the_agent_finishes_it(store, tmp_path):
    (path := tmp_path / "live.jsonl").write_bytes(GOOD[:-30])
    (problem,) = import_logs(store, [path]).report.problems
    assert (problem.path, problem.reason[:22]) == (str(path), "line 4: not valid JSON")
    assert prompt_totals(store) == {"s1": 100}
    path.write_bytes(GOOD)
    assert (reasons(import_logs(store, [path])), prompt_totals(store)) == ([], {"s1": 300})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\x89PNG\r\n\x1a\n\xff", "a binary file"),
        ("café".encode("latin-1"), "line 1: not UTF-8"),
        (sqlite_file(), "a SQLite database"),
        (OTLP, "protobuf"),
        (len(OTLP).to_bytes(4) + OTLP, "protobuf"),
        (gzip.compress(OTLP), "protobuf"),
        (lzma.compress(GOOD), "not gzip, Zstandard or zip"),
        (zstandard.compress(GOOD)[:-20], "damaged or incomplete archive"),
        (zstandard.compress(GOOD) + b"more", "damaged or incomplete archive"),
        (b"Dear diary", "line 1: not valid JSON"),
        (b'{"name": "package"}', "not a log format"),
        (encoded(Log("b").talk(1).lines[:1]), "holds no model call"),
        (gzip.compress(GOOD)[:-20], "damaged or incomplete archive"),
        (zipped({"a.jsonl": GOOD})[:-20], "damaged or incomplete archive"),
        (zipped({"a.txt": "words"}), "the archive holds no log"),
        (gzip.compress(zipped({"a.jsonl": GOOD})), "an archive inside another"),
        (tarred(), "a tar file"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_file_is_named_and_the_others_load(content, cause, store, tmp_path):
    (bad := tmp_path / "bad.jsonl").write_bytes(content)
    agent("x").talk(50).save(tmp_path / "good.jsonl")
    (problem,) = import_logs(store, [tmp_path]).report.problems
    assert (problem.path, prompt_totals(store)) == (str(bad), {"s1": 50})
    assert cause in problem.reason


def test_a_missing_path_and_an_empty_folder_are_named(store, tmp_path):
    imported = import_logs(store, [tmp_path / "gone", tmp_path])
    assert reasons(imported) == ["No such file or directory", "the folder holds no files"]


def test_a_folder_without_logs_says_so(store, tmp_path):
    (tmp_path / "notes.md").write_text("words")
    assert reasons(import_logs(store, [tmp_path])) == ["no log was found in it"]


def test_links_that_lead_to_no_imported_log_are_named(store, tmp_path):
    Log("a").talk(1).save(tmp_path / "chosen/inner/a.jsonl")
    Log("b").talk(2).save(tmp_path / "elsewhere/b.jsonl")
    (tmp_path / "chosen/node_modules/logs").mkdir(parents=True)
    links = {"away": "../elsewhere", "loop": ".", "same": "inner", "gone.jsonl": "no", "lost": "no"}
    for name, target in (links | {"hidden": "node_modules/logs"}).items():
        (tmp_path / "chosen" / name).symlink_to(target)
    problems = import_logs(store, [tmp_path / "chosen"]).report.problems
    assert [(problem.path.rpartition("/")[2], problem.reason[:13]) for problem in problems] == [
        ("away", "a link to ano"),
        ("hidden", "a link to ano"),
        ("gone.jsonl", "a broken link"),
        ("lost", "a broken link"),
    ]
    assert (reasons(import_logs(store, [tmp_path / "chosen/away"])), prompt_totals(store)) == (
        [],
        {"a": 1, "b": 2},
    )


@pytest.mark.parametrize("name", ["state.db", "state.sqlite", "spans.pb", "old.jsonl.xz", "run.eval"])
def test_a_file_in_a_folder_that_may_hold_logs_is_named(name, store, tmp_path):
    (tmp_path / name).write_bytes(b"\x01\x02\xff")
    assert [problem.path for problem in import_logs(store, [tmp_path]).report.problems] == [
        str(tmp_path / name)
    ]


def test_zstandard_is_read_across_frames_and_inside_a_zip(store, tmp_path):
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab"
    (tmp_path / "a.jsonl.zst").write_bytes(
        skippable + zstandard.compress(GOOD[:99]) + zstandard.compress(GOOD[99:])
    )
    other = encoded(Log("b").talk(7).lines)
    with zipfile.ZipFile(tmp_path / "b.eval", "w") as archive:
        archive.writestr("b.json", zstandard.compress(other))
        (member,) = archive.infolist()
        member.compress_type, member.file_size, member.CRC = 93, len(other), zipfile.crc32(other)
    assert (reasons(import_logs(store, [tmp_path])), prompt_totals(store)) == ([], {"s1": 300, "b": 7})


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, zstandard.compress, lambda data: zipped({"a.jsonl": data})],
    ids=["gzip", "zstd", "zip"],
)
def test_an_archive_that_unpacks_past_the_limit_is_refused(pack, store, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    (reason,) = reasons(upload(store, pack(GOOD + b"\n" * (1 << 20))))
    assert (prompt_totals(store), reason[:38]) == ({}, "unpacks to more than the limit of 1 MB")


@pytest.mark.parametrize("name", FIXTURES)
def test_mutated_logs_add_up_or_are_refused_in_words(name):
    built = []

    @settings(max_examples=60)
    @given(st.data())
    def check(data):
        found = split(files.LogFile.uploaded("log", encoded(mutated(name, data))))
        for reader, source in found.sources:
            result = build(reader, None, [source])
            found.report.merge(result.report)
            built.append(result.tables or {})
        assert not [it for it in found.report.problems if it.reason.startswith("cannot be read")]

    check()
    store = Store()
    store.save({str(at): _renamed(tables, str(at)) for at, tables in enumerate(built)})
    with store.database.reading() as connection:
        differences = connection.execute("""
            SELECT prompt_tokens - coalesce(sum(tokens), 0) FROM turns
            LEFT JOIN turn_parts USING (session_id, thread, number)
            GROUP BY session_id, thread, number, prompt_tokens""").fetchall()
    assert set(differences) == {(0,)}


def _renamed(tables, session_id):
    """The mutants of one log share its id."""
    for table, runs in tables.items():
        column = "id" if table == "sessions" else "session_id"
        for run in runs:
            run[column] = [session_id] * len(run[column])
    return tables
