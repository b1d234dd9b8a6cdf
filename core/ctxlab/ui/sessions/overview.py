"""The top of the Sessions page: the answer, the key figures, the charts and the top findings."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.audit.bills import Bill
from ctxlab.audit.overview import Overview
from ctxlab.store.queries import Summary
from ctxlab.text import counted, money, percent, size
from ctxlab.ui.library import Library
from ctxlab.ui.sessions.auditing import Audited, show_coverage, so_far
from ctxlab.ui.sessions.over_time import show_over_time
from ctxlab.ui.sessions.spending import show_spending
from ctxlab.ui.sessions.top_findings import show_top_findings
from ctxlab.ui.text import figures, quoted
from ctxlab.ui.widgets import kept

MEASURES = ("Money", "Tokens")


def answer(shelf: Library, found: Audited) -> str:
    if not found.sessions:
        return "No session matches."
    opening = Bill.of(found.sessions).in_words
    if found.sessions[0].id not in shelf.own:
        opening = opening.replace("session", "scripted sample")
    return found.overview.answer(opening)


def show_overview(shelf: Library, found: Audited, ticked: Sequence[Summary]) -> None:
    """Draws the overview. The chart of where the money goes covers the `ticked` sessions, if any are."""
    bill = Bill.of(found.sessions)
    with st.container():  # always there, so that the charts below are not drawn anew when the audit ends
        show_coverage(found)
        if found.overview.stubs_note:
            quoted(found.overview.stubs_note)
    _show_figures(bill, found.overview, are_scripted=found.sessions[0].id not in shelf.own)
    when, where = st.columns([2, 3], gap="medium")
    with where, st.container(gap="xxsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            part = so_far(shelf, ticked) if ticked else found
            scope = f" in {counted(len(part.sessions), 'ticked session')}" * bool(ticked)
            st.markdown(f"**Where tokens and money go**{scope}", width="stretch")
            choice = kept("measure", MEASURES[0], MEASURES)
            measure = st.segmented_control(
                "Measure", MEASURES, **choice, required=True, label_visibility="collapsed"
            )
        by_money = measure == "Money" and bool(bill.cost_usd)
        show_spending(part.overview, by_money)
    with when:
        show_over_time(found.sessions, by_money)
    show_top_findings(found.overview, shelf.all)


def _show_figures(bill: Bill, overview: Overview, are_scripted: bool) -> None:
    basis = "simulated" if are_scripted else ", ".join(bill.caveats) or "logged"
    cached = percent(bill.cache_read_tokens / max(1, bill.prompt_tokens))
    first = ("none", "no finding so far" if overview.coverage.pending else "no finding")
    if not overview.coverage.audited:
        first = ("unknown", "nothing is audited yet")
    elif overview.findings:
        top, audited = overview.findings[0], len(overview.coverage.audited)
        first = (top.worth, f"in {top.sessions:,} of {counted(audited, 'audited session')}")
    figures(
        ("Total cost", bill.cost, basis),
        (
            "Median session",
            money(bill.median_cost_usd),
            f"{bill.turns / bill.sessions:,.0f} turns on average",
        ),
        ("Prompt tokens", size(bill.prompt_tokens), f"{cached} read from the cache"),
        ("At stake in the top finding", *first),
    )
