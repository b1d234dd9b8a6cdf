"""Qwen Code's chat logs: Gemini content in records that are chained like Claude Code's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctxlab.builder import main_first
from ctxlab.formats.copies import merged
from ctxlab.formats.qwen.entries import QwenEntry, storable
from ctxlab.formats.qwen.history import QwenHistory, Telemetry
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.labels import labels_from
from ctxlab.model import Block, Session, Thread
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.blocks import as_text
from ctxlab.wire.gemini import content_blocks
from ctxlab.wire.parsing import field

MAIN = "main"
TYPES = ("user", "assistant", "tool_result", "system")


class QwenCode(Reader):
    name = "qwen-code"
    version = 2

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(map(_is_entry, head))

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        session_id = ""

        def kept() -> Iterator[Record]:
            nonlocal session_id
            for line, value in records:
                if not isinstance(value, dict):
                    report.skip(path, "not a record", line)
                elif value.get("type") in TYPES:
                    session_id = session_id or as_text(value.get("sessionId"))
                    yield Record(line, storable(value))
                else:
                    report.unknown(value.get("type"))

        source = Source.of("", path, kept())
        return [replace(source, session_id=session_id or source.session_id)]

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        entries = list({entry.uuid: entry for _, entry in merged(sources, QwenEntry, report)}.values())
        title = next(filter(None, (entry.system_payload.custom_title for entry in reversed(entries))), "")
        project = next((entry.cwd for entry in entries if entry.cwd), "")
        labels = labels_from(branch=entries[0].git_branch, version=entries[0].version) if entries else {}
        return Session(session_id, self.name, _threads(entries), title, "Qwen Code", project, labels=labels)

    def companions(self, path: Path, session_id: str) -> Iterable[Path]:
        """Returns the sub-agents' files, from the folder named after the file and not its content."""
        return sorted((path.absolute().parent.parent / "subagents" / path.stem).glob("agent-*.jsonl"))


def _is_entry(value: dict[str, Any]) -> bool:
    match value:
        case {"uuid": _, "parentUuid": _, "message": {"parts": list()}} | {"uuid": _, "systemPayload": _}:
            return True
    return False


def _threads(entries: Sequence[QwenEntry]) -> tuple[Thread, ...]:
    by_agent: dict[str, list[QwenEntry]] = defaultdict(list, {MAIN: []})
    launches: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for entry in entries:
        by_agent[agent := entry.agent_id or MAIN].append(entry)
        for call in _blocks(entry) if entry.type == "assistant" else ():
            if call.call_id and isinstance(brief := field(arguments_of(call), "prompt"), str):
                launches[brief].append((agent, call.call_id))
    threads, telemetry = [], Telemetry(entries)
    for agent, own in sorted(by_agent.items()):
        builder = QwenHistory(own, telemetry).builder
        facts: dict[str, Any] = {"starts_midway": bool(own and own[0].parent_uuid)}
        if agent != MAIN:
            parent, call_id = _launch(agent, launches[_brief(own)])
            facts |= {
                "role": "subagent",
                "title": own[0].agent_name or "",
                "parent": parent,
                "launched_by": call_id,
            }
        threads += builder.threads(agent, **facts)
    return main_first(threads)


def _blocks(entry: QwenEntry) -> list[Block]:
    return content_blocks(entry.message.parts or [], "user")


def _brief(entries: Sequence[QwenEntry]) -> str:
    return next((block.text for entry in entries if entry.type == "user" for block in _blocks(entry)), "")


def _launch(agent: str, candidates: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Picks the call that launched a sub-agent: of those with its brief, the one that its id ends with."""
    return max(candidates, key=lambda launch: agent.endswith(launch[1]), default=(MAIN, ""))
