"""Points a command at the proxy for one launch, through its arguments and environment alone."""

from pathlib import PurePath

from ctxlab.integrations.launch import claude_code, codex, opencode, pi, variables
from ctxlab.integrations.launch.launch import Launch

SETUPS = {
    "claude": claude_code.set_up,
    "codex": codex.set_up,
    "gemini": variables.set_up_gemini_cli,
    "opencode": opencode.set_up,
    "pi": pi.set_up,
}


def set_up(launch: Launch) -> None:
    """Changes the launch. A program that is no known coding agent gets the official SDKs' variables."""
    SETUPS.get(PurePath(launch.command[0]).stem.lower(), variables.set_up_sdks)(launch)
