"""LangGraph's SQLite checkpoints. A thread is a session, and each step shows how its messages changed."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctxlab.builder import Mark, ThreadBuilder, main_first
from ctxlab.formats.copies import merged
from ctxlab.formats.frameworks.checkpoints import Checkpoint, ThreadCheckpoints
from ctxlab.formats.frameworks.entries import Entry, add_entry, has_usage, is_turn, session_name
from ctxlab.formats.frameworks.gaps import gaps_in
from ctxlab.formats.frameworks.langchain_messages import entry_of, user_metadata
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.formats.sqlite import DatabaseReader, Schema
from ctxlab.json_text import fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Cause, Session, Thread
from ctxlab.wire.blocks import as_text, moment

TASK_ID = re.compile(r":[^|]*")
"""In a namespace such as `tools:TASK|model:TASK`, what differs between runs of one subgraph."""


class LangGraph(DatabaseReader):
    name = "langgraph"
    tables = frozenset({"checkpoints", "writes"})

    def recognises_database(self, schema: Schema) -> bool:
        return {"thread_id", "checkpoint_ns", "checkpoint", "type"} <= schema.get("checkpoints", set())

    def split_database(
        self, path: str, database: sqlite3.Connection, schema: Schema, report: Report
    ) -> Iterable[Source]:
        for (thread_id,) in database.execute("SELECT DISTINCT thread_id FROM checkpoints").fetchall():
            checkpoints: list[Checkpoint] = []
            try:
                checkpoints += ThreadCheckpoints(database, thread_id)
            except UnreadableError as error:
                report.skip(path, f"thread {thread_id}: {error}")
            if any(message["type"] == "ai" for step in checkpoints for message in step.messages):
                checkpoints[0].metadata = checkpoints[0].metadata | {"thread_id": thread_id}
                name = session_name(self.name, str(thread_id), checkpoints[0].id)
                yield Source.of(name, path, (Record(0, checkpoint) for checkpoint in checkpoints))

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        copies = {step.id: (place, step) for place, step in merged(sources, Checkpoint, report)}
        steps = [(step, list(_messages(step, place))) for _, (place, step) in sorted(copies.items())]
        entries = [message.entry for _, messages in steps for message in messages]
        graph = _Graph(has_usage(entries))
        metadata: dict[str, Any] = {}
        for step, messages in steps:
            graph.step(step, messages)
            metadata |= {} if step.namespace else step.metadata
        threads, labels = graph.threads(), labels_from(user_metadata(metadata))
        gaps = gaps_in(threads, entries, has_subagents=True)
        agent = as_text(metadata.get("lc_agent_name"))
        return Session(session_id, self.name, threads, agent=agent, labels=labels, gaps=gaps)


class _Message(NamedTuple):
    key: str
    entry: Entry


def _messages(step: Checkpoint, place: Place) -> Iterator[_Message]:
    for message in step.messages:
        entry = entry_of(message, place)
        if entry.call:
            entry.call["time"] = moment(step.time)
        yield _Message(fingerprint(message.get("id") or message), entry)


def _cause(before: list[_Message], after: list[_Message]) -> Cause | None:
    """Names the edit between two histories, if it only summarised or removed messages."""
    known = {message.key: message.entry.blocks for message in before}
    new = {block.kind for key, entry in after if known.get(key) != entry.blocks for block in entry.blocks}
    return "compaction" if new == {"summary"} else None if new else "truncation"


@dataclass(eq=False)
class _Agent:
    id: str
    facts: dict[str, Any]
    """Fields of its `Thread`."""
    builder: ThreadBuilder = field(default_factory=ThreadBuilder)


class _State(NamedTuple):
    """An agent as a checkpoint left it."""

    agent: _Agent
    mark: Mark
    messages: list[_Message]


class _Graph:
    """Follows a thread's checkpoints through its subgraphs, and back to earlier ones when it is forked."""

    def __init__(self, is_billed: bool) -> None:
        self._is_billed = is_billed
        self._agents: list[_Agent] = []
        self._states: dict[str, _State] = {}
        self._by_namespace: dict[str, _State] = {}
        self._by_node: dict[str, tuple[str, _State]] = {}
        """The key of each subgraph's latest reply, and the state that it left."""
        self._replies: set[str] = set()
        self._openings: dict[str, Any] = {}

    def step(self, step: Checkpoint, new: list[_Message]) -> None:
        before, node = self._states.get(step.parent), TASK_ID.sub("", step.namespace)
        messages = (before.messages[: step.kept] if before else []) + new
        self._openings.setdefault(step.namespace, step.metadata)
        if not (before or messages):
            return
        kept = step.kept
        if not before:
            before, kept = self._start(step.namespace, node, messages), 0
        builder, turns = before.agent.builder, len(before.agent.builder.turns)
        builder.mark = before.mark
        if kept < len(before.messages):
            kept = next(
                (at for at in range(kept, len(messages)) if self._is_call(messages[at])), len(messages)
            )
            shown = messages[:kept]
            builder.restate((message.entry.blocks for message in shown), _cause(before.messages, shown))
        reply = ""
        for message in messages[kept:]:
            if self._is_call(message):
                add_entry(builder, message.entry, self._is_billed)
                self._replies.add(reply := message.key)
            else:
                builder.add(*message.entry.blocks)
        state = _State(before.agent, builder.mark, messages)
        self._states[step.id] = self._by_namespace[step.namespace] = state
        if len(builder.turns) > turns:
            self._by_node[node] = reply, state

    def _is_call(self, message: _Message) -> bool:
        """Whether this reply is a new call. It may come again, handed up by a subgraph or edited."""
        return message.key not in self._replies and is_turn(message.entry, self._is_billed)

    def _start(self, namespace: str, node: str, messages: list[_Message]) -> _State:
        """Returns the state from which a run starts: its subgraph's last, if it repeats that one's reply."""
        reply, last = self._by_node.get(node, ("", None))
        if last and (not namespace or any(message.key == reply for message in messages)):
            return last
        metadata, above = self._openings[namespace], self._by_namespace.get(namespace.rpartition("|")[0])
        facts = {
            "role": "subagent",
            "title": as_text(metadata.get("lc_agent_name")) or node,
            "parent": above.agent.id if above else "",
            "launched_by": as_text(metadata.get("lc_tool_call_id")),
        }
        name = f"thread-{len(self._agents) + 1}"
        self._agents.append(agent := _Agent(name, facts) if namespace else _Agent("main", {}))
        return _State(agent, Mark(), [])

    def threads(self) -> tuple[Thread, ...]:
        built = [
            agent.builder.build(agent.id, **agent.facts) for agent in self._agents if agent.builder.turns
        ]
        return main_first(built) if built else ()
