"""Codex CLI rollouts: a file for each thread and each revert, each line `{timestamp, type, payload}`."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ctxlab.builder import main_first
from ctxlab.formats.charges import grand_total
from ctxlab.formats.codex.files import Meta, files_of_session, session_of
from ctxlab.formats.codex.history import CodexHistory
from ctxlab.formats.codex.lineage import SessionHints, by_file, inherited_lines
from ctxlab.formats.codex.rollout import CodexLine, Rollout
from ctxlab.formats.copies import merged
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.labels import labels_from
from ctxlab.model import Session, Usage
from ctxlab.wire.parsing import field

LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "token_usage_record")


class Codex(Reader):
    name = "codex"
    version = 3

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return _is_bare_header(head[0]) or any(
            line.get("type") in LINE_TYPES and isinstance(line.get("payload"), dict) for line in head
        )

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        lines = (Record(line, _enveloped(value)) for line, value in records)
        first, meta = next(lines), None
        match first.value:
            case {"type": "session_meta", "payload": payload}:
                meta = Place(path, first.line, report).parse(payload, Meta)
        # A fork is a session of its own, so it keeps a copy of the history that it only points to.
        history = inherited_lines(Path(path), meta) if meta else ()
        inherited = (Record(first.line, _enveloped(value)) for value in history)
        hints = SessionHints()
        source = Source.of("", path, chain([hints.noted(first)], inherited, map(hints.noted, lines)))
        is_headed = meta is not None and not hints.is_copy(first.value, meta)
        session_id = session_of(meta, Path(path)) if meta and is_headed else hints.session_id
        yield dataclasses.replace(source, session_id=session_id or source.session_id)

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        rollouts = [Rollout(merged(copies, CodexLine, report)) for copies in by_file(sources)]
        if not any(rollout.steps or rollout.meta.id for rollout in rollouts):
            raise UnreadableError("the rollout holds no readable record")
        by_thread = defaultdict(list)
        for rollout in rollouts:
            by_thread[rollout.thread_id or session_id].append(rollout)
        histories = {thread_id: CodexHistory(files) for thread_id, files in sorted(by_thread.items())}
        launches = {agent: call for rollout in rollouts for agent, call in rollout.launches.items()}
        threads = []
        for thread_id, history in histories.items():
            thread, *summarisers = history.threads("main" if thread_id == session_id else thread_id)
            if thread_id != session_id:
                meta, call = history.meta, launches.get(thread_id, "")
                parent = "main" if meta.parent == session_id else meta.parent
                thread = replace(thread, role="subagent", title=meta.title, parent=parent, launched_by=call)
            threads += [thread, *summarisers]
        top = by_thread.get(session_id) or rollouts[:1]
        title = next((rollout.title for rollout in reversed(top) if rollout.title), "")
        totals = [total for history in histories.values() if (total := history.stated)]
        stated = grand_total(sum(totals, Usage()) if totals else None)
        meta, ordered = top[0].meta, main_first(threads)
        labels = labels_from(branch=field(meta.git, "branch"), version=meta.cli_version)
        return Session(
            session_id, self.name, ordered, title, "Codex CLI", meta.cwd or "", stated=stated, labels=labels
        )

    def companions(self, path: Path, session_id: str) -> Iterable[Path]:
        return (other for other in files_of_session(path, session_id) if other != path)


def _is_bare_header(value: dict[str, Any]) -> bool:
    return {"id", "timestamp", "instructions"} <= value.keys() <= {"id", "timestamp", "instructions", "git"}


def _enveloped(value: Any) -> Any:
    """Wraps the bare header and items of the first versions in today's envelope."""
    match value:
        case {"type": "session_meta"}:
            return without_secrets(value)
        case {"payload": _}:
            return value
        case {"record_type": "state"}:
            return {"type": "world_state", "payload": {}}
        case dict() if _is_bare_header(value):
            return {"type": "session_meta", "payload": without_secrets(value)}
        case {"type": _}:
            return {"type": "response_item", "payload": value}
    return value
