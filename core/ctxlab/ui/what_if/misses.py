"""Lost evidence: each value that a later call used and the replayed window lacked."""

from typing import NamedTuple

import streamlit as st

from ctxlab.explain.verdicts import BASELINE, miss_range
from ctxlab.location import Location
from ctxlab.model import Block
from ctxlab.names import tool_name
from ctxlab.replay.misses import Miss
from ctxlab.replay.results import ThreadResult, Totals
from ctxlab.text import counted, money, percent, size
from ctxlab.ui.block_names import reason_for
from ctxlab.ui.blocks import show_excerpt
from ctxlab.ui.links import at_turn, link_button
from ctxlab.ui.rows import choice_table
from ctxlab.ui.text import figures
from ctxlab.ui.what_if.trial import WhatIfTrial
from ctxlab.ui.widgets import turn_column

LIMITS = (
    "A value is a path, identifier, number or edited line that a tool call used and that the logged window "
    "held. It is present only if its line survives too. A miss is missing evidence, not a failed task: it "
    "overlooks paraphrase and obeyed prohibitions, and counts values that the agent might have guessed. "
    "Every miss is priced as fetching its source and carrying that text, although only an unchanged source "
    "of a read-only tool is sure to be the same again. " + BASELINE
)
RANGE = " The range runs from summaries that keep every value to ones that keep none: their text is unknown."


class Stop(NamedTuple):
    """One of the three places in the story of a miss."""

    title: str
    location: Location
    view: str
    block: Block
    note: str = ""


def show_misses(trial: WhatIfTrial) -> None:
    totals, result = trial.outcome.totals, trial.result
    _summary(totals, trial.baseline.totals)
    misses = sorted(result.misses, key=lambda miss: miss.need.in_prose)
    if misses:
        entered = result.thread.first_turns()
        rows = [_row(result, miss, entered[miss.need.origin]) for miss in misses]
        turns = {name: turn_column(name, 85) for name in ("Came in", "Removed", "Used")}
        ids = [f"{miss.need.turn}.{miss.need.used_in}.{miss.need.value}" for miss in misses]
        miss = misses[
            choice_table(rows, "miss", ids, 7, Value=st.column_config.TextColumn(width=250), **turns)
        ]
        stops = _stops_of(result, miss, entered[miss.need.origin])
        for column, stop in zip(st.columns(3, border=True), stops, strict=True):
            with column:
                link_button(f"{stop.title} on turn {stop.location.turn:,}", stop.location, stop.view)
                show_excerpt(stop.block, miss.need.value, stop.note)
    elif totals.misses:
        st.caption("This thread misses nothing. The misses are in other threads.")
    st.caption(LIMITS + RANGE * (totals.misses_at_best < totals.misses))


def _summary(now: Totals, was: Totals) -> None:
    affected = f"on {now.turns_with_misses:,} of {counted(now.turns_with_needs, 'turn')} that use one"
    rate = percent(now.misses / now.needs if now.needs else None)
    edited = f"{now.edited_line_misses:,} of {now.edited_lines:,}" if now.edited_lines else "no edits"
    figures(
        ("Missing in tool calls", f"{miss_range(now)} ({rate})" if now.needs else "no evidence", affected),
        ("Only the name is left", f"{now.name_only:,}", "counted as missing"),
        ("Edited lines missing", edited, "an edit must quote them exactly"),
    )
    fetched = f"{counted(now.refetch_calls, 'call')}, {size(now.refetch_tokens)} tokens"
    figures(
        ("Fetching them again", money(now.refetch_cost_usd), fetched),
        ("Missing in answers", f"{now.prose_misses:,}", f"of {now.prose_needs:,}, counted apart"),
        (
            "User messages whole at the end",
            f"{now.user_messages_kept:,} of {now.user_messages:,}",
            f"{was.user_messages_kept:,} as logged",
        ),
    )


def _row(result: ThreadResult, miss: Miss, entered: int) -> dict[str, object]:
    came, removed, used = (result.turns[at - 1].number for at in (entered, miss.removed_on, miss.need.turn))
    user = result.thread.blocks[miss.need.used_in]
    return {
        "Value": miss.need.value,
        "Came in": came,
        "Removed": removed,
        "Used": used,
        "Used by": tool_name(user.tool) or "an answer",
        "Removed by": reason_for(miss.edit),
        "Left": "the name" if miss.name_only else "nothing",
        "Fate": "gone" if miss.source is None else "re-fetchable",
    }


def _stops_of(result: ThreadResult, miss: Miss, entered: int) -> list[Stop]:
    """Returns where a missing value came in, was removed and was used."""
    need, edit, blocks = miss.need, miss.edit, result.thread.blocks

    def stop(title: str, index: int, block: Block, view: str = "Window", note: str = "") -> Stop:
        return Stop(title, at_turn(result, index, block.id, need.value), view, block, note)

    # Cuts lists neither the agent's own edits nor what is only hidden from a sub-agent.
    is_cut = edit in result.turns[miss.removed_on - 1].assembly.changes and not edit.reason.logged
    why = f"{reason_for(edit)}: {edit.action}"
    return [
        stop("Came in", entered, blocks[need.origin]),
        stop("Removed", miss.removed_on, edit.entry.block, "Cuts" if is_cut else "Window", why),
        stop("Used", need.turn, blocks[need.used_in]),
    ]
