"""Audits the chosen sessions in the background, and says how many the overview covers.

A store has one audit job, which every tab shares. It turns to the sessions that were chosen last.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import streamlit as st

from ctxlab.audit.library import LibraryAudit, is_quick
from ctxlab.audit.overview import Overview, overview
from ctxlab.audit.results import AuditOptions
from ctxlab.errors import CtxlabError
from ctxlab.jobs import AlreadyRunningError, Job, StoppedError, find_job, local_job, stop_job
from ctxlab.store import Store
from ctxlab.store.database import is_importing
from ctxlab.store.jobs import JobRecord
from ctxlab.store.queries import Summary
from ctxlab.ui.library import Library, file_stamp, sample_store
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md, quoted
from ctxlab.ui.widgets import section, table
from ctxlab.workers import workers

JOB = "audit"
GLANCE_SECONDS = 1.5
"""A quick audit is waited for, so that the findings do not flicker each time a live session grows."""
START_WAIT_SECONDS = 1
_wanted: dict[Path | None, "Audited"] = {}
"""For each database, what its job should audit next."""


@dataclass(frozen=True)
class Audited:
    """Some sessions' audits, as they were when the page was drawn."""

    audits: LibraryAudit
    sessions: Sequence[Summary]
    overview: Overview
    job: JobRecord | None = None
    """The job that has yet to audit some of them."""


def so_far(shelf: Library, sessions: Sequence[Summary]) -> Audited:
    """Adds up the audits that exist. Samples are quick, and are audited at once."""
    # The samples never count among the user's own sessions.
    sessions = [session for session in sessions if session.id in shelf.own] or sessions
    are_own = bool(sessions) and sessions[0].id in shelf.own
    audits = _library_audit(shelf, shelf.revision, are_own, selection().usable)
    stamp = file_stamp(path) if (path := audits.store.database.path) else ""
    key = f"{shelf.revision} {audits.options} {stamp} {hash(frozenset(session.id for session in sessions))}"
    return Audited(audits, sessions, _overview(audits, sessions, key))


def audited(shelf: Library, sessions: Sequence[Summary]) -> Audited:
    """Adds up the audits that exist, and has the job make the others unless the user has stopped it."""
    found = so_far(shelf, sessions)
    store, pending = found.audits.store, found.overview.coverage.pending
    # An import needs the cores, and changes the sessions.
    if not pending or is_importing(store.database.path):
        return found
    job, choice = find_job(store, JOB), (id(found.audits), hash(frozenset(row.id for row in found.sessions)))
    if not job or job.status in ("finished", "interrupted"):
        job = _start(found)
        if is_quick(pending):
            if running := local_job(store, JOB):
                running.wait(GLANCE_SECONDS)
            found = so_far(shelf, sessions)
    elif choice != st.session_state.get("audit-choice"):  # or two tabs would take turns at every redraw
        _wanted[store.database.path] = found
    st.session_state["audit-choice"] = choice
    return replace(found, job=job if found.overview.coverage.pending else None)


def show_coverage(found: Audited) -> None:
    """Shows the audit's progress while some sessions wait for it, and those that could not be audited."""
    coverage, job, words = found.overview.coverage, found.job, found.overview.coverage_in_words
    if coverage.pending and not job:
        quoted(f"{words} The rest follow once the import ends.")
    if job:
        with st.container(horizontal=True, vertical_alignment="center", border=True, wrap=False):
            if job.status == "running":
                st.progress(1 - len(coverage.pending) / len(found.sessions), md(f"{words} The rest follow."))
                st.button("Stop", "stop-audit", on_click=stop_job, args=(found.audits.store, JOB))
            else:
                has_failed = job.status == "failed"
                quoted(f"{words} {job.problem or 'Stopped.'}", "warning" if has_failed else "info")
                if st.button("Try again" if has_failed else "Resume", "resume-audit"):
                    _start(found)
                    st.rerun()
    if (
        coverage.problems
        and (details := section(f"{len(coverage.problems):,} not audited", "unaudited")).open
    ):
        titles = {session.id: session.title or session.id for session in found.sessions}
        with details:
            table([{"Session": titles[key], "Why": why} for key, why in coverage.problems.items()])


@st.cache_resource(max_entries=4, show_spinner=False)
def _library_audit(_shelf: Library, revision: str, are_own: bool, usable: int | None) -> LibraryAudit:
    store, held = (
        (_shelf.store, _shelf.own) if _shelf.store and are_own else (sample_store(), _shelf.scripted)
    )
    return LibraryAudit(store, held.values(), _shelf.prices, AuditOptions(usable))


@st.cache_resource(max_entries=8, show_spinner="Adding up")
def _overview(_audits: LibraryAudit, _sessions: Sequence[Summary], key: str) -> Overview:
    if not _audits.store.database.path:
        with workers(1) as thread:
            _audits.run(_sessions, thread)
    return overview(_audits, _sessions)


def _start(found: Audited) -> JobRecord:
    """Starts the job. The page only reads, so it must not hang while another process keeps writers out."""
    path, record = found.audits.store.database.path, JobRecord(JOB, "audit")
    _wanted[path] = found
    try:
        with suppress(AlreadyRunningError):
            store = Store(path, max_wait=START_WAIT_SECONDS)
            Job(store, record, _work)
            store.database.max_wait = None
    except CtxlabError as error:
        return replace(record, status="failed", problem=str(error))
    return record


def _work(job: Job) -> None:
    path = job.store.database.path

    def should_stop() -> bool:
        return job.stop.is_set() or path in _wanted or is_importing(path)

    with workers() as processes, workers(1) as thread:
        while not job.stop.is_set() and (wanted := _wanted.pop(path, None)):
            executor = thread if is_quick(wanted.overview.coverage.pending) else processes
            wanted.audits.run(wanted.sessions, executor, should_stop=should_stop)
    if job.stop.is_set():
        raise StoppedError
