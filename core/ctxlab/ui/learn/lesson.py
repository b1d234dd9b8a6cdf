"""One lesson's screen: a question and a guess, then controls, a chart and a takeaway."""

from functools import partial
from typing import Any

import streamlit as st

from ctxlab.learn.lesson import Control, Lesson, Link, Scene, UnsuitableSession
from ctxlab.learn.published import Published
from ctxlab.text import size
from ctxlab.ui.block_names import one_line
from ctxlab.ui.chart import show_chart
from ctxlab.ui.learn.charts import figure_of
from ctxlab.ui.learn.course import NO_GUESS, guess_in, is_presenting
from ctxlab.ui.library import Library
from ctxlab.ui.options import keep, recall
from ctxlab.ui.pickers import session_box
from ctxlab.ui.selection import selection
from ctxlab.ui.text import figures, headline, md, quoted
from ctxlab.ui.widgets import kept


def show_lesson(shelf: Library, lesson: Lesson) -> None:
    other = recall("on", None, shelf.all)
    session = other if other and not lesson.scripted else lesson.sample
    try:
        asked = _scene(shelf, lesson, shelf.revision, lesson.title, session, lesson.defaults)
    except UnsuitableSession as reason:
        quoted(f"{reason} It is shown on its sample instead.")
        session = lesson.sample
        asked = _scene(shelf, lesson, shelf.revision, lesson.title, session, lesson.defaults)
    question = lesson.question.format(**asked.facts)
    if guess_in(lesson) is None:
        _ask(lesson, question, shelf.all[session].title)
    else:
        headline(question)
        _answer(shelf, lesson, session, asked)
    if not is_presenting() and not lesson.scripted:
        _session_picker(shelf, other)


@st.cache_resource(max_entries=64, show_spinner=False)
def _scene(
    _shelf: Library, _lesson: Lesson, revision: str, title: str, session: str, values: dict[str, Any]
) -> Scene:
    return _lesson.play(_shelf.replayer(session), **values)


def _ask(lesson: Lesson, question: str, session: str) -> None:
    with st.container(key="background"):
        st.title(lesson.title, anchor=False)
        st.markdown(lesson.background)
    if not lesson.scripted:
        st.text(f"The session: {session}")
    headline(question)
    with st.grid(len(lesson.guesses), min_column_width=160, key="guesses"):
        for number, guess in enumerate(lesson.guesses):
            st.button(md(guess), width="stretch", wrap=True, on_click=keep, args=("guess", number))


def _answer(shelf: Library, lesson: Lesson, session: str, asked: Scene) -> None:
    side, stage = st.columns([5, 13], gap="medium")
    with side, st.container(gap="xsmall"):
        values = {control.name: _value(control) for control in lesson.controls}
        _verdict(lesson, asked.answer)
        for control in lesson.controls:
            _slider(control)
        if values != lesson.defaults:
            st.caption("This is not the question's setting.")
        if lesson.published:
            _published(lesson.published)
    scene = _scene(shelf, lesson, shelf.revision, lesson.title, session, values)
    with stage, st.container(gap="xsmall"):
        figures(*scene.figures)
        show_chart(figure_of(scene.chart), "lesson-chart", 310 if is_presenting() else 330)
    with side:
        if scene.exhibit:
            st.text(one_line(scene.exhibit, 220))
    with st.container(border=True, key="takeaway"):
        st.markdown(md(lesson.takeaway.format(**scene.facts)))
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if scene.link:
            open_button(session, scene.link)
        simulated = "a scripted sample" if shelf.all[session].scripted else "your session"
        source = (
            lesson.scripted or f"Simulated on {simulated}, assuming that the agent acts as it did in the log."
        )
        st.caption(md(" ".join([source, *scene.notes])))


def _verdict(lesson: Lesson, answer: int) -> None:
    marks: dict[object, str] = {answer: ":green[:material/check_circle:] Right:", NO_GUESS: "Answer:"}
    mark = marks.get(guess_in(lesson), ":orange[:material/cancel:] In fact:")
    st.markdown(f"{mark} **{md(lesson.guesses[answer])}**")


def _value(control: Control) -> int | str:
    return recall(control.name, control.default, control.options)


def _slider(control: Control) -> None:
    st.select_slider(
        control.label,
        control.options,
        format_func=lambda value: size(value) if isinstance(value, int) else value,
        **kept(control.name, control.default, control.options),
    )


def _published(study: Published) -> None:
    with st.container(border=True, gap=None, key="published"):
        st.markdown(f"**Published: {study.model}, {study.year}.** {md(study.result)}")
        st.caption(study.source + ". Second-hand, not checked against the paper" * study.is_second_hand + ".")


def open_button(session: str, link: Link) -> None:
    page = "Compare" if link.is_experiment else "Replay" if link.policy is None else "What-if"
    if st.button(f"Open in {page}", icon=":material/arrow_outward:"):
        if link.is_experiment:
            keep("example", True, page="Compare")
            keep("by", None, page="Compare")
            st.switch_page("pages/compare.py")
        chosen = selection()
        chosen.open(session)
        chosen.show_view(link.view)
        chosen.turn, chosen.block, chosen.find = link.turn, link.block, link.find
        chosen.policy = link.policy or chosen.policy
        st.switch_page("pages/replay.py" if link.policy is None else "pages/what_if.py")


def _session_picker(shelf: Library, other: str | None) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        session_box("Take the lessons on another session", shelf.listed(other), other, partial(keep, "on"))
        st.button("Back to the samples", disabled=not other, on_click=keep, args=("on", None))
