"""Cursor's agent transcripts. They hold messages and tool calls, but no ids, usage or tool results."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder
from ctxlab.formats.copies import fullest_first
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source, content_id
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Session
from ctxlab.wire.anthropic.content import content_blocks
from ctxlab.wire.harness import attributed

USER_QUERY = re.compile(r"<user_query>\n?|\n?</user_query>")
ONLY_TAGS = re.compile(r"\s*<[a-z_]+>.*</[a-z_]+>\s*", re.DOTALL)


class CursorMessage(Struct):
    content: Any


class CursorLine(Struct):
    role: str
    message: CursorMessage


class Cursor(Reader):
    name = "cursor"

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(map(_is_line, head))

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        lines = []
        for record in records:
            match record.value:
                case {"role": _}:
                    lines.append(record)
                case {"type": "turn_ended"}:
                    pass
                case {"type": record_type}:
                    report.unknown(record_type)
                case _:
                    report.skip(path, "not a message", record.line)
        # The opening, up to the first reply, stays the same as the transcript grows.
        replies = (at for at, line in enumerate(lines, 1) if line.value["role"] == "assistant")
        opening = [line.value for line in lines[: next(replies, len(lines))]]
        return [Source.of(f"cursor-{content_id(opening)}", path, lines)] if lines else []

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        """Builds the session. Cursor rewrites the file after a rewind, so copies that differ are branches."""
        builder = ThreadBuilder()
        marks: dict[str, Mark] = {}
        for source in reversed(fullest_first(sources)):
            builder.mark, history = Mark(), ""
            for line, call_key in _keyed(source, report):
                if (history := fingerprint(history, line)) in marks:
                    builder.mark = marks[history]
                    continue
                if line.role != "assistant":
                    builder.add(*_user_blocks(line.message.content))
                elif call_key:
                    builder.turn(content_blocks(line.message.content, "assistant"), call_key=call_key)
                else:
                    builder.add(*content_blocks(line.message.content, "assistant"))
                marks[history] = builder.mark
        return Session(session_id, self.name, (builder.build("main"),), agent="Cursor")


def _is_line(value: dict[str, Any]) -> bool:
    match value:
        case {"role": "user" | "assistant", "message": {"content": _}}:
            return "content" not in value
    return False


def _keyed(source: Source, report: Report) -> Iterator[tuple[CursorLine, str]]:
    """Yields each line with a key that a fragment gives it too. Empty before the first user message."""
    exchange = ""
    repeats: Counter[str] = Counter()
    for _, line in source.records(CursorLine, report):
        if line.role != "assistant":
            exchange = fingerprint(line)
        elif exchange:
            exchange = fingerprint(exchange, line)
        repeats[exchange] += 1
        yield line, exchange and fingerprint("cursor", exchange, repeats[exchange])


def _user_blocks(content: Any) -> list[Block]:
    """Splits a message into the person's words, inside `<user_query>`, and Cursor's text around them."""
    blocks = []
    for block in content_blocks(content, "user"):
        if block.kind != "user":
            blocks.append(block)
        elif len(pieces := USER_QUERY.split(block.text)) > 1:
            blocks += [
                Block("user" if at % 2 else "injected", text)
                for at, text in enumerate(pieces)
                if text.strip()
            ]
        else:
            blocks.append(replace(block, kind="injected") if ONLY_TAGS.fullmatch(block.text) else block)
    return attributed(blocks)
