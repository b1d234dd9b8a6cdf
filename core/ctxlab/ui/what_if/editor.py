"""The policy as a form, grouped by move. A technique shows its settings only while it is on."""

from collections.abc import Callable, Mapping
from typing import get_args

import streamlit as st

from ctxlab.assembler.policy import STRATEGIES, Cache, Components, Policy
from ctxlab.assembler.policy_files import Data, presets
from ctxlab.assembler.ranking_models import Embedder, Reranker
from ctxlab.assembler.strategies.budget import CAPPED
from ctxlab.assembler.strategy import Move, PolicyTable
from ctxlab.explain.policy_warnings import RANKING_RULES
from ctxlab.text import size
from ctxlab.ui.block_names import RULES
from ctxlab.ui.library import SessionView
from ctxlab.ui.selection import preset_data, preset_of
from ctxlab.ui.text import md
from ctxlab.ui.what_if.fields import Form
from ctxlab.ui.what_if.trial import WhatIfTrial, starting_settings
from ctxlab.ui.widgets import controlled, section

CUSTOM = "Custom"
CAPS = ("system", "tools", "memory", "retrieved", "history", "tool_output")
# The settings shown at once. Any other technique shows its first two.
MAIN_SETTINGS = {
    "budget": ("total", *CAPS, "reserve_for_output"),
    "clear_tool_results": ("trigger", "keep", "at_least"),
    "compaction": ("threshold", "keep_recent", "summary_tokens"),
    "embedder": ("model", "weight"),
    "reranker": ("model",),
    "isolate": ("tools", "inline"),
    "scratch": ("over",),
    "select_tools": ("keep",),
}
REPLACED_BY = {"scratch.over": "over_characters", "scratch.preview_tokens": "preview_characters"}


def policy_editor(
    view: SessionView, read: Callable[[], Data], write: Callable[[Data], None], trial: WhatIfTrial | None
) -> None:
    """Draws the form. `trial` is the policy's replay, or None if it cannot run."""
    idle = trial.idle if trial else {}
    form = Form(read, write, *_facts(view, view.session_key), _budget_use(trial) if trial else {})
    _preset_box(form)
    in_form_order = [kind for rule in Policy.model_fields for kind in STRATEGIES if kind.rule == rule]
    for move in get_args(Move):
        st.markdown(f"###### {move}")
        for strategy in (kind for kind in in_form_order if kind.move == move):
            _technique(view, form, strategy.rule, strategy.title, strategy, idle)
        if move == "Select":
            _technique(view, form, "embedder", "Rank by meaning", Embedder, idle)
            _technique(view, form, "reranker", "Rank chunks with a reranker", Reranker, idle)
    st.markdown("###### Replay")
    more = section("Model, cache and logged edits", "more-replay")
    if more.open:
        with more:
            form.fields("", Policy, ("logged_edits", "apply_to", "model", "server_side"))
            form.fields("cache", Cache, list(Cache.model_fields))
            form.fields("components", Components, list(Components.model_fields))


@st.cache_resource(max_entries=4, show_spinner=False)
def _facts(_view: SessionView, session: str) -> tuple[int, list[str], list[str]]:
    """The largest window that the session could reach, its tools, and its sub-agents."""
    agents = _view.replayer.session.agents
    largest = max(thread.tokens(range(len(thread.blocks))) for thread in agents)
    tools = sorted({block.tool for thread in agents for block in thread.blocks if block.tool})
    return max(2000, round(1.25 * largest)), tools, ["*", *(agent.id for agent in agents[1:])]


def _budget_use(trial: WhatIfTrial) -> dict[str, str]:
    """What the open turn's window holds of each cap, whether or not the cap is set."""
    if not (budget := trial.policy.budget):
        return {}
    assembly = trial.turn.assembly
    used = {name: sum(assembly.components[part] for part in parts) for name, parts in CAPPED.items()}
    notes = {}
    for name, tokens in (used | {"total": assembly.tokens}).items():
        note = f"uses {size(tokens)}" + (f" of {size(budget.limits[name])}" if name in budget.limits else "")
        notes[f"budget.{name}"] = f":orange[{note}]" if name in assembly.over_budget else note
    return notes


def _preset_box(form: Form) -> None:
    def choose(name: str) -> None:
        form.write(preset_data().get(name, form.read()))

    name = preset_of(form.read())
    options = [*preset_data(), *([] if name else [CUSTOM])]
    st.selectbox("Preset", options, **controlled("preset", name or CUSTOM, choose))
    if name:
        st.caption(md(presets()[name]))


def _technique(
    view: SessionView, form: Form, rule: str, title: str, table: type[PolicyTable], idle: Mapping[str, str]
) -> None:
    is_on = isinstance(form.value(rule), dict)
    switch = form.bound(rule, is_on, lambda on: starting_settings(view, rule) if on else None)
    st.toggle(title, help=table.__doc__, **switch)
    if not is_on:
        return
    names = {name: _in_force(form, rule, name) for name in table.model_fields}
    main = [names[name] for name in MAIN_SETTINGS.get(rule, tuple(names)[:2])]
    rest = [name for name in dict.fromkeys(names.values()) if name not in main]
    with st.container(border=True, gap="xsmall"):
        if rule in idle:
            st.caption(f":orange[:material/info:] {md(_why_idle(rule, idle[rule]))}")
        form.fields(rule, table, main)
        if rest:
            changed = sum(form.value(f"{rule}.{name}") is not None for name in rest)
            label = f"More settings ({changed} set)" if changed else "More settings"
            more = section(label, f"more-{rule}", type="compact")
            if more.open:
                with more:
                    form.fields(rule, table, rest)


def _why_idle(rule: str, reason: str) -> str:
    """Names the rules that would use an embedder or a reranker as the form's switches do."""
    users = RANKING_RULES.get(rule, ())
    return reason.replace(", ".join(users), ", ".join(f"“{RULES[user]}”" for user in users))


def _in_force(form: Form, rule: str, name: str) -> str:
    """The setting, or the one that has replaced it: a control that changes nothing is not shown."""
    other = REPLACED_BY.get(f"{rule}.{name}")
    return other if other and form.value(f"{rule}.{other}") is not None else name
