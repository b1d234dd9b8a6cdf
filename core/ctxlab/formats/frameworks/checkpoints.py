"""Reads LangGraph's SQLite checkpoints as data. It loads no class that they name, and never unpickles."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.msgpack import Ext

from ctxlab.formats.frameworks.langchain_messages import is_message, message_of
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.report import UnreadableError
from ctxlab.json_text import decoded, parse_json, shallow
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import as_list, listed, mapping
from ctxlab.wire.types import Json

KEYS = ("checkpoint_id", "checkpoint_ns", "parent_checkpoint_id")
CHANNEL = "messages"
DELTA_SNAPSHOT = 7
"""The MessagePack extension that wraps a whole list. Most others hold (module, class, fields, ...)."""
REMOVE_ALL = "__remove_all__"


class Checkpoint(Struct, omit_defaults=True):
    """A checkpoint's messages, as a change to its parent's. LangGraph repeats them all in each one."""

    id: str
    namespace: str = ""
    parent: str = ""
    time: str = ""
    kept: int = 0
    """How many of the parent's messages come before `messages`."""
    messages: list[Json] = []
    metadata: Json = {}
    """Given for the first checkpoint of each run."""


class ThreadCheckpoints:
    """The checkpoints of one LangGraph thread."""

    def __init__(self, database: sqlite3.Connection, thread_id: str) -> None:
        self._database, self._thread_id = database, thread_id
        self._messages: dict[bytes, Json | None] = {}
        """By their bytes, so that each is decoded once."""

    def __iter__(self) -> Iterator[Checkpoint]:
        """Yields them oldest first. Raises `UnreadableError` for one that cannot be decoded."""
        states: dict[str, list[Json]] = {}
        query = "SELECT * FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id"
        for row in self._database.execute(query, [self._thread_id]):
            name, namespace, parent = map(_text, (row[key] for key in KEYS))
            try:
                stated, before = mapping(_loaded(row["type"], row["checkpoint"])), states.get(parent, [])
                now = states[name] = self._state(stated, before, namespace, parent)
                metadata = mapping(decoded(_text(row["metadata"])))
            except (ValueError, TypeError, RecursionError) as error:
                raise UnreadableError(f"checkpoint {name} is damaged ({error})") from error
            shared = (at for at, (old, new) in enumerate(zip(before, now, strict=False)) if old is not new)
            kept = next((at for at in shared if before[at] != now[at]), min(len(before), len(now)))
            opens_run = metadata.get("source") == "input" or parent not in states
            metadata = without_secrets(metadata | {"writes": None}) if opens_run else {}
            yield Checkpoint(name, namespace, parent, as_text(stated.get("ts")), kept, now[kept:], metadata)

    def _state(self, checkpoint: Json, before: list[Json], namespace: str, parent: str) -> list[Json]:
        channels = mapping(checkpoint.get("channel_values"))
        if CHANNEL in channels:
            value = channels[CHANNEL]
            return self._listed(_unpacked(value.data) if _is_snapshot(value) else value)
        if CHANNEL in mapping(checkpoint.get("channel_versions")):  # a `DeltaChannel` saves only its updates
            return self._updated(before, namespace, parent)
        lists = (value for value in channels.values() if listed(value) and is_message(_plain(value[0])))
        return self._listed(next(lists, []))

    def _listed(self, values: Any) -> list[Json]:
        return [message for value in listed(values) if (message := self._message(value))]

    def _message(self, value: Any) -> Json | None:
        if not isinstance(value, Ext):
            return _message_of(value)
        if (key := bytes(value.data)) not in self._messages:
            self._messages[key] = _message_of(value)
        return self._messages[key]

    def _updated(self, messages: list[Json], namespace: str, parent: str) -> list[Json]:
        """Applies the updates that followed the parent checkpoint, as `add_messages` does."""
        query = (
            "SELECT type, value FROM writes WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
            " AND channel = ? ORDER BY task_id, idx"
        )
        for encoding, data in self._database.execute(query, [self._thread_id, namespace, parent, CHANNEL]):
            match update := _plain(_loaded(encoding, data)):
                case {"__overwrite__": whole} | {"value": whole}:
                    messages = self._listed(whole)
                case _:
                    messages = _merged(messages, self._listed(as_list(update)))
        return messages


def _merged(messages: list[Json], update: list[Json]) -> list[Json]:
    by_id = {as_text(message.get("id")) or at: message for at, message in enumerate(messages)}
    for at, message in enumerate(update, len(messages)):
        if (key := as_text(message.get("id")) or at) == REMOVE_ALL:
            by_id.clear()
        elif message["type"] == "remove":
            by_id.pop(key, None)
        else:
            by_id[key] = message
    return list(by_id.values())


def _message_of(value: Any) -> Json | None:
    """Converts a decoded message, or one of the short forms that a graph accepts as input."""
    match plain := shallow(_plain(value)):
        case str(text):
            plain = {"role": "user", "content": text}
        case [str(role), content]:
            plain = {"role": role, "content": content}
    return message_of(plain)


def _loaded(encoding: Any, data: Any) -> Any:
    """Decodes a row's value, leaving its objects as `Ext`."""
    if encoding == "msgpack":
        return _unpacked(data)
    if encoding == "json":
        return parse_json(_text(data))
    if encoding == "null":
        return None
    how = "encrypted" if "+" in _text(encoding) else f"saved with {_text(encoding)}, which ctxlab never loads"
    raise UnreadableError(f"its checkpoints are {how}; save `dumps(agent.get_state(config).values)` instead")


def _unpacked(data: Any) -> Any:
    return msgspec.msgpack.decode(data)


def _is_snapshot(value: Any) -> bool:
    return isinstance(value, Ext) and value.code == DELTA_SNAPSHOT


def _plain(value: Any) -> Any:
    """Returns a decoded value as JSON, with each object as its fields."""
    match value:
        case Ext():
            with suppress(msgspec.DecodeError):
                if isinstance(parts := _unpacked(value.data), list) and len(parts) > 2:
                    return None if parts[1] in ("SecretStr", "SecretBytes") else _plain(parts[2])
            return None
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return msgspec.to_builtins(value)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else as_text(value)
