"""Tool definitions in no provider's form: read from any provider's, or derived from logged calls."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ctxlab.model import Block
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.types import Json

VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
VALID_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
PARAMETER_KEYS = ("input_schema", "parameters", "parametersJsonSchema", "inputSchema")
JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
FREE_TEXT = "input"
"""The one parameter of a tool whose arguments are not an object."""


class Tool(NamedTuple):
    """A tool that the client runs."""

    name: str
    parameters: Json
    description: str = ""
    strict: bool = False
    """OpenAI's. Anthropic's flag of that name accepts other schemas, so neither carries over to the other."""

    def named(self) -> Json:
        return {"name": self.name} | ({"description": self.description} if self.description else {})


def valid_name(name: str) -> str:
    """Returns a tool name that APIs accept: the name itself if possible. Different names stay different."""
    if VALID_NAME.fullmatch(name):
        return name
    checksum = zlib.crc32(name.encode())
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:55] or 'tool'}_{checksum:08x}"


def call_input(call: Block) -> Json:
    """Returns a call's arguments as an object. Free text becomes its one parameter."""
    arguments = arguments_of(call)
    if isinstance(arguments, dict):
        return arguments
    return {FREE_TEXT: call.text} if call.text else {}


def tools_in(definition: Any, name: str = "") -> list[Tool]:
    """Reads a definition of Anthropic's, OpenAI's or Google's as tools that the client runs."""
    if not isinstance(definition, Mapping):
        definition = {"description": definition}
    for key in ("functionDeclarations", "function_declarations", "tools"):
        if isinstance(members := definition.get(key), list):
            return [tool for member in members for tool in tools_in(member)]
    nested = map(definition.get, ("function", "custom"))
    inner = next((value for value in nested if isinstance(value, Mapping)), {})
    definition = {**definition, **inner}
    schema = next((stated for key in PARAMETER_KEYS if isinstance(stated := definition.get(key), dict)), None)
    if schema is None and definition.get("type") == "custom":
        schema = {"properties": {FREE_TEXT: {"type": "string"}}, "required": [FREE_TEXT]}
    name = valid_name(str(definition.get("name") or name or definition.get("type") or ""))
    parameters = _with_lower_case_types(schema or {}) | {"type": "object"}
    description = definition.get("description")
    strict = definition.get("strict") is True and "input_schema" not in definition
    return [Tool(name, parameters, description if isinstance(description, str) else "", strict)]


def _with_lower_case_types(value: Any) -> Any:
    """Converts Google's type names, such as `OBJECT`, to JSON Schema's."""
    if isinstance(value, list):
        return [_with_lower_case_types(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item.lower()
        if key == "type" and isinstance(item, str) and item.lower() in JSON_TYPES.values()
        else _with_lower_case_types(item)
        for key, item in value.items()
    }


def derived_tools(blocks: Iterable[Block]) -> list[Tool]:
    """Derives a minimal schema for each tool that the blocks call but do not define."""
    inputs: dict[str, list[Json]] = defaultdict(list)
    described: set[str] = set()
    for block in blocks:
        if block.kind == "tool_call":
            inputs[valid_name(block.tool)].append(call_input(block))
        elif block.kind == "tool_schema":
            described.update(tool.name for tool in tools_in(arguments_of(block), block.tool))
    return [Tool(name, _schema_of(inputs[name])) for name in sorted(inputs.keys() - described)]


def _schema_of(inputs: list[Json]) -> Json:
    types: dict[str, set[str | None]] = defaultdict(set)
    for arguments in inputs:
        for key in filter(VALID_PROPERTY.fullmatch, arguments):
            types[key].add(JSON_TYPES.get(type(arguments[key])))
    properties = {
        key: {"type": seen.pop()} if len(seen) == 1 and None not in seen else {}
        for key, seen in types.items()
    }
    required = [key for key in properties if all(key in arguments for arguments in inputs)]
    return {"type": "object", "properties": properties, "required": required}
