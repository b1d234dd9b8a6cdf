"""How to apply the policy that was found: a command for the proxy, or a line for a framework."""

import streamlit as st

from ctxlab.tune import wording
from ctxlab.tune.results import SearchResult
from ctxlab.ui.text import md, quoted
from ctxlab.ui.tune.points import open_in_what_if, open_point
from ctxlab.ui.what_if.applying import MEASURE


def show_proxy_command(result: SearchResult) -> None:
    with st.container(gap="xsmall"):  # always there, so that what follows keeps its place
        if not (offer := wording.proxy_offer(result)):
            return
        st.markdown(f"**Run it in your agent.** {md(offer.verdict)}")
        st.code(offer.command, "bash", wrap_lines=True)
        for note in offer.notes:
            quoted(note)
        st.markdown(MEASURE)
        longest = max(result.cohort.sessions, key=lambda session: session.turns)
        with st.container(horizontal=True, gap="xsmall"):
            st.button("Open in What-if", on_click=open_in_what_if, args=(offer.policy, longest.id))
            st.button("Through the proxy, by session", on_click=open_point, args=(offer.policy,))


def show_adapter_lines(result: SearchResult) -> None:
    with st.container(gap="xsmall"):  # always there, so that what follows keeps its place
        if not (offer := wording.adapter_offer(result, result.plan.target.file_name)):
            return
        st.markdown(f"**Or add one line to your own agent.** {md(wording.ADAPTERS)}")
        for tab, line in zip(st.tabs([line.title for line in offer.lines]), offer.lines, strict=True):
            tab.code(line.code, "python", wrap_lines=True)
        for note in offer.notes:
            quoted(note)
