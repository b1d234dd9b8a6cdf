"""The findings that matter most across the sessions: each with its worth, its fix and its worst sessions."""

from collections.abc import Mapping, Sequence

import streamlit as st

from ctxlab.audit.overview import Overview, SharedFinding, SharedFix, WorstSession, worth
from ctxlab.location import Location
from ctxlab.store.queries import Summary
from ctxlab.text import counted
from ctxlab.ui.block_names import one_line
from ctxlab.ui.links import open_what_if
from ctxlab.ui.replay.findings import CONCERNS
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md
from ctxlab.ui.widgets import section

CARDS_IN_A_ROW = 3
MAX_TITLE = 38


def show_top_findings(overview: Overview, sessions: Mapping[str, Summary]) -> None:
    top, rest = overview.findings[:CARDS_IN_A_ROW], overview.findings[CARDS_IN_A_ROW:]
    with st.container(gap="xsmall"):
        st.markdown(f"**What to fix first** :gray[{md(overview.coverage_in_words)}]")
        if not top:
            st.caption("No rule has found anything worth fixing." if overview.coverage.audited else "")
            return
        _show_cards(top, sessions)
        if rest and (more := section(counted(len(rest), "more finding"), "more", type="compact")).open:
            with more:
                _show_cards(rest, sessions)
        st.caption(overview.method)


def _show_cards(findings: Sequence[SharedFinding], sessions: Mapping[str, Summary]) -> None:
    for start in range(0, len(findings), CARDS_IN_A_ROW):
        for column, finding in zip(st.columns(CARDS_IN_A_ROW), findings[start:], strict=False):
            with column.container(
                border=True, gap="xsmall", height="stretch", key=f"top-finding-{finding.rule}"
            ):
                _show_card(finding, sessions)


def _show_card(finding: SharedFinding, sessions: Mapping[str, Summary]) -> None:
    concern, colour = CONCERNS[finding.concern]
    st.markdown(f"**{md(finding.title)}** :{colour}-badge[{concern}]")
    st.markdown(f"**{md(finding.worth)}** {md(finding.stake)}, in {counted(finding.sessions, 'session')}.")
    if finding.fix:  # before the rest, so that it is on the first screen
        _show_fix(finding.fix, finding.rule)
    st.caption(md(finding.advice))
    with st.container(gap=None):
        for rank, worst in enumerate(finding.worst):
            _show_session(worst, sessions[worst.session], f"worst-{finding.rule}-{rank}")


def _show_session(worst: WorstSession, session: Summary, key: str) -> None:
    with st.container(horizontal=True, wrap=False, vertical_alignment="center", key=f"link-row-{key}"):
        amount = md(worth(worst.tokens, worst.cost_usd))
        if st.button(amount, key, type="tertiary", icon=":material/arrow_outward:"):
            selection().show(Location(session.id, turn=worst.turn), "Findings")
            st.switch_page("pages/replay.py")
        st.text(one_line(session.title or session.id, MAX_TITLE))


def _show_fix(fix: SharedFix, rule: str) -> None:
    if st.button(f"Try: {md(fix.label)}", f"fix-{rule}", icon=":material/tune:", wrap=True):
        selection().open(fix.session)
        open_what_if(fix.policy, "Lost evidence" if fix.misses else "Cuts")
    st.markdown(":green-badge[Loses nothing] " * fix.is_lossless + md(fix.effect))
