"""Search on the Sessions page: which sessions hold a text, and each hit with its snippet."""

from collections.abc import Sequence
from itertools import groupby, islice
from math import ceil

import streamlit as st

from ctxlab.location import Location
from ctxlab.search import Search
from ctxlab.store.queries import Summary
from ctxlab.store.search import Hit, Match, find_matches, read_hits
from ctxlab.subjects import subject_of_call
from ctxlab.text import counted
from ctxlab.ui.block_names import name_of, one_line
from ctxlab.ui.blocks import snippet_of
from ctxlab.ui.highlight import show_highlighted
from ctxlab.ui.library import Library, library, sample_store
from ctxlab.ui.links import follow
from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled, kept

HITS_PER_PAGE = 5


def search_box() -> None:
    def change(text: str) -> None:
        keep("search", text.strip(), "")
        keep("hits", None)

    st.text_input(
        "Search",
        placeholder="Search titles and everything that the sessions hold",
        icon=":material/search:",
        label_visibility="collapsed",
        **controlled("search", _search().text, change),
    )


def matching(shelf: Library, sessions: Sequence[Summary]) -> list[Summary]:
    """Returns the sessions whose name or content holds the text in the search box."""
    search = _search()
    if not search.text:
        return list(sessions)
    found = _matches(shelf)
    return [
        session
        for session in sessions
        if session.id in found or search.first(f"{session.title} {session.id} {session.project}")
    ]


def show_hits(shelf: Library, sessions: Sequence[Summary]) -> None:
    """Lists the blocks that hold the text, a page at a time, in the order of the sessions."""
    search, found = _search(), _matches(shelf)
    holders = [session for session in sessions if session.id in found]
    count = sum(len(found[session.id]) for session in holders)
    if not count:
        return
    pages = ceil(count / HITS_PER_PAGE)
    with st.container(horizontal=True, vertical_alignment="center"):
        where = f"{counted(count, 'block')} of {counted(len(holders), 'session')}"
        st.markdown(f"**Found in {where}.**", width="stretch")
        page = recall("hits", 1, limits=(1, pages))
        if pages > 1:
            st.pagination(pages, **kept("hits", 1, limits=(1, pages)))
    everything = ((session, match) for session in holders for match in found[session.id])
    shown = islice(everything, (page - 1) * HITS_PER_PAGE, page * HITS_PER_PAGE)
    for session, group in groupby(shown, key=lambda pair: pair[0]):
        matches = tuple(match for _, match in group)
        for hit in _hits(shelf, shelf.revision, session.id, matches, search.text):
            _show_hit(session, hit, search)


def open_session(session: Summary) -> None:
    """Opens a session in Replay: at its first hit, if its content was searched for."""
    shelf = library()
    first = tuple(_matches(shelf).get(session.id, ())[:1])
    if first and (hits := _hits(shelf, shelf.revision, session.id, first, _search().text)):
        _open(hits[0].location)
    chosen = selection()
    chosen.open(session.id)
    chosen.find = ""
    chosen.show_view("")
    st.switch_page("pages/replay.py")


def _show_hit(session: Summary, hit: Hit, search: Search) -> None:
    place = hit.location
    subject = subject_of_call(hit.call).name if hit.call else hit.block.source
    facts = [
        session.title or session.id,
        hit.subagent and f"Sub-agent: {hit.subagent}",
        name_of(hit.block),
        subject,
    ]
    key = f"hit-{hash((place.session, place.thread, place.block))}"
    with st.container(horizontal=True, wrap=False, vertical_alignment="center", key=key):
        if st.button("Go to", f"show-{key}", icon=":material/arrow_outward:"):
            _open(place)
        with st.container(gap="xxsmall"):
            st.text(" · ".join(one_line(fact, 60) for fact in facts if fact))
            show_highlighted(" ".join(snippet_of(hit.block, search).split()), search)


def _open(location: Location) -> None:
    follow(location)
    selection().find = location.text
    st.switch_page("pages/replay.py")


def _search() -> Search:
    return Search(recall("search", ""))


def _matches(shelf: Library) -> dict[str, list[Match]]:
    return _found(shelf, shelf.revision, text) if (text := _search().text) else {}


@st.cache_resource(max_entries=8, show_spinner="Searching")
def _found(_shelf: Library, revision: str, text: str) -> dict[str, list[Match]]:
    samples = find_matches(sample_store(), Search(text))
    own = find_matches(_shelf.store, Search(text)) if _shelf.store else {}
    return {session: found for session, found in samples.items() if session not in _shelf.own} | own


@st.cache_resource(max_entries=32, show_spinner=False)
def _hits(
    _shelf: Library, revision: str, session_id: str, matches: tuple[Match, ...], text: str
) -> list[Hit]:
    return read_hits(_shelf.holder(session_id), session_id, matches, Search(text))
