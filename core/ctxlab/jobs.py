"""Runs work in the background as a job of a store, where any tab or process can watch, stop and resume it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import Timeout

from ctxlab.errors import CtxlabError
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord, Status, begin_job, job_file, job_lock, load_jobs, save_job

LOCK_WAIT_SECONDS = 1
"""Readers take a job's lock for an instant, to see whether it is free."""
SAVE_PROGRESS_SECONDS = 5
FAULT = "This hit a fault in ctxlab. The details are in the terminal that runs it."
_running: dict[tuple[object, str], "Job"] = {}
_starting = threading.Lock()


class StoppedError(Exception):
    """Ends a job early although nothing failed. The message says why."""


class AlreadyRunningError(CtxlabError):
    def __init__(self) -> None:
        super().__init__("This is already running, in another tab or process.")


class StopFlag(threading.Event):
    """An event that another process can set by creating a file. `is_set` sees that, and `wait` does not."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self.path = path

    def is_set(self) -> bool:
        return super().is_set() or bool(self.path and self.path.exists())

    def clear(self) -> None:
        super().clear()
        if self.path:
            self.path.unlink(missing_ok=True)


class Job:
    """A job that this process runs. Creating one starts it, or resumes the stored job of the same id."""

    def __init__(self, store: Store, record: JobRecord, work: Callable[["Job"], object]) -> None:
        self.store, self.stop = store, StopFlag(job_file(store, record.id, "stop"))
        self.preview: Any = None
        """The result so far, for this process alone."""
        self._saved_at, self._ended = time.monotonic(), threading.Event()
        with _starting, ExitStack() as ownership:
            if local_job(store, record.id):
                raise AlreadyRunningError
            if lock := job_lock(store, record.id):
                try:
                    ownership.enter_context(lock.acquire(LOCK_WAIT_SECONDS))
                except Timeout:
                    raise AlreadyRunningError from None
            self.stop.clear()
            self.record = begin_job(store, record)
            _running[key := _key(store, record.id)] = self
            ownership.callback(_running.pop, key)
            threading.Thread(target=self._run, args=(work, ownership.pop_all()), daemon=True).start()

    def add(self, entry: Any) -> None:
        """Adds a JSON value to the record. The next `save` stores it."""
        self.record = replace(self.record, entries=(*self.record.entries, entry))

    def save(self) -> None:
        save_job(self.store, self.record)
        self._saved_at = time.monotonic()

    def report(self, progress: float, at_once: bool = False) -> None:
        """Notes the share that is done, and saves the job now and then."""
        self.record = replace(self.record, progress=progress)
        if at_once or time.monotonic() > self._saved_at + SAVE_PROGRESS_SECONDS:
            self.save()

    def wait(self, seconds: float | None = None) -> bool:
        """Waits for the job to end, and says whether it has."""
        return self._ended.wait(seconds)

    def _run(self, work: Callable[["Job"], object], ownership: ExitStack) -> None:
        status: Status = "failed"
        try:
            work(self)
            status, problem = "finished", ""
        except StoppedError as stop:
            status, problem = "stopped", str(stop)
        except CtxlabError as error:
            problem = str(error)
        except Exception:
            logging.exception("A job failed")
            problem = FAULT
        ended = replace(self.record, status=status, problem=problem)
        try:
            save_job(self.store, ended)
        except CtxlabError as error:  # others will find the job interrupted, or not at all
            ended = replace(ended, status="failed", problem=str(error))
        finally:
            with suppress(OSError), ownership:
                self.stop.clear()
            self.record = ended
            self._ended.set()


def local_job(store: Store, job_id: str) -> Job | None:
    """Returns the job if this process is running it."""
    return _running.get(_key(store, job_id))


def find_job(store: Store, job_id: str) -> JobRecord | None:
    """Returns a job's latest state. The database is opened only if this process is not running the job."""
    job = local_job(store, job_id)
    return job.record if job else next(iter(load_jobs(store, "id = ?", [job_id])), None)


def stop_job(store: Store, job_id: str) -> None:
    """Asks a job to stop, in whichever process runs it."""
    if job := local_job(store, job_id):
        job.stop.set()
    elif path := job_file(store, job_id, "stop"):
        path.touch(mode=0o600)


def _key(store: Store, job_id: str) -> tuple[object, str]:
    return store.database.path or store, job_id
