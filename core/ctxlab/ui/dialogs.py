"""Dialogs that the rest of the page knows to be open, since drawing the page again closes them."""

from collections.abc import Callable
from functools import wraps
from typing import Literal, ParamSpec

import streamlit as st

P = ParamSpec("P")
IS_OPEN = "is-dialog-open"


def dialog(
    title: str, width: Literal["small", "large"] = "small", on_dismiss: Callable[[], None] | None = None
) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Like `st.dialog`, but `is_dialog_open` knows of it."""

    def decorate(body: Callable[P, None]) -> Callable[P, None]:
        @wraps(body)
        def show(*args: P.args, **kwargs: P.kwargs) -> None:
            st.session_state[IS_OPEN] = True
            body(*args, **kwargs)

        return st.dialog(title, width=width, on_dismiss=on_dismiss or "rerun")(show)

    return decorate


def is_dialog_open() -> bool:
    return bool(st.session_state.get(IS_OPEN))


def forget_dialog() -> None:
    """Notes that no dialog is open. Each run of the whole page starts with this."""
    st.session_state[IS_OPEN] = False
