"""One name for each agent and each tool, however a log spells it. Stored and JSON values keep the log's."""

import re

AGENTS = {
    "ADK": ("google-adk",),
    "Agents SDK": ("openai-agents",),
    "Claude Code": ("claude-cli",),
    "Codex": ("Codex CLI", "codex_cli_rs", "codex_exec"),
    "Copilot CLI": ("github-copilot-cli",),
    "Cursor": ("cursor-cli", "cursor-agent"),
    "Gemini CLI": (),
    "Inspect": ("inspect_ai",),
    "LangChain": (),
    "LangGraph": (),
    "LangSmith": (),
    "mini-SWE-agent": (),
    "OpenCode": (),
    "OpenHands": ("openhands-sdk",),
    "pi": ("pi-coding-agent",),
    "Qwen Code": ("qwen-coder",),
    "SWE-agent": (),
}
"""Each agent's name, and its other names. Case and punctuation are ignored."""
TOOLS = (
    *("Agent", "Bash", "Edit", "Glob", "Grep", "LS", "MultiEdit", "Read", "Shell", "Skill", "Task"),
    *("TodoRead", "TodoWrite", "WebFetch", "WebSearch", "Write"),
)
"""Tools that agents spell in different cases."""
GENERIC_TITLE = re.compile(
    r"lang ?graph|runnable\w*|agent ?(executor|workflow|run)?|main|untitled|new (chat|conversation)"
    r"|(new|child) session( - [\dTZ:.-]+)?",
    re.IGNORECASE,
)
"""What frameworks and agents call a session that nobody named."""


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_AGENT_NAMES = {_letters(alias): name for name, aliases in AGENTS.items() for alias in (name, *aliases)}
_TOOL_NAMES = {name.lower(): name for name in TOOLS}


def agent_name(agent: str, log_format: str = "") -> str:
    """The name to show, and to compare in a filter. A log that names no agent goes by its format."""
    name = agent or log_format
    return _AGENT_NAMES.get(_letters(name), name)


def tool_name(tool: str) -> str:
    """The name to show, and to group by."""
    return _TOOL_NAMES.get(tool.lower(), tool)
