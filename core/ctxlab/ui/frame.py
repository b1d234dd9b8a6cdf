"""What surrounds every page."""

import logging
from typing import Any

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.ui.components import add_style, asset, component
from ctxlab.ui.dialogs import forget_dialog
from ctxlab.ui.selection import read_url, selection, write_url
from ctxlab.ui.text import quoted


def run(page: Any) -> None:
    """Runs a page between reading and writing the URL, and shows its errors and notices."""
    st.set_page_config(f"{page.title} · ctxlab", asset("icon.svg"), "wide", initial_sidebar_state=330)
    add_style("page")
    st.logo(asset("icon.svg"))
    component("back_button")(key="history")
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
