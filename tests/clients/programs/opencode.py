import json
from typing import ClassVar

from tests.clients.programs.client import Client, merged
from tests.clients.wire import API_KEY, URL, Call

MODEL = "claude-haiku-4-5"


class OpenCode(Client):
    name, package, version = "opencode", "opencode-ai", "1.19.5"
    executable = "opencode-linux-*/bin/opencode"
    logs = ".local/share/opencode/opencode.db"
    instruction_file, skills_folder = "AGENTS.md", ".opencode/skills"
    compacts_early: ClassVar = {
        "provider": {"anthropic": {"models": {MODEL: {"limit": {"context": 100_000, "output": 32_000}}}}}
    }

    def home_files(self, settings):
        base = {
            "model": f"anthropic/{MODEL}",
            "provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1", "apiKey": API_KEY}}},
        }
        return {".config/opencode/opencode.json": json.dumps(merged(base, settings))}

    def env(self, folder):
        features = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        return {f"OPENCODE_DISABLE_{feature}": "1" for feature in features}

    def arguments(self, message, resumes):
        return ["run", *["--continue"] * resumes, message]

    def role(self, request):
        if not request.tokens("tools"):
            return "side" if "title" in request.text("system")[:100] else "summariser"
        return "subagent" if "x-parent-session-id" in request.headers else "main"

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run a command"})

    def mcp_settings(self, commands):
        return {"mcp": {name: {"type": "local", "command": command} for name, command in commands.items()}}

    def use_mcp(self, server, tool, arguments):
        return [Call(f"{server}_{tool}", arguments)]

    def delegate(self, task):
        return [Call("task", {"description": "Check the fees", "prompt": task, "subagent_type": "general"})]
