"""Where ctxlab's own files are, and where agents keep their logs."""

import os
from pathlib import Path

from platformdirs import user_data_path

# These agents keep settings, credentials or copies of the user's files among their logs.
LOG_PATTERNS = {
    "Gemini CLI": ("*/chats",),
    "Copilot CLI": ("*/events.jsonl", "*.jsonl"),
    "Qwen Code": ("*/chats", "*/subagents"),
    "Cursor": ("*/agent-transcripts",),
}


def expanded(path: str | Path) -> Path:
    """Expands a leading `~` in a path that the user gave. Unlike `Path.expanduser`, it never raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def app_folder() -> Path:
    """Holds `app.py`, the pages and the samples: inside the package in a wheel, else the checkout."""
    package = Path(__file__).resolve().parent
    return package / "_app" if (package / "_app").is_dir() else package.parents[1]


def sample_logs() -> list[Path]:
    return sorted((app_folder() / "sample_sessions").glob("*.jsonl"))


def experiment_logs() -> list[Path]:
    """The two scripted arms to compare. They are many and alike, so they are kept apart from the samples."""
    return sorted((app_folder() / "sample_sessions" / "experiment").glob("*.jsonl"))


def default_database() -> Path:
    chosen = os.environ.get("CTXLAB_DB")
    return expanded(chosen) if chosen else user_data_path("ctxlab", appauthor=False) / "ctxlab.duckdb"


def agent_folders() -> dict[str, Path]:
    """The log folders that exist on this machine, by agent. Nothing in them is read.

    For OpenCode it is the database, because its folder also holds the user's credentials.
    """

    def chosen(variable: str, default: str | Path) -> Path:
        return expanded(os.environ.get(variable) or Path.home() / default)

    codex, pi = chosen("CODEX_HOME", ".codex"), chosen("PI_CODING_AGENT_DIR", ".pi/agent")
    opencode = chosen("XDG_DATA_HOME", ".local/share") / "opencode"
    folders = {
        "Claude Code": chosen("CLAUDE_CONFIG_DIR", ".claude") / "projects",
        "Codex": codex / "sessions",
        "archived Codex": codex / "archived_sessions",
        "pi": chosen("PI_CODING_AGENT_SESSION_DIR", pi / "sessions"),
        "Gemini CLI": chosen("GEMINI_CLI_HOME", "") / ".gemini" / "tmp",
        "OpenCode": opencode / (os.environ.get("OPENCODE_DB") or "opencode.db"),
        "Copilot CLI": chosen("COPILOT_HOME", ".copilot") / "session-state",
        "Qwen Code": chosen("QWEN_RUNTIME_DIR", chosen("QWEN_HOME", ".qwen")) / "projects",
        "Cursor": chosen("CURSOR_DATA_DIR", ".cursor") / "projects",
    }
    return {agent: folder for agent, folder in folders.items() if agent_logs(agent, folder)}


def agent_logs(agent: str, folder: Path) -> list[Path]:
    """The parts of an agent's folder that hold its logs."""
    if agent not in LOG_PATTERNS:
        return [folder] if folder.exists() else []
    return sorted(path for pattern in LOG_PATTERNS[agent] for path in folder.glob(pattern))
