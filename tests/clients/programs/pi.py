import json
from typing import ClassVar

from tests.clients.programs.client import Client, mcp_servers
from tests.clients.wire import API_KEY, URL, Call


class Pi(Client):
    name, package, version = "pi", "@earendil-works/pi-coding-agent", "1.10.0"
    executable = "@earendil-works/pi-coding-agent/dist/bundle/cli.js"
    min_node = (22, 19)
    logs = ".pi/agent/sessions"
    instruction_file, skills_folder = "AGENTS.md", ".pi/skills"
    compacts_early: ClassVar = {"compaction": {"reserveTokens": 135_000}}

    def home_files(self, settings):
        settings = dict(settings)
        files = {
            "mcp": {"mcpServers": settings.pop("mcpServers", {})},
            "models": {"providers": {"anthropic": {"baseUrl": URL, "apiKey": API_KEY}}},
            "settings": settings,
        }
        return {f".pi/agent/{name}.json": json.dumps(value) for name, value in files.items()}

    def env(self, folder):
        return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def arguments(self, message, resumes):
        model = ["--provider", "anthropic", "--model", "claude-haiku-4-5"]
        return [*model, "--approve", *["--continue"] * resumes, "-p", message]

    def role(self, request):
        return "main" if request.tokens("tools") else "summariser"

    def shell(self, command):
        return Call("bash", {"command": command})

    def mcp_settings(self, commands):
        servers = mcp_servers(commands).items()
        return {"mcpServers": {name: server | {"exposure": "direct"} for name, server in servers}}

    def use_mcp(self, server, tool, arguments):
        return [Call(f"mcp__{server}__{tool}", arguments)]

    def delegate(self, task):
        return []  # pi has no sub-agents
