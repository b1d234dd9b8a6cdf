"""The stored state of background jobs, and the lock that shows whether a process is running one."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import BaseFileLock, FileLock, Timeout

from ctxlab.errors import CtxlabError
from ctxlab.store.database import Connection
from ctxlab.store.rows import IN_LIST, rows_of
from ctxlab.store.store import Store
from ctxlab.text import encodable

Status = Literal["running", "finished", "stopped", "failed", "interrupted"]
"""`interrupted` is never stored. It is a running job whose process has ended."""


class JobDeletedError(CtxlabError):
    def __init__(self) -> None:
        super().__init__("This run was deleted, or its session was.")


@dataclass(frozen=True)
class JobRecord:
    id: str
    kind: Literal["live", "tune", "audit", "import"]
    session_id: str = ""
    """The session with which the job is deleted, if it has one."""
    version: int = 1
    """Of the format of `settings` and `entries`, which is the kind's own."""
    settings: Any = None
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    status: Status = "running"
    problem: str = ""
    """Why the job ended early. May quote a server."""
    progress: float = 0
    """The share that is done."""
    entries: tuple[Any, ...] = ()
    """What the job has produced, as JSON values. Entries are only ever added."""


def job_file(store: Store, job_id: str, suffix: str) -> Path | None:
    """Names a file through which processes signal about a job. A store in memory needs none."""
    return store.database.path and Path(f"{store.database.path}.jobs", f"{job_id}.{suffix}")


def job_lock(store: Store, job_id: str) -> BaseFileLock | None:
    """Returns the lock that a job's process holds. The system releases it if that process dies."""
    if not (path := job_file(store, job_id, "lock")):
        return None
    path.parent.mkdir(exist_ok=True, mode=0o700)
    return FileLock(path, timeout=0, mode=0o600, thread_local=False)


def load_jobs(store: Store, condition: str, parameters: list[Any]) -> list[JobRecord]:
    """Returns the jobs that meet an SQL condition, the newest first."""
    with store.database.reading() as connection:
        rows = rows_of(connection, f"SELECT * FROM jobs WHERE {condition} ORDER BY started DESC", parameters)
        query = f"SELECT job_id, entry FROM job_entries WHERE job_id {IN_LIST} ORDER BY position"
        entries = defaultdict(list)
        for job_id, entry in connection.execute(query, [[row["id"] for row in rows]]).fetchall():
            entries[job_id].append(json.loads(entry))
        for row in rows:
            # Checked while the connection keeps writers out, so the job cannot have ended meanwhile.
            if row["status"] == "running" and not _is_owned(store, row["id"]):
                row["status"] = "interrupted"
            row |= {"settings": json.loads(row["settings"]), "started": row["started"].replace(tzinfo=UTC)}
    return [JobRecord(**row, entries=tuple(entries[row["id"]])) for row in rows]


def begin_job(store: Store, job: JobRecord) -> JobRecord:
    """Stores a job as running, and returns it. A job that is stored already keeps its entries."""
    if stored := load_jobs(store, "id = ?", [job.id]):
        save_job(store, job := replace(stored[0], status="running", problem=""))
    elif job.status != "running":
        raise JobDeletedError
    else:
        started = job.started.astimezone(UTC).replace(tzinfo=None)
        with store.database.writing() as connection:
            connection.execute(
                "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, 'running', '', 0)",
                [job.id, job.kind, job.session_id, job.version, json.dumps(job.settings), started],
            )
    return job


def save_job(store: Store, job: JobRecord) -> None:
    """Stores a job's status and its new entries. Nothing is stored of a job that was deleted."""
    with store.database.writing() as connection:
        found = connection.execute("SELECT session_id FROM jobs WHERE id = ?", [job.id]).fetchall()
        if not found:
            raise JobDeletedError
        connection.execute(
            "UPDATE jobs SET status = ?, problem = ?, progress = ? WHERE id = ?",
            [job.status, encodable(job.problem), job.progress, job.id],
        )
        for position in range(_entry_count(connection, job.id), len(job.entries)):
            connection.execute(
                "INSERT INTO job_entries VALUES (?, ?, ?, ?)",
                [job.id, found[0][0], position, json.dumps(job.entries[position])],
            )


def delete_job(store: Store, job: JobRecord) -> None:
    """Deletes a job. Entries may quote a log, so a job that has some is erased from the file."""
    if not job.entries:
        with store.database.writing() as connection:
            connection.execute("DELETE FROM jobs WHERE id = ?", [job.id])
        return
    conditions = {"jobs": "id = ?", "job_entries": "job_id = ?"}
    with store.database.exclusive(), store.database.erasing(conditions, [job.id]):
        pass


def _entry_count(connection: Connection, job_id: str) -> int:
    query = "SELECT count(*) FROM job_entries WHERE job_id = ?"
    return int(connection.execute(query, [job_id]).fetchall()[0][0])


def _is_owned(store: Store, job_id: str) -> bool:
    """Whether a living process holds the job's lock."""
    if not (lock := job_lock(store, job_id)):
        return True  # a store in memory ends with its process
    try:
        with lock:
            return False
    except Timeout:
        return True
