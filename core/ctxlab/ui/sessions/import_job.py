"""Runs the page's import as a job, so that it outlives the tab and the pages stay usable meanwhile."""

import threading
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st

from ctxlab.importer import Imported, import_logs
from ctxlab.importer.files import LogFile
from ctxlab.jobs import Job, StoppedError, local_job
from ctxlab.store import Store
from ctxlab.store.database import is_importing
from ctxlab.store.jobs import JobRecord, delete_job, load_jobs
from ctxlab.ui.progress import show_job_progress
from ctxlab.ui.text import quoted

FOLLOWED = "import-job"
WAIT_SECONDS = 0.1
RUNNING = "Importing, newest sessions first. Those that are listed can be opened."
ELSEWHERE = "A command is importing, newest sessions first. Those that are listed can be opened."
UNFINISHED = "An import ended before it had read everything. The sessions that it stored are whole."


def start_import(store: Store, logs: Sequence[Path | LogFile]) -> Imported | None:
    """Starts an import, and returns its result. A large one returns None once its first sessions are in."""
    has_listed = threading.Event()
    job, bar = _start(store, logs, has_listed.set), st.empty()
    while not job.wait(WAIT_SECONDS) and not has_listed.is_set():
        bar.progress(job.record.progress, "Importing")
    if has_listed.is_set() or not job.preview:
        return None
    imported: Imported = st.session_state.pop(FOLLOWED).preview
    return imported


def _start(
    store: Store, logs: Sequence[Path | LogFile], on_first: Callable[[], object] = lambda: None
) -> Job:
    def work(job: Job) -> None:
        def progress(share: float) -> None:
            if job.stop.is_set():
                raise StoppedError
            job.report(share)

        job.preview = import_logs(store, logs, progress, processes=True, on_first=on_first)

    paths = [str(log) for log in logs if isinstance(log, Path)]
    record = JobRecord(uuid.uuid4().hex, "import", settings={"paths": paths})
    st.session_state[FOLLOWED] = job = Job(store, record, work)
    return job


def follow_imports(store: Store) -> Imported | None:
    """Shows the imports that are running, in any tab or process, and those that did not finish.

    Returns, once, the result of the import that went on in the background while this tab watched.
    """
    records = load_jobs(store, "kind = 'import'", [])
    running = {record.id for record in records if record.status == "running"}
    for record in records:
        if record.id in running:
            if local := local_job(store, record.id):
                st.session_state.setdefault(FOLLOWED, local)
            show_job_progress(
                store, local.record if local else record, lambda _: RUNNING, f"stop-{record.id}"
            )
        elif record.status == "finished":
            delete_job(store, record)
        else:
            _offer_to_continue(store, record)
    if not running and is_importing(store.database.path):
        quoted(ELSEWHERE)
    job: Job | None = st.session_state.get(FOLLOWED)
    if not job or (job.record.id in running and not job.wait(0)):
        return None
    job.wait()
    del st.session_state[FOLLOWED]
    if job.record.status == "failed" and job.record.problem not in (record.problem for record in records):
        quoted(job.record.problem, "warning")  # it could not be stored, as when the disk is full
    imported: Imported | None = job.preview
    return imported


def _offer_to_continue(store: Store, record: JobRecord) -> None:
    paths = [Path(path) for path in record.settings["paths"]]
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(UNFINISHED + " Upload the files again to go on." * (not paths), width="stretch")
            goes_on = bool(paths) and st.button("Continue", f"continue-{record.id}", type="primary")
            is_dismissed = st.button("Dismiss", f"dismiss-{record.id}", type="tertiary")
        if record.problem:
            quoted(record.problem, "warning")
        if goes_on or is_dismissed:
            delete_job(store, record)
            if goes_on:
                _start(store, paths)
            st.rerun()
