"""Deleted text leaves the database's files, and no other user can read them."""

import os
import stat
import subprocess
import sys

import pytest

from ctxlab.prices import Override
from ctxlab.store import Store
from ctxlab.store.summaries import StoredSummary, save_summaries
from tests.formats.claude_logs import Log
from tests.importer.stored import contents, prompt_totals, upload

SECRET = "the combination is 31-41-59"
# Deletes a session, and runs the given statement just before the new file takes the place of the old.
DELETING = """
import os, sys
from pathlib import Path
from ctxlab.store import Store

store, replace = Store(Path(sys.argv[1])), Path.replace
Path.replace = lambda *paths: (exec(sys.argv[2]), replace(*paths))
store.delete(["private"])
"""


@pytest.fixture
def path(tmp_path):
    store, log = Store(tmp_path / "db"), Log("private")
    upload(store, Log("other").talk(7))
    for prompt in (100, 200):  # so that the file also has the text in blocks that are no longer in use
        log.user(SECRET)
        log.reply(prompt, "Noted.")
        upload(store, log)
    save_summaries(store, "private", [StoredSummary("m", "p", "i", SECRET)])
    assert holds_secret(tmp_path)
    return tmp_path / "db"


def holds_secret(folder):
    return any(SECRET.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_deleted_text_is_in_no_file_and_the_rest_is_whole(path):
    (link := path.with_name("link")).symlink_to(path)
    (store := Store(link)).override("m", Override(1, 2))
    store.delete(["private"])
    upload(expected := Store(), Log("other").talk(7))
    assert not holds_secret(path.parent)
    assert (contents(store), store.prices().overrides) == (contents(expected), {"m": Override(1, 2)})


def test_a_killed_delete_changes_nothing_and_can_be_repeated(path):
    assert subprocess.run([sys.executable, "-c", DELETING, path, "os._exit(9)"]).returncode == 9
    store = Store(path)
    assert prompt_totals(store) == {"private": 300, "other": 7}
    store.delete(["private"])
    assert (prompt_totals(store), holds_secret(path.parent)) == ({"other": 7}, False)


def test_a_write_that_waits_for_a_delete_reaches_the_new_file(path):
    command = [sys.executable, "-c", DELETING, path, "print(flush=True); sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as deleting:
        deleting.stdout.readline()
        Store(path, on_wait=lambda _: deleting.stdin.close()).override("m", Override(1, 2))
    assert (prompt_totals(Store(path)), list(Store(path).prices().overrides)) == ({"other": 7}, ["m"])


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_every_file_of_the_database_is_its_owners_alone(path):
    previous = os.umask(0)
    try:
        (store := Store(path)).delete(["private"])
        with store.database.writing() as connection:
            connection.execute("DELETE FROM turns; COMMIT; BEGIN")
            modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    finally:
        assert os.umask(previous) == 0
    assert ("db.wal" in modes, set(modes.values())) == (True, {0o600})
