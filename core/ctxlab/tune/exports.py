"""A policy as the settings of whatever will run it. Each takes a policy from its own target's space."""

import json
from typing import Any

import tomli_w

from ctxlab.assembler.policy import Policy


def anthropic_request(policy: Policy) -> str:
    """Keyword arguments for `client.beta.messages.create`."""
    betas: list[str] = []
    edits: list[dict[str, Any]] = []
    if clearing := policy.clear_tool_results:
        betas.append("context-management-2025-06-27")
        edits.append(
            {
                "type": "clear_tool_uses_20250919",
                "trigger": _input_tokens(clearing.trigger),
                "keep": {"type": "tool_uses", "value": clearing.keep},
                "clear_at_least": _input_tokens(clearing.at_least),
            }
        )
    if policy.compaction:
        betas.append("compact-2026-01-12")
        edits.append({"type": "compact_20260112", "trigger": _input_tokens(_threshold(policy))})
    return _json({"betas": betas, "context_management": {"edits": edits}})


def claude_code_settings(policy: Policy) -> str:
    """Gives the cap as today's setting and, for older versions, as the variable that the setting replaces."""
    assert policy.scratch
    characters = policy.scratch.over_characters
    variables = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": _threshold(policy), "BASH_MAX_OUTPUT_LENGTH": characters}
    env = {name: str(value) for name, value in variables.items()}
    return _json({"bashOutputMaxChars": characters, "env": env})


def codex_config(policy: Policy) -> str:
    assert policy.cap_tool_output
    limit = policy.cap_tool_output.per_tool["exec_command"]
    return tomli_w.dumps(
        {"model_auto_compact_token_limit": _threshold(policy), "tool_output_token_limit": limit}
    )


def langchain_middleware(policy: Policy) -> str:
    if clearing := policy.clear_tool_results:
        return CLEARING_MIDDLEWARE.format(trigger=clearing.trigger, keep=clearing.keep)
    assert policy.compaction
    return SUMMARISING_MIDDLEWARE.format(trigger=_threshold(policy), keep=policy.compaction.keep_recent)


CLEARING_MIDDLEWARE = """\
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware


def middleware(model):
    return [
        ContextEditingMiddleware(
            edits=[ClearToolUsesEdit(trigger={trigger:_}, keep={keep})],
            # The approximate count would leave out the system prompt and the tools.
            token_count_method="model",
        )
    ]
"""
SUMMARISING_MIDDLEWARE = """\
from langchain.agents.middleware import SummarizationMiddleware


def middleware(model):
    return [
        SummarizationMiddleware(
            model,
            trigger=("tokens", {trigger:_}),
            keep=("messages", {keep}),
            # By default the summariser would read only 4,000 tokens.
            trim_tokens_to_summarize=None,
        )
    ]
"""


def _threshold(policy: Policy) -> int:
    assert policy.compaction and isinstance(policy.compaction.threshold, int)
    return policy.compaction.threshold


def _input_tokens(value: int) -> dict[str, Any]:
    return {"type": "input_tokens", "value": value}


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
