"""The Summaries tab: has a model write what the policy's stand-ins stand for."""

from dataclasses import dataclass
from functools import partial

import streamlit as st

from ctxlab.assembler.policy_files import Data, with_setting
from ctxlab.assembler.summaries import SUMMARY_PROMPT, text_of
from ctxlab.explain.verdicts import miss_range
from ctxlab.live.cost_estimate import CostEstimate
from ctxlab.live.describing import spent
from ctxlab.live.runs import LiveRun
from ctxlab.live.summaries import Summarising, SummaryFold, SummarySettings, folds, replay_with
from ctxlab.model import Usage
from ctxlab.store.summaries import StoredSummary, forget_summaries, save_summaries
from ctxlab.text import counted, money, size, without_terminal_codes
from ctxlab.ui.block_names import one_line
from ctxlab.ui.live.sending import request_section, send_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.status import arriving, show_status, watched
from ctxlab.ui.rows import choice_table
from ctxlab.ui.selection import selection
from ctxlab.ui.text import figures, headline, quoted
from ctxlab.ui.what_if.trial import WhatIfTrial, starting_settings, stored_summaries
from ctxlab.ui.widgets import tokens_column, turn_column
from ctxlab.wire.types import Json


@dataclass(frozen=True)
class _Progress:
    """How far one model and prompt have got with a policy."""

    calls: list[Usage]
    cached: list[StoredSummary]


def show_summaries(trial: WhatIfTrial, setup: Setup, data: Data) -> None:
    view, made = trial.view, list(folds(trial.outcome))
    if not made:
        _offer_compaction(trial, data)
        return
    store, session, saved = setup.store, setup.session_id, setup.preferences
    prompt = saved.get("prompt", "").strip() or SUMMARY_PROMPT
    plan = Summarising(view.replayer, trial.policy, store, setup.model, prompt, api=setup.api)
    progress = _progress(plan, trial.key, plan.model, prompt, plan.api.name)
    # The results are in the summary cache, so only the latest run matters.
    run = next((run for run in setup.runs_of(SummarySettings) if run.settings == plan.settings), None)
    _answer(trial, made, CostEstimate.of(progress.calls, setup.pricing), run)
    st.text_area(
        "Summary prompt", height=90, placeholder=SUMMARY_PROMPT, **saved.field("prompt", SUMMARY_PROMPT)
    )
    with st.container(horizontal=True):
        send_button("Write summaries", setup, SummarySettings, plan if progress.calls else None)
        if not progress.calls and progress.cached != trial.summaries:
            tip = "This model has already written them with this prompt. Nothing is sent."
            st.button(
                "Use the stored ones",
                help=tip,
                on_click=save_summaries,
                args=(store, session, progress.cached),
            )
        if stored := len(stored_summaries(view)):
            with st.popover(
                "Delete stored summaries", disabled=any(other.is_running for other in setup.runs)
            ):
                st.button(
                    f"Delete all {stored:,} of this session", on_click=forget_summaries, args=(store, session)
                )
    show_status(setup, [run] if run else [])
    if run and run.is_running:
        watched(setup, run, partial(_show_arriving, setup))
    else:
        _show_folds(made)
    kept_where = "kept in your database" if view.library.store else "kept until this demo ends"
    st.caption(
        f"Summaries are {kept_where}, by model, prompt and input. What-if and reruns use them wherever they "
        "fit, and never write one. A change to the policy that moves a compaction brings the stand-ins "
        "back."
    )
    if progress.calls:
        request_section("The next request", "summary", partial(_next_request, plan))


@st.cache_resource(max_entries=4, show_spinner="Pricing the summaries")
def _progress(_plan: Summarising, trial: str, model: str, prompt: str, api: str) -> _Progress:
    return _Progress(_plan.calls(), replay_with(_plan.replayer, _plan.policy, _plan.cached())[1])


def _next_request(plan: Summarising) -> Json:
    return next(plan.wanted(), {})


def _offer_compaction(trial: WhatIfTrial, data: Data) -> None:
    headline("This policy makes no summary in this session, so there is none to write.")
    compacting = with_setting(data, "compaction", starting_settings(trial.view, "compaction"))
    if compacting != data:
        st.button("Compact halfway to the peak", on_click=setattr, args=(selection(), "policy", compacting))
    else:
        quoted("The policy's other rules may keep the window below its threshold. Try the as-logged policy.")
    st.caption(
        "Compaction, rolling summaries and sub-agents' conclusions use stand-ins until a model writes them."
    )


def _answer(trial: WhatIfTrial, made: list[SummaryFold], quote: CostEstimate, run: LiveRun | None) -> None:
    totals, real = trial.outcome.totals, sum(fold.is_written for fold in made)
    missing = f"{miss_range(totals)} of {totals.needs:,} later-used values would have been missing"
    outcome = missing if totals.needs else "there is no evidence on what would have been missing"
    if real == len(made):
        kind = "real summaries"
    else:
        kind = "some stand-ins left" if real else "stand-ins for summaries"
    headline(f"With {kind}, {outcome}.")
    to_write = (
        "To write the rest" if real < len(made) else "To write them anew",
        money(quote.cost),
        "at most, estimated",
    )
    figures(
        ("Real summaries", f"{real:,} of {len(made):,}", "under this policy"),
        ("Values missing", miss_range(totals), f"of {totals.needs:,}; {totals.name_only:,} still named"),
        ("Still to send", size(quote.prompt_tokens), f"tokens in {counted(quote.calls, 'request')}"),
        ("Spent", spent(run), "on the last run") if run and not quote.calls else to_write,
    )


def _show_arriving(setup: Setup, run: LiveRun | None) -> None:
    if run:
        with st.container(height=280):
            st.markdown(f"**Summary {len(run.results) + 1:,}**")
            st.text(arriving(setup, run))


def _show_folds(made: list[SummaryFold]) -> None:
    listing, detail = st.columns([3, 2], gap="medium")
    rows = [
        {
            "Turn": fold.turn,
            "Replaces": sum(entry.tokens for entry in fold.entry.covers),
            "Tokens": fold.entry.tokens,
        }
        | {"Summary": one_line(fold.entry.block.text) if fold.is_written else "(stand-in)"}
        for fold in made
    ]
    with listing:
        columns = {"Turn": turn_column(), "Replaces": tokens_column(width=80), "Tokens": tokens_column()}
        row = choice_table(rows, "summary", [str(at) for at in range(1, len(made) + 1)], 9, **columns)
    with detail.container(height=306):
        st.text(
            without_terminal_codes(text_of(made[row].entry))
            or "The log has no text to make this summary from."
        )
