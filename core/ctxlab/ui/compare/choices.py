"""What to compare: the sessions, the key that groups them, the baseline and the group beside it."""

from functools import partial

import streamlit as st

from ctxlab.compare.groups import Grouping, grouped, keys_to_compare
from ctxlab.errors import CtxlabError
from ctxlab.ui.filter_menu import filter_menu
from ctxlab.ui.library import Library
from ctxlab.ui.options import keep, recall
from ctxlab.ui.prices import prices_button
from ctxlab.ui.widgets import controlled, select

BOX_WIDTH = 220


def shows_example(shelf: Library) -> bool:
    """Whether the scripted arms are compared. They stand in for the user's sessions, and never join them."""
    return not shelf.own or (bool(shelf.experiment) and recall("example", False))


def choose(shelf: Library) -> tuple[Grouping, str] | str:
    """Draws the controls. Returns the groups and the chosen one's label, or why there are none."""
    boxes, is_example = st.container(horizontal=True, width="content"), shows_example(shelf)
    sessions = list(shelf.experiment.values()) if is_example else filter_menu(shelf, shelf.own.values())
    if shelf.own and shelf.experiment:
        st.toggle("Scripted example", **controlled("example", is_example, _switch))
    if not sessions:
        return "No session passes the filters."
    prices_button(model for session in sessions for model in session.models)
    # The link's key is offered even while it gives no groups, as before a second arm's first session.
    keys = keys_to_compare(sessions)
    if not (key := recall("by", "") or next(iter(keys), "")):
        return "No label, agent, model or project sorts these sessions into groups."
    with boxes:
        st.selectbox(
            "Group by", dict.fromkeys([*keys, key]), width=BOX_WIDTH, **controlled("by", key, _regroup)
        )
        try:
            labels = list(grouped(sessions, key).groups)
        except CtxlabError as error:
            return str(error)
        baseline = recall("baseline", labels[0], labels)
        rebase = controlled("baseline", baseline, partial(_rebase, key))
        st.selectbox("Baseline", labels, width=BOX_WIDTH, **rebase)
        others = [label for label in labels if label != baseline]
        newest = others[-1]
        return grouped(sessions, key, baseline), select(
            "Compared with", "group", others, newest, width=BOX_WIDTH
        )


def _switch(to_example: bool) -> None:
    keep("example", to_example)
    _regroup("")


def _regroup(key: str) -> None:
    _rebase(key, None)


def _rebase(key: str, baseline: str | None) -> None:
    keep("by", key)
    keep("baseline", baseline)
    keep("group", None)
