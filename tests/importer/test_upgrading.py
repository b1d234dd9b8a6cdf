"""What release 0.1.0 stored wrongly is put right by a rebuild, or by importing the logs again.

The database in `release-0.1.0` is what that release made of the logs beside it, given as uploads.
"""

import lzma
import zipfile
from pathlib import Path

import pytest

from ctxlab.importer import import_logs, outdated, rebuild
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from ctxlab.store.store import SeenFile
from tests.importer.stored import reasons

RELEASE = Path(__file__).parent / "release-0.1.0"
CREDENTIAL = b"SEKRET"


def released_database(path):
    path.write_bytes(lzma.decompress((RELEASE / "ctxlab.duckdb.xz").read_bytes()))
    return path


def sessions(store):
    return sorted(
        (entry.format, entry.turns, entry.prompt_tokens) for entry in summaries(store, store.prices())
    )


@pytest.fixture
def old(tmp_path):
    return Store(released_database(tmp_path / "db"))


@pytest.fixture(scope="module")
def expected():
    import_logs(store := Store(), [RELEASE / "logs"])
    assert [entry[0] for entry in sessions(store)] == [
        "codex",
        "cursor",
        "inspect",
        "messages",
        "messages",
        "qwen-code",
    ]
    return sessions(store)


def test_a_rebuild_gives_what_a_new_import_does(old, expected, tmp_path):
    (sample,) = (entry.id for entry in summaries(old, old.prices()) if entry.title == "How many boats?")
    with zipfile.ZipFile(archive := tmp_path / "run.eval", "w") as packed:
        packed.write(RELEASE / "logs/inspect.json", "samples/1_epoch_1.json")
    old.save({}, [SeenFile(str(archive), "as imported then", "messages", (sample,), ())])
    assert len(outdated(old)) == len(sessions(old)) > len(expected)
    assert (reasons(rebuild(old)), sessions(old), outdated(old)) == ([], expected, [])


def test_importing_the_logs_again_gives_it_too(old, expected):
    assert (reasons(import_logs(old, [RELEASE / "logs"])), sessions(old)) == ([], expected)


def test_a_rebuild_erases_the_credentials_that_were_stored(old):
    assert CREDENTIAL in old.database.path.read_bytes()
    rebuild(old)
    lines = [
        line
        for kept in old.sources_of(old.read_by()).values()
        for source in kept.sources
        for line in source.lines()
    ]
    assert b"server_label" in repr(lines).encode()
    assert CREDENTIAL not in old.database.path.read_bytes() + repr(lines).encode()
