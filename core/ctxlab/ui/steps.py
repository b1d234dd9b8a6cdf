"""The foot of a page: the four steps from a log to a measured saving, and where each is taken."""

import streamlit as st

from ctxlab.ui.links import follow
from ctxlab.ui.selection import selection

STEPS = {
    "Inspect": ("What filled the window?", ["Sessions", "Replay"]),
    "Predict": ("What would a policy change?", ["What-if", "Tune", "Live"]),
    "Apply": ("How do I run it in my agent?", ["Run it"]),
    "Measure": ("Did it work?", ["Compare"]),
}
PAGE_OF_TAB = {"Run it": "What-if"}


def show_steps(pages: dict[str, st.Page]) -> None:
    """Draws the steps, with the open one marked. `pages` are the dashboard's, by title."""
    chosen = selection()
    here = chosen.view if PAGE_OF_TAB.get(chosen.view) == chosen.page else chosen.page
    if not any(here in places for _, places in STEPS.values()):
        return

    def go(place: str) -> None:
        if place in PAGE_OF_TAB:
            follow(chosen.location, place)
        elif chosen.view in PAGE_OF_TAB:
            chosen.show_view("")
        st.switch_page(pages[PAGE_OF_TAB.get(place, place)])

    columns = st.container(key="steps").columns(len(STEPS))
    for number, (step, (question, places)) in enumerate(STEPS.items(), 1):
        with columns[number - 1].container(gap="xxsmall"):
            title = f"**{number}. {step}**"
            st.markdown(f":primary[{title}]" if here in places else title)
            st.caption(question)
            with st.container(horizontal=True, gap="xsmall"):
                if (here, step) == ("Tune", "Apply"):  # "Run it" has What-if's policy, not the tuned one
                    st.markdown("See under the chart above.")
                    continue
                for place in places:
                    st.button(place, f"step-{place}", disabled=place == here, on_click=go, args=(place,))
