"""The policy as a form, grouped by move. A technique shows its settings only while it is on."""

from collections.abc import Callable, Mapping
from typing import get_args

import streamlit as st

from ctxlab.assembler.policy import STRATEGIES, Cache, Components, Policy
from ctxlab.assembler.policy_files import Data, presets
from ctxlab.assembler.strategy import Move, Strategy
from ctxlab.ui.library import Opened
from ctxlab.ui.selection import preset_data, preset_of
from ctxlab.ui.text import md
from ctxlab.ui.what_if.fields import Form
from ctxlab.ui.what_if.trial import starting_settings
from ctxlab.ui.widgets import controlled

CUSTOM = "Your own"
# The settings shown at once. Any other technique shows its first two.
MAIN_SETTINGS = {
    "budget": ("total", "reserve_for_output", "history", "tool_output", "retrieved"),
    "clear_tool_results": ("trigger", "keep", "at_least"),
    "compaction": ("threshold", "keep_recent", "summary_tokens"),
    "isolate": ("tools", "inline"),
    "scratch": ("over",),
    "select_tools": ("keep",),
}
REPLACED_BY = {"scratch.over": "over_characters", "scratch.preview_tokens": "preview_characters"}


def policy_editor(
    view: Opened, read: Callable[[], Data], write: Callable[[Data], None], idle: Mapping[str, str]
) -> None:
    form = Form(read, write, *_facts(view, view.session_key))
    _preset_box(form)
    in_form_order = [it for rule in Policy.model_fields for it in STRATEGIES if it.rule == rule]
    for move in get_args(Move):
        st.markdown(f"###### {move}")
        for strategy in (it for it in in_form_order if it.move == move):
            _technique(view, form, strategy, idle.get(strategy.rule))
    st.markdown("###### Replay")
    section = st.expander("Model, cache and logged edits", key="more-replay", on_change="rerun")
    if section.open:
        with section:
            form.fields("", Policy, ("logged_edits", "apply_to", "model", "server_side"))
            form.fields("cache", Cache, list(Cache.model_fields))
            form.fields("components", Components, list(Components.model_fields))


@st.cache_resource(max_entries=4, show_spinner=False)
def _facts(_view: Opened, session: str) -> tuple[int, list[str], list[str]]:
    """The largest window that the session could reach, its tools, and its sub-agents."""
    agents = _view.replayer.session.agents
    largest = max(thread.tokens(range(len(thread.blocks))) for thread in agents)
    tools = sorted({block.tool for thread in agents for block in thread.blocks if block.tool})
    return max(2000, round(1.25 * largest)), tools, ["*", *(it.id for it in agents[1:])]


def _preset_box(form: Form) -> None:
    def choose(name: str) -> None:
        form.write(preset_data().get(name, form.read()))

    name = preset_of(form.read())
    options = [*preset_data(), *([] if name else [CUSTOM])]
    st.selectbox("Preset", options, **controlled("preset", name or CUSTOM, choose))
    if name:
        st.caption(md(presets()[name]))


def _technique(view: Opened, form: Form, strategy: type[Strategy], idle: str | None) -> None:
    rule, is_on = strategy.rule, isinstance(form.value(strategy.rule), dict)
    switch = form.bound(rule, is_on, lambda on: starting_settings(view, rule) if on else None)
    st.toggle(strategy.title, help=strategy.__doc__, **switch)
    if not is_on:
        return
    names = {name: _in_force(form, rule, name) for name in strategy.model_fields}
    main = [names[name] for name in MAIN_SETTINGS.get(rule, tuple(names)[:2])]
    rest = [name for name in dict.fromkeys(names.values()) if name not in main]
    with st.container(border=True, gap="xsmall"):
        if idle:
            st.caption(f":orange[:material/info:] {md(idle)}")
        form.fields(rule, strategy, main)
        if rest:
            changed = sum(form.value(f"{rule}.{name}") is not None for name in rest)
            title = f"More settings ({changed} set)" if changed else "More settings"
            section = st.expander(title, key=f"more-{rule}", on_change="rerun", type="compact")
            if section.open:
                with section:
                    form.fields(rule, strategy, rest)


def _in_force(form: Form, rule: str, name: str) -> str:
    """The setting, or the one that has replaced it: a control that changes nothing is not shown."""
    other = REPLACED_BY.get(f"{rule}.{name}")
    return other if other and form.value(f"{rule}.{other}") is not None else name
