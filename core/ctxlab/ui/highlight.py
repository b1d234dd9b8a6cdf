"""Shows log text with the matches of a search highlighted. All of the text is escaped."""

import html
from itertools import islice

import streamlit as st

from ctxlab.search import Search

MAX_MARKS = 500
TEXT_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;tab-size:2"
CODE_STYLE = (
    f"{TEXT_STYLE};font:0.8rem/1.6 'Source Code Pro',monospace;"
    "background:#8881;border-radius:0.5rem;padding:0.6rem 0.9rem"
)
MARK_STYLE = "background:#ffd54f;color:#111;padding:0;border-radius:2px"


def show_highlighted(text: str, search: Search, is_code: bool = True) -> None:
    pieces, end = [], 0
    for span in islice(search.spans(text), MAX_MARKS):
        match = html.escape(text[span.start : span.end])
        pieces += [html.escape(text[end : span.start]), f'<mark style="{MARK_STYLE}">{match}</mark>']
        end = span.end
    pieces.append(html.escape(text[end:]))
    st.html(f'<div style="{CODE_STYLE if is_code else TEXT_STYLE}">{"".join(pieces)}</div>')
