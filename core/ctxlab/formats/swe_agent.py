"""SWE-agent trajectories. They state usage only in total."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxlab.builder import ThreadBuilder, main_first
from ctxlab.formats.charges import grand_total, known_cost
from ctxlab.formats.copies import document, run_keys
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source, content_id
from ctxlab.json_text import decoded, fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Block, Count, Session, Thread, Usage
from ctxlab.wire.blocks import as_text, tool_result
from ctxlab.wire.harness import with_command
from ctxlab.wire.openai.content import content_blocks, message_blocks
from ctxlab.wire.parsing import field


class SweMessage(Struct):
    role: str
    content: Any = None
    action: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_ids: list[str] | None = None
    is_demo: bool | None = False

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" and not self.is_demo


class SweStep(Struct):
    query: list[Any] | None = None
    messages: list[Any] | None = None
    response: Any = None
    action: str | None = None
    observation: Any = None


class Stats(Struct):
    tokens_sent: Count | None = 0
    tokens_received: Count | None = 0
    api_calls: Count | None = 0
    instance_cost: Any = None


class Info(Struct):
    model_stats: Any = None


class SweTrajectory(Struct):
    history: list[Any] = []
    trajectory: list[Any] = []
    info: Info = msgspec.field(default_factory=Info)
    replay_config: Any = None
    attempts: list[Any] | None = None


class SweAgent(Reader):
    name = "swe-agent"
    version = 3

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        match head[0]:
            case {"history": list(), "trajectory": list()} | {"attempts": [{"trajectory": list()}, *_]}:
                return True
        return False

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        for line, value in records:
            if run := Place(path, line, report).parse(value, SweTrajectory):
                if run.replay_config:
                    value = value | {"replay_config": decoded(run.replay_config)}
                yield Source.of(f"swe-{_run_id(run)}", path, [Record(line, without_secrets(value))])

    def record_keys(self, source: Source) -> Iterable[int]:
        return run_keys(source, "history", "trajectory", "attempts")

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        place, run = document(sources, SweTrajectory, report)
        attempts = place.each(run.attempts, SweTrajectory, "attempts") or [run]
        totals = [_stats(attempt, place) for attempt in attempts]
        threads = [
            _thread(attempt, stats, f"attempt-{number}" if number > 1 else "main", session_id, place)
            for number, (attempt, stats) in enumerate(zip(attempts, totals, strict=True), 1)
        ]
        stated = grand_total(cost_usd=known_cost(sum(known_cost(own.instance_cost) or 0 for own in totals)))
        labels = labels_from(task=field(attempts[0].replay_config, "problem_statement", "id"))
        return Session(
            session_id, self.name, main_first(threads), agent="SWE-agent", stated=stated, labels=labels
        )


def _run_id(run: SweTrajectory) -> str:
    """Derives an id from how long the run's first command took, which stays the same as it grows."""
    match run.trajectory:
        case [{"execution_time": float(seconds)}, *_] if seconds:
            return content_id(seconds, run.history[:2])
    return content_id(run.history, run.attempts, run.info)


def _thread(run: SweTrajectory, stats: Stats, thread_id: str, session_id: str, place: Place) -> Thread:
    history = place.each(run.history, SweMessage, "history")
    steps = [
        place.parse(raw, SweStep, f"trajectory[{at}]") or SweStep() for at, raw in enumerate(run.trajectory)
    ]
    history += _missing_from(history, steps)
    sent = _queries(steps, place)
    builder, model = ThreadBuilder(), as_text(field(run.replay_config, "agent", "model", "name"))
    for message, blocks in zip(history, _blocks(history, place.report), strict=True):
        calls = len(builder.turns)
        # A run that is stopped ends with a reply that the harness wrote.
        if message.is_reply and (not stats.api_calls or calls < stats.api_calls):
            if calls in sent:
                builder.restate(_blocks(sent[calls], Report()))
            builder.turn(blocks, model=model, call_key=fingerprint(session_id, thread_id, calls))
        else:
            builder.add(*blocks)
    total = Usage(input=stats.tokens_sent or 0, output=stats.tokens_received or 0)
    return builder.build(thread_id, total_usage=total if total.input else None)


def _stats(run: SweTrajectory, place: Place) -> Stats:
    return place.parse(run.info.model_stats or {}, Stats, "info.model_stats") or Stats()


def _missing_from(history: Sequence[SweMessage], steps: Sequence[SweStep]) -> list[SweMessage]:
    """Returns the steps that came after the history was saved, as the messages that it would have had."""
    later = steps[sum(message.is_reply for message in history) :]
    return [
        message
        for step in later
        if step.response or step.action
        for message in (
            SweMessage("assistant", step.response, step.action),
            SweMessage("user", step.observation),
        )
    ]


def _queries(steps: Sequence[SweStep], place: Place) -> dict[int, list[SweMessage]]:
    """Returns what each call was sent, where a step says: history processors shorten old observations."""
    sent = {}
    for at, step in enumerate(steps):
        # A step that made no call has the query [{}].
        stated = filter(None, step.query or step.messages or ())
        if messages := place.each(stated, SweMessage, f"trajectory[{at}].query"):
            # The older `messages` may have been taken after the step, and so be the next call's.
            sent[at if step.query else sum(message.is_reply for message in messages)] = messages
    return sent


def _blocks(messages: Sequence[SweMessage], report: Report) -> Iterator[list[Block]]:
    replies, call_id = 0, None
    for message in messages:
        chat = {"role": message.role, "content": message.content, "tool_calls": message.tool_calls}
        if (blocks := message_blocks(chat)) is None:
            report.unknown(message.role)
            yield []
        elif message.is_demo:
            yield [replace(block, kind="injected", source="demonstration", call_id="") for block in blocks]
        elif message.is_reply:
            replies += 1
            command = (message.action or "").split(maxsplit=1)
            yield (reply := with_command(blocks, command[0] if command else "command", f"step-{replies}"))
            call_id = reply[-1].call_id
        elif call_id is not None and message.role != "system":
            answered = message.tool_call_ids[0] if message.tool_call_ids else call_id
            yield tool_result(content_blocks(message.content, "tool_result"), answered)
        else:
            yield blocks
