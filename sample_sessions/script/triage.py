"""The triage sample: a session of the package's scripted agent, which has billed usage."""

from datetime import UTC, datetime

from ctxlab.demo import triage
from ctxlab.demo.jobs import JOBS
from ctxlab.model import Session


def session() -> Session:
    """A shift of six questions, each of which changes the time and so breaks the cache."""
    start, title = datetime(2026, 11, 12, 7, 5, tzinfo=UTC), "Checking six nightly jobs for held batches"
    return triage.run(list(JOBS)[:6], start, id="sample-triage", title=title)
