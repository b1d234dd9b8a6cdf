"""Claude Code, whose settings files override its environment, and which changes behind a base URL."""

import json
import sys
from pathlib import Path
from typing import Any

from ctxlab.errors import CtxlabError
from ctxlab.integrations.launch.launch import Launch
from ctxlab.integrations.launch.settings_files import read_settings
from ctxlab.integrations.proxy.upstream import ANTHROPIC_API, parse_url
from ctxlab.json_text import decoded
from ctxlab.wire.parsing import field, mapping

BASE_URL = "ANTHROPIC_BASE_URL"
CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
AS_DIRECT = {
    # Behind another base URL it would load every tool at the start, and assume a window of 200k.
    "ENABLE_TOOL_SEARCH": "true",
    "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
    # It must still send whole histories, and not leave them with the API.
    "CLAUDE_CODE_TETHER_LIVE": "0",
}


def set_up(launch: Launch) -> None:
    given = _given_settings(launch)
    managed = read_settings(Path(MANAGED.get(sys.platform, "/etc/claude-code")) / "managed-settings.json")
    layers = [*map(read_settings, _settings_paths(launch)), given, managed]
    from_files = {name: str(value) for layer in layers for name, value in mapping(layer.get("env")).items()}
    env = launch.env | from_files
    if field(managed, "env", BASE_URL):
        raise CtxlabError(f"Claude Code's managed settings fix {BASE_URL}, so no proxy can be put before it.")
    if cloud := next((name for name in CLOUDS if env.get(name, "").lower() in ("1", "true")), None):
        raise CtxlabError(f"{cloud} is set, and the proxy does not speak that cloud's protocol.")
    previous = parse_url(env.get(BASE_URL) or str(ANTHROPIC_API), BASE_URL)
    launch.env[BASE_URL] = launch.proxied(previous, BASE_URL)
    launch.env.setdefault("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1")  # which label its side calls
    if previous.host == ANTHROPIC_API.host:
        launch.env = AS_DIRECT | launch.env
    if BASE_URL in from_files:
        settings = given | {"env": mapping(given.get("env")) | {BASE_URL: launch.env[BASE_URL]}}
        _replace_settings(launch, launch.file("settings.json", json.dumps(settings)))


def _settings_paths(launch: Launch) -> list[Path]:
    """Returns the settings files that apply. Later ones override earlier ones."""
    home = Path(launch.env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    paths = {
        "user": home / "settings.json",
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    chosen = launch.values("--setting-sources")
    return [path for source, path in paths.items() if not chosen or source in chosen[-1]]


def _given_settings(launch: Launch) -> dict[str, Any]:
    """Reads the value of `--settings`, which is JSON or a path."""
    if not (given := launch.values("--settings")):
        return {}
    return value if isinstance(value := decoded(given[-1]), dict) else read_settings(Path(given[-1]))


def _replace_settings(launch: Launch, path: str) -> None:
    if given := launch.values_at("--settings"):
        at = max(given)
        launch.command[at] = launch.command[at].removesuffix(given[at]) + path
    else:
        launch.prepend("--settings", path)
