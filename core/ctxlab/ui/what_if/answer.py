"""What the page opens with: the verdict, four figures and both timelines."""

import streamlit as st

from ctxlab.assembler.policy_files import nearest
from ctxlab.explain import verdicts
from ctxlab.explain.hindsight import hindsight_notes
from ctxlab.explain.policy_warnings import undone, unknown_tools, unpriced_models
from ctxlab.live.summaries import in_use
from ctxlab.prices import listed_models
from ctxlab.replay.results import Totals
from ctxlab.text import size
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.text import figures, headline, md, quoted
from ctxlab.ui.timeline import Panel, show_timeline
from ctxlab.ui.what_if.trial import WhatIfTrial


def show_answer(trial: WhatIfTrial) -> None:
    was, now = trial.baseline.totals, trial.outcome.totals
    headline(verdicts.verdict(was, now))
    # A fixed number of elements, so that the chart below keeps its place and is redrawn, not rebuilt.
    with st.container(gap="xsmall"):
        for warning in (
            *unknown_tools(trial.view.replayer.session, trial.policy),
            *verdicts.warnings(was, now),
        ):
            quoted(warning, "warning")
        for note in (
            *undone(trial.view.replayer.session, trial.policy),
            *hindsight_notes(trial.view.replayer, trial.outcome),
            *_about_the_model(trial),
            *in_use(trial.summaries),
        ):
            quoted(note)
        notes = [*trial.baseline.price_notes, *trial.outcome.price_notes]
        show_price_notes(notes, prices=trial.view.replayer.prices)
        if trial.view.thread.role != "main" and trial.policy.apply_to == "main":
            quoted("The policy acts on the main thread only. Set “Apply to” to all to include this one.")
        basis = "as logged, with guessed turns" if was.guessed_turns else "as logged"
        figures(
            ("Cost, with re-fetching", verdicts.full_cost(now), f"{verdicts.full_cost(was)} {basis}"),
            ("Peak window", size(now.peak_prompt_tokens), f"{size(was.peak_prompt_tokens)} as logged"),
            ("Prompt tokens", size(now.prompt_tokens), f"{size(was.prompt_tokens)} as logged"),
            ("Later-used values missing", *_misses(now)),
        )
    thread = trial.view.thread
    panels = [
        Panel("As logged", trial.baseline.turns(thread.id)),
        Panel("What-if", trial.outcome.turns(thread.id), _level(trial)),
    ]
    show_timeline(thread, panels, "what-if-timeline", 320)
    caveats = [
        "Simulated, over all threads.",
        verdicts.ASSUMPTION,
        verdicts.CACHE_SETTINGS,
        *trial.view.caveats,
    ]
    st.caption(md(" ".join(caveats)))


def _about_the_model(trial: WhatIfTrial) -> list[str]:
    if not (model := trial.policy.model):
        return []
    if model in unpriced_models(trial.outcome):
        return [
            f"{model} is not a listed model. Did you mean {nearest(model, listed_models())}? Until you give "
            "its prices, it is unpriced and taken to count tokens like tiktoken."
        ]
    return ["Sizes are scaled to the other model's tokenizer."]


def _misses(totals: Totals) -> tuple[str, str]:
    if not totals.needs:
        return "no evidence", "no tool call used an earlier value"
    return verdicts.miss_range(totals), f"of {totals.needs:,}; {totals.name_only:,} name only"


def _level(trial: WhatIfTrial) -> tuple[str, int] | None:
    """The limit on the whole prompt that the policy works to."""
    policy = trial.policy
    compaction, clearing = policy.compaction, policy.clear_tool_results
    counts_prompt = compaction and compaction.count == "prompt"
    levels = {
        "Threshold": compaction.threshold_tokens(trial.turn.limit) if compaction and counts_prompt else None,
        "Budget": policy.budget.limits.get("total") if policy.budget else None,
        "Trigger": clearing.trigger if clearing else None,
    }
    return next(((name, level) for name, level in levels.items() if level), None)
