"""The bar that leads through the course, and presenter mode."""

from collections.abc import Container, Mapping
from functools import cache
from typing import Any

import streamlit as st

from ctxlab.ui.chart import asset
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled


def is_presenting() -> bool:
    return selection().here.get("present") == "1"


@cache
def _keys() -> Any:
    return st.components.v2.component("ctxlab_presenter_keys", js=asset("presenter.js"))


def course_bar(titles: Mapping[str, str], asking: Container[str]) -> str:
    """Returns the open screen. On those `asking` for a guess, Next first reveals the answer."""
    options, names = selection().here, list(titles)
    name = options["lesson"] if options.get("lesson") in titles else names[0]
    at = names.index(name)

    def go(to: str) -> None:
        kept = {key: value for key, value in options.items() if key in ("present", "on", "attempt")}
        options.clear()
        options.update(kept, lesson=to)

    def forward() -> None:
        if waits:
            options["guess"] = "none"
        else:
            go(names[at + 1])

    waits = name in asking and "guess" not in options
    if is_presenting():
        st.html(f"<style>{asset('presenter.css')}</style>")
        with st.container(key="remote", width="content"):
            _keys()()
    st.button("Previous", "previous", shortcut="Left", disabled=at == 0, on_click=lambda: go(names[at - 1]))
    labels = {value: f"{number}. {title}" for number, (value, title) in enumerate(titles.items(), 1)}
    # This and the switch get a new key when used, and so lose the focus, which swallows the arrow keys.
    st.selectbox(
        "Lesson",
        labels,
        format_func=labels.__getitem__,
        label_visibility="collapsed",
        **controlled(f"lesson-{name}", name, go),
    )
    is_last = at == len(names) - 1
    st.button(
        "Reveal" if waits else "Next", "next", shortcut="Right", disabled=is_last, on_click=forward, width=125
    )
    switch = controlled(
        f"present-{is_presenting()}", is_presenting(), lambda on: options.update(present="1" * on)
    )
    st.toggle("Present", **switch)
    return name
