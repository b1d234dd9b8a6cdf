import subprocess
import sys

import pytest

from ctxlab.errors import CtxlabError
from ctxlab.importer import import_logs
from ctxlab.jobs import AlreadyRunningError, Job, StoppedError, find_job, stop_job
from ctxlab.prices import Override
from ctxlab.store import Store
from ctxlab.store.jobs import JobDeletedError, JobRecord, delete_job
from ctxlab.store.preferences import load_preferences, save_preference
from ctxlab.store.summaries import StoredSummary, save_summaries
from tests.browser.logs import write_log

SECRET = "a line that only this job holds"
OTHER_PROCESS = """
import sys, time
from pathlib import Path
from ctxlab.jobs import Job, StoppedError
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord

def work(job):
    job.add("paid for")
    job.save()
    print("saved", flush=True)
    while not job.stop.is_set():
        time.sleep(0.01)
    raise StoppedError("Asked to.")

Job(Store(Path(sys.argv[1])), JobRecord("job", "live"), work).wait()
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "db")


@pytest.fixture
def other_process(store):
    command = [sys.executable, "-c", OTHER_PROCESS, store.database.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "saved\n"
        yield process
        process.kill()


def ended(store, work, record=None):
    job = Job(store, record or JobRecord("job", "live", "tidy-parser"), work)
    assert job.wait(60)
    return job.record


def state(store):
    record = find_job(store, "job")
    return record.status, record.entries


def test_a_job_of_another_process_can_be_watched_and_stopped_but_not_started(store, other_process):
    assert state(store) == ("running", ("paid for",))
    with pytest.raises(AlreadyRunningError):
        Job(store, JobRecord("job", "live"), print)
    stop_job(store, "job")
    assert other_process.wait(60) == 0
    assert state(store) == ("stopped", ("paid for",))


def test_a_killed_job_is_interrupted_and_resumes_with_its_entries(store, other_process):
    other_process.kill()
    other_process.wait()
    assert state(store) == ("interrupted", ("paid for",))
    stop_job(store, "job")  # a Stop that came too late must not end the next attempt
    ended(store, lambda job: job.add(job.stop.is_set()))
    assert state(store) == ("finished", ("paid for", False))


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_job_runs_once_in_its_own_process(store, in_memory):
    store = Store() if in_memory else store
    job = Job(store, JobRecord("job", "live"), lambda job: job.stop.wait(60))
    with pytest.raises(AlreadyRunningError):
        Job(store, JobRecord("job", "live"), print)
    stop_job(store, "job")
    assert job.wait(30)


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (StoppedError("The cap."), "stopped", "The cap."),
        (CtxlabError("Half an emoji: \ud83d"), "failed", "Half an emoji"),
        (KeyError("private"), "failed", "a fault in ctxlab"),
    ],
)
def test_whatever_ends_a_job_its_entries_are_stored(store, error, status, words):
    def work(job):
        job.add({"text": "\ud83d"})
        raise error

    ended(store, work)
    assert state(store) == (status, ({"text": "\ud83d"},))
    assert words in find_job(store, "job").problem


def test_deleting_a_session_erases_its_job_even_while_that_runs(store, tmp_path):
    import_logs(store, [write_log(tmp_path / "log.jsonl", 2)])
    save_preference(store, "tidy-parser", "system", SECRET)
    save_preference(store, "", "cap", 2)

    def work(job):
        job.add(SECRET)
        job.save()
        store.delete(["tidy-parser"])
        job.add(SECRET)
        job.save()

    record = ended(store, work)
    assert "was deleted" in record.problem
    assert (find_job(store, "job"), load_preferences(store, "tidy-parser")) == (None, {"cap": 2})
    assert not [
        path for path in tmp_path.glob("db*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]
    with pytest.raises(JobDeletedError):
        Job(store, record, print)


def test_deleting_a_job_erases_its_text(store):
    record = ended(store, lambda job: job.add(SECRET))
    assert SECRET.encode() in store.database.path.read_bytes()
    delete_job(store, record)
    assert SECRET.encode() not in store.database.path.read_bytes()


def test_jobs_do_not_change_the_revision_but_sessions_prices_and_summaries_do(store, tmp_path):
    changes = [
        lambda: import_logs(store, [write_log(tmp_path / "log.jsonl", 2)]),
        lambda: import_logs(store, [write_log(tmp_path / "log.jsonl", 3)]),
        lambda: store.override("acme", Override(input=1, output=2)),
        lambda: save_summaries(store, "tidy-parser", [StoredSummary("model", "prompt", "input", "text")]),
        lambda: store.delete(["tidy-parser"]),
    ]
    revisions = [store.revision()]
    for change in changes:
        change()
        revisions.append(store.revision())
    ended(store, lambda job: job.add("answer"))
    save_preference(store, "", "cap", 2)
    assert len(set(revisions)) == 1 + len(changes)
    assert store.revision() == revisions[-1]
