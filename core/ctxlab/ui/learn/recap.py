"""The course's last screen: what to remember, and where to go on."""

import streamlit as st

from ctxlab.learn.lesson import Link
from ctxlab.ui.learn.lesson import open_button
from ctxlab.ui.text import headline

RECAP = """
1. **Inspect.** The prompt is a sliver of the window, and every turn pays for the rest again. Look at what
   fills it.
2. **Predict.** Set a budget. Then write, select, compress or isolate, and weigh each saving against what
   goes missing.
3. **Apply.** Edit seldom, or as a block enters, because all that follows an edit is paid for again.
4. **Measure.** An agent goes back for what it lacks. Keep a control arm, and trust its interval over the
   prediction.
"""
CACHE_BREAK = "sample-triage"


def show_recap() -> None:
    headline("Four steps to take away.")
    st.markdown(RECAP)
    with st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(
            "**One more to find.** The triage agent edits none of its history, and still loses its cache "
            "with every question. Why?",
            width="stretch",
        )
        open_button(CACHE_BREAK, Link(view="Cache rewrites"))
    st.markdown(
        "To go on with your own agent, start `ctxlab` without `--demo` and import its logs on Sessions."
    )
