import json
from typing import ClassVar

import tomli_w

from tests.clients.programs.client import Client, mcp_servers, merged
from tests.clients.wire import API_KEY, URL, Call


class Codex(Client):
    name, package, version = "codex", "@openai/codex", "0.177.3"
    executable = "@openai/codex-linux-*/vendor/*/bin/codex"
    logs = ".codex/sessions"
    instruction_file, skills_folder = "AGENTS.md", ".agents/skills"
    compacts_early: ClassVar = {"model_auto_compact_token_limit": 60_000}

    def home_files(self, settings):
        quiet = {"check_for_update_on_startup": False, "analytics": {"enabled": False}}
        return {
            ".codex/config.toml": tomli_w.dumps(merged({"openai_base_url": f"{URL}/v1", **quiet}, settings))
        }

    def env(self, folder):
        return {"CODEX_API_KEY": API_KEY}

    def arguments(self, message, resumes):
        return [
            "exec",
            "--skip-git-repo-check",
            "-s",
            "danger-full-access",
            *["resume", "--last"] * resumes,
            message,
        ]

    def role(self, request):
        metadata = json.loads(request.headers.get("x-codex-turn-metadata", "{}"))
        if metadata.get("request_kind") == "compaction":
            return "summariser"
        return "subagent" if "x-openai-subagent" in request.headers else "main"

    def shell(self, command):
        return Call("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)")

    def mcp_settings(self, commands):
        return {"mcp_servers": mcp_servers(commands)}

    def use_mcp(self, server, tool, arguments):
        return [Call("exec", f"text(await tools.mcp__{server}__{tool}({json.dumps(arguments)}))")]

    def delegate(self, task):
        return [
            Call("spawn_agent", {"task_name": "fees", "message": task}, "collaboration"),
            Call("wait_agent", {"timeout_ms": 120_000}, "collaboration"),
        ]
