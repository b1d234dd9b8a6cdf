"""What the page opens with: the verdict, the figures, the frontier and the export."""

from pathlib import PurePath

import streamlit as st

from ctxlab.explain.verdicts import ASSUMPTION
from ctxlab.text import counted, money, percent, signed
from ctxlab.tune import wording
from ctxlab.tune.describing import described
from ctxlab.tune.replaying import AS_LOGGED
from ctxlab.tune.results import SearchResult
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.text import figures, md, quoted
from ctxlab.ui.tune.choices import Choices
from ctxlab.ui.tune.frontier import show_frontier
from ctxlab.ui.tune.points import open_point

CHART_HEIGHT = 400
RULE_HELP = {"prune": wording.PRUNING, "thin": wording.THINNING}
LANGUAGES = {".toml": "toml", ".json": "json", ".py": "python"}


def sentence(choices: Choices, result: SearchResult | None, is_complete: bool, is_running: bool) -> str:
    if result and is_complete:
        return wording.verdict(result)
    if result and result.best and result.best != result.baseline:
        return f"The best so far is {wording.outcome(result.figures(result.best))}."
    goal = f"the best policy for {counted(len(choices.sessions), 'session')}"
    return f"Looking for {goal}." if is_running else f"The search for {goal} has not finished."


def show_answer(choices: Choices, result: SearchResult, is_complete: bool) -> None:
    # A fixed number of elements, so that the chart below keeps its place and is redrawn, not rebuilt.
    with st.container(gap="xsmall"):
        if not choices.shelf.own:
            quoted("These are the scripted samples. Import your own sessions to tune on them.")
        if choices.left_out:
            tuned = len(choices.sessions)
            quoted(
                f"These figures cover {tuned:,} of {tuned + choices.left_out:,} sessions, and the policy may "
                "cost more on the others. The sidebar can include them."
            )
        price_notes = result.cohort.price_notes
        for caution in wording.cautions(result) if is_complete else ():
            if all(caution != note.text for note in price_notes):
                quoted(caution, "warning")
        _figures(result, is_complete)
        st.caption(md(f"{wording.break_even(result)} {wording.check(result)}" * is_complete))
        show_price_notes(price_notes)
    chart, card = st.columns([2, 1])
    with chart:
        show_frontier(result, CHART_HEIGHT)
    with card, st.container(border=True, height=CHART_HEIGHT, gap="xsmall"):
        _export(result, is_complete)
    sessions = counted(len(result.cohort.sessions), "session")
    scope = f"Simulated on {sessions}. Click a point to see its sessions."
    with st.container(gap="xsmall"):
        st.caption(md(" ".join([scope, wording.MEASURE, ASSUMPTION])))
        st.caption("\n".join(f"- {md(note)}" for note in wording.notes(result)))


def _figures(result: SearchResult, is_complete: bool) -> None:
    if not (chosen := result.recommended if is_complete else result.best):
        return
    shown = result.figures(chosen)
    tuned, was = money(shown.cost_usd, result.cohort.cost_is_partial), money(shown.baseline_cost_usd)
    without = shown.cost_change_without_largest
    figures(
        (
            "Total cost, simulated",
            signed(shown.cost_change),
            f"{tuned} for {was} {'as logged' if result.baseline == AS_LOGGED else 'at the defaults'}",
        ),
        (
            "Median session",
            signed(shown.median_cost_change),
            "the only one" if without is None else f"total without the largest: {signed(without)}",
        ),
        (
            f"Worst of {counted(len(result.cohort.sessions), 'session')}",
            signed(shown.worst_cost_change),
            f"most missed: {percent(shown.worst_miss_rate)}",
        ),
        ("Later-used values missed", percent(shown.miss_rate), f"{shown.misses:,} of {shown.needs:,}"),
        (
            "Edited lines missed",
            percent(shown.edited_line_miss_rate) if shown.edited_lines else "–",
            f"{shown.edited_line_misses:,} of {shown.edited_lines:,}",
        ),
    )


def _export(result: SearchResult, is_complete: bool) -> None:
    target, chosen, text = result.plan.target, result.recommended, result.export()
    st.markdown(f"**Export: {target.title}**")
    if not is_complete:
        st.caption("The settings appear here when the search has finished.")
    elif not chosen or not text:
        is_settled = result.status == "no evidence" or result.has_nothing_to_tune
        advice = "" if is_settled else "Or raise a limit, or try another target."
        st.caption(f"Keep your settings as they are. {advice}")
    else:
        said = f"{described(chosen.data)}."
        st.caption(md(said), help=next((RULE_HELP[rule] for rule in chosen.data if rule in RULE_HELP), None))
        with st.container(horizontal=True, gap="xsmall"):
            st.download_button("Download", text, target.file_name, type="primary", on_click="ignore")
            st.button("By session", on_click=open_point, args=(chosen.data,))
        st.caption(target.advice)
        st.code(text, LANGUAGES[PurePath(target.file_name).suffix], height="stretch", wrap_lines=True)
