"""Narrows the list of sessions."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

import streamlit as st

from ctxlab.names import agent_name
from ctxlab.store.queries import Summary
from ctxlab.ui.library import Library
from ctxlab.ui.options import keep, recall
from ctxlab.ui.search import matching, search_box
from ctxlab.ui.widgets import controlled, kept

FACETS: dict[str, Callable[[Summary], Sequence[str]]] = {
    "Project": lambda session: [session.project],
    "Agent": lambda session: [session.agent_name],
    "Model": lambda session: session.models,
}
DAYS = (date(1970, 1, 1), date(2100, 1, 1))


def filtered(shelf: Library) -> list[Summary]:
    """Draws the search box and the filters, and returns the sessions that pass them."""
    search_box()
    keep("agent", [agent_name(agent) for agent in recall("agent", list[str]())])
    everything = sessions = list(
        (shelf.all if recall("samples", False) or not shelf.own else shelf.own).values()
    )
    options = {
        name: sorted({value for session in everything for value in values_of(session) if value})
        for name, values_of in FACETS.items()
    }
    wanted: dict[str, list[str]] = {name: recall(name.lower(), [], options[name]) for name in FACETS}
    days: list[date] = sorted(recall("started", [], limits=DAYS))[:2]
    active = sum(map(bool, (*wanted.values(), days)))
    with st.popover(
        f"Filters ({active})" if active else "Filters", icon=":material/filter_list:", key="filters"
    ):
        if shelf.own:
            st.toggle("Show the samples", **kept("samples", False))
        for name, values_of in FACETS.items():
            if st.multiselect(name, options[name], **kept(name.lower(), [], options[name])):
                sessions = [session for session in sessions if set(wanted[name]) & set(values_of(session))]
        st.date_input("Started between", [], *DAYS, **controlled("started", days, partial(keep, "started")))
    if days:
        sessions = [
            session
            for session in sessions
            if session.started and days[0] <= session.started.date() <= days[-1]
        ]
    return matching(shelf, sessions)
