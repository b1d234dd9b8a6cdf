import streamlit as st

from ctxlab.text import counted
from ctxlab.ui.filter_menu import filter_menu
from ctxlab.ui.library import library
from ctxlab.ui.options import recall
from ctxlab.ui.prices import prices_button
from ctxlab.ui.search import matching, search_box, show_hits
from ctxlab.ui.sessions.arrivals import watch_arrivals
from ctxlab.ui.sessions.auditing import audited
from ctxlab.ui.sessions.columns import in_order
from ctxlab.ui.sessions.importing import import_panel, offer_rebuild, show_last_import
from ctxlab.ui.sessions.listing import actions, session_table
from ctxlab.ui.sessions.overview import answer, show_overview
from ctxlab.ui.text import headline, quoted

watch_arrivals()
shelf = library()
top = st.container()
with st.container():
    show_last_import()
    if shelf.store and shelf.outdated:
        offer_rebuild(shelf.store, shelf.outdated)
    if twice := shelf.stored_twice:
        quoted(
            f"Counted twice: {counted(len(twice), 'run')} stored from two kinds of log, such as "
            f"{' and '.join(twice[0])}. Import only one kind, and delete the other's sessions.",
            "warning",
        )

with st.container(horizontal=True):
    search_box()
    offered = shelf.listed() if recall("samples", False) or not shelf.own else shelf.own
    sessions = matching(shelf, filter_menu(shelf, offered.values()))
    if not shelf.own and st.button("Take the class", icon=":material/school:", help="Learn, on the samples"):
        st.switch_page("pages/learn.py")
    prices_button({model for session in sessions for model in session.models or [""]})
found = audited(shelf, sessions)
with top:
    headline(answer(shelf, found))

# What the user came for goes first: a way to import if they have no sessions, and the hits of a search.
order = ["list", "overview"] if recall("search", "") else ["overview", "list"]
order.insert(len(order) if shelf.own else 0, "import")
parts = {name: st.container(key=f"part-{name}") for name in order}

if sessions:
    with parts["list"]:
        listed = in_order(sessions)
        ticked = session_table(listed)
        with st.container(horizontal=True, vertical_alignment="center"):
            actions(shelf, listed, ticked)
            st.caption(
                "Click a row to replay it, or a heading to sort. Tick rows to export, delete or add up."
            )
        show_hits(shelf, listed)
    with parts["overview"]:
        show_overview(shelf, found, ticked)

if shelf.store:
    with parts["import"], st.container(border=True):
        import_panel(shelf.store)
