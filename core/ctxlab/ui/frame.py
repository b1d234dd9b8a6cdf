"""What surrounds every page."""

import logging
from functools import cache
from typing import Any

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.ui.chart import asset
from ctxlab.ui.dialogs import forget_dialog
from ctxlab.ui.selection import read_url, selection, write_url
from ctxlab.ui.text import quoted


@cache
def _history_component() -> Any:
    return st.components.v2.component("ctxlab_history", js=asset("back_button.js"))


def run(page: Any) -> None:
    st.set_page_config(f"{page.title} · ctxlab", asset("icon.svg"), "wide", initial_sidebar_state=330)
    st.html(f"<style>{asset('page.css')}</style>")
    st.logo(asset("icon.svg"))
    _history_component()(key="history")
    read_url(page.title)
    forget_dialog()
    notices = st.empty()
    try:
        page.run()
    except CtxlabError as error:
        quoted(str(error), "error")
    except Exception:
        logging.exception("The %s page failed", page.title)
        quoted("This page hit a fault in ctxlab. The details are in the terminal that runs it.", "error")
    with notices:
        _show_notices()
    write_url()


def _show_notices() -> None:
    if notices := selection().notices:
        with st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
            with st.container(gap="xsmall"):
                for notice in notices:
                    quoted(notice, "warning")
            st.button("Dismiss", "dismiss-notices", type="tertiary", on_click=notices.clear)
