"""What to tune for, and on which sessions. All of it lives in the URL."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.store import Store
from ctxlab.store.queries import Summary
from ctxlab.text import counted, money, size
from ctxlab.tune.figures import Limits
from ctxlab.tune.results import SearchPlan
from ctxlab.tune.targets import TARGETS
from ctxlab.ui.filter_menu import filter_menu
from ctxlab.ui.library import Library
from ctxlab.ui.options import keep, recall
from ctxlab.ui.prices import prices_button
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import controlled, kept, select

MISS_RATES = [0, 0.0025, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.2]
PEAKS = [0, *(1_000 * thousands for thousands in (16, 32, 50, 64, 100, 128, 150, 200, 272, 400))]
TRIALS = [20, 60, 200, 500, 1_000]
COSTLIEST = 20
"""How many sessions a first visit tunes on, so that it takes no more than a minute or so."""
EVERY_SESSION = "*"


@dataclass(frozen=True)
class Choices:
    shelf: Library
    sessions: Mapping[str, Summary]
    """The costliest first."""
    plan: SearchPlan
    left_out: int
    """How many more sessions pass the filters."""

    @property
    def store(self) -> Store:
        """Holds the sessions and their scores. The samples' is in memory."""
        return self.shelf.holder(next(iter(self.sessions)))

    @property
    def revision(self) -> str:
        """Changes with these sessions and the prices. The library's changes with any session."""
        facts = self.store.database.path, list(self.sessions.values()), self.shelf.prices
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def choose(shelf: Library) -> Choices:
    if not (passed := filter_menu(shelf, (shelf.own or shelf.samples).values())):
        raise CtxlabError("No session passes the filters.")
    passed = _without_policy_runs(shelf, passed)
    offered = {session.id: session for session in sorted(passed, key=lambda row: -(row.cost_usd or 0))}
    default = SearchPlan()
    name = select("Run it with", "target", list(TARGETS), default.target.name, lambda key: TARGETS[key].title)
    st.caption("Only settings that this can express are tried.")
    sessions = _sessions(offered, "sessions" if shelf.own else "samples")
    rate = select(
        "Later-used values missed, at most",
        "misses",
        MISS_RATES,
        default.limits.miss_rate,
        lambda share: f"{100 * share:g}%",
    )
    peak = select(
        "Peak window, at most", "peak", PEAKS, 0, lambda cap: size(cap) if cap else "The model's window"
    )
    with st.container(horizontal=True, wrap=False):
        trials = select("Policies to try", "trials", TRIALS, default.trials)
        seed = select("Seed", "seed", range(10), default.seed)
    prices_button(model for session in sessions.values() for model in session.models)
    plan = SearchPlan(TARGETS[name], Limits(rate, peak or None), trials, seed)
    return Choices(shelf, sessions, plan, len(offered) - len(sessions))


def _without_policy_runs(shelf: Library, sessions: list[Summary]) -> list[Summary]:
    """Leaves out the sessions that ran under a policy, unless they are asked for or there are no others."""
    count = sum(session.id in shelf.under_a_policy for session in sessions)
    if count in (0, len(sessions)):
        return sessions
    tip = "A replay would add its edits to those of the policy that they ran under."
    if st.toggle(f"Include {count:,} run under a policy", help=tip, **kept("policy-runs", False)):
        return sessions
    unwanted = shelf.under_a_policy.difference(recall("sessions", list[str]()))
    return [session for session in sessions if session.id not in unwanted]


def _sessions(offered: Mapping[str, Summary], noun: str) -> dict[str, Summary]:
    asked: list[str] = recall("sessions", [])
    picked = [session_id for session_id in offered if session_id in asked]
    if missing := sorted({*asked} - {*offered, EVERY_SESSION}):
        selection().notify(
            f"Left out of the tuning, since there is no such session here: {', '.join(missing)}."
        )
        keep("sessions", picked)
    is_many = len(offered) > COSTLIEST
    takes_all = EVERY_SESSION in asked or not is_many
    st.multiselect(
        "Sessions",
        offered,
        format_func=lambda session_id: _label(offered[session_id]),
        placeholder=f"All {counted(len(offered), noun[:-1])}" if takes_all else f"The {COSTLIEST} costliest",
        **controlled("tune-sessions", picked, lambda ids: keep("sessions", ids)),
    )
    if is_many and not picked:
        switch = controlled("tune-all", takes_all, lambda on: keep("sessions", EVERY_SESSION * on))
        st.toggle(f"Use all {len(offered):,}", **switch)
    return {key: offered[key] for key in picked or list(offered)[: None if takes_all else COSTLIEST]}


def _label(session: Summary) -> str:
    return f"{session.title[:40]} · {money(session.cost_usd, session.cost_is_partial)} · {session.id}"
