"""How to set up, start and script each client. One file a client."""

from tests.clients.programs.claude_code import ClaudeCode
from tests.clients.programs.client import Client
from tests.clients.programs.codex import Codex
from tests.clients.programs.gemini_cli import GeminiCli
from tests.clients.programs.opencode import OpenCode
from tests.clients.programs.pi import Pi

CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, PI = ClaudeCode(), Codex(), GeminiCli(), OpenCode(), Pi()
CLIENTS: dict[str, Client] = {
    client.name: client for client in (CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, PI)
}
