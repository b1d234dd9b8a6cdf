"""OpenHands event lists."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from ctxlab.builder import ThreadBuilder
from ctxlab.formats.charges import grand_total, known_cost
from ctxlab.formats.copies import merged
from ctxlab.formats.litellm import call_key, logged_reply
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source, content_id
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Count, Session, StatedTotal
from ctxlab.wire.blocks import as_text, image, moment, text_blocks, tool_call, tool_result, tool_schema
from ctxlab.wire.harness import shell_command
from ctxlab.wire.openai.usage import inclusive_usage
from ctxlab.wire.types import Json, Reply

NOT_CONTEXT = ("null", "change_agent_state", "agent_state_changed", "condensation_request", "initialize")
TOOL_ACTIONS = (
    *("run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive", "think", "finish"),
    *("reject", "delegate", "call_tool_mcp", "task_tracking"),
)


class CallMetadata(Struct):
    tool_call_id: str = ""
    model_response: Any = None
    """Becomes a `Reply`."""

    def __post_init__(self) -> None:
        self.model_response = logged_reply(msgspec.convert(self.model_response or {}, Json))


class Condensation(Struct):
    forgotten_event_ids: list[int] | None = None
    forgotten_events_start_id: int | None = None
    forgotten_events_end_id: int | None = None
    summary: str | None = None
    summary_offset: int | None = None


class Opening(Struct):
    """The arguments of a message, or of the system prompt."""

    content: Any = None
    image_urls: list[str] | None = None
    tools: list[dict[str, Any]] | None = None


class TokenUsage(Struct):
    prompt_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    completion_tokens: Count = 0


class OpenHandsMetrics(Struct):
    """The conversation's totals so far."""

    accumulated_cost: Any = None
    accumulated_token_usage: TokenUsage | None = None


class OpenHandsEvent(Struct):
    id: int
    source: str | None = None
    timestamp: Any = None
    action: str = ""
    args: dict[str, Any] = {}
    observation: str = ""
    content: Any = None
    extras: dict[str, Any] = {}
    cause: int | None = None
    success: bool | None = None
    tool_call_metadata: CallMetadata | None = None
    llm_metrics: Any = None


class OpenHands(Reader):
    name = "openhands"
    version = 2

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(_is_event(value) or _events_in(value) for value in head)

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        loose, runs = [], []
        for line, value in records:
            if events := _events_in(value):
                runs.append([Record(line, event) for event in events])
            else:
                loose.append(Record(line, value))
        for run in filter(None, (loose, *runs)):
            if run is loose and not any(_is_event(record.value) for record in run):
                report.skip(path, "holds no events", run[0].line)
                continue
            session_id = f"openhands-{content_id(run[0].value)}"
            yield Source.of(session_id, path, (Record(line, without_secrets(event)) for line, event in run))

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        events = {event.id: (place, event) for place, event in merged(sources, OpenHandsEvent, report)}
        history = OpenHandsHistory(
            session_id, billed=any(event.tool_call_metadata for _, event in events.values())
        )
        for place, event in events.values():
            history.take(event, place)
        threads, stated = (history.builder.build("main"),), _stated(events.values())
        return Session(session_id, self.name, threads, agent="OpenHands", stated=stated)


def _stated(events: Iterable[tuple[Place, OpenHandsEvent]]) -> tuple[StatedTotal, ...]:
    logged = [
        place.parse(event.llm_metrics, OpenHandsMetrics, "llm_metrics")
        for place, event in events
        if event.llm_metrics
    ]
    metrics = next(filter(None, reversed(logged)), OpenHandsMetrics())
    usage = inclusive_usage(*astuple(metrics.accumulated_token_usage or TokenUsage()))
    return grand_total(usage if usage.prompt else None, known_cost(metrics.accumulated_cost))


def _is_event(value: Any) -> bool:
    match value:
        case {"id": _, "source": _, "action": _, "args": _} | {"id": _, "source": _, "observation": str()}:
            return True
    return False


def _events_in(value: Any) -> list[Any]:
    """Returns the event list inside evaluation output or the server's export."""
    match value:
        case {"history": list(events)} | {"trajectory": list(events)} if any(map(_is_event, events)):
            return events
    return []


class OpenHandsHistory:
    """Builds the thread from a conversation's events, which `take` is given in order."""

    def __init__(self, session_id: str, billed: bool) -> None:
        self.builder = ThreadBuilder()
        self._session_id, self._billed = session_id, billed
        self._view: list[tuple[int | None, list[Block]]] = []
        """The context by event id. The summary has none."""
        self._responses: set[str] = set()
        self._calls: set[int | None] = set()
        self._last_input: datetime | None = None

    def take(self, event: OpenHandsEvent, place: Place) -> None:
        if (event.action or event.observation) in NOT_CONTEXT or event.action == "recall":
            return
        if event.action == "condensation":
            self._condense(place.parse(event.args, Condensation, "args") or Condensation())
        elif event.action and event.tool_call_metadata:
            self._respond(event, event.tool_call_metadata.model_response)
        elif event.action in ("message", "system"):
            self._say(event, place.parse(event.args, Opening, "args") or Opening())
        elif event.action in TOOL_ACTIONS:
            self._act(event)
        elif event.observation:
            self._add(event, self._observed(event))
        else:
            place.report.unknown(event.action)
        self._last_input = moment(event.timestamp)

    def _respond(self, event: OpenHandsEvent, response: Reply) -> None:
        """Adds a response's turn once, though each of its parallel actions repeats the response."""
        if (key := call_key(response)) not in self._responses:
            self._responses.add(key)
            usage, model = response.usage, response.billing.model
            self._turn(
                event, response.blocks, usage=usage, model=model, call_key=key, tier=response.billing.tier
            )

    def _say(self, event: OpenHandsEvent, message: Opening) -> None:
        if event.action == "system":
            self._add(
                event, [*map(tool_schema, message.tools or ()), *text_blocks("system", message.content)]
            )
        elif event.source == "agent":
            self._unbilled(event, text_blocks("assistant", message.content))
        else:
            self._add(event, [*text_blocks("user", message.content), *map(image, message.image_urls or ())])

    def _act(self, event: OpenHandsEvent) -> None:
        """Adds an action as a tool call. Without function calling, the log has no more of the reply."""
        if event.source == "agent":
            self._calls.add(event.id)
            arguments = {name: value for name, value in event.args.items() if name != "thought"}
            call = tool_call(event.action, arguments, f"event-{event.id}")
            self._unbilled(event, [*text_blocks("assistant", event.args.get("thought")), call])

    def _observed(self, event: OpenHandsEvent) -> list[Block]:
        extras = event.extras
        if event.observation == "recall":
            knowledge = extras.get("microagent_knowledge")
            return text_blocks("note", extras.get("repo_instructions")) + text_blocks("injected", knowledge)
        text = as_text(extras.get("formatted_output_and_error") or event.content)
        if isinstance(shell := extras.get("metadata"), dict):
            text = as_text(shell.get("prefix")) + text + as_text(shell.get("suffix"))
        failed = event.observation == "error" or event.success is False
        if event.tool_call_metadata or event.cause in self._calls:
            metadata = event.tool_call_metadata or CallMetadata(f"event-{event.cause}")
            return tool_result(text_blocks("tool_result", text), metadata.tool_call_id, failed)
        if event.observation == "run":
            return shell_command(as_text(extras.get("command")), text, failed)
        return text_blocks("injected", text)

    def _unbilled(self, event: OpenHandsEvent, output: list[Block]) -> None:
        if self._billed:
            self._add(event, output)
        else:
            self._turn(event, output, call_key=fingerprint(self._session_id, event.id))

    def _turn(self, event: OpenHandsEvent, output: list[Block], **facts: Any) -> None:
        self._view.append((event.id, output))
        self.builder.turn(output, self._last_input or moment(event.timestamp), **facts)

    def _add(self, event: OpenHandsEvent, blocks: list[Block]) -> None:
        self._view.append((event.id, blocks))
        self.builder.add(*blocks)

    def _condense(self, edit: Condensation) -> None:
        named, first, last = (
            set(edit.forgotten_event_ids or ()),
            edit.forgotten_events_start_id,
            edit.forgotten_events_end_id,
        )
        span = range(0) if first is None or last is None else range(first, last + 1)
        gone = [bool(edit.summary) if at is None else at in named or at in span for at, _ in self._view]
        self._view = [entry for entry, forgotten in zip(self._view, gone, strict=True) if not forgotten]
        if edit.summary:
            # The offset also counts events that are not context, so the gap itself is the surer guide.
            offset = gone.index(True) if any(gone) else edit.summary_offset or 0
            self._view.insert(min(max(0, offset), len(self._view)), (None, [Block("summary", edit.summary)]))
        calls = {block.call_id for _, blocks in self._view for block in blocks if block.kind == "tool_call"}
        kept = (
            [block for block in blocks if not block.call_id or block.call_id in calls]
            for _, blocks in self._view
        )
        self.builder.restate(kept, "compaction" if edit.summary else "truncation")
