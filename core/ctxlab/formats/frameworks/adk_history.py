"""Rebuilds what each agent of an ADK session saw. They share the events, and each has its own view."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder, main_first
from ctxlab.formats.frameworks.adk_events import Compaction, Content, Event
from ctxlab.formats.frameworks.entries import Entry, has_usage
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Thread, Usage
from ctxlab.wire.blocks import moment
from ctxlab.wire.gemini import content_blocks


class _Agent(NamedTuple):
    name: str
    branch: str
    scope: str


class _View(NamedTuple):
    """How far an agent's thread has followed the events."""

    mark: Mark = Mark()
    seen: int | None = 0
    """None after a compaction, which changes the events that it has seen."""


class AdkHistory:
    def __init__(self, events: Sequence[Event]) -> None:
        events = _whole_replies(events)
        self.replies = [Entry([], _call(event)) for event in events if _is_reply(event)]
        self._is_billed = has_usage(self.replies)
        self._builders: dict[_Agent, ThreadBuilder] = {}
        self._views: dict[_Agent, _View] = {}
        self._active: list[Event] = []
        """The events that have been neither rewound nor compacted."""
        self._starts: dict[str, tuple[list[Event], int, dict[_Agent, _View]]] = {}
        """What a rewind to each invocation restores."""
        self._latest: _Agent | None = None
        for event in events:
            self._follow(event)

    def threads(self) -> tuple[Thread, ...]:
        """Builds the threads. The agent with the most turns has the main one, as the first may only route."""
        ranked = sorted(self._builders.items(), key=lambda pair: -len(pair[1].turns))
        threads = []
        for number, (agent, builder) in enumerate(ranked, 1):
            facts = {"role": "subagent", "title": agent.name} if number > 1 else {}
            threads += builder.threads(f"thread-{number}" if facts else "main", **facts)
        return main_first(threads) if threads else ()

    def _follow(self, event: Event) -> None:
        self._starts.setdefault(event.invocation_id, (self._active, len(self._active), self._views))
        if (target := event.actions.rewind_before_invocation_id) in self._starts and target:
            active, length, self._views = self._starts[target]
            self._active = active[:length]
        elif compaction := event.actions.compaction:
            self._compact(event, compaction)
        else:
            self._active.append(event)
            if _is_reply(event) and (_usage(event) or not self._is_billed):
                self._turn(event)

    def _turn(self, event: Event) -> None:
        agent = self._latest = _Agent(event.author, event.branch, event.isolation_scope)
        builder = self._builders.setdefault(agent, ThreadBuilder())
        builder.mark, seen = self._views.get(agent, _View())
        messages = [_shown(earlier, agent) for earlier in self._active[seen or 0 : -1]]
        if seen is None:
            builder.restate(messages)
        else:
            for message in messages:
                builder.add(*message)
        builder.turn(content_blocks(event.content.parts, "assistant"), **_call(event))
        self._views = self._views | {agent: _View(builder.mark, len(self._active))}

    def _compact(self, event: Event, compaction: Compaction) -> None:
        """Puts the summary in place of the events in its range. Only a wider range replaces a summary."""
        start, end = compaction.start_timestamp, compaction.end_timestamp

        def is_covered(earlier: Event) -> bool:
            own = earlier.actions.compaction
            return start <= (own.start_timestamp if own else earlier.timestamp) and earlier.timestamp <= end

        covered = [earlier for earlier in self._active if is_covered(earlier)]
        kept = [earlier for earlier in self._active if not is_covered(earlier)]
        self._active = sorted([*kept, replace(event, timestamp=end)], key=lambda each: each.timestamp)
        self._views = {agent: view._replace(seen=None) for agent, view in self._views.items()}
        if (agent := self._latest) and _usage(event):
            builder = self._builders[agent]
            call = _call(event) | {"model": event.model_version or builder.turns[-1].model}
            summary = content_blocks(compaction.compacted_content.parts, "assistant")
            builder.summarise([_shown(earlier, agent) for earlier in covered], summary, **call)


def _is_reply(event: Event) -> bool:
    return event.author != "user" and (event.content.role == "model" or event.usage_metadata is not None)


def _whole_replies(events: Sequence[Event]) -> list[Event]:
    """Joins the events of one streamed reply, which each repeat its prompt's count."""
    whole: list[Event] = []
    for event in events:
        if whole and _prompt(event) and _prompt(event) == _prompt(whole[-1]):
            parts = [*whole.pop().content.parts, *event.content.parts]
            event = replace(event, content=Content("model", parts))
        whole.append(event)
    return whole


def _prompt(event: Event) -> tuple[object, ...]:
    usage = _usage(event)
    return (event.invocation_id, event.author, event.branch, usage.prompt) if usage else ()


def _shown(event: Event, agent: _Agent) -> list[Block]:
    """Returns an event as an agent is shown it. Another agent's doings are retold as text."""
    is_on_branch = not (agent.branch and event.branch) or f"{agent.branch}.".startswith(f"{event.branch}.")
    if event.isolation_scope != agent.scope or not is_on_branch:
        return []
    if compaction := event.actions.compaction:
        parts = content_blocks(compaction.compacted_content.parts, "summary")
        return [block for block in parts if block.kind == "summary"]
    blocks = content_blocks(event.content.parts, "assistant" if event.content.role == "model" else "user")
    if event.author in ("user", agent.name):
        return blocks
    return [
        Block("injected", block.text, source=event.author)
        if block.kind != "image"
        else replace(block, call_id="")
        for block in blocks
        if block.kind != "thinking"
    ]


def _usage(event: Event) -> Usage | None:
    if not event.usage_metadata or not (usage := event.usage_metadata.normalised(is_translated=True)).prompt:
        return None
    written = min(event.cache_creation_token_count, usage.input)
    return replace(usage, input=usage.input - written, cache_write=written)


def _call(event: Event) -> dict[str, Any]:
    billing = event.usage_metadata.billing(event.model_version) if event.usage_metadata else None
    return {
        "usage": _usage(event),
        "model": event.model_version,
        "side_calls": billing.side_calls if billing else (),
        "time": moment(event.timestamp),
        "call_key": fingerprint("google-adk", event.id, event.timestamp, event.content),
    }
