"""The button that writes a session, and its what-if if there is one, as one HTML file."""

import streamlit as st

from ctxlab.assembler.policy_files import Data, PolicyError
from ctxlab.report import html_report
from ctxlab.report.page import policy_name
from ctxlab.ui.downloads import download_button
from ctxlab.ui.library import SessionView
from ctxlab.ui.selection import selection
from ctxlab.ui.what_if.trial import trial_of


def report_button(view: SessionView, shown: Data | None = None) -> None:
    """Reports the policy that the page has `shown`, else the one that the user chose, else the log."""
    menu = st.popover("Report", icon=":material/share:", key="report", on_change="rerun")
    if not menu.open:
        return

    with menu:
        data = (selection().policy if shown is None else shown) or {}
        if data and shown is None and not st.checkbox("Include the policy chosen in What-if", True):
            data = {}
        try:
            trial = trial_of(view, data)
        except PolicyError:
            st.markdown("Fix the policy on the What-if page first.")
            return
        scope = f"under {policy_name(trial.policy)}" if data else "as logged"
        st.markdown(f"One HTML file of this session and its findings, {scope}.")
        include = st.checkbox("Include text from the log", help="Titles, paths, values and excerpts")
        usable = selection().usable
        download_button(
            "Download the report",
            lambda: html_report(
                view.replayer, trial.policy, include_text=include, usable_window=usable, outcome=trial.outcome
            ),
            "ctxlab-report.html",
            type="primary",
        )
