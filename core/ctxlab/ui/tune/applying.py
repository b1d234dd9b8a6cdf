"""How to apply the policy that was found: a command for the proxy, or a line for a framework."""

import streamlit as st

from ctxlab.assembler.policy_files import validated
from ctxlab.tune import wording
from ctxlab.tune.results import SearchResult
from ctxlab.ui.text import md, quoted
from ctxlab.ui.tune.points import open_in_what_if, open_point
from ctxlab.ui.what_if.applying import THEN_MEASURE, show_adapter_tabs, show_demo_command


def show_ways_to_run(result: SearchResult, is_scripted: bool) -> None:
    with st.container(gap="xsmall"):  # always there, so that what follows keeps its place
        if is_scripted and result.is_final and result.own_choice:
            show_demo_command(validated(result.own_choice.data))
        _show_adapter_lines(result)
        _show_proxy_command(result)


def _show_adapter_lines(result: SearchResult) -> None:
    if offer := wording.adapter_offer(result, result.plan.target.file_name):
        st.markdown(f"**Add one line to your own agent.** {md(wording.ADAPTERS)}")
        show_adapter_tabs(offer.lines)
        for note in offer.notes:
            quoted(note)


def _show_proxy_command(result: SearchResult) -> None:
    if offer := wording.proxy_offer(result):
        st.markdown(f"**Run it through the proxy.** {md(offer.verdict)}")
        st.code(offer.command, "bash", wrap_lines=True)
        for note in offer.notes:
            quoted(note)
        st.markdown(THEN_MEASURE)
        longest = max(result.cohort.sessions, key=lambda session: session.turns)
        with st.container(horizontal=True, gap="xsmall"):
            st.button("Open in What-if", on_click=open_in_what_if, args=(offer.policy, longest.id))
            st.button("Through the proxy, by session", on_click=open_point, args=(offer.policy,))
