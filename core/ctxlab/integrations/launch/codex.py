"""Codex, whose base URL depends on its provider and on how the user logged in."""

import json
from pathlib import Path
from typing import Any

from ctxlab.errors import CtxlabError
from ctxlab.integrations.launch.launch import Launch
from ctxlab.integrations.launch.settings_files import read_settings
from ctxlab.integrations.proxy.upstream import OPENAI_API
from ctxlab.wire.parsing import field

CHATGPT_API = "https://chatgpt.com/backend-api/codex"


def set_up(launch: Launch) -> None:
    """Overrides the provider's base URL. Its id stays, as Codex lists only the current provider's threads."""
    home = Path(launch.env.get("CODEX_HOME") or Path.home() / ".codex")
    config = read_settings(home / "config.toml")
    overrides = dict(_key_and_value(text) for text in launch.values("-c", "--config"))
    profile = [str(config.get("profile", "")), *launch.values("-p", "--profile")][-1]
    layers = [read_settings(home / f"{profile}.config.toml"), field(config, "profiles", profile), config]

    def setting(key: str) -> Any:
        return overrides.get(key) or next(
            filter(None, (field(layer, *key.split(".")) for layer in layers)), None
        )

    provider = setting("model_provider") or "openai"
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    previous = setting(key) or (_default_url(launch) if provider == "openai" else None)
    if not previous or "--oss" in launch.command:
        raise CtxlabError("Codex's provider has no base_url in config.toml, so the proxy cannot chain to it.")
    override = f"{key}={json.dumps(launch.proxied(previous, key))}"
    # Options after a subcommand replace all of those before it, and the last of a key wins.
    at = max(launch.values_at("-c", "--config"), default=0) + 1
    launch.command[at:at] = ["-c", override]


def _key_and_value(override: str) -> tuple[str, str]:
    key, _, value = override.partition("=")
    return key.strip(), value.strip().strip("\"'")


def _default_url(launch: Launch) -> str:
    """Returns the API that the user's login is for. Codex is asked, so no credential is read."""
    if not launch.env.get("CODEX_API_KEY"):
        status = launch.ask("login", "status")
        if "ChatGPT" in status.stdout + status.stderr:
            return CHATGPT_API
    return str(OPENAI_API / "v1")
