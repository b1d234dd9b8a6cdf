"""What went wrong, where, and what fixes it. Also the checklist."""

from typing import Literal

import streamlit as st

from ctxlab.assembler.policy_files import policy_data
from ctxlab.audit import Audit, Finding, Fix, audit
from ctxlab.audit.findings import Occurrence
from ctxlab.location import Location
from ctxlab.replay.results import total
from ctxlab.text import counted, money, size
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import at_turn, follow, link_button, open_what_if
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md
from ctxlab.ui.widgets import controlled, dollars_column, section, table, tokens_column, turn_column

CONCERNS = {"quality": ("Answers at risk", "red"), "cost": ("Cost", "orange")}
STATUSES = {
    "pass": ":green-badge[:material/check: Pass]",
    "fail": ":red-badge[:material/close: Fail]",
    "unknown": ":gray-badge[The log cannot tell]",
}


def _audit_of(view: SessionView) -> Audit:
    chosen = selection()
    wrong = tuple(block for block in chosen.wrong if 0 <= block < len(view.thread.blocks))
    return _audited(view, view.key, chosen.usable, wrong)


@st.cache_resource(max_entries=8, show_spinner="Looking for faults, and trying fixes")
def _audited(_view: SessionView, key: str, usable: int | None, wrong: tuple[int, ...]) -> Audit:
    return audit(_view.replayer, _view.thread.id, usable_window=usable, wrong=wrong)


def show_findings(view: SessionView) -> None:
    found = _audit_of(view)
    st.markdown(md(_with_other_threads(view, found.bill)))
    if found.unchecked:
        st.markdown(md(found.not_checked))
    elif not found.findings:
        st.markdown("No rule found anything worth fixing in this thread.")
    for finding in found.lossless_first:
        _card(finding)
    if found.minor and (minor := section(counted(len(found.minor), "smaller finding"), "minor")).open:
        with minor:
            for finding in found.minor:
                _card(finding)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        _usable_window(found)
        st.caption(
            "The length up to which you trust this model, which is less than it accepts. Findings overlap, "
            "so their costs do not add up. To follow a wrong value, open its block and mark it as wrong."
        )


def _with_other_threads(view: SessionView, bill: str) -> str:
    """Adds what the other threads cost to the main thread's bill, since the headline counts them all."""
    whole = view.replayer.baseline
    if view.thread.role != "main" or whole.totals.turns == view.result.totals.turns:
        return bill
    main = view.result.totals.cost_usd
    subagents = total(thread.totals.cost_usd for thread in whole.threads[1:])
    if whole.totals.cost_usd is None or main is None or subagents is None:
        return f"In the main thread, {bill}"
    summarisers = whole.totals.cost_usd + whole.totals.guessed_cost_usd - main - subagents
    others = {"Sub-agents": subagents, "Summariser calls": summarisers}
    return f"In the main thread, {bill}" + "".join(
        f" {name} cost another {money(cost)}." for name, cost in others.items() if cost > 1e-6
    )


def _usable_window(found: Audit) -> None:
    chosen = selection()
    box = controlled(
        "usable", min(found.usable_window, 10**9), lambda tokens: setattr(chosen, "usable", tokens)
    )
    st.number_input("Usable window, tokens", 1, 10**9, step=10_000, width=190, **box)


def _card(finding: Finding) -> None:
    key = finding.rule
    concern, colour = CONCERNS[finding.concern]
    amount = f"{size(finding.tokens)} tokens" if finding.cost_usd is None else money(finding.cost_usd)
    with st.container(border=True, gap="xsmall", key=f"finding-{key}"):
        problem, remedy = st.columns([3, 2], gap="medium")
        with problem, st.container(gap="xsmall"):
            stake = md(f"{amount} {finding.stake}")
            st.markdown(f"**{md(finding.title)}** :{colour}-badge[{concern}] :gray[{stake}]")
            st.text(finding.message)
            st.caption(md(finding.advice))
            link_button(
                f"Show turn {finding.turn:,}", *_link_to(finding, _lead_of(finding)), key=f"show-{key}"
            )
        with remedy, st.container(gap="xsmall"):
            if finding.fix:
                _fix(finding.fix, key)
            else:
                st.caption("No policy that ctxlab can replay fixes this.")
            _other_fixes(finding, key)
        if (evidence := section("Evidence", f"evidence-{key}", type="compact")).open:
            with evidence:
                _evidence(finding, key)


def _lead_of(finding: Finding) -> Occurrence:
    """Returns the occurrence to look at first."""
    on_turn = [seen for seen in finding.occurrences if seen.turn == finding.turn]
    return next((seen for seen in on_turn if (seen.block,) == finding.blocks[:1]), on_turn[0])


def _link_to(finding: Finding, seen: Occurrence) -> tuple[Location, str]:
    """Returns an occurrence's location, and the tab that shows it best."""
    place = Location(selection().session, finding.thread, seen.turn, seen.block, seen.text)
    if finding.rule == "cache-miss":
        return place, "Cache rewrites"
    return place, "Changes" if seen.block is None else "Window"


def _other_fixes(finding: Finding, key: str) -> None:
    """Offers the other fixes that save money. Those that lose least come first."""
    others = [other for other in finding.tried if other != finding.fix and other.is_saving]
    others.sort(key=lambda other: -(other.saving_usd or 0))
    if others and finding.fix and (others[0].saving_usd or 0) > 1.5 * (finding.fix.saving_usd or 0):
        _fix(others.pop(0), f"{key}-cheapest", "secondary")
    if others:
        others.sort(key=lambda fix: (not fix.is_lossless, fix.misses > 0))
        if (more := section(f"{len(others)} more to try", f"others-{key}", type="compact")).open:
            with more:
                for number, fix in enumerate(others):
                    _fix(fix, f"{key}-{number}", "secondary")


def _fix(fix: Fix, key: str, style: Literal["primary", "secondary"] = "primary") -> None:
    if st.button(f"Try: {md(fix.label)}", f"fix-{key}", type=style, icon=":material/tune:", wrap=True):
        open_what_if(policy_data(fix.policy), "Lost evidence" if fix.misses else "Cuts")
    badge = ":green-badge[Loses nothing] " * fix.is_lossless
    st.markdown(badge + md(" ".join([fix.effect, *fix.warnings])))


def _evidence(finding: Finding, key: str) -> None:
    st.text(finding.evidence)
    seen = finding.occurrences

    def show(row: int) -> None:
        follow(*_link_to(finding, seen[row]))

    if seen:
        rows = [
            {"Turn": case.turn, "Tokens": case.tokens, "Cost": case.cost_usd, "What": case.note}
            for case in seen
        ]
        what = st.column_config.TextColumn(width=700)
        table(
            rows,
            f"seen-{key}",
            show,
            8,
            Turn=turn_column(),
            Tokens=tokens_column(width=90),
            Cost=dollars_column(),
            What=what,
        )
    for fix in finding.tried:
        if fix != finding.fix and not fix.is_saving:
            st.caption(md(f"Tried, and no saving: {fix.label}. {fix.effect}"))


def show_checklist(view: SessionView) -> None:
    found = _audit_of(view)
    for practice in found.checklist:
        row = st.container(horizontal=True, wrap=False, vertical_alignment="center")
        row.markdown(STATUSES[practice.status], width=125)
        row.markdown(f"**{practice.name}**", width=300)
        row.text(practice.evidence, width="stretch")
        if practice.turn:
            failure = next((cause for cause in found.findings if cause.summary == practice.evidence), None)
            turn = at_turn(view.result, practice.turn)
            link = _link_to(failure, _lead_of(failure)) if failure else (turn, "Window")
            with row:
                link_button(f"Turn {practice.turn:,}", *link, key=practice.id, type="tertiary")
