"""The History tab: every stored run, any two side by side, and their export."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.live.counting import CountSettings
from ctxlab.live.describing import possibly_billed, run_json, run_verdict, spent
from ctxlab.live.playbooks import PlaybookSettings
from ctxlab.live.probes import Probe
from ctxlab.live.reruns import Attempt, RerunSettings
from ctxlab.live.runs import LiveRun, newer_runs_note, stored_runs
from ctxlab.store.jobs import delete_job
from ctxlab.text import counted, money
from ctxlab.ui.chart import show_chart
from ctxlab.ui.live.answers import HEIGHT, TITLES, attempt_table, show_attempt, show_facts, show_logged
from ctxlab.ui.live.counts import count_table
from ctxlab.ui.live.heat_map import by_depth, heat_map
from ctxlab.ui.live.playbook import playbook_downloads
from ctxlab.ui.live.sending import resume_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.state import tab_memory
from ctxlab.ui.live.status import show_ending, started
from ctxlab.ui.live.usable import trial_table
from ctxlab.ui.options import keep, recall
from ctxlab.ui.text import headline, quoted
from ctxlab.ui.widgets import controlled, section, table

SIDES = {"left": "Run", "right": "Beside it"}


def show_history(setup: Setup) -> None:
    runs = {run.id: run for run in stored_runs(setup.store)}
    headline(_total(list(runs.values())))
    if note := newer_runs_note(setup.store):
        quoted(note, "warning")
    if not runs:
        st.caption("Whatever you send from the other tabs, or with `ctxlab rerun`, is kept here.")
        return
    rows = [
        {
            "Started": started(run),
            "Run": run.settings.title,
            "Session": _session(run),
            "Status": run.job.status,
        }
        | {"Answers": f"{len(run.answers):,} of {run.header.requests:,}", "Spent": spent(run)}
        for run in runs.values()
    ]
    widths = {"Started": 145, "Run": 270, "Session": 170, "Status": 85, "Answers": 75, "Spent": 70}
    columns: dict[str, Any] = {
        name: st.column_config.TextColumn(width=width) for name, width in widths.items()
    }
    table(rows, "live-history", lambda row: keep("left", list(runs)[row]), 6, **columns)
    with st.container(horizontal=True, vertical_alignment="center"):
        _export("Export all", list(runs.values()), "runs")
        st.caption("Click a run to open it below.")
    taken = ""
    for column, side in zip(st.columns(2, gap="medium"), SIDES, strict=True):
        with column.container(key=f"live-history-{side}", gap="xsmall"):
            if run := _picker(runs, side, taken):
                taken = run.id
                _show_run(setup, run, side)


def _total(runs: Sequence[LiveRun]) -> str:
    if not runs:
        return "No run is stored yet."
    costs = [run.cost for run in runs]
    cost = (
        money(sum(filter(None, costs)), None in costs)
        if any(costs) or None not in costs
        else "an unknown price"
    )
    possible = sum(run.possible_cost or 0 for run in runs)
    more = f" Up to about {money(possible)} more was possibly billed." * bool(possible)
    return f"{counted(len(runs), 'stored run')}, for {cost}.{more}"


def _picker(runs: dict[str, LiveRun], side: str, taken: str) -> LiveRun | None:
    """Draws one side's choice of run. It starts on the newest, or the newest of the `taken` one's kind."""
    asked, others = recall(side, ""), [run_id for run_id in runs if run_id != taken]
    if not others:
        return None
    if asked and asked not in runs:
        quoted("The run that this link names is not stored here. It may have been deleted.", "warning")
    alike = (
        run_id for run_id in others if taken and type(runs[run_id].settings) is type(runs[taken].settings)
    )
    chosen = asked if asked in others else next(alike, others[0])
    st.selectbox(
        SIDES[side],
        others,
        format_func=lambda run_id: f"{started(runs[run_id])} · {runs[run_id].settings.title} · {run_id}",
        **controlled(f"live-{side}", chosen, partial(keep, side)),
    )
    return runs[chosen]


def _show_run(setup: Setup, run: LiveRun, side: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        _export("Export", [run], f"run-{run.id}")
        if run.can_resume:
            resume_button(setup, run, f"live-resume-{side}")
        with st.popover("Delete", disabled=run.is_running, key=f"live-delete-menu-{run.id}"):
            st.button(
                "Delete this run and its answers",
                f"live-delete-{run.id}",
                on_click=_delete,
                args=(setup, run),
            )
    st.text(run_verdict(run))
    server = f" at {run.sent_calls[-1].sent.url}" if run.sent_calls else ""
    show_facts(_session(run), run.settings.model + server, spent(run))
    if run.can_resume:
        show_ending(run)
    if note := possibly_billed(run):
        quoted(note, "warning")
    if not run.results:
        return
    match run.settings:
        case RerunSettings():
            _show_rerun(setup, run, side)
        case Probe():
            show_chart(heat_map(run.settings, run.results, by_depth, "Depth"), f"live-map-{side}", 250)
            trial_table(run.results)
        case CountSettings():
            count_table(run.results)
        case PlaybookSettings():
            st.container(height=HEIGHT).text(run.results[-1].text or "The playbook is empty.")
            with st.container(horizontal=True):
                playbook_downloads(run.results[-1], side)
        case _:
            st.container(height=HEIGHT).text("\n\n———\n\n".join(summary.text for summary in run.results))


def _show_rerun(setup: Setup, run: LiveRun, side: str) -> None:
    attempts: list[Attempt] = run.results
    asked, thread = recall(f"{side}-answer", ""), setup.view.thread
    names = {attempt.key: "-".join(map(str, attempt.key)) for attempt in attempts}
    attempt = next((attempt for attempt in attempts if names[attempt.key] == asked), attempts[0])
    with st.container(height=HEIGHT, gap="xsmall"):
        show_attempt(thread, TITLES[attempt.arm], run, attempt)
    if len(attempts) > 1:

        def pick(picked: Attempt) -> None:
            keep(f"{side}-answer", names[picked.key])

        attempt_table(attempts, f"live-attempts-{side}", pick, is_narrow=True)
    with section("The logged answer", f"{side}-logged"):
        show_logged(thread, run.settings.turn(attempt.turn))


def _export(label: str, runs: Sequence[LiveRun], name: str) -> None:
    st.download_button(
        label,
        lambda: json.dumps([run_json(run) for run in runs], indent=2),
        f"{name}.json",
        "application/json",
        f"live-export-{name}",
        on_click="ignore",
        icon=":material/download:",
    )


def _delete(setup: Setup, run: LiveRun) -> None:
    try:
        delete_job(setup.store, run.job)
    except CtxlabError as error:
        tab_memory()["error"] = f"The run was not deleted. {error}"
    for side in SIDES:
        if recall(side, "") == run.id:
            keep(side, None)


def _session(run: LiveRun) -> str:
    return run.header.session_title or run.job.session_id
