"""Gemini CLI chats: one JSON document, or JSON Lines of messages and changes to them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from ctxlab.builder import main_first
from ctxlab.formats.copies import grouped, merged
from ctxlab.formats.gemini_cli.chat import GeminiChat
from ctxlab.formats.gemini_cli.entries import GeminiEntry
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.model import Session, Thread
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import listed, mapping

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
FOLDER_NAME = re.compile(r"[\w-]{1,200}", re.ASCII)


class GeminiCli(Reader):
    name = "gemini-cli"
    version = 2

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        """Recognises a chat by its header or, in a fragment, by a reply."""
        if not _is_header(head[0]):
            return any(map(_is_reply, head))
        records = [*head, *listed(head[0].get("messages"))]
        return any(map(_is_reply, records)) or not any(map(_is_foreign_reply, records))

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        first = next(records)
        session_id = _session_id(first.value, path) if _is_header(first.value) else ""
        yield Source.of(session_id, path, _as_lines(chain([first], records)))

    def companions(self, path: Path, session_id: str) -> Iterable[Path]:
        return sorted((path.parent / session_id).glob("*.jsonl")) if FOLDER_NAME.fullmatch(session_id) else ()

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        chats = [GeminiChat(merged(copies, GeminiEntry, report)) for copies in grouped(sources, _chat_key)]
        chats.sort(key=lambda chat: chat.header.kind == "subagent")
        threads = main_first(list(_threads(chats)))
        project = chats[0].header.project_hash[:12]
        return Session(session_id, self.name, threads, chats[0].title, "Gemini CLI", project)


def _threads(chats: Sequence[GeminiChat]) -> Iterator[Thread]:
    """Builds a thread for each chat. The first is the main one; a later one is a sub-agent or a resume."""
    ids = ["main", *(f"chat-{number}" for number in range(2, len(chats) + 1))]
    launches = {
        agent: (thread_id, call_id)
        for thread_id, chat in zip(ids, chats, strict=True)
        for agent, call_id in chat.launches.items()
    }
    yield chats[0].builder.build("main", starts_midway=not chats[0].header.session_id)
    for thread_id, chat in zip(ids[1:], chats[1:], strict=True):
        parent, call_id = launches.get(chat.header.session_id, ("main", ""))
        resumed = chat.header.kind != "subagent"
        yield chat.builder.build(
            thread_id, role="subagent", parent=parent, launched_by=call_id, starts_midway=resumed
        )


def _is_header(value: Any) -> bool:
    return isinstance(value, dict) and {"sessionId", "projectHash"} <= value.keys()


def _is_reply(record: Any) -> bool:
    match record:
        case {"type": "gemini", "id": str(), "tokens": {"input": _}}:
            return True
    return False


def _is_foreign_reply(record: Any) -> bool:
    """Whether a reply is from a fork of Gemini CLI, which keeps the header but renames the fields."""
    match record:
        case {"type": "gemini", "tokens": dict(tokens)} if tokens:
            return "input" not in tokens
        case {"type": "gemini"}:
            return "usage" in record or "usageMetadata" in record
        case {"type": "assistant" | "model" | "qwen"} | {"role": "assistant" | "model"}:
            return True
    return False


def _session_id(header: dict[str, Any], path: str) -> str:
    """Returns the session's id. A sub-agent's parent is named only by its path, `chats/PARENT/ID.jsonl`."""
    own_id, file = as_text(header["sessionId"]), PureWindowsPath(path)  # takes either separator
    is_filed = file.parent.parent.name == "chats" or UUID.fullmatch(file.parent.name)
    is_child = header.get("kind") == "subagent" and file.name.startswith(own_id)
    return file.parent.name if is_child and is_filed else own_id


def _chat_key(header: Any) -> object:
    return (header.get("startTime"), header.get("sessionId")) if isinstance(header, dict) else ""


def _as_lines(records: Iterable[Record]) -> Iterator[Record]:
    for line, value in records:
        value = without_secrets(value)
        messages = mapping(value).pop("messages", None)
        yield Record(line, value)
        yield from (Record(line, message) for message in listed(messages))
