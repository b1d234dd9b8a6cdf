"""What a request's headers say about who sent it, and why."""

from collections.abc import Mapping

from ctxlab.integrations.recordings.sessions import Caller
from ctxlab.json_text import decoded
from ctxlab.wire.parsing import field

AGENTS = {
    "claude-cli": "claude-code",
    "codex": "codex",
    "geminicli": "gemini-cli",
    "opencode": "opencode",
    "pi/": "pi",
    "pi ": "pi",
}
"""By how the user agent begins."""
SESSION_HEADERS = (
    "x-ctxlab-session",
    "x-claude-code-session-id",
    "session-id",
    "x-parent-session-id",  # OpenCode gives each sub-agent a session of its own
    "x-session-id",
)
SUBAGENT_HEADERS = ("x-claude-code-agent-id", "x-openai-subagent", "x-parent-session-id")
THREAD_HEADERS = ("x-claude-code-agent-id", "thread-id", "x-session-id")
WORKING_CALLS = ("", "main", "subagent", "workflow", "turn")
"""The purposes that are an agent's own work. Any other, known or not, is a side call."""


def caller_of(headers: Mapping[str, str]) -> Caller:
    def first(names: tuple[str, ...]) -> str:
        value = next((headers[name] for name in names if headers.get(name)), "")
        return value.encode(errors="backslashreplace").decode()  # bytes that are not UTF-8 cannot be stored

    program = headers.get("user-agent", "").lower()
    codex_purpose = field(decoded(first(("x-codex-turn-metadata",))), "request_kind")
    return Caller(
        next((agent for opening, agent in AGENTS.items() if program.startswith(opening)), ""),
        first(SESSION_HEADERS),
        first(THREAD_HEADERS),
        bool(first(SUBAGENT_HEADERS)),
        headers.get("x-claude-code-request-class") or str(codex_purpose or ""),
    )
