"""Narrows the list of sessions."""

from collections.abc import Callable, Sequence

import streamlit as st

from ctxlab.store.queries import Summary
from ctxlab.ui.library import Library
from ctxlab.ui.search import matching, search_box

FACETS: dict[str, Callable[[Summary], Sequence[str]]] = {
    "Project": lambda it: [it.project],
    "Agent": lambda it: [it.agent or it.format],
    "Model": lambda it: it.models,
}


def filtered(shelf: Library) -> list[Summary]:
    """Draws the search box and the filters, and returns the sessions that pass them."""
    search_box()
    active = sum(bool(st.session_state.get(f"filter-{name}")) for name in (*FACETS, "Date"))
    with st.popover(
        f"Filters ({active})" if active else "Filters", icon=":material/filter_list:", key="filters"
    ):
        with_samples = not shelf.own or st.toggle("Show the samples", key="samples", persist_state="session")
        everything = sessions = list((shelf.all if with_samples else shelf.own).values())
        for name, values_of in FACETS.items():
            options = sorted({value for it in everything for value in values_of(it) if value})
            if wanted := set(st.multiselect(name, options, key=f"filter-{name}", persist_state="session")):
                sessions = [it for it in sessions if wanted.intersection(values_of(it))]
        if days := st.date_input("Started between", [], key="filter-Date", persist_state="session"):
            sessions = [it for it in sessions if it.started and days[0] <= it.started.date() <= days[-1]]
    return matching(shelf, sessions)
