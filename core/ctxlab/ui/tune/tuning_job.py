"""Searches and sweeps as jobs of the store. Their scores are stored, and their results follow from those."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import msgspec
import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from ctxlab.jobs import AlreadyRunningError, Job, StoppedError, find_job, local_job
from ctxlab.ranking.models import Model
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord, delete_job
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.scorer import Scorer, Stopped
from ctxlab.ui.library import asked_models
from ctxlab.ui.progress import show_job_progress
from ctxlab.ui.text import quoted
from ctxlab.ui.tune.choices import Choices
from ctxlab.workers import workers

T = TypeVar("T")
MAX_RESULTS = 12
GLANCE_SECONDS = 0.3
"""A job that is this quick is waited for, which spares the page a flicker."""
_followed: dict[tuple[str, str], str] = {}
"""By browser tab and kind of job, the id of the job that the tab shows."""


@dataclass(frozen=True)
class TuneJob(Generic[T]):
    """A job as it was when the page was drawn."""

    store: Store
    record: JobRecord
    local: Job | None
    """None if another process ran it."""
    result: T | None
    resume: Callable[[], None]

    @property
    def is_running(self) -> bool:
        return self.record.status == "running"

    @property
    def is_complete(self) -> bool:
        return self.record.status == "finished"

    @property
    def error(self) -> str:
        return self.record.problem if self.record.status == "failed" else ""


def job_for(kind: str, choices: Choices, about: object, work: Callable[[Scorer], Iterable[T]]) -> TuneJob[T]:
    """Finds or starts the job for these choices, and makes it the one that this tab follows.

    `work` yields ever better results.
    """
    store, jobs = choices.store, _recent_jobs()
    facts = msgspec.json.encode([kind, choices.revision, about], enc_hook=_stable, order="deterministic")
    job_id = hashlib.sha256(facts).hexdigest()[:16]
    _follow(kind, job_id)

    def start() -> None:
        with suppress(AlreadyRunningError):
            asked = {session_id: asked_models(session_id) for session_id in choices.sessions}
            so_far = jobs[job_id].preview if job_id in jobs else None
            run = partial(_run, choices, asked, work, so_far)
            job = Job(store, JobRecord(job_id, "tune", settings=kind), run)
            jobs[job_id] = job
            for oldest in list(jobs)[:-MAX_RESULTS]:
                jobs.pop(oldest, None)
            job.wait(GLANCE_SECONDS)

    def state() -> JobRecord | None:
        """None if there is no job, or only another process has its result."""
        if job_id in jobs and jobs[job_id].record.status == "finished":
            return jobs[job_id].record
        record = find_job(store, job_id)
        return None if record and record.status == "finished" else record

    if not (record := state()):
        start()
        record = state() or JobRecord(job_id, "tune")
    # The result is read after the record, so that a finished job has its last one.
    local = local_job(store, job_id) or jobs.get(job_id)
    job: TuneJob[T] = TuneJob(store, record, local, local.preview if local else None, start)
    st.session_state[f"{kind}-job"] = job
    return job


def _follow(kind: str, job_id: str) -> None:
    """Stops the job that this tab followed before, unless an open tab still follows it."""
    _followed[_tab_id(), kind] = job_id
    last: TuneJob[object] | None = st.session_state.get(f"{kind}-job")
    if not last or not (running := local_job(last.store, last.record.id)):
        return
    tabs = [tab for (tab, _), followed in _followed.copy().items() if followed == last.record.id]
    if last.record.id != job_id and not any(map(runtime.get_instance().is_active_session, tabs)):
        running.stop.set()
        delete_job(last.store, running.record)  # so that it starts again if the user comes back


def _tab_id() -> str:
    context = get_script_run_ctx()
    assert context
    return context.session_id


def show_progress(kind: str, job: TuneJob[T]) -> None:
    """Follows a running job, and redraws at each better result. Offers to resume one that ended early."""

    def has_news() -> bool:
        return job.local is not None and job.local.preview is not job.result

    if job.is_running:
        show_job_progress(job.store, job.record, _activity, f"stop-{kind}", has_news)
    elif not job.is_complete:
        ending = f"{job.record.status.capitalize()} at {job.record.progress:.0%}. What was replayed is saved."
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            quoted(job.error or ending, "error" if job.error else "info")
            st.button("Try again" if job.error else "Resume", f"resume-{kind}", on_click=job.resume)


@st.cache_resource(show_spinner=False)
def _recent_jobs() -> dict[str, Job]:
    return {}


def _run(
    choices: Choices,
    asked: Mapping[str, set[Model]],
    work: Callable[[Scorer], Iterable[T]],
    so_far: T | None,
    job: Job,
) -> None:
    job.preview = so_far  # what a stopped search had found stays on the page
    cohort = Cohort.of(map(job.store.load, choices.sessions), choices.shelf.prices)
    try:
        with (
            workers() as executor,
            Scorer(cohort, executor, job.store, job.report, job.stop, asked.__getitem__) as scorer,
        ):
            for result in work(scorer):
                job.preview = result
    except Stopped:
        raise StoppedError from None


def _activity(record: JobRecord) -> str:
    return "Replaying policies" if record.progress else "Preparing the sessions"


def _stable(value: object) -> str:
    """Describes a value in the same way in every process. A function's `repr` holds its address."""
    return getattr(value, "__qualname__", type(value).__name__) if callable(value) else repr(value)
