"""The Run it tab: the command that applies the policy, and a replay of what the proxy would do."""

import streamlit as st

from ctxlab.assembler.policy_files import policy_data
from ctxlab.assembler.proxy_policy import proxy_policy
from ctxlab.explain import verdicts
from ctxlab.explain.proxy_command import proxy_notes, run_command
from ctxlab.ui.selection import selection
from ctxlab.ui.text import md, quoted
from ctxlab.ui.what_if.trial import WhatIfTrial, trial_of

MEASURE = (
    "**Then measure.** Editing can change what the agent does. Add `--control 50%`, which leaves half of "
    "your sessions alone, and Compare shows the real saving."
)


def show_proxy_command(trial: WhatIfTrial) -> None:
    view, agent = trial.view, trial.view.summary.agent_name
    data = policy_data(proxy_policy(trial.policy)[0])
    verdict = verdicts.verdict(trial.baseline.totals, trial_of(view, data).outcome.totals)
    with st.container(gap="xsmall"):
        st.markdown("This command puts the proxy between your agent and its provider, with this policy.")
        st.code(run_command(trial.policy, agent), "bash", wrap_lines=True)
        st.markdown(f"**Through the proxy, simulated:** {md(verdict)}")
        for note in proxy_notes(trial.policy, agent):
            quoted(note)
        if view.replayer.session.main.was_edited:
            quoted("This session already ran under a policy. A replay adds its edits to that policy's.")
        if data != policy_data(trial.policy):
            st.button(
                "Open the proxy's version of the policy", on_click=setattr, args=(selection(), "policy", data)
            )
        st.markdown(MEASURE)
