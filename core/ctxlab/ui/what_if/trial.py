"""The chosen policy, and its replay."""

import json
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import streamlit as st

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import Data, validated
from ctxlab.assembler.strategies.compaction import Compaction
from ctxlab.explain.policy_warnings import idle_rules
from ctxlab.live.summaries import replay_with
from ctxlab.ranking.models import models_of
from ctxlab.replay.results import Outcome, ThreadResult, Totals, TurnResult
from ctxlab.replay.savings import NOTICEABLE
from ctxlab.store import Store
from ctxlab.store.summaries import StoredSummary, written_summaries
from ctxlab.ui.library import SessionView, sample_store
from ctxlab.ui.selection import preset_data, selection

ROUND_SIZES = [
    round(step * scale)
    for scale in (100, 1_000, 10_000, 100_000, 1_000_000)
    for step in (1, 1.2, 1.5, 2, 2.5, 3, 3.2, 4, 5, 6, 7, 8, 9)
]


def _round_size(tokens: float) -> int:
    return min(ROUND_SIZES, key=lambda size: abs(size - tokens))


def starting_settings(view: SessionView, rule: str) -> dict[str, Any]:
    """What a rule is switched on with, so that it has something to do in this session."""
    sizes = view.replayer.session.main.prompt_sizes()
    halfway = _round_size((min(sizes) + max(sizes)) / 2)
    settings: dict[str, dict[str, Any]] = {
        "budget": {"total": halfway},
        "compaction": {"threshold": halfway} | turns_to_keep(sizes, halfway),
        "clear_tool_results": {"trigger": halfway, "at_least": _round_size(halfway / 5)},
        "select_history": {"trigger": _round_size(halfway / 2), "tokens": _round_size(halfway / 6)},
    }
    return settings.get(rule, {})


def turns_to_keep(sizes: list[int], threshold: int) -> dict[str, int]:
    """Lowers `keep_recent` if the default would fill over half the room, and so compact on every turn."""
    growth = sum(max(0, after - before) for before, after in pairwise(sizes)) / len(sizes)
    fitting = max(1, int((threshold - min(sizes)) / 2 / max(1, growth)))
    return {"keep_recent": fitting} if fitting < Compaction().keep_recent else {}


def chosen_policy(view: SessionView) -> Data:
    data = selection().policy
    return _first_policy(view, view.session_key) if data is None else data


@st.cache_resource(max_entries=16, show_spinner="Choosing a policy to start from")
def _first_policy(_view: SessionView, session: str) -> Data:
    """The first of some common policies that saves something. If none does, the log as it is."""
    candidates: list[Data] = [
        *({rule: starting_settings(_view, rule)} for rule in ("compaction", "clear_tool_results")),
        preset_data()["recommended"],
        {"cap_tool_output": {}},
    ]
    logged = _view.replayer.baseline.totals
    return next((data for data in candidates if _saves(logged, trial_of(_view, data).outcome.totals)), {})


def _saves(logged: Totals, replayed: Totals) -> bool:
    if logged.full_cost_usd and replayed.full_cost_usd is not None:
        return replayed.full_cost_usd < (1 - NOTICEABLE) * logged.full_cost_usd
    return replayed.prompt_tokens < (1 - NOTICEABLE) * logged.prompt_tokens


@dataclass(frozen=True)
class WhatIfTrial:
    """One policy on the open session."""

    view: SessionView
    outcome: Outcome
    idle: dict[str, str]
    """Why each rule that changed nothing did not."""
    summaries: list[StoredSummary]
    """The real ones that took the place of stand-ins."""
    key: str
    """Changes whenever the outcome does."""

    @property
    def policy(self) -> Policy:
        return self.outcome.policy

    @property
    def baseline(self) -> Outcome:
        return self.view.replayer.baseline

    @cached_property
    def result(self) -> ThreadResult:
        """The replayed thread that holds the open one: itself, or the parent into which it was inlined."""
        return self.outcome.holding(self.view.thread.id)

    @cached_property
    def index(self) -> int:
        """The chosen turn's number in `result`."""
        return self.result.index(self.view.thread.id, self.view.turn)

    @property
    def turn(self) -> TurnResult:
        return self.result.turns[self.index - 1]


def trial_of(view: SessionView, data: Data) -> WhatIfTrial:
    """Replays a policy, or raises PolicyError. Uses the stored summaries, and never has one written."""
    policy, stored = validated(data), stored_summaries(view)
    key = f"{view.session_key} {hash(stored)} {json.dumps(data, sort_keys=True)}"
    with (
        st.spinner("Ranking with the policy's model", show_time=True) if models_of(policy) else nullcontext()
    ):
        return WhatIfTrial(view, *_replayed(view, policy, stored, key), key)


def summary_store(view: SessionView) -> Store:
    """Returns where summaries and runs are kept. A demo has no database, so it keeps them in memory."""
    return view.library.store or sample_store()


def stored_summaries(view: SessionView) -> tuple[StoredSummary, ...]:
    if view.library.store:
        return _stored(view, view.session_key)  # opening the file on every move of a slider would be slow
    return written_summaries(sample_store(), view.replayer.session.id)


@st.cache_resource(max_entries=4, show_spinner=False)
def _stored(_view: SessionView, session: str) -> tuple[StoredSummary, ...]:
    return written_summaries(summary_store(_view), _view.replayer.session.id)


@st.cache_resource(max_entries=12, show_spinner=False)
def _replayed(
    _view: SessionView, _policy: Policy, _stored: tuple[StoredSummary, ...], key: str
) -> tuple[Outcome, dict[str, str], list[StoredSummary]]:
    outcome, used = replay_with(_view.replayer, _policy, _stored)
    return outcome, idle_rules(_view.replayer.session, outcome), used
