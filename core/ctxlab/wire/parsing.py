"""Steps that the protocols' parsers share."""

from collections.abc import Iterator
from typing import Any

from ctxlab.wire.harness import with_commands
from ctxlab.wire.types import Json, Message, Path, WireError


def objects(holder: Json, key: str) -> list[Json]:
    """Returns the list of objects under a key, which may be absent. Raises `WireError` for other values."""
    value = holder.get(key) or []
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise WireError(f"`{key}` is not a list of objects")
    return value


def field(holder: Any, *keys: str) -> Any:
    """Returns a nested value, or None if any key on the way is missing."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder


def listed(value: Any) -> list[Any]:
    """Returns a list as it is, and any other value as an empty one."""
    return value if isinstance(value, list) else []


def as_list(value: Any) -> list[Any]:
    """Returns a list as it is, and any other value as a list's only item."""
    return value if isinstance(value, list) else [value]


def mapping(value: Any) -> Json:
    """Returns an object as it is, and any other value as an empty one."""
    return value if isinstance(value, dict) else {}


def each(holder: Json, key: str) -> Iterator[tuple[Path, Any]]:
    """Yields the parts under a key, with their paths. A value that is not a list is one part."""
    if isinstance(content := holder.get(key), list):
        yield from (((key, at), part) for at, part in enumerate(content))
    elif content is not None:
        yield (key,), content


def cache_settings(effort: Any, thinking: Any, tool_choice: Any, tools: list[Json]) -> dict[str, object]:
    """Returns a request's settings whose change may break the cache."""
    stated = {"effort": effort or "", "thinking": thinking or "", "tool_choice": tool_choice or ""}
    return stated | {"deferred_tools": [tool.get("name") for tool in tools if tool.get("defer_loading")]}


def since_compaction(messages: list[Message]) -> list[Message]:
    """Takes out the blocks before the last compaction block, which the provider ignores."""
    is_ignored = False
    for message in reversed(messages):
        starts = [at for at, block in enumerate(message.blocks) if block.kind == "summary"]
        if is_ignored or starts:
            start = len(message.blocks) if is_ignored else starts[0]
            del message.blocks[:start], message.paths[:start]
            is_ignored = True
    return messages


def with_text_commands(messages: list[Message]) -> list[Message]:
    """Reads commands that are written as text, and their output, as tool calls and results."""
    spoken = [message for message in messages if message.blocks]
    for message, blocks in zip(spoken, with_commands([message.blocks for message in spoken]), strict=True):
        if blocks is not message.blocks:
            last = message.paths[-1]
            is_output = blocks[0].kind == "tool_result"  # which is made of the message's whole content
            paths = [last and last[:1]] * len(blocks) if is_output else [*message.paths, last]
            message.blocks, message.paths = blocks, paths[: len(blocks)]
    return messages
