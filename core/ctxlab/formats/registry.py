"""The known readers, and which of them a file belongs to."""

import io
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from itertools import chain, islice

import msgspec

from ctxlab.formats.atif import Atif
from ctxlab.formats.capture import ApiCapture
from ctxlab.formats.claude_code import ClaudeCode
from ctxlab.formats.codex import Codex
from ctxlab.formats.copilot import CopilotCli
from ctxlab.formats.cursor import Cursor
from ctxlab.formats.frameworks.adk import Adk
from ctxlab.formats.frameworks.agents_sdk import AgentsSdk
from ctxlab.formats.frameworks.langchain import LangChain
from ctxlab.formats.frameworks.langgraph import LangGraph
from ctxlab.formats.frameworks.langsmith import LangSmith
from ctxlab.formats.frameworks.pydantic_ai import PydanticAi
from ctxlab.formats.gemini_cli import GeminiCli
from ctxlab.formats.inspect import Inspect
from ctxlab.formats.langfuse import Langfuse
from ctxlab.formats.lookalikes import without_usage_beside_messages
from ctxlab.formats.messages import MessageList
from ctxlab.formats.mini_swe_agent import MiniSweAgent
from ctxlab.formats.native import Native
from ctxlab.formats.opencode import OpenCode
from ctxlab.formats.openhands import OpenHands
from ctxlab.formats.otel import OpenTelemetry
from ctxlab.formats.pi import Pi
from ctxlab.formats.qwen import QwenCode
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record, read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.formats.sqlite import SQLITE, ReadWal, split_database
from ctxlab.formats.swe_agent import SweAgent
from ctxlab.formats.traces.phoenix import is_span_table, table_rows
from ctxlab.formats.traces.protobuf import is_protobuf, protobuf_records
from ctxlab.wire.parsing import as_list

NOT_A_LOG = "not a log format that ctxlab knows"
HEAD_RECORDS = 200
"""Enough to get past the titles and snapshots with which some agents open a log."""
HEAD_BYTES = 16 << 20
"""The head is held in memory, and one record can be a tool output of many megabytes."""

# The first to recognise a file reads it. Many formats embed a message list, so that comes last.
# Qwen Code's records would pass for Claude Code's.
BUILT_IN: tuple[type[Reader], ...] = (
    Native,
    QwenCode,
    ClaudeCode,
    Codex,
    Pi,
    GeminiCli,
    OpenCode,
    CopilotCli,
    Cursor,
    Inspect,
    Atif,
    SweAgent,
    MiniSweAgent,
    OpenHands,
    LangChain,
    LangGraph,
    LangSmith,
    PydanticAi,
    AgentsSdk,
    Adk,
    OpenTelemetry,
    Langfuse,
    ApiCapture,
    MessageList,
)


@cache
def readers() -> dict[str, Reader]:
    """Returns the readers by name: those of the `ctxlab.readers` entry point group, then our own."""
    plugins = [point.load() for point in entry_points(group="ctxlab.readers")]
    return {reader.name: reader() for reader in (*plugins, *BUILT_IN)}


def split_file(
    path: str, stream: io.BufferedReader, report: Report, read_wal: ReadWal = lambda: b""
) -> tuple[Reader, list[Source]]:
    """Recognises a file by its content and sorts its records by session."""
    if stream.peek(len(SQLITE)).startswith(SQLITE):
        return split_database(path, stream, readers().values(), report, read_wal)
    own = Report()
    records = _records(path, stream, own)
    head = _head(records)
    if not head:
        raise UnreadableError(own.problems[0].reason if own.problems else "the file is empty")
    values = chain.from_iterable(as_list(value) for _, value in head)
    objects = list(islice((value for value in values if isinstance(value, dict)), HEAD_RECORDS))
    reader = next((known for known in readers().values() if objects and known.recognises(objects)), None)
    if reader is None:
        damage = f"; {own.problems[0].reason}" if own.problems else ""
        raise UnreadableError(f"{NOT_A_LOG}{damage}")
    records = chain(head, records)
    if isinstance(reader, MessageList):  # not in its `split`, which also reads as release 0.1.0 did
        records = without_usage_beside_messages(path, records, own)
    sources = list(reader.split(path, records, own))
    report.merge(own)
    return reader, sources


def _records(path: str, stream: io.BufferedReader, report: Report) -> Iterator[Record]:
    """Returns a file's records as JSON values. Spans also come in tables and in protobuf."""
    if is_span_table(opening := stream.peek(1)):
        return table_rows(path, stream, report)
    return (protobuf_records if is_protobuf(opening) else read_records)(path, stream, report)


def _head(records: Iterator[Record]) -> list[Record]:
    head, size = [], 0
    for record in islice(records, HEAD_RECORDS):
        head.append(record)
        if (size := size + len(msgspec.json.encode(record.value))) > HEAD_BYTES:
            break
    return head
