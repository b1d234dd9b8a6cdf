"""The Side by side tab: this session and another, on one scale."""

from collections import Counter

import streamlit as st

from ctxlab.palette import NAMES
from ctxlab.replay import Replayer
from ctxlab.text import money, percent, size
from ctxlab.ui.chart import show_chart
from ctxlab.ui.library import SessionView
from ctxlab.ui.pickers import session_box
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted
from ctxlab.ui.timeline import Panel, timeline
from ctxlab.ui.widgets import table

SIDES = ("This session", "The other")


def show_side_by_side(view: SessionView) -> None:
    chosen = selection()
    sessions = view.library.listed(view.replayer.session.id, chosen.other)
    other = chosen.other if chosen.other in sessions else None
    session_box("The other session", sessions, other, lambda session: setattr(chosen, "other", session))
    if not other:
        st.caption("Choose a second session, such as a good run of the same task.")
        return
    sides = dict(zip(SIDES, (view.replayer, view.library.replayer(other)), strict=True))
    chart, numbers = st.columns([3, 2], gap="medium")
    with chart:
        panels = [Panel(name, side.baseline.turns(side.session.main.id)) for name, side in sides.items()]
        show_chart(timeline(panels), "comparison", 400)
    with numbers:
        columns = {name: _figures(side) for name, side in sides.items()}
        rows = [
            {" ": row} | {name: cells[row] for name, cells in columns.items()} for row in columns[SIDES[0]]
        ]
        table([row for row in rows if any(row[name] for name in SIDES)], max_rows=14)
        st.caption("The chart shows main threads. The figures cover all threads.")
        for note in sides[SIDES[1]].baseline.price_notes:  # this session's are at the top of the page
            if note not in view.replayer.baseline.price_notes:
                quoted(note.text)


def _figures(replayer: Replayer) -> dict[str, str]:
    totals = replayer.baseline.totals
    parts: Counter[str] = Counter()
    for result in replayer.baseline.threads:
        for turn in result.turns:
            if not turn.inherited:
                parts.update(turn.assembly.components)
    shares = {
        f"  {name}": percent(parts[part] / parts.total()) if parts[part] else ""
        for part, name in NAMES.items()
    }
    return {
        "Figures": "estimated" if replayer.session.estimated else "logged",
        "Turns": f"{totals.turns:,}",
        "Cost": money(totals.cost_usd, totals.cost_is_partial),
        "Peak window": size(totals.peak_prompt_tokens),
        "Compactions": f"{totals.compactions:,}",
        "Prompt tokens": size(totals.prompt_tokens),
    } | shares
