"""Programs that take their base URL from the environment: the official SDKs, and Gemini CLI."""

from ctxlab.integrations.launch.launch import Launch
from ctxlab.integrations.proxy.upstream import ANTHROPIC_API, GEMINI_API, OPENAI_API

DEFAULTS = {
    "ANTHROPIC_BASE_URL": ANTHROPIC_API,
    "OPENAI_BASE_URL": OPENAI_API / "v1",
    "GOOGLE_GEMINI_BASE_URL": GEMINI_API,
}
ALIASES = ("ANTHROPIC_API_URL", "OPENAI_API_BASE")
"""Variables that LangChain and LiteLLM prefer to the SDKs' own."""


def set_up_sdks(launch: Launch) -> None:
    for name in (*DEFAULTS, *filter(launch.env.get, ALIASES)):
        _redirect(launch, name)


def set_up_gemini_cli(launch: Launch) -> None:
    _redirect(launch, "GOOGLE_GEMINI_BASE_URL")


def _redirect(launch: Launch, name: str) -> None:
    launch.env[name] = launch.proxied(launch.env.get(name) or DEFAULTS[name], name)
