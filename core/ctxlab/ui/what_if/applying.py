"""The Run it tab: the ways to apply the policy, and a replay of what the proxy would do with it."""

from collections.abc import Sequence

import streamlit as st

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_data
from ctxlab.assembler.proxy_policy import proxy_policy
from ctxlab.explain import verdicts
from ctxlab.explain.proxy_command import PROGRAMS, demo_command, proxy_notes, run_command
from ctxlab.tune.exports import ADAPTER_OF_FORMAT, AdapterLine, adapter_lines
from ctxlab.tune.targets import CLAUDE_CODE, CODEX
from ctxlab.tune.wording import ADAPTERS
from ctxlab.ui.links import landing
from ctxlab.ui.options import keep
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md, quoted
from ctxlab.ui.what_if.trial import WhatIfTrial, trial_of

THEN_MEASURE = (
    "**Then measure.** Editing can change what the agent does. Add `--control 50%`, which leaves half of "
    "your sessions alone, and Compare shows the real saving."
)
COMPACTION_SETTINGS = {
    CLAUDE_CODE.title: (CLAUDE_CODE.name, "CLAUDE_CODE_AUTO_COMPACT_WINDOW"),
    CODEX.title: (CODEX.name, "model_auto_compact_token_limit"),
}
"""By agent: its target in Tune, and its own setting for when to compact."""


def show_ways_to_run(trial: WhatIfTrial) -> None:
    session, agent = trial.view.summary, trial.view.summary.agent_name
    with landing("run", trial.key):
        if session.scripted:
            show_demo_command(trial.policy)
        if trial.policy.compaction and agent in COMPACTION_SETTINGS:
            _show_own_setting(agent)
        if agent not in PROGRAMS:
            _show_adapter(trial.view.replayer.session.format)
        _show_proxy_command(trial, agent)


def show_demo_command(policy: Policy) -> None:
    st.markdown(
        "**Try it without a key.** This runs a scripted agent with and without a small cap on its results."
    )
    st.code("ctxlab run --demo", "bash")
    if proxy_policy(policy)[0].strategies():  # the demo has no model to write a summary
        st.markdown(
            "This runs it under the policy here. Its results have about 1k tokens and its prompts at most "
            "5k, so lower any size to match."
        )
        st.code(demo_command(policy), "bash", wrap_lines=True)


def show_adapter_tabs(lines: Sequence[AdapterLine]) -> None:
    for tab, line in zip(st.tabs([line.title for line in lines]), lines, strict=True):
        tab.code(line.code, "python", wrap_lines=True)


def _show_adapter(log_format: str) -> None:
    """Shows the line for the framework that wrote the log, or else for each."""
    st.markdown(f"**Add one line to your own agent,** with the export from Policy file. {md(ADAPTERS)}")
    lines = adapter_lines("policy.toml")
    show_adapter_tabs([line for line in lines if line.extra == ADAPTER_OF_FORMAT.get(log_format)] or lines)


def _show_own_setting(agent: str) -> None:
    target, setting = COMPACTION_SETTINGS[agent]
    st.markdown(
        f"**Compact with {agent}'s own setting,** `{setting}`. It needs no proxy and no second key. "
        f"{agent} compacts in its own way, so let Tune find the value and write the file."
    )
    if st.button(f"Tune {agent}'s settings", icon=":material/tune:"):
        keep("target", target, page="Tune")
        st.switch_page("pages/tune.py")


def _show_proxy_command(trial: WhatIfTrial, agent: str) -> None:
    view, applied = trial.view, proxy_policy(trial.policy)[0]
    data = policy_data(applied)
    verdict = verdicts.verdict(trial.baseline.totals, trial_of(view, data).outcome.totals)
    st.markdown("**Run it through the proxy,** which goes between your agent and its provider.")
    st.code(run_command(trial.policy, agent), "bash", wrap_lines=True)
    if trial.policy.strategies() and not applied.strategies():
        quoted("As it stands, this command applies none of the policy's rules.", "warning")
    st.markdown(f"Through the proxy, simulated: {md(verdict)}")
    for note in proxy_notes(trial.policy, agent):
        quoted(note)
    if view.replayer.session.main.was_edited:
        quoted("This session already ran under a policy. A replay adds its edits to that policy's.")
    if data != policy_data(trial.policy):
        st.button(
            "Open the proxy's version of the policy", on_click=setattr, args=(selection(), "policy", data)
        )
    st.markdown(THEN_MEASURE)
