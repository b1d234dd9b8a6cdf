"""Imports beside other processes, and imports that are killed."""

import os
import subprocess
import sys
import time

import pytest

from ctxlab.errors import CtxlabError
from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.workers import local_pool
from tests.formats.claude_logs import Log
from tests.importer.stored import contents, prompt_totals

# One batch a session. Ends the process, with no clean-up, after the Nth step of writing.
DYING_IMPORT = """
import os, sys
from pathlib import Path
from ctxlab.importer import batches, import_logs
from ctxlab.store import Store, database, store

steps = int(sys.argv[3])

def counted(step):
    def run(*arguments):
        global steps
        step(*arguments)
        if not (steps := steps - 1):
            os._exit(9)
    return run

batches.BATCH_SESSIONS = 1
database._upgrade, store.insert, Store.save = map(counted, (database._upgrade, store.insert, Store.save))
import_logs(Store(Path(sys.argv[1])), [Path(sys.argv[2])])
"""
BUSY_WORKERS = """
import time
from ctxlab.workers import local_pool
with local_pool(2) as pool:
    print(pool.submit(abs, 1).result(), flush=True)
    time.sleep(60)
"""


@pytest.fixture
def logs(tmp_path):
    first = Log("a").talk(100, 200)
    first.save(tmp_path / "logs/a.jsonl")
    first.continued_as("b", 10).talk(400).save(tmp_path / "logs/b.jsonl")
    os.utime(tmp_path / "logs/a.jsonl", (0, 0))
    return tmp_path / "logs"


@pytest.mark.parametrize(
    ("steps", "left"),
    [(1, {}), (4, {}), (9, {"b": 700}), (15, {"b": 700})],
    ids=["creating", "within the first save", "between saves", "before the last commit"],
)
def test_a_killed_import_leaves_whole_sessions_and_a_rerun_finishes(steps, left, logs, tmp_path, store):
    path = tmp_path / "db"
    assert subprocess.run([sys.executable, "-c", DYING_IMPORT, path, logs, str(steps)]).returncode == 9
    survivor = Store(path)
    assert prompt_totals(survivor) == left
    assert {row[0] for rows in contents(survivor).values() for row in rows} == set(left)
    import_logs(survivor, [logs])
    import_logs(store, [logs])
    assert contents(survivor) == contents(store)


def test_two_commands_import_while_another_process_keeps_reading(logs, tmp_path):
    reader, seen = Store(tmp_path / "db"), []
    command = [sys.executable, "-m", "ctxlab", "import", "--db", tmp_path / "db"]
    imports = [subprocess.Popen([*command, log], stdout=subprocess.DEVNULL) for log in logs.iterdir()]
    while any(process.poll() is None for process in imports):
        seen.append(prompt_totals(reader))
        time.sleep(0.05)
    assert [process.returncode for process in imports] == [0, 0]
    assert prompt_totals(reader) == {"a": 300, "b": 400}
    assert seen
    assert all(it in ({}, {"a": 300}, {"b": 700}, {"a": 300, "b": 400}) for it in seen)


def test_workers_end_with_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", BUSY_WORKERS], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline()
        parent.kill()
        # The pipe closes only when every process that inherited it has ended.
        assert parent.communicate(timeout=30)[0] == b""


def test_a_worker_that_dies_is_reported():
    with pytest.raises(CtxlabError, match="A worker ended"), local_pool(2) as pool:
        pool.submit(os._exit, 1).result()


@pytest.mark.parametrize("processes", [False, True])
def test_work_that_comes_while_the_program_exits_gets_a_plain_message(processes):
    with pytest.raises(CtxlabError, match="was stopped"), local_pool(2, processes) as pool:
        pool.shutdown()
        pool.submit(abs, 1)


def test_an_interrupt_cancels_the_work_that_is_still_queued():
    with pytest.raises(KeyboardInterrupt), local_pool(2) as pool:
        futures = [pool.submit(time.sleep, 0.05) for _ in range(1000)]
        raise KeyboardInterrupt
    assert all(future.done() for future in futures) and futures[-1].cancelled()
