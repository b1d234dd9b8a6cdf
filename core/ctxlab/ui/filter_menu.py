"""The filters' menu. Every page that has it shares one choice, kept among the Sessions page's options."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, time
from functools import partial
from typing import Any

import streamlit as st

from ctxlab.filters import Filters
from ctxlab.labels import values_of
from ctxlab.names import agent_name
from ctxlab.store.queries import Summary
from ctxlab.ui.library import Library
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled, kept

HOME = "Sessions"
FACETS: dict[str, Callable[[Summary], Sequence[str]]] = {
    "project": lambda session: [session.project],
    "agent": lambda session: [session.agent_name],
    "model": lambda session: session.models,
}
DAYS = (date(1970, 1, 1), date(2100, 1, 1))
SAMPLE_SIZES = (1, 1_000_000)
MAX_LABELS_OFFERED = 300


def filter_menu(shelf: Library, sessions: Collection[Summary]) -> list[Summary]:
    """Draws the menu, and returns those of the sessions that pass the filters."""
    # A link may name an agent as its log does.
    keep("agent", [agent_name(agent) for agent in recall("agent", list[str](), page=HOME)], page=HOME)
    offered = _offered(sessions, shelf.revision, len(sessions))
    wanted: dict[str, list[str]] = {name: recall(name, [], offered[name], page=HOME) for name in FACETS}
    labels: list[str] = recall("label", [], page=HOME)
    days: list[date] = sorted(recall("started", [], limits=DAYS, page=HOME))[:2]
    sample: int | None = recall("sample", None, limits=SAMPLE_SIZES, page=HOME)
    active = sum(map(bool, (*wanted.values(), labels, days, sample)))
    with st.popover(
        f"Filters ({active})" if active else "Filters", icon=":material/filter_list:", key="filters"
    ):
        if shelf.own and selection().page == HOME:
            st.toggle("Show the samples", **kept("samples", False))
        for name in FACETS:
            st.multiselect(name.capitalize(), offered[name], **_shared(name, wanted[name]))
        st.multiselect(
            "Label",
            dict.fromkeys([*labels, *offered["label"]]),
            placeholder="Choose, or type key=value",
            accept_new_options=True,
            **_shared("label", labels),
        )
        st.date_input("Started between", "today", *DAYS, **_shared("started", days))
        st.number_input(
            "Random sample of", *SAMPLE_SIZES, None, placeholder="All", **_shared("sample", sample)
        )
    filters = Filters(
        labels=tuple(map(_label, labels)),
        agents=tuple(wanted["agent"]),
        models=tuple(wanted["model"]),
        projects=tuple(wanted["project"]),
        since=datetime.combine(days[0], time.min) if days else None,
        until=datetime.combine(days[-1], time.max) if days else None,
        sample=sample,
    )
    return filters.apply(sessions)


def _label(text: str) -> tuple[str, str]:
    """Reads `key=value`. A key alone asks for any value."""
    key, _, value = text.partition("=")
    return key.strip(), value.strip() or "*"


def _shared(name: str, value: object) -> dict[str, Any]:
    return controlled(f"filter-{name}", value, partial(keep, name, page=HOME))


@st.cache_resource(max_entries=4, show_spinner=False)
def _offered(_sessions: Collection[Summary], revision: str, count: int) -> dict[str, list[str]]:
    """Returns the values that each filter offers. Of labels, only the most common."""
    labels = Counter(
        f"{key}={value}"
        for session in _sessions
        for key in session.labels
        for value in values_of(session.labels, key)
    )
    return {
        name: sorted({value for session in _sessions for value in values(session) if value})
        for name, values in FACETS.items()
    } | {"label": sorted(label for label, _ in labels.most_common(MAX_LABELS_OFFERED))}
