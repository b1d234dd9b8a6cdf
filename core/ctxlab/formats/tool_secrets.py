"""Takes credentials out of tool definitions, MCP server declarations and media addresses.

Any format can hold these, so every record passes through here on its way into a source.
"""

import re
from typing import Any

import msgspec

from ctxlab.formats.privacy import ADDRESS_KEY, SECRET_KEY
from ctxlab.json_text import decoded

MARKERS = (b'tools"', b'ervers"', b'_schema"', b'definitions"', b'url"', b'Uri"', b'server_label"')
"""A record without any of these is not decoded."""
MARKED = re.compile(
    b'"(?<=[%b]")(?:%b)'
    % (bytes({marker[-2] for marker in MARKERS}), b"|".join(b"(?<=%b)" % marker for marker in MARKERS))
)
"""Finds them in one pass, by looking back from each quotation mark: three times as fast as a pass each."""
DEFINITIONS_KEY = re.compile(r"(tools|tool[._]definitions|tool\.json_schema|mcp_servers|mcpServers)$")
MEDIA_KEY = re.compile(r"(image[._]url|file_url|fileUri)$")
SCHEMA_KEY = re.compile(r"properties|param|schema|inputs|examples", re.IGNORECASE)
"""A tool may well have a parameter called "password"."""
SECRET_TEXT_KEY = re.compile(rf"{SECRET_KEY.pattern}|token$|credential|^auth$", re.IGNORECASE)
SECRET_GROUP_KEY = re.compile(r"(http_?|extra_?)?headers|env|cookies|auth|credentials", re.IGNORECASE)
MODEL_TEXT_KEYS = ("args", "arguments", "functionResponse")
LOGIN_OR_QUERY = re.compile(r"(?<=//)[^/?#]*@|[?#].*", re.DOTALL)
TOKEN_IN_PATH = re.compile(r"(?<=[^/]/)(?=[^/]*\d)[^/]{20,}")
"""Hosted MCP servers often give each user an address with a secret in it."""


def without_tool_secrets(record: bytes) -> bytes:
    """Returns a JSON record without these credentials: the same bytes if it has none."""
    if not MARKED.search(record):
        return record
    value = msgspec.json.decode(record)
    return record if (clean := _searched("", value)) == value else msgspec.json.encode(clean)


def _searched(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_searched(key, item) for item in value]
    if isinstance(value, str):
        if value.startswith("http") and MEDIA_KEY.search(key):
            return LOGIN_OR_QUERY.sub("", value)
        return _definition_text(value) if DEFINITIONS_KEY.search(key) else value
    if not isinstance(value, dict):
        return value
    kind = value.get("type")
    if DEFINITIONS_KEY.search(key) or ("server_label" in value and (kind == "mcp" or "server_url" in value)):
        return _definition(key, value)
    if value.get("kind") == "tool_schema" and isinstance(value.get("text"), str):  # a native log's block
        return value | {"text": _definition_text(value["text"])}
    if "url" in value and (kind == "url" or MEDIA_KEY.search(key)):
        return value | {"url": _searched("image_url", value["url"])}
    if isinstance(kind, str) and kind.endswith("tool_use"):
        return value
    return {name: item if name in MODEL_TEXT_KEYS else _searched(name, item) for name, item in value.items()}


def _definition_text(text: str) -> str:
    value = decoded(text)
    return text if (clean := _definition("", value)) == value else msgspec.json.encode(clean).decode()


def _definition(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_definition(key, item) for item in value]
    if isinstance(value, str) and ADDRESS_KEY.search(key):
        return TOKEN_IN_PATH.sub("redacted", LOGIN_OR_QUERY.sub("", value))
    if not isinstance(value, dict):
        return value
    return {
        name: item if SCHEMA_KEY.search(name) else _definition(name, item)
        for name, item in value.items()
        if not _is_secret(name, item) and not (name == "args" and "command" in value)
    }


def _is_secret(key: str, value: Any) -> bool:
    """Whether a field is a credential. A tool or server named like one, such as `get_secret`, is not."""
    if isinstance(value, str):
        return bool(SECRET_TEXT_KEY.search(key))
    return isinstance(value, dict | list) and bool(SECRET_GROUP_KEY.fullmatch(key))
