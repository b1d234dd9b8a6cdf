"""The progress bar and Stop button of a running job."""

from collections.abc import Callable

import streamlit as st

from ctxlab.jobs import find_job, stop_job
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord
from ctxlab.ui.text import md

POLL_SECONDS = 0.5


def show_job_progress(
    store: Store,
    job: JobRecord,
    describe: Callable[[JobRecord], str],
    stop_key: str,
    has_news: Callable[[], bool] = lambda: False,
) -> None:
    """Follows a job, and draws the whole page again when it ends or `has_news`."""
    first = [job]  # only a poll may start the page again, or the rest of it would never be drawn

    @st.fragment(run_every=POLL_SECONDS)
    def poll() -> None:
        if first:
            latest = first.pop()
        elif (found := find_job(store, job.id)) and found.status == "running" and not has_news():
            latest = found
        else:
            st.rerun()
        with st.container(horizontal=True, vertical_alignment="center", border=True, wrap=False):
            st.progress(min(1.0, max(0.0, latest.progress)), md(describe(latest)))
            st.button("Stop", stop_key, on_click=stop_job, args=(store, job.id))

    poll()
