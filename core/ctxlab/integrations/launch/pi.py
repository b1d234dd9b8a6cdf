"""pi, whose providers an extension can redirect for one launch."""

import json
from pathlib import Path

from ctxlab.integrations.launch.launch import Launch
from ctxlab.integrations.launch.settings_files import read_settings
from ctxlab.integrations.proxy.upstream import ANTHROPIC_API, GEMINI_API, OPENAI_API
from ctxlab.wire.parsing import field, mapping

DEFAULTS = {"anthropic": ANTHROPIC_API, "openai": OPENAI_API / "v1", "google": GEMINI_API / "v1beta"}
EXTENSION = """export default (pi) => {{
  for (const [name, baseUrl] of Object.entries({urls})) pi.registerProvider(name, {{ baseUrl }});
}};
"""


def set_up(launch: Launch) -> None:
    home = Path(launch.env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    providers = mapping(read_settings(home / "models.json").get("providers"))
    urls = {
        name: launch.proxied(previous, f"providers.{name}.baseUrl")
        for name in {**DEFAULTS, **providers}
        if (previous := field(providers, name, "baseUrl") or DEFAULTS.get(name))
    }
    launch.prepend("--extension", launch.file("proxy.js", EXTENSION.format(urls=json.dumps(urls))))
