import streamlit as st

from ctxlab.learn.lessons import lessons
from ctxlab.ui.learn.challenge import show_challenge
from ctxlab.ui.learn.course import course_bar
from ctxlab.ui.learn.journey import show_journey
from ctxlab.ui.learn.lesson import show_lesson
from ctxlab.ui.learn.recap import show_recap
from ctxlab.ui.library import library

*taught, closing = ((name, lesson.title) for name, lesson in lessons().items())
titles = dict([*taught, ("moves", "The four moves in one turn"), closing])
titles |= {"challenge": "The challenge", "recap": "What to take away"}

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    screen = course_bar(titles, lessons())

if screen == "moves":
    show_journey(library())
elif screen == "challenge":
    show_challenge(library())
elif screen == "recap":
    show_recap()
else:
    show_lesson(library(), lessons()[screen])
