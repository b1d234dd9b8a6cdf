"""Follows a link to a location, and brings what it names into view."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import streamlit as st

from ctxlab.assembler.policy_files import Data
from ctxlab.location import Location
from ctxlab.replay.results import ThreadResult
from ctxlab.ui.components import component
from ctxlab.ui.selection import selection


def follow(location: Location, view: str = "Window") -> None:
    """Opens a location in a tab, and scrolls the page to it."""
    chosen = selection()
    chosen.show(location, view)
    chosen.since = None
    st.session_state["arrival"] = uuid.uuid4().hex


def open_what_if(policy: Data, view: str = "") -> None:
    """Opens the chosen session in What-if, under a policy."""
    chosen = selection()
    chosen.policy = deepcopy(policy)  # it may come from a cache that other tabs share
    chosen.show_view(view or chosen.view)
    st.switch_page("pages/what_if.py")


def link_button(label: str, location: Location, view: str = "Window", **style: Any) -> None:
    """A button that follows a link. `label` is Markdown, so it must not quote the log."""
    st.button(label, icon=":material/arrow_outward:", on_click=follow, args=(location, view), **style)


def at_turn(result: ThreadResult, index: int, block: int | None = None, text: str = "") -> Location:
    """Returns the location of a replayed turn, which may be an inlined sub-agent's."""
    turn = result.turns[index - 1]
    return Location(selection().session, turn.thread, turn.number, block, text)


@contextmanager
def landing(name: str, subject: object, is_target: bool = True, **data: Any) -> Iterator[None]:
    """A container that scrolls to its first highlight whenever `subject` changes.

    If it `is_target`, the page scrolls to it once after a link was followed or a bookmark opened.
    """
    with st.container(key=f"landing-{name}", gap="xsmall"):
        yield
        data |= {"subject": str(hash(subject)), "arrival": _arrival() if is_target else ""}
        component("landing")(key=f"lands-{name}", data=data)


def _arrival() -> str:
    """Changes with every link that is followed, and with every address that names a block."""
    linked = selection().linked
    if "block" in linked and linked is not st.session_state.get("arrived_by"):
        st.session_state.update(arrived_by=linked, arrival=uuid.uuid4().hex)
    return str(st.session_state.get("arrival", ""))
