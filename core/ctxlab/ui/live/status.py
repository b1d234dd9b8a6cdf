"""Which of a tab's stored runs is shown, how far a run has got, and why one ended early."""

from collections.abc import Callable, Sequence

import streamlit as st

from ctxlab.jobs import find_job, local_job
from ctxlab.live.describing import kept_so_far, possibly_billed, run_problem, spent
from ctxlab.live.runs import LiveRun
from ctxlab.store.jobs import JobRecord
from ctxlab.ui.live.sending import resume_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import tab_memory
from ctxlab.ui.progress import POLL_SECONDS, show_job_progress
from ctxlab.ui.text import quoted

LATEST_CHARACTERS = 3_000


def run_to_show(runs: Sequence[LiveRun]) -> LiveRun | None:
    """Returns the newest run, but never one that failed or got no answer in place of one that did better."""

    def rank(run: LiveRun) -> tuple[bool, ...]:
        return run.is_running, bool(run.answers), bool(run.answers) and run.job.status != "failed"

    return max(runs, key=rank, default=None)


def show_activity(setup: Setup) -> None:
    """Shows every run that is spending, whichever tab or process started it."""
    if error := tab_memory().pop("error", ""):
        quoted(error, "error")
    for run in setup.runs:
        if run.is_running:
            show_job_progress(setup.store, run.job, _activity, f"live-stop-{run.id}")


def show_status(setup: Setup, runs: Sequence[LiveRun]) -> None:
    """Says what became of a tab's latest run, and offers to resume it."""
    shown = run_to_show(runs)
    with st.container(gap="xsmall", key="live-status"):
        if not shown or shown.is_running:
            return
        latest = runs[0]
        if latest.can_resume:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                show_ending(latest)
                resume_button(setup, latest)
        if note := possibly_billed(latest):
            quoted(note, "warning")
        if shown is not latest:
            failures = (answer.failure.message for answer in latest.outcomes if answer.failure)
            why = "" if latest.can_resume else f"The latest run gave no answer. {next(failures, '')} "
            quoted(f"{why}The results are those of the run of {started(shown)}. History has both.")


def show_ending(run: LiveRun) -> None:
    quoted(f"{run_problem(run)} {kept_so_far(run)}", "error" if run.job.status == "failed" else "warning")


def watched(setup: Setup, run: LiveRun | None, show: Callable[[LiveRun | None], object]) -> None:
    """Shows a run's results, and refreshes them while it runs."""
    if not (run and run.is_running):
        show(run)
        return

    @st.fragment(run_every=POLL_SECONDS)
    def refreshed() -> None:
        show(LiveRun(find_job(setup.store, run.id) or run.job))

    refreshed()


def arriving(setup: Setup, run: LiveRun) -> str:
    """Returns the end of the answer that is being streamed."""
    if not (job := local_job(setup.store, run.id)):
        return "Another process is waiting for this answer."
    return (job.preview or "")[-LATEST_CHARACTERS:] or "Waiting for the first words…"


def started(run: LiveRun) -> str:
    return f"{run.job.started:%b %d, %H:%M:%S} UTC"


def _activity(job: JobRecord) -> str:
    run = LiveRun(job)
    current = round(job.progress * run.header.requests) + 1
    requests = f"Request {current:,} of {max(current, run.header.requests):,}"
    return f"{run.settings.title} · {requests} · {spent(run)} so far"
