import streamlit as st

from ctxlab.ui.library import library
from ctxlab.ui.prices import prices_button
from ctxlab.ui.search import show_hits
from ctxlab.ui.sessions.arrivals import watch_arrivals
from ctxlab.ui.sessions.columns import in_order
from ctxlab.ui.sessions.filters import filtered
from ctxlab.ui.sessions.importing import import_panel, offer_rebuild, show_last_import
from ctxlab.ui.sessions.listing import actions, overview, session_table
from ctxlab.ui.sessions.spending import show_spending
from ctxlab.ui.text import headline
from ctxlab.ui.widgets import section

watch_arrivals()
shelf = library()
top = st.container()
show_last_import()
if shelf.store and shelf.outdated:
    offer_rebuild(shelf.store, shelf.outdated)

with st.container(horizontal=True):
    sessions = in_order(filtered(shelf))
    prices_button(model for session in sessions for model in session.models or [""])
with top:
    headline(overview(sessions, has_own=bool(shelf.own)))

ticked = []
if sessions:
    ticked = session_table(sessions)
    with st.container(horizontal=True, vertical_alignment="center"):
        actions(shelf, sessions, ticked)
        st.caption("Click a row to replay it, or a heading to sort. Tick rows to export, delete or add up.")
    show_hits(shelf, sessions)

if shelf.store:
    with st.container(border=True):
        import_panel(shelf.store)

if sessions:
    spending = section("Where tokens and money go", "spending")
    if spending.open:
        with spending:
            show_spending(shelf, ticked or sessions)
