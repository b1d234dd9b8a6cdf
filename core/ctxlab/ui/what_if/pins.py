"""Pinned policies, side by side."""

from string import ascii_uppercase
from typing import Any

import streamlit as st

from ctxlab.assembler.policy_files import Data, PolicyError
from ctxlab.explain import verdicts
from ctxlab.palette import NEUTRAL, SERIES
from ctxlab.ranking.models import NotAskedError
from ctxlab.replay.results import Outcome
from ctxlab.ui.chart import Figure, show_chart
from ctxlab.ui.selection import MAX_PINS, preset_of, selection
from ctxlab.ui.text import md
from ctxlab.ui.timeline import thinned
from ctxlab.ui.what_if.trial import WhatIfTrial, trial_of
from ctxlab.ui.widgets import table


def pin_button(data: Data) -> None:
    chosen = selection()
    is_full = len(chosen.pins) >= MAX_PINS
    tip = (
        f"Unpin one first: {MAX_PINS} is the most"
        if is_full
        else "Keep this policy, to compare it with others"
    )
    # Not in a callback, which would pin the policy from before an edit that this same click commits.
    if st.button("Pin", icon=":material/keep:", help=tip, disabled=is_full or data in chosen.pins):
        chosen.pins, chosen.view = [*chosen.pins, data], "Pinned"
        st.rerun()


def show_pins(trial: WhatIfTrial, current: Data) -> None:
    pins = selection().pins
    if not pins:
        st.caption(f"Pin up to {MAX_PINS} policies with the button at the top, and they appear here.")
    outcomes = {"As logged": trial.baseline}
    for letter, data in zip(ascii_uppercase, pins, strict=False):
        try:
            outcomes[letter] = trial_of(trial.view, data).outcome
            verdict = verdicts.verdict(trial.baseline.totals, outcomes[letter].totals)
        except NotAskedError as error:
            verdict = f"Open this policy to run its {error.model.kind}."
        except PolicyError:
            verdict = "This policy is not valid."
        _pin_row(letter, data, verdict, is_open=data == current)
    if current not in pins:
        outcomes["Current"] = trial.outcome
    columns = {name: verdicts.figures(outcome.totals) for name, outcome in outcomes.items()}
    table(
        [{" ": row} | {name: cells[row] for name, cells in columns.items()} for row in columns["As logged"]]
    )
    show_chart(_windows(outcomes, trial.view.thread.id), "pinned-windows", 220)


def _pin_row(letter: str, data: Data, verdict: str, is_open: bool) -> None:
    chosen = selection()
    with st.container(horizontal=True, vertical_alignment="center", border=True, wrap=False):
        st.markdown(f"**{letter}**", width=20)
        with st.container(gap=None):
            st.markdown(md(verdict))
            st.text(preset_of(data) or ", ".join(_settings(data)))
        st.button("Open", f"open-{letter}", disabled=is_open, on_click=setattr, args=(chosen, "policy", data))
        others = [pin for pin in chosen.pins if pin is not data]
        st.button("Unpin", f"unpin-{letter}", on_click=setattr, args=(chosen, "pins", others))


def _settings(data: dict[str, Any], prefix: str = "") -> list[str]:
    """Lists a policy's settings as `--set` takes them."""
    return [
        setting
        for key, value in data.items()
        for setting in (
            _settings(value, f"{prefix}{key}.") or [f"{prefix}{key}=on"]
            if isinstance(value, dict)
            else [f"{prefix}{key}={value}"]
        )
    ]


def _windows(outcomes: dict[str, Outcome], thread_id: str) -> Figure:
    traces = []
    for (name, outcome), colour in zip(outcomes.items(), (NEUTRAL, *SERIES), strict=False):
        sizes = [turn.assembly.tokens for turn in outcome.turns(thread_id)]
        shown = thinned(sizes)
        points = {"x": [at + 1 for at in shown], "y": [sizes[at] for at in shown]}
        traces.append(points | {"name": name, "mode": "lines", "line": {"color": colour, "width": 1.6}})
    layout = {
        "margin": {"l": 48, "r": 8, "t": 8, "b": 22},
        "yaxis": {
            "tickformat": "~s",
            "rangemode": "tozero",
            "title": {"text": "Window"},
            "hoverformat": ".3~s",
        },
        "xaxis": {"showgrid": False},
        "hovermode": "x unified",
    }
    return {"data": traces, "layout": layout}
