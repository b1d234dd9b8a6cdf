"""Writes a policy as another program's settings. Each function takes one from its own target's space."""

import json
from typing import Any, NamedTuple

import tomli_w

from ctxlab.assembler.policy import Policy
from ctxlab.extras import install_command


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
from langchain_core.messages.utils import count_tokens_approximately


def peak_tokens(messages):
    # LangChain's estimate leaves out the system prompt and the tools, and OpenAI's models
    # cannot count their own reasoning. The bills have all three.
    tokens = peak = 0
    for message in messages:
        usage = getattr(message, "usage_metadata", None)
        tokens = usage["total_tokens"] if usage else tokens + count_tokens_approximately([message])
        peak = max(peak, tokens)
    return peak


def middleware(model):
    edit = ClearToolUsesEdit(trigger={trigger:_}, keep={keep})
    return [ContextEditingMiddleware(edits=[edit], token_counter=peak_tokens)]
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


MEASURING = 'record="recordings", control=0.5'
"""An adapter's options that record each conversation, and leave half of them untouched to compare with."""
ADAPTER_OF_FORMAT = {
    **dict.fromkeys(("langchain", "langgraph", "langsmith"), "langchain"),
    "pydantic-ai": "pydantic-ai",
    "openai-agents": "openai-agents",
}
"""For each log format that one framework alone writes, the `extra` of that framework's adapter."""


class AdapterLine(NamedTuple):
    extra: str
    """The framework's name in pip's extras and in JSON."""
    title: str
    code: str


def adapter_lines(policy_file: str) -> list[AdapterLine]:
    """For each framework, the import and the line that give its agent a policy file."""
    arguments = f"{json.dumps(policy_file, ensure_ascii=False)}, {MEASURING}"
    return [
        AdapterLine(
            extra,
            title,
            f"# In your agent's environment: {install_command(extra)}\n{code.format(arguments=arguments)}",
        )
        for extra, title, code in ADAPTERS
    ]


ADAPTERS = (
    (
        "langchain",
        "LangChain",
        "from ctxlab.integrations.langchain import PolicyMiddleware\n"
        "agent = create_agent(model, tools, middleware=[PolicyMiddleware({arguments})])",
    ),
    (
        "pydantic-ai",
        "pydantic-ai",
        "from ctxlab.integrations.pydantic_ai import PolicyCapability\n"
        "agent = Agent(model, tools=tools, capabilities=[PolicyCapability({arguments})])",
    ),
    (
        "openai-agents",
        "OpenAI Agents SDK",
        "from ctxlab.integrations.openai_agents import PolicyModel, PolicyProvider\n"
        "config = RunConfig(model_provider=PolicyProvider({arguments}))  # for Runner.run\n"
        "# Or, for a Model object in place of a name:\n"
        "# Agent(..., model=PolicyModel(model, {arguments}))",
    ),
)


def _threshold(policy: Policy) -> int:
    assert policy.compaction and isinstance(policy.compaction.threshold, int)
    return policy.compaction.threshold


def _input_tokens(value: int) -> dict[str, Any]:
    return {"type": "input_tokens", "value": value}


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
