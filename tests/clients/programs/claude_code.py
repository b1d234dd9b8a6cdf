import json
from typing import ClassVar

from tests.clients.programs.client import Client, mcp_servers
from tests.clients.wire import API_KEY, URL, Call


class ClaudeCode(Client):
    name, package, version = "claude-code", "@anthropic-ai/claude-code", "2.1.358"
    executable = "@anthropic-ai/claude-code-linux-*/claude"
    logs = ".claude/projects"
    instruction_file, skills_folder = "CLAUDE.md", ".claude/skills"
    compacts_early: ClassVar = {"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000"}}

    def home_files(self, settings):
        settings = dict(settings)
        state = {"mcpServers": settings.pop("mcpServers", {})}
        return {".claude/settings.json": json.dumps(settings), ".claude.json": json.dumps(state)}

    def env(self, folder):
        return {
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_TMPDIR": str(folder / "tmp"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def arguments(self, message, resumes):
        allowed = ["--permission-mode", "dontAsk", "--allowedTools", "Bash,Read,Agent,Skill,mcp__tickets"]
        return ["-p", message, *["--continue"] * resumes, *allowed]

    def role(self, request):
        if "<summary>" in request.parts[-1].text:
            return "summariser"
        if not request.tokens("tools"):
            return "side"
        return "subagent" if "x-claude-code-agent-id" in request.headers else "main"

    def shell(self, command):
        return Call("Bash", {"command": command, "description": "Run a command"})

    def mcp_settings(self, commands):
        return {"mcpServers": mcp_servers(commands)}

    def use_mcp(self, server, tool, arguments):
        name = f"mcp__{server}__{tool}"
        return [Call("ToolSearch", {"query": f"select:{name}"}), Call(name, arguments)]

    def delegate(self, task):
        options = {"subagent_type": "general-purpose", "run_in_background": False}
        return [Call("Agent", {"description": "Check the fees", "prompt": task, **options})]

    def use_skill(self, name):
        return Call("Skill", {"skill": name})
