"""The address that our servers listen on, the providers' own, and whether a URL leads to this machine."""

from ipaddress import ip_address
from urllib.parse import urlsplit

HOST = "127.0.0.1"
ANTHROPIC_ORIGIN = "https://api.anthropic.com"
OPENAI_ORIGIN = "https://api.openai.com"
GEMINI_ORIGIN = "https://generativelanguage.googleapis.com"


def is_loopback(url: str) -> bool:
    """Whether the URL's host is `localhost` or a loopback address. False for a malformed URL."""
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
