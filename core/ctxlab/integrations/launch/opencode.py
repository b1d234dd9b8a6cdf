"""OpenCode, which takes settings for one launch from a variable."""

import json

from ctxlab.errors import CtxlabError
from ctxlab.integrations.launch.launch import Launch
from ctxlab.integrations.proxy.upstream import ANTHROPIC_API, GEMINI_API, OPENAI_API
from ctxlab.json_text import decoded
from ctxlab.wire.parsing import field

CONFIG = "OPENCODE_CONFIG_CONTENT"
DEFAULTS = {"anthropic": ANTHROPIC_API / "v1", "openai": OPENAI_API / "v1", "google": GEMINI_API / "v1beta"}


def set_up(launch: Launch) -> None:
    """Redirects the three makers' providers, and every other that the user's settings give a base URL."""
    resolved, config = decoded(launch.ask("debug", "config").stdout), decoded(launch.env.get(CONFIG) or "{}")
    if not (isinstance(resolved, dict) and isinstance(config, dict)):
        raise CtxlabError("Cannot tell where OpenCode sends its calls: `opencode debug config` gave no JSON.")
    providers = resolved.get("provider") or {}
    for name in {**DEFAULTS, **providers}:
        variable = launch.env.get(f"{name.upper()}_BASE_URL") if name in DEFAULTS else None
        if previous := field(providers, name, "options", "baseURL") or variable or DEFAULTS.get(name):
            options = config.setdefault("provider", {}).setdefault(name, {}).setdefault("options", {})
            options["baseURL"] = launch.proxied(previous, f"provider.{name}.options.baseURL")
    launch.env[CONFIG] = json.dumps(config)
