"""The one way from the page to a server: a quote, a confirmation, then a run that can be stopped."""

import json
from collections.abc import Callable
from typing import Any

import streamlit as st

from ctxlab.live.client import Caller
from ctxlab.live.cost_estimate import CostEstimate
from ctxlab.live.runs import Plan, Run
from ctxlab.text import counted, money, size
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import Job, memory
from ctxlab.ui.text import md, quoted
from ctxlab.wire.types import Json

REFRESH_SECONDS = 0.4
MAX_SHOWN = 20_000


def send_button(
    label: str, setup: Setup, subject: str, plan: Plan[Any] | None, is_free: bool = False
) -> None:
    endpoint = setup.endpoint
    can_send = bool(endpoint and endpoint.can_send)
    is_clicked = st.button(
        f"{label}…",
        type="primary",
        disabled=not can_send or not plan or bool(memory().running),
        help=None if can_send else "Give a key, or a local server's address, in the sidebar.",
    )
    if is_clicked and endpoint and plan:
        with st.spinner("Pricing"):
            quote = CostEstimate.of(plan.calls(), setup.tariff, is_free)
        job = Job(subject, Run(plan, Caller(endpoint, setup.tariff, setup.cap, setup.timeout)), quote.calls)
        cautions = [*endpoint.cautions, *quote.cautions(setup.cap, setup.prices.limits(setup.model).input)]
        _confirmation(job, quote.terms(endpoint, plan.model, setup.cap), cautions, is_free)


@st.dialog("Send this session's text?")
def _confirmation(job: Job, terms: dict[str, str], cautions: list[str], is_free: bool) -> None:
    """The job is fixed before it is shown, so what is confirmed is what runs."""
    with st.container(gap="xsmall"):
        for name, value in terms.items():
            with st.container(horizontal=True, wrap=False):
                st.markdown(f"**{name}**", width=75)
                st.text(value, width="stretch")
    for caution in cautions:
        quoted(caution, "warning")
    if not is_free:
        st.caption("The price assumes the longest answers and no cache hits. No tool is executed.")
    with st.container(horizontal=True):
        is_sent = st.button("Send", type="primary", on_click=memory().start, args=(job,))
        if st.button("Cancel") or is_sent:
            st.rerun()


@st.fragment(run_every=REFRESH_SECONDS)
def show_progress(job: Job) -> None:
    caller = job.run.caller
    if job.run.is_over:
        st.rerun()
    calls = max(job.calls, caller.calls + 1)
    doing = "Stopping" if caller.is_stopping else f"Request {caller.calls + 1:,} of {calls:,}"
    with st.container(horizontal=True, vertical_alignment="center", border=True, wrap=False):
        st.progress(caller.calls / calls, md(f"{doing} · {spent(caller)} so far"))
        st.button("Stop", on_click=caller.stop, disabled=caller.is_stopping)


def watched(job: Job | None, show: Callable[[], object]) -> None:
    """Shows a job's results, again and again while it runs."""
    if job and not job.run.is_over:
        st.fragment(show, run_every=REFRESH_SECONDS)()
    else:
        show()


def show_problem(job: Job | None) -> None:
    if job and job.run.problem:
        count = len(job.run.results)
        quoted(job.run.problem + f" Kept so far: {counted(count, 'result')}." * bool(count), "error")


def spent(caller: Caller) -> str:
    if caller.spent is None:
        return f"{size(caller.usage.prompt + caller.usage.output)} tokens, unpriced"
    return money(caller.spent)


def request_section(title: str, name: str, request: Callable[[], Json]) -> None:
    section = st.expander(title, key=f"live-request-{name}", on_change="rerun")
    if section.open:
        with section:
            text = _written(request)
            export_button(request, name, key=f"live-export-{name}")
            st.code(text[:MAX_SHOWN], "json", wrap_lines=True, height=420)
            if len(text) > MAX_SHOWN:
                st.caption(f"The first {MAX_SHOWN:,} of {len(text):,} characters. The export has them all.")


def export_button(request: Callable[[], Json], name: str, key: str | None = None) -> None:
    st.download_button(
        "Export request",
        lambda: _written(request),
        f"{name}.json",
        "application/json",
        key,
        on_click="ignore",
        icon=":material/download:",
    )


def _written(request: Callable[[], Json]) -> str:
    return json.dumps(request(), indent=2, ensure_ascii=False)
