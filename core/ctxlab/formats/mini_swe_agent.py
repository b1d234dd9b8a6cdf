"""mini-swe-agent trajectories: a message list in which each reply carries the response it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.builder import ThreadBuilder
from ctxlab.formats.charges import grand_total, known_cost
from ctxlab.formats.copies import document, run_keys
from ctxlab.formats.litellm import call_key, logged_reply
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source, content_id
from ctxlab.json_text import fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Block, Session
from ctxlab.wire.blocks import as_text, moment, tool_result
from ctxlab.wire.harness import FENCED_COMMAND, with_command
from ctxlab.wire.openai.content import message_blocks
from ctxlab.wire.parsing import field, mapping
from ctxlab.wire.types import Json, Reply, WireError

RETURN_CODE = re.compile(r"\s*<returncode>(-?\d+)</returncode>")


class Extra(Struct):
    response: Json | str | None = None
    returncode: int | None = None
    timestamp: Any = None
    interrupt_type: str | None = None


class MiniSweMessage(Struct):
    role: str = ""
    object: str | None = None
    extra: Extra | None = None
    response: Any = None
    """The `Reply` that was billed for it, which `_message` fills in."""

    @property
    def is_response(self) -> bool:
        """Whether the message is a whole response, as a reply is with the Responses API."""
        return self.object == "response"


class MiniTrajectory(Struct):
    messages: list[Any]
    info: Any = None
    instance_id: Any = None


class MiniSweAgent(Reader):
    name = "mini-swe-agent"
    version = 3

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        if as_text(head[0].get("trajectory_format")).startswith("mini-swe-agent"):
            return True
        said = (as_text(item.get("content")) for item in head if item.get("role") == "user")
        return any(map(RETURN_CODE.match, said))

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        runs: list[Record] = []
        bare: list[Record] = []
        for record in records:
            (runs if "trajectory_format" in mapping(record.value) else bare).append(record)
        if bare and not runs:
            runs.append(Record(bare[0].line, {"messages": [record.value for record in bare]}))
        else:
            for record in bare:
                report.skip(path, "not a trajectory", record.line)
        for line, value in runs:
            if run := Place(path, line, report).parse(value, MiniTrajectory):
                yield Source.of(f"mini-{_run_id(run)}", path, [Record(line, without_secrets(value))])

    def record_keys(self, source: Source) -> Iterable[int]:
        return run_keys(source, "messages")

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        place, run = document(sources, MiniTrajectory, report)
        parsed = ((raw, _message(raw, place, f"messages[{at}]")) for at, raw in enumerate(run.messages))
        messages = [(raw, message) for raw, message in parsed if message and message.role != "exit"]
        model = as_text(field(run.info, "config", "model", "model_name"))
        history = MiniSweHistory(session_id, model, any(message.response for _, message in messages))
        for raw, message in messages:
            if (blocks := logged_reply(raw).blocks if message.is_response else message_blocks(raw)) is None:
                report.unknown(message.role or raw.get("type"))
            else:
                history.take(message, blocks)
        threads, title = (history.builder.build("main"),), as_text(run.instance_id)
        project = as_text(field(run.info, "config", "environment", "cwd"))
        stated = grand_total(cost_usd=known_cost(field(run.info, "model_stats", "instance_cost")))
        labels = labels_from(task=run.instance_id, version=field(run.info, "mini_version"))
        return Session(
            session_id, self.name, threads, title, self.name, project, stated=stated, labels=labels
        )


def _message(raw: Any, place: Place, name: str) -> MiniSweMessage | None:
    """Parses a message with its response. If either is malformed, reports that and returns None."""
    if message := place.parse(raw, MiniSweMessage, name):
        response = message.extra.response if message.extra else None
        try:
            own = logged_reply(raw) if raw.get("usage") or message.is_response else None
            if isinstance(response, dict):
                message.response = logged_reply(response)
            else:
                message.response = own if raw.get("usage") else None
        except WireError as error:
            place.skip(f"{name}: {error}")
            return None
    return message


class MiniSweHistory:
    """Builds the thread from a run's messages, which `take` is given in order."""

    def __init__(self, session_id: str, model: str, billed: bool) -> None:
        self.builder = ThreadBuilder()
        self._session_id, self._model, self._billed = session_id, model, billed
        self._command_id = ""
        """Of a command written as text, whose output will come back as a user message."""
        self._replies = 0
        self._last_input: datetime | None = None

    def take(self, message: MiniSweMessage, blocks: list[Block]) -> None:
        extra = message.extra or Extra()
        if message.role == "assistant" or message.is_response:
            self._reply(message.response, blocks)
        else:
            if message.response:  # a reply that could not be parsed: billed, but only the complaint is kept
                self._call(message.response, message.response.blocks)
                self.builder.discard_output()
            self.builder.add(*self._feedback(blocks, extra))
        self._last_input = moment(extra.timestamp)

    def _reply(self, response: Reply | None, blocks: list[Block]) -> None:
        self._replies += 1
        self._command_id = ""
        if blocks and blocks[-1].kind == "assistant" and FENCED_COMMAND.search(blocks[-1].text):
            self._command_id = f"step-{self._replies}"
            blocks = with_command(blocks, "bash", self._command_id)
        if response or not self._billed:
            self._call(response or Reply(), blocks)
        else:
            self.builder.add(*blocks)

    def _call(self, response: Reply, output: list[Block]) -> None:
        self.builder.turn(
            output,
            self._last_input or moment(response.created),
            usage=response.usage,
            model=response.billing.model or self._model,
            tier=response.billing.tier,
            call_key=call_key(response)
            if response.id
            else fingerprint(self._session_id, len(self.builder.turns)),
        )

    def _feedback(self, blocks: list[Block], extra: Extra) -> list[Block]:
        if not (blocks and self.builder.turns) or (extra.interrupt_type or "").startswith("User"):
            return blocks
        code = RETURN_CODE.match(blocks[0].text)
        failed = bool(extra.returncode or (code and code[1] != "0"))
        call_id, self._command_id = blocks[0].call_id or self._command_id, ""
        if call_id or blocks[0].kind == "tool_result":
            return tool_result(blocks, call_id, failed)
        return [replace(block, kind="injected") if block.kind == "user" else block for block in blocks]


def _run_id(run: MiniTrajectory) -> str:
    """Derives an id from the run's first response, which stays the same as the file grows."""
    for message in run.messages:
        match message:
            case {"extra": {"response": {"id": _} as response}} | ({"object": "response"} as response):
                return content_id(response.get("id"), response.get("created"), run.messages[:2])
    return content_id(run.messages)
