"""Sessions of Google's Agent Development Kit, as JSON or in its SQLite stores."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.formats.copies import merged
from ctxlab.formats.frameworks.adk_events import SESSION_KEYS, Event, camel_cased, stored_sessions
from ctxlab.formats.frameworks.adk_history import AdkHistory
from ctxlab.formats.frameworks.entries import session_name
from ctxlab.formats.frameworks.gaps import gaps_in
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source
from ctxlab.formats.sqlite import DatabaseReader, Schema
from ctxlab.labels import labels_from
from ctxlab.model import Gap, Session
from ctxlab.wire.gemini import function_name
from ctxlab.wire.parsing import field, listed, mapping
from ctxlab.wire.types import Json

OWN_FUNCTIONS = ("adk_request_credential", "adk_request_confirmation", "adk_framework")
"""ADK's exchanges with the application. No model sees them, and the first holds credentials."""
NO_ACTIONS = Gap(
    "other",
    "ADK's older database pickles its compactions and rewinds, so they are inferred from the bills. "
    "`adk migrate session` converts it.",
)


class Header(Struct, rename="camel", omit_defaults=True):
    id: str = ""
    app_name: str = ""
    user_id: str = ""
    lacks_actions: bool = False


class AdkRecord(Struct, omit_defaults=True):
    header: Header | None = None
    event: Event | None = None


class Adk(DatabaseReader):
    name = "google-adk"
    tables = frozenset({"events"})

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(_is_event(item) for value in head for item in listed(value.get("events")) or [value])

    def recognises_database(self, schema: Schema) -> bool:
        return {*SESSION_KEYS, "invocation_id", "timestamp"} <= schema.get("events", set())

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        loose = []
        for line, value in records:
            place = Place(path, line, report)
            if isinstance(value, list) or "events" in mapping(value):
                events = listed(value) or listed(field(value, "events"))
                yield from self._source(place, mapping(value), [(place, event) for event in events])
            else:
                loose.append((place, value))
        yield from self._source(Place(path, 0, report), {}, loose)

    def split_database(
        self, path: str, database: sqlite3.Connection, schema: Schema, report: Report
    ) -> Iterable[Source]:
        place = Place(path, 0, report)
        for session in stored_sessions(database, schema):
            yield from self._source(place, session, [(place, event) for event in session["events"]])

    def _source(self, place: Place, session: Json, stated: list[tuple[Place, Any]]) -> Iterator[Source]:
        """Yields one session's source, if it has any event."""
        events = [
            (own.line, event) for at, (own, value) in enumerate(stated) if (event := _event(value, at, own))
        ]
        if events and (header := place.parse(camel_cased(session | {"events": None, "state": None}), Header)):
            first = events[0][1]
            name = session_name(self.name, header.id or "run", first.id or first)
            records = (Record(line, AdkRecord(event=event)) for line, event in events)
            yield Source.of(name, place.path, [Record(place.line, AdkRecord(header)), *records])

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        records = [record for _, record in merged(sources, AdkRecord, report)]
        header = next((record.header for record in records if record.header), Header())
        copies = {record.event.id or at: record.event for at, record in enumerate(records) if record.event}
        events = list(copies.values())
        metadata = {key: value for event in events for key, value in event.custom_metadata.items()}
        labels = labels_from(metadata, user=header.user_id, session_id=header.id)
        history = AdkHistory(events)
        threads = history.threads()
        gaps = gaps_in(threads, history.replies) + ((NO_ACTIONS,) if header.lacks_actions else ())
        return Session(session_id, self.name, threads, agent=header.app_name, labels=labels, gaps=gaps)


def _is_event(value: Any) -> bool:
    return "author" in mapping(value) and bool(value.keys() & {"invocation_id", "invocationId"})


def _event(value: Any, at: int, place: Place) -> Event | None:
    if isinstance(value, dict) and "author" not in value:
        place.report.unknown(value.get("type"))
        return None
    event = place.parse(camel_cased(value), Event, f"events[{at}]")
    if not event or event.partial:  # a streamed piece, which a later event repeats
        return None
    parts = [part for part in event.content.parts if function_name(part) not in OWN_FUNCTIONS]
    content = replace(event.content, parts=parts)
    return replace(event, content=content, custom_metadata=without_secrets(event.custom_metadata))
