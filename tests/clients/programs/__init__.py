"""How to set up, start and script each client. One file a client."""

from tests.clients.programs.claude_code import ClaudeCode
from tests.clients.programs.client import Client
from tests.clients.programs.codex import Codex

CLAUDE_CODE, CODEX = ClaudeCode(), Codex()
CLIENTS: dict[str, Client] = {client.name: client for client in (CLAUDE_CODE, CODEX)}
