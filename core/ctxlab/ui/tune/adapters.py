"""The line that gives the exported policy to an agent built on a framework."""

import streamlit as st

from ctxlab.tune import wording
from ctxlab.tune.results import SearchResult
from ctxlab.ui.text import md, quoted


def show_adapter_lines(result: SearchResult) -> None:
    with st.container(gap="xsmall"):  # always there, so that what follows keeps its place
        if not (offer := wording.adapter_offer(result, result.plan.target.file_name)):
            return
        st.markdown(f"**Or add one line to your own agent.** {md(wording.ADAPTERS)}")
        for tab, line in zip(st.tabs([line.title for line in offer.lines]), offer.lines, strict=True):
            tab.code(line.code, "python", wrap_lines=True)
        for note in offer.notes:
            quoted(note)
