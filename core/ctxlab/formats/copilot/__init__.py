"""GitHub Copilot CLI's `events.jsonl`: one stream of events for the agent and its sub-agents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ctxlab.builder import main_first
from ctxlab.formats.copies import merged
from ctxlab.formats.copilot.events import FAMILIES, READ_TYPES, CopilotContext, CopilotEvent, stated_totals
from ctxlab.formats.copilot.history import CopilotHistory
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.labels import labels_from
from ctxlab.model import Session, Thread
from ctxlab.wire.blocks import as_text

MAIN = "main"


class CopilotCli(Reader):
    name = "copilot-cli"
    version = 2

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(
            {"id", "parentId", "data"} <= value.keys() and as_text(value.get("type")) in READ_TYPES
            for value in head
        )

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        session_id = ""

        def kept() -> Iterator[Record]:
            nonlocal session_id
            for line, value in records:
                match value:
                    case {"type": "session.start", "data": {"sessionId": str(stated)}}:
                        session_id = session_id or stated
                if not isinstance(value, dict):
                    report.skip(path, "not an event", line)
                elif (event_type := as_text(value.get("type"))) in READ_TYPES:
                    yield Record(line, without_secrets(value))
                elif event_type.partition(".")[0] not in FAMILIES:
                    report.unknown(event_type)

        source = Source.of("", path, kept())
        return [replace(source, session_id=session_id or source.session_id)]

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        events = [event for _, event in merged(sources, CopilotEvent, report)]
        start = next((event for event in events if event.type == "session.start"), None)
        context = (start and start.data.context) or CopilotContext()
        threads = _threads(events, starts_midway=start is None)
        stated = stated_totals(events)
        return Session(
            session_id,
            self.name,
            threads,
            agent="Copilot CLI",
            project=context.cwd or "",
            stated=stated,
            labels=labels_from(branch=context.branch),
        )


def _threads(events: Sequence[CopilotEvent], starts_midway: bool) -> tuple[Thread, ...]:
    by_agent: dict[str, list[CopilotEvent]] = defaultdict(list, {MAIN: []})
    callers: dict[str | None, str] = {}
    for event in events:
        # Older versions name a sub-agent only by the tool call that launched it.
        launch = event.data.tool_call_id if event.type == "subagent.started" else None
        agent = event.agent_id or launch or event.data.parent_tool_call_id or MAIN
        by_agent[agent].append(event)
        callers |= {call.tool_call_id: agent for call in event.data.tool_requests or ()}
    threads = CopilotHistory(by_agent.pop(MAIN)).builder.threads(MAIN, starts_midway=starts_midway)
    for agent, own in by_agent.items():
        started = own[0].data if own[0].type == "subagent.started" else None
        call_id = started.tool_call_id if started else None
        threads += CopilotHistory(own).builder.threads(
            agent,
            role="subagent",
            title=(started and started.agent_display_name) or "",
            parent=callers.get(call_id, MAIN),
            launched_by=call_id or "",
            starts_midway=started is None,
        )
    return main_first(threads)
