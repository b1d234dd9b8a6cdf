"""Puts words on a page. Our own go through `md`; anything that may quote a log goes through `quoted`."""

import re
from typing import Literal

import streamlit as st

ICONS = {
    "error": ":red[:material/error:]",
    "warning": ":orange[:material/warning:]",
    "info": ":gray[:material/info:]",
}


def md(text: str) -> str:
    """Escapes our own words for Markdown, which would read two prices as a formula."""
    return re.sub(r"([$~<])", r"\\\1", text)


def headline(sentence: str) -> None:
    st.subheader(md(sentence), anchor=False)


def quoted(text: str, level: Literal["error", "warning", "info"] = "info") -> None:
    """A notice whose text stays text."""
    with st.container(horizontal=True, wrap=False, border=level == "error", gap="small"):
        st.markdown(ICONS[level], width="content")
        st.text(text, width="stretch")


def figures(*items: tuple[str, str, str]) -> None:
    """A row of key figures, each a label, a value and a note on where it comes from."""
    for column, (label, value, note) in zip(st.columns(len(items)), items, strict=True):
        column.metric(label, md(value), md(note), delta_color="off", delta_arrow="off")
