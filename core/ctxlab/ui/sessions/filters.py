"""Narrows the list of sessions."""

from ctxlab.store.queries import Summary
from ctxlab.ui.filters import filter_menu
from ctxlab.ui.library import Library
from ctxlab.ui.options import recall
from ctxlab.ui.search import matching, search_box


def filtered(shelf: Library) -> list[Summary]:
    """Draws the search box and the filters, and returns the sessions that pass them."""
    search_box()
    offered = shelf.listed() if recall("samples", False) or not shelf.own else shelf.own
    return matching(shelf, filter_menu(shelf, offered.values()))
