"""Joins what exports and databases held of one session at different times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ctxlab.formats.opencode.flat import Flat, converted
from ctxlab.formats.opencode.messages import Export, MessageInfo, OpenCodeMessage, OpenCodePart
from ctxlab.formats.report import Place

START = ""
"""What a conversation's first message follows."""
REDACTED = "[redacted:"
"""How `--sanitize` begins each text that it replaces."""


class Nested(msgspec.Struct):
    """A message of version 1, with its parts still to be checked."""

    info: MessageInfo
    parts: list[Any] = []


class SnapshotEntry(NamedTuple):
    message: OpenCodeMessage
    follows: str | None
    """The id of the message before it, or None if that is unknown."""
    order: tuple[float, int]
    is_redacted: bool


def is_redacted(export: Export) -> bool:
    return (export.info.title or "").startswith(REDACTED)


def joined(snapshots: Sequence[tuple[Place, Export]]) -> list[SnapshotEntry]:
    """Returns each message once, in its fullest form. A reverted message stays, because it was billed."""
    entries = [entry for place, export in snapshots for entry in _entries(export, place)]
    forms = defaultdict(list)
    for entry in _without_migrated(entries):
        forms[entry.message.info.id].append(entry)
    ids = sorted(forms, key=lambda key: (max(form.order for form in forms[key]), key))
    position = {START: -1} | {key: at for at, key in enumerate(ids)}
    result = []
    for key in ids:
        before = {form.follows for form in forms[key] if form.follows is not None} & position.keys()
        earlier = [other for other in before if position[other] < position[key]]
        fullest = max(forms[key], key=_fullness) if forms[key][1:] else forms[key][0]
        result.append(fullest._replace(follows=max(earlier, key=position.__getitem__, default=None)))
    return result


def _entries(export: Export, place: Place) -> Iterator[SnapshotEntry]:
    previous, latest, seen = START, 0.0, {START}
    where = "" if place.line else f"session {export.info.id}: "  # a database has no lines
    for at, value in enumerate(export.messages):
        if message := _message(value, place, f"{where}messages[{at}]"):
            if message.info.id in seen:
                message.info.id = f"#{at}"
            seen.add(message.info.id)
            latest = max(latest, message.info.time.created)  # a queued prompt is older than its place
            yield SnapshotEntry(message, previous, (latest, at), is_redacted(export))
            previous = message.info.id
    for at, value in enumerate(export.reverted):
        if (message := _message(value, place, f"{where}reverted[{at}]")) and message.info.id not in seen:
            order = (message.info.time.created, len(export.messages) + at)
            yield SnapshotEntry(message, str(value.get("follows")), order, is_redacted=False)


def _message(value: Any, place: Place, label: str) -> OpenCodeMessage | None:
    if isinstance(value, dict) and "type" in value:
        flat = place.parse(value, Flat, label)
        return converted(flat, place, label) if flat else None
    nested = place.parse(value, Nested, label)
    return (
        OpenCodeMessage(nested.info, place.each(nested.parts, OpenCodePart, f"{label}.parts"))
        if nested
        else None
    )


def _without_migrated(entries: list[SnapshotEntry]) -> list[SnapshotEntry]:
    """Drops version 2's copies of version 1's messages, which lack summariser calls and pruning times."""
    times = [entry.order[0] for entry in entries if not entry.message.is_flat]
    if not times:
        return entries
    last = max(times)
    copies = {entry.message.info.id for entry in entries if entry.message.is_flat and entry.order[0] <= last}
    return [
        entry._replace(follows=None) if entry.message.is_flat and entry.follows in copies else entry
        for entry in entries
        if not (entry.message.is_flat and entry.order[0] <= last)
    ]


def _fullness(entry: SnapshotEntry) -> tuple[object, ...]:
    """Ranks the forms of a message, which gains calls, then results, then pruning times."""
    parts, encoded = entry.message.parts, msgspec.json.encode(entry.message, order="sorted")
    return (
        sum(part.type == "step-finish" for part in parts),
        not entry.is_redacted,
        sum(part.state.status in ("completed", "error") for part in parts),
        sum(bool(part.state.time.compacted) for part in parts),
        len(encoded),
        encoded,
    )
