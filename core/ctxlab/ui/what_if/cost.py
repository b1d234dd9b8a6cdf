"""Where the money goes, as logged and under the policy, and how far to trust the simulator."""

from collections import Counter
from typing import Any

import streamlit as st

from ctxlab.model import Usage
from ctxlab.prices import Prices
from ctxlab.replay.fidelity import Fidelity, fidelity
from ctxlab.replay.results import Outcome
from ctxlab.text import counted, money, percent
from ctxlab.ui.library import SessionView
from ctxlab.ui.text import figures, md
from ctxlab.ui.what_if.trial import WhatIfTrial
from ctxlab.ui.widgets import table, tokens_column

SIDE = "Side calls and server tools"
OTHER = "Summariser and sub-agent calls, net"
REFETCHING = "Re-fetching what is missing"
TOTAL = "Total"


def show_cost(trial: WhatIfTrial) -> None:
    prices = trial.view.replayer.prices
    (was_tokens, was), (now_tokens, now) = (_bill(side, prices) for side in (trial.baseline, trial.outcome))
    baseline, totals = trial.baseline.totals, trial.outcome.totals
    rows = [
        {"Paid for": name, "Logged tokens": was_tokens.get(name), "What-if tokens": now_tokens.get(name)}
        | {"Logged": money(was.get(name), name == TOTAL and baseline.cost_is_partial)}
        | {"What-if": money(now.get(name), name == TOTAL and totals.cost_is_partial)}
        | {"Change": _signed(now[name] - was[name]) if was and now else ""}
        for name in (*_parts(Usage()), SIDE, OTHER, REFETCHING, TOTAL)
        if name != SIDE or was.get(SIDE) or now.get(SIDE)
    ]
    columns: dict[str, Any] = {
        name: st.column_config.TextColumn(width=120, alignment="right")
        for name in ("Logged", "What-if", "Change")
    }
    columns["Paid for"] = st.column_config.TextColumn(width=260)
    table(rows, **columns, **{name: tokens_column(width=120) for name in ("Logged tokens", "What-if tokens")})
    notes = [
        "The what-if's cost is the logged bill plus the simulated difference.",
        f"Compactions: {totals.compactions:,}, against {baseline.compactions:,} in the log.",
    ]
    if baseline.unlogged_summariser_cost_usd:
        omitted = money(baseline.unlogged_summariser_cost_usd)
        notes.append(f"The log omits about {omitted} of summariser calls. Undoing them is credited.")
    if not (was and now):
        notes.append("A model has no price. Give one under Prices.")
    elif baseline.cost_is_partial or totals.cost_is_partial:
        notes.append("Unpriced calls add tokens but no money.")
    st.caption(md(" ".join(notes)))
    _show_fidelity(trial.view)


def _signed(dollars: float) -> str:
    return "" if abs(dollars) < 0.005 else "+" * (dollars > 0) + money(dollars)


def _parts(usage: Usage) -> dict[str, Usage]:
    return {
        "Cache reads": Usage(cache_read=usage.cache_read),
        "Cache writes": Usage(cache_write=usage.cache_write, cache_write_1h=usage.cache_write_1h),
        "Uncached input": Usage(input=usage.input),
        "Output": Usage(output=usage.output),
    }


def _bill(outcome: Outcome, prices: Prices) -> tuple[dict[str, int], dict[str, float]]:
    """Tokens and dollars by what was paid for. No dollars if nothing is priced."""
    tokens: Counter[str] = Counter()
    dollars = dict.fromkeys([*_parts(Usage()), SIDE], 0.0)
    for result in outcome.threads:
        for turn, replayed in zip(result.thread.turns, result.turns, strict=True):
            pricing = prices.pricing_of(turn)
            dollars[SIDE] += 0 if replayed.inherited else replayed.side_cost_usd
            for name, part in _parts(Usage() if replayed.inherited else replayed.usage).items():
                tokens[name] += part.prompt + part.output
                dollars[name] += pricing.rates(replayed.usage.prompt).cost(part) if pricing else 0
    totals = outcome.totals
    if totals.cost_usd is None or totals.full_cost_usd is None:
        return tokens, {}
    rest = {
        OTHER: round(totals.cost_usd + totals.guessed_cost_usd - sum(dollars.values()), 6) + 0.0,
        REFETCHING: totals.refetch_cost_usd or 0.0,
    }
    return tokens, dollars | rest | {TOTAL: totals.full_cost_usd}


def _show_fidelity(view: SessionView) -> None:
    st.markdown("###### How far to trust the simulator on this log")
    found = _fidelity(view, view.session_key)
    if found.growth_error is None and found.input_cost_error is None:
        st.caption("The log has no billed usage to test it against, so every figure is an estimate.")
        return
    predicted = f"{money(found.predicted_input_cost_usd)} predicted, {money(found.input_cost_usd)} billed"
    figures(
        (
            "Error in a turn's growth",
            percent(found.growth_error),
            f"median of {counted(found.growth_turns, 'turn')}",
        ),
        ("Error in input cost", percent(found.input_cost_error), predicted),
        (
            "Unpredicted cache breaks",
            f"{found.unexplained_breaks:,}",
            f"{money(found.unexplained_break_cost_usd)}, kept on both sides",
        ),
    )
    st.caption(
        "Sizes are fitted on the first half of the main thread and tested on the second. Input cost is "
        "predicted from prompt sizes and times. The turns up to the first that used the cache show how the "
        "client caches, and count as billed. Replay gives the causes of the breaks."
    )


@st.cache_resource(max_entries=4, show_spinner="Testing the simulator")
def _fidelity(_view: SessionView, session: str) -> Fidelity:
    return fidelity(_view.replayer.session.main, _view.replayer.prices)
