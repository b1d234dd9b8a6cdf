"""The turns that paid again for cached tokens: why, and what to do about each cause."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.audit import CacheRewrite, cache_rewrites
from ctxlab.audit.findings import Difference
from ctxlab.audit.rewrites import by_cause
from ctxlab.location import Location
from ctxlab.text import counted, money, size, without_terminal_codes
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import at_turn, landing, link_button
from ctxlab.ui.rows import marked_table
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md
from ctxlab.ui.widgets import dollars_column, tokens_column, turn_column

BASES = {
    "expiry": "the pause",
    "stated": "the provider's word",
    "seen": "a change in the log",
    "likely": "a likely event",
    "none": "",
}


def rewrites_of(view: SessionView) -> Sequence[CacheRewrite]:
    return _rewrites(view, view.key)


@st.cache_resource(max_entries=8, show_spinner=False)
def _rewrites(_view: SessionView, key: str) -> Sequence[CacheRewrite]:
    return cache_rewrites(_view.replayer, _view.thread.id)


def show_rewrites(view: SessionView) -> None:
    rewrites = rewrites_of(view)
    with st.container(gap="xxsmall"):
        for total in by_cause(rewrites):
            cost = "" if total.cost_usd is None else f"{money(total.cost_usd)}, "
            amount = f"{cost}{size(total.tokens)} tokens on {counted(total.turns, 'turn')}"
            st.markdown(f"**{total.cause.capitalize()}** :gray[{md(amount)}.] {md(total.advice)}")
    nearest = min(range(len(rewrites)), key=lambda row: abs(rewrites[row].turn - view.turn))
    with landing("rewrite", nearest):
        listing, detail = st.columns(2, gap="medium")
    with listing:
        rows = [
            {"Turn": rewrite.turn, "Tokens": rewrite.tokens, "Cost": rewrite.cost_usd}
            | {"Cause": rewrite.cause, "Known from": BASES[rewrite.basis]}
            for rewrite in rewrites
        ]
        marked_table(
            rows,
            "rewrites",
            nearest,
            lambda row: selection().go_to(rewrites[row].turn),
            Turn=turn_column(),
            Tokens=tokens_column(width=90),
            Cost=dollars_column(),
        )
        st.caption("The cost is what the tokens were billed, less what reading them from the cache costs.")
    with detail:
        _show_rewrite(view, rewrites[nearest])


def _show_rewrite(view: SessionView, rewrite: CacheRewrite) -> None:
    st.markdown(f"**Turn {rewrite.turn:,}.** {md(rewrite.note)}.")
    if rewrite.stated_reason:
        st.text(f"The provider's stated reason: {rewrite.stated_reason}")
    if difference := rewrite.difference:
        for name, text in (("The previous prompt", difference.before), ("This prompt", difference.after)):
            st.caption(f"{name}, at the first difference" if text else f"{name} has no text in its place.")
            if text:
                st.code(without_terminal_codes(text), language=None, wrap_lines=True)
    place = (
        _difference_at(view, rewrite.turn, difference) if difference else at_turn(view.result, rewrite.turn)
    )
    link_button("Show the changes", place, "Changes")


def _difference_at(view: SessionView, turn: int, difference: Difference) -> Location:
    """Returns the location of the text at which a prompt first differs from the one before."""
    return at_turn(view.result, turn, difference.block, (difference.after or difference.before).strip("…"))
