"""What the page remembers, in the server's memory and for one browser tab. None of it is in the URL."""

from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from ctxlab.live.runs import Run
from ctxlab.ui.widgets import controlled

MAX_JOBS = 20


@dataclass(frozen=True)
class Job:
    subject: str
    """The tab that started it, and what that was showing."""
    run: Run[Any]
    calls: int
    """As quoted."""


@dataclass
class Memory:
    values: dict[str, Any] = field(default_factory=dict)
    """Streamlit forgets a widget's value when its tab or page is left."""
    jobs: list[Job] = field(default_factory=list)

    @property
    def running(self) -> Job | None:
        return next((job for job in self.jobs if not job.run.is_over), None)

    def about(self, subject: str) -> list[Job]:
        """The newest first."""
        return [job for job in reversed(self.jobs) if job.subject == subject]

    def start(self, job: Job) -> None:
        """A second click on Send starts nothing."""
        if not self.running and job not in self.jobs:
            self.jobs = [*self.jobs[1 - MAX_JOBS :], job]
            job.run.start()


def memory() -> Memory:
    if "live" not in st.session_state:
        st.session_state["live"] = Memory()
    found: Memory = st.session_state["live"]
    return found


def kept(name: str, default: Any) -> dict[str, Any]:
    """Arguments for a widget whose value outlasts it."""
    values = memory().values
    return controlled(f"live-{name}", values.get(name, default), lambda it: values.update({name: it}))
