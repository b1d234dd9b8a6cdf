"""Writes edits into a provider's JSON. Only the containers on the path to an edit are copied."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ctxlab.json_text import decoded
from ctxlab.model import Block
from ctxlab.wire.blocks import as_text, without
from ctxlab.wire.parsing import field
from ctxlab.wire.tools import call_input
from ctxlab.wire.types import Json, Message, Path, Protocol, value_at

REMOVED = object()
TOOL_GROUP_KEYS = ("tools", "functionDeclarations", "function_declarations")
"""A group of tools goes with its last member."""


def patched(message: Message, kept: Mapping[int, Block], markers: Mapping[int, Json | None]) -> Json:
    """Returns the message's JSON with only the `kept` blocks, which are keyed by their number in it.

    `markers` has, by block id, the cache markers that are to change.
    """
    if all(
        (new := kept.get(number)) and new.text == old.text and new.id not in markers
        for number, old in enumerate(message.blocks)
    ):
        return message.json
    numbers: dict[Path, list[int]] = defaultdict(list)
    for number, path in enumerate(message.paths):
        if path is not None:
            numbers[path].append(number)
    json = message.json
    for path in reversed(numbers):  # so that a removal leaves the other paths valid
        pairs = [(message.blocks[number], kept.get(number)) for number in numbers[path]]
        value = before = value_at(json, path)
        if not all(new and new.text == old.text for old, new in pairs):
            value = _edited(message.protocol, value, pairs) if any(new for _, new in pairs) else REMOVED
        for marker in (markers[new.id] for _, new in pairs if new and new.id in markers):
            is_text = isinstance(value, str)
            value = [marked({"type": "text", "text": value}, marker)] if is_text else marked(value, marker)
        if value is not before:
            json = _replaced(json, path, value)
    return json


def marked(part: Json, marker: Json | None) -> Json:
    """Returns the part with this `cache_control` in place of its own, and of any on inner parts."""
    part = without(part, "cache_control")
    if isinstance(inner := part.get("content"), list):
        part["content"] = [marked(item, None) if field(item, "cache_control") else item for item in inner]
    return part | {"cache_control": marker} if marker else part


def _replaced(holder: Any, path: Path, value: Any, is_root: bool = True) -> Any:
    """Returns a copy with `value` at `path`. Removes emptied containers, which providers refuse."""
    if not path:
        return value
    key, copy = path[0], holder.copy()
    if len(path) > 1:
        value = _replaced(holder[key], path[1:], value, is_root=False)
    if value is not REMOVED:
        copy[key] = value
        return copy
    del copy[key]
    return REMOVED if not is_root and (not copy or key in TOOL_GROUP_KEYS) else copy


def _edited(protocol: Protocol, part: Any, pairs: list[tuple[Block, Block | None]]) -> Any:
    """Returns the part with its blocks' new texts. Most parts have one block, but a result has images too."""
    texts = [(old, new) for old, new in pairs if old.kind != "image"]
    if not texts:
        text = "\n".join(new.text for _, new in pairs if new)
        return protocol.part(Block("user", text)) | _marker_among([part])
    if len(texts) < len(pairs):
        images = [old for old, new in pairs if old.kind == "image" and new and new.text == old.text]
        part = _with_images(protocol, part, images)
    path = protocol.text_path(part)
    if path is None or all(new and new.text == old.text for old, new in texts):
        return part
    held = part if not path else field(value_at(part, path[:-1]), str(path[-1]))
    text = "\n".join(new.text for _, new in texts if new)
    if len(texts) > 1 and isinstance(held, str):  # one text that was read as several blocks
        text = held
        for old, new in texts:
            text = text.replace(old.text, new.text if new else "", 1)
    elif texts[0][0].kind == "tool_call" and (isinstance(held, dict) or path[-1:] == ("arguments",)):
        arguments = call_input(Block("tool_call", text))
        return _replaced(part, path, arguments if isinstance(held, dict) else as_text(arguments))
    if isinstance(held, list):
        words = [item for item in held if not _is_image(protocol, item)]
        first = (
            words[0] if words and isinstance(field(words[0], "text"), str) else protocol.part(Block("user"))
        )
        said = [first | {"text": text} | _marker_among(words)] if text.strip() else []
        return _replaced(part, path, [*said, *(item for item in held if _is_image(protocol, item))] or text)
    if path[-1:] == ("response",):  # which must be an object
        return _replaced(part, path, value if isinstance(value := decoded(text), dict) else {"output": text})
    return _replaced(part, path, text)


def _with_images(protocol: Protocol, value: Any, kept: list[Block]) -> Any:
    """Returns a tool result with only the `kept` images. Empties `kept` as it goes."""
    if isinstance(value, dict):
        return {key: _with_images(protocol, inner, kept) for key, inner in value.items()}
    if not isinstance(value, list):
        return value

    def stays(item: Any) -> bool:
        if not _is_image(protocol, item):
            return True
        (shown,) = protocol.content_blocks([item], "user")
        return bool(kept) and (kept[0].text, kept[0].media) == (shown.text, shown.media) and bool(kept.pop(0))

    return list(filter(stays, value))


def _is_image(protocol: Protocol, part: Any) -> bool:
    return [block.kind for block in protocol.content_blocks([part], "user")] == ["image"]


def _marker_among(parts: list[Any]) -> Json:
    marker = next(filter(None, (field(part, "cache_control") for part in parts)), None)
    return {"cache_control": marker} if marker else {}
