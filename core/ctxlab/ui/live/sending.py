"""The one way from the page to a server: a cost estimate, a confirmation, and then a stored run."""

import json
from collections.abc import Callable
from typing import Any

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.live.cost_estimate import CostEstimate
from ctxlab.live.counting import CountSettings
from ctxlab.live.runner import Runner, remaining_calls
from ctxlab.live.runs import LiveRun, Plan, page_runs
from ctxlab.ui.dialogs import dialog
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import tab_memory
from ctxlab.ui.text import quoted
from ctxlab.ui.widgets import section
from ctxlab.wire.types import Json

MAX_SHOWN = 20_000


def send_button(label: str, setup: Setup, kind: type, plan: Plan | None) -> None:
    """Draws the button that prices a plan and asks before sending. `kind` is its settings' class."""
    if _button(label, setup, kind, setup.session_id, bool(plan), type="primary") and plan:
        with st.spinner("Pricing"):
            session, calls = setup.view.replayer.session, plan.calls()
            run = LiveRun.new(session, plan.settings, len(calls), bool(setup.pricing))
        _confirm(setup, run, plan, CostEstimate.of(calls, setup.pricing, kind is CountSettings))


def resume_button(setup: Setup, run: LiveRun, key: str = "live-resume") -> None:
    library, kind, session_id = setup.view.library, type(run.settings), run.job.session_id
    if session_id not in library.all:
        st.caption("Import its session to resume this run.")
    elif run.api is not setup.api:
        st.caption(f"Choose {run.api.title} as the API to resume this run.")
    elif _button("Resume", setup, kind, session_id, True, key=key):
        try:
            with st.spinner("Pricing"):
                plan = run.settings.plan(library.replayer(session_id), setup.store)
                calls = remaining_calls(run, plan)
        except CtxlabError as error:
            quoted(str(error), "warning")
            return
        pricing = setup.prices.pricing(run.settings.model, None)
        _confirm(setup, run, plan, CostEstimate.of(calls, pricing, kind is CountSettings))


def _button(label: str, setup: Setup, kind: type, session_id: str, is_ready: bool, **options: Any) -> bool:
    can_send = bool(setup.endpoint and setup.endpoint.can_send)
    return st.button(
        f"{label}…",
        disabled=not can_send or not is_ready or _is_busy(setup.runs, kind, session_id),
        help=None if can_send else "Give a key, or a local server's address, in the sidebar.",
        **options,
    )


def _is_busy(runs: list[LiveRun], kind: type, session_id: str) -> bool:
    """Whether a run of this kind is under way on the session. A second would most likely pay twice."""
    return any(
        run.is_running and (type(run.settings), run.job.session_id) == (kind, session_id) for run in runs
    )


def _confirm(setup: Setup, run: LiveRun, plan: Plan, estimate: CostEstimate) -> None:
    assert setup.endpoint
    model, session_id, unsent = run.settings.model, run.job.session_id, [run]
    runner = Runner(setup.endpoint, setup.prices.pricing(model, None), setup.cap, setup.timeout)

    def start() -> None:
        try:
            if not unsent:  # a second click
                return
            if _is_busy(page_runs(setup.store, session_id), type(run.settings), session_id):
                raise CtxlabError("Another run of this kind is under way on this session.")
            runner.start(setup.store, unsent.pop(), plan)
        except CtxlabError as error:
            tab_memory()["error"] = f"Nothing was sent. {error}"

    cautions = runner.cautions(run, estimate, setup.prices.limits(model).input)
    _confirmation(estimate.terms(setup.endpoint, model, setup.cap), cautions, estimate.is_free, start)


@dialog("Send this session's text?")
def _confirmation(
    terms: dict[str, str], cautions: list[str], is_free: bool, start: Callable[[], None]
) -> None:
    """Asks whether to send. The run is fixed before this is shown, so what is confirmed is what runs."""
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
        is_sent = st.button("Send", type="primary", on_click=start)
        if st.button("Cancel") or is_sent:
            st.rerun()


def request_section(title: str, name: str, request: Callable[[], Json]) -> None:
    expander = section(title, "request")
    if expander.open:
        with expander:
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
