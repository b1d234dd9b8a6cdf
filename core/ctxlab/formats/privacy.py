"""Takes credentials out of records before they are kept."""

import re
from typing import Any

from ctxlab.wire.parsing import mapping

SECRET_KEY = re.compile(
    r"headers?($|[._])|cookie|authorization|api[-_]?key|secret|password|(access|auth|session)[-_]?token$",
    re.IGNORECASE,
)
ADDRESS_KEY = re.compile(r"(url|uri|api_base|endpoint|url\.full|url\.query|http\.target)$", re.IGNORECASE)
QUERY_OR_LOGIN = re.compile(r"\?.*|(?<=//)[^/?]*@|^[^/:]*=.*", re.DOTALL)
"""The last form is a query by itself. A password or a query may hold an @ of its own."""
# What the model read or wrote stays whole: a tool may well have a parameter called "headers".
CONTENT_KEYS = frozenset(
    {
        "content",
        "input",
        "output",
        "args",
        "arguments",
        "result",
        "tools",
        "tool_definitions",
        "properties",
        "parts",
    }
)


def without_secrets(value: Any) -> Any:
    """Returns the value without headers, cookies, keys, or the query and login of an address."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: _cleaned(key, item) for key, item in value.items() if not SECRET_KEY.search(key)}


def _cleaned(key: str, value: Any) -> Any:
    if isinstance(value, str):
        is_address = ADDRESS_KEY.search(key) and not value.startswith("data:")
        return QUERY_OR_LOGIN.sub("", value) if is_address else value
    if key == "tools" and isinstance(value, list):  # A remote MCP server is declared with its credentials.
        return [without_secrets(tool) if "server_label" in mapping(tool) else tool for tool in value]
    return value if key in CONTENT_KEYS else without_secrets(value)
