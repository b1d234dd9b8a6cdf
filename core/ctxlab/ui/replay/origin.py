"""Says whether the proxy recorded the open session, and how it is labelled."""

import streamlit as st

from ctxlab.ui.library import SessionView
from ctxlab.ui.text import quoted


def show_origin(view: SessionView) -> None:
    summary, facts = view.summary, []
    if summary.proxied:
        whose = f" from {summary.agent_name}" if summary.agent else ""
        under = ", under a policy" if view.replayer.session.main.policy else ""
        facts.append(f"Recorded by the proxy{whose}{under}. These are the windows that the model got.")
    if summary.recorded_as:
        facts.append(f"The proxy recorded some of these turns. They count in session {summary.recorded_as}.")
    if summary.labels:
        facts.append(f"Labels: {summary.label_text}")
    with st.container():  # always there, so that the chart below keeps its place
        if facts:
            quoted(" ".join(facts))
