"""OpenCode sessions, from `opencode.db` or from the exports of versions 1 and 2."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ctxlab.builder import main_first
from ctxlab.formats.charges import Charge, stated_totals
from ctxlab.formats.copies import document
from ctxlab.formats.opencode.database import TABLES, OpenCodeDatabase, is_opencode
from ctxlab.formats.opencode.flat import instruction_blocks
from ctxlab.formats.opencode.history import OpenCodeHistory
from ctxlab.formats.opencode.messages import Export, SessionInfo
from ctxlab.formats.opencode.snapshots import is_redacted, joined
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source
from ctxlab.formats.sqlite import DatabaseReader, Schema
from ctxlab.model import Session, StatedTotal, Thread, Usage


class OpenCode(DatabaseReader):
    name = "opencode"
    version = 2
    tables = TABLES

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        match head[0]:
            case {"info": {"id": str(session_id)} as info, "messages": list(messages)}:
                has_its_messages = not messages or any(map(_is_message, messages))
                return has_its_messages and (session_id.startswith("ses") or "projectID" in info)
        return False

    def recognises_database(self, schema: Schema) -> bool:
        return is_opencode(schema)

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        for line, value in records:
            if export := Place(path, line, report).parse(value, Export):
                session_id = export.info.parent_id or export.info.id
                yield Source.of(session_id, path, [Record(line, without_secrets(value))])

    def split_database(
        self, path: str, database: sqlite3.Connection, schema: Schema, report: Report
    ) -> Iterable[Source]:
        for session_id, export in OpenCodeDatabase(path, database, schema, report).exports():
            if Place(path, 0, report).parse(export, Export, f"session {export['info']['id']}"):
                yield Source.of(session_id, path, [Record(0, without_secrets(export))])

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        snapshots = defaultdict(list)
        for source in sorted(sources, key=lambda source: source.digest):
            place, export = document([source], Export, report)
            snapshots[export.info.id].append((place, export))
        sessions = [_session(versions, report) for versions in snapshots.values()]
        sessions.sort(key=lambda pair: (pair[0].id != session_id, pair[0].time.created, pair[0].id))
        launches = {child: call for _, history in sessions for child, call in history.launches.items()}
        threads: list[Thread] = []
        for info, history in sessions:
            if info.id == session_id:
                threads += history.builder.threads("main")
            else:
                threads += history.builder.threads(
                    info.id,
                    role="subagent",
                    title=info.title or "",
                    parent=info.parent_id or "",
                    launched_by=launches.get(info.id, ""),
                )
        top = sessions[0][0]
        project = top.directory or top.location.directory
        stated = _stated(sessions)
        return Session(
            session_id, self.name, main_first(threads), top.title or "", "OpenCode", project, stated=stated
        )


def _is_message(value: Any) -> bool:
    match value:
        case {"info": {"role": str()}} | {"type": str(), "id": str(), "time": {"created": _}}:
            return True
    return False


def _session(snapshots: list[tuple[Place, Export]], report: Report) -> tuple[SessionInfo, OpenCodeHistory]:
    """Joins a session's snapshots. Its title and instructions are the newest one's."""
    exports = sorted((export for _, export in snapshots), key=_recency, reverse=True)
    instructions = next((export.instructions for export in exports if export.instructions), {})
    info = exports[0].info
    return info, OpenCodeHistory(
        joined(snapshots), instruction_blocks(instructions), info.time.created, report
    )


def _recency(export: Export) -> tuple[bool, float, float, int]:
    return not is_redacted(export), export.info.time.updated, export.info.cost or 0, len(export.messages)


def _stated(sessions: Sequence[tuple[SessionInfo, OpenCodeHistory]]) -> tuple[StatedTotal, ...]:
    """Returns totals by model, or OpenCode's counters if they hold more, such as a title's call."""
    charges = [charge for _, history in sessions for charge in history.charges]
    counters = [
        Charge("", sum(info.tokens.with_total().normalised(), Usage()), info.cost or 0)
        for info, _ in sessions
        if info.tokens
    ]
    counted, logged = (sum(charge.usage.prompt for charge in each) for each in (counters, charges))
    return stated_totals(counters if counted > logged else charges)
