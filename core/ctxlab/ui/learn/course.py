"""The bar that leads through the course, and presenter mode."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from ctxlab.learn.lesson import Lesson
from ctxlab.ui.components import add_style, component
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled

NO_GUESS = "none"
"""The answer was revealed without a guess."""
COURSE_OPTIONS = ("present", "on", "attempt")
"""The options that last from screen to screen. The others are one lesson's."""


def is_presenting() -> bool:
    return recall("present", False)


def guess_in(lesson: Lesson) -> int | str | None:
    """Returns the index of the user's guess, or NO_GUESS. None while the question is still open."""
    return recall("guess", None, [*range(len(lesson.guesses)), NO_GUESS])


def course_bar(titles: Mapping[str, str], lessons: Mapping[str, Lesson]) -> str:
    """Draws the bar, and returns the open screen. On a lesson, Next first reveals the answer."""
    names = list(titles)
    name = recall("lesson", names[0], names)
    at = names.index(name)
    if is_presenting():
        add_style("presenter")
        with st.container(key="remote", width="content"):
            component("presenter")()
    st.button("Previous", "previous", shortcut="Left", disabled=at == 0, on_click=lambda: _go(names[at - 1]))
    labels = {value: f"{number}. {title}" for number, (value, title) in enumerate(titles.items(), 1)}
    # This and the switch get a new key when used, and so lose the focus, which swallows the arrow keys.
    st.selectbox(
        "Lesson",
        labels,
        format_func=labels.__getitem__,
        label_visibility="collapsed",
        **controlled(f"lesson-{name}", name, _go),
    )
    is_asking = name in lessons and guess_in(lessons[name]) is None
    st.button(
        "Reveal" if is_asking else "Next",
        "next",
        shortcut="Right",
        disabled=at == len(names) - 1,
        on_click=lambda: keep("guess", NO_GUESS) if is_asking else _go(names[at + 1]),
        width=125,
    )
    switch = partial(keep, "present", default=False)
    st.toggle("Present", **controlled(f"present-{is_presenting()}", is_presenting(), switch))
    return name


def _go(screen: str) -> None:
    options = selection().here
    for name in options.keys() - COURSE_OPTIONS:
        del options[name]
    keep("lesson", screen)
