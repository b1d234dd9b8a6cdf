"""What will run the policy. A target is chosen first, and decides what is searched and what is written."""

from collections.abc import Callable
from dataclasses import dataclass

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import nearest, policy_toml
from ctxlab.errors import CtxlabError
from ctxlab.tune import exports, spaces


@dataclass(frozen=True)
class Target:
    name: str
    title: str
    space: spaces.Space
    export: Callable[[Policy], str]
    file_name: str
    advice: str
    """How to use the file, and where the real thing may differ from the replay."""
    models: str = ""
    """Part of the name of each model that it runs."""
    shares_file: bool = False
    """Whether users keep other settings in the file that these belong in."""
    acts_from: str = ""
    """A sentence on the smallest sizes at which the settings that are tried have any effect."""
    has_defaults: bool = False
    """Whether it is an agent that manages its context anyway. Its space then begins with its defaults."""


CTXLAB = Target(
    "ctxlab",
    "ctxlab policy",
    spaces.ctxlab_space,
    policy_toml,
    "policy.toml",
    "Give it to `ctxlab run --policy`, to an adapter for your framework, or to `ctxlab.Context`.",
)
ANTHROPIC = Target(
    "anthropic",
    "Anthropic API",
    spaces.anthropic_space,
    exports.anthropic_request,
    "context_management.json",
    "Pass these as keyword arguments to `client.beta.messages.create`.",
    models="claude",
)
CLAUDE_CODE = Target(
    "claude-code",
    "Claude Code",
    spaces.claude_code_space,
    exports.claude_code_settings,
    "settings.json",
    "Merge this into `.claude/settings.json`. Claude Code compacts 33k below that window, and replaces "
    "longer command output by a preview and the path of a file.",
    models="claude",
    shares_file=True,
    acts_from="Claude Code cannot compact below 67k, and no cap under 10k characters is tried.",
    has_defaults=True,
)
CODEX = Target(
    "codex",
    "Codex",
    spaces.codex_space,
    exports.codex_config,
    "config.toml",
    "Put these lines at the top of `~/.codex/config.toml`. Codex counts a result's tokens as its bytes "
    "divided by 4, and allows a fifth more in its `exec` tool.",
    models="gpt",
    shares_file=True,
    acts_from="No compaction under 10k is tried, and no cap under 2.5k tokens.",
    has_defaults=True,
)
LANGCHAIN = Target(
    "langchain",
    "LangChain",
    spaces.langchain_space,
    exports.langchain_middleware,
    "context_middleware.py",
    "Use it as `create_agent(model, tools, middleware=middleware(model))`. These are LangChain's own "
    "rules. ctxlab's policies run in LangChain too: the ctxlab target gives the line for that.",
)
TARGETS = {target.name: target for target in (CTXLAB, ANTHROPIC, CLAUDE_CODE, CODEX, LANGCHAIN)}


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise CtxlabError(
            f"{name} is not a target. Did you mean {nearest(name, TARGETS)}? Valid: {', '.join(TARGETS)}."
        )
    return TARGETS[name]
