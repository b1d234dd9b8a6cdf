import json
from typing import ClassVar

from tests.clients.programs.client import Client, mcp_servers, merged
from tests.clients.wire import API_KEY, URL, Call, Reply


class GeminiCli(Client):
    name, package, version = "gemini-cli", "@google/gemini-cli", "0.72.0"
    executable = "@google/gemini-cli/bundle/gemini.js"
    min_node = (20, 0)
    logs = ".gemini/tmp"
    instruction_file, skills_folder = "GEMINI.md", ".gemini/skills"
    compacts_early: ClassVar = {"model": {"compressionThreshold": 0.03}}

    def home_files(self, settings):
        base = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        return {".gemini/settings.json": json.dumps(merged(base, settings))}

    def env(self, folder):
        return {
            "GOOGLE_GEMINI_BASE_URL": URL,
            "GEMINI_API_KEY": API_KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def arguments(self, message, resumes):
        return ["--yolo", *["--resume", "latest"] * resumes, "-p", message]

    def role(self, request):
        if not request.tokens("tools"):
            return "summariser" if "<state_snapshot>" in request.text("system") else "side"
        return "subagent" if '"name":"complete_task"' in request.text("tools") else "main"

    def shell(self, command):
        return Call("run_shell_command", {"command": command, "description": "Run a command"})

    def mcp_settings(self, commands):
        return {"mcpServers": mcp_servers(commands)}

    def use_mcp(self, server, tool, arguments):
        return [Call(f"mcp_{server}_{tool}", arguments)]

    def delegate(self, task):
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": task})]

    def use_skill(self, name):
        return Call("activate_skill", {"name": name})

    def hand_back(self, answer):
        return Reply(calls=[Call("complete_task", {"result": {"response": answer}})])

    def unscripted(self, request):
        if request.role == "side":  # a small model rates the task, to choose the model that works on it
            return Reply(json.dumps({"complexity_reasoning": "Several steps.", "complexity_score": 90}))
        return Reply(super().unscripted(request).text.replace("summary>", "state_snapshot>"))
