"""pydantic-ai's messages, from `all_messages_json()` or `new_messages_json()`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.builder import ThreadBuilder
from ctxlab.formats.charges import Charge, known_cost, stated_totals
from ctxlab.formats.copies import merged
from ctxlab.formats.frameworks.entries import (
    Entry,
    add_entry,
    has_usage,
    session_name,
    since_summary,
    usage_in,
)
from ctxlab.formats.frameworks.gaps import gaps_in
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source
from ctxlab.json_text import fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Block, Kind, Session, Thread
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.blocks import (
    as_text,
    image,
    inline_image,
    moment,
    seconds_of,
    text_blocks,
    tool_call,
    tool_result,
)
from ctxlab.wire.openai.usage import tier_of
from ctxlab.wire.parsing import as_list, field, listed, mapping
from ctxlab.wire.types import Json

UUID_LENGTH = 36
INSTRUCTIONS = "instructions"
TEXT_PARTS: dict[str, Kind] = {
    "system-prompt": "system",
    "user-prompt": "user",
    "text": "assistant",
    "file": "assistant",
    "retry-prompt": "injected",
    "retry-feedback": "injected",
    "instruction-delta": "injected",
}
SILENT_PARTS = (
    "instruction-baseline",
    "model-settings-delta",
    "tool-availability-delta",
    "capability-load-delta",
)
PART_KEY = ("timestamp", "part_kind", "tool_call_id", "content")
OLDER_COUNTS = {"request_tokens": "input_tokens", "response_tokens": "output_tokens"}


class ModelMessage(Struct):
    kind: Literal["request", "response"]
    parts: list[Json]
    timestamp: str | None = None
    instructions: str | None = None
    run_id: str | None = None
    conversation_id: str | None = None
    metadata: Any = None
    usage: Any = None
    model_name: str | None = None
    provider_response_id: str | None = None
    provider_details: Any = None

    @property
    def seconds(self) -> float:
        """When it was made, or 0. In older versions only a request's parts say."""
        return seconds_of(self.timestamp, *(part.get("timestamp") for part in self.parts)) or 0


class PydanticAi(Reader):
    name = "pydantic-ai"

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(_is_message(item) for value in head for item in _messages_in(value) or [value])

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        conversations: dict[tuple[str, str], list[Record]] = defaultdict(list)
        name = ""
        for line, value in records:
            listed_together = _messages_in(value)
            messages = [item for item in listed_together or [value] if _is_known(item, report)]
            # A history that was continued under a new id is still one conversation.
            names = (as_text(item.get("conversation_id")) for item in messages)
            name = next(filter(None, names), "" if listed_together else name)  # a merged request names none
            opening = fingerprint(messages[:1]) if listed_together and not name else ""
            conversations[name, opening] += (Record(line, without_secrets(item)) for item in messages)
        for (name, _), found in conversations.items():
            if found:
                made_unique = session_name(self.name, name or "run", found[0].value)
                session_id = f"{self.name}-{name}" if len(name) >= UUID_LENGTH else made_unique
                yield Source.of(session_id, path, found)

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        copies = {_key(message): (place, message) for place, message in merged(sources, ModelMessage, report)}
        messages = [(message, _entry(message, place)) for place, message in _unmerged(copies.values())]
        is_billed = has_usage(entry for _, entry in messages)
        main, *nested = _conversations(messages)
        threads = [_thread("main", main, is_billed)]
        for number, run in enumerate(nested, 2):
            facts = _launch(run, threads)
            threads.append(_thread(f"thread-{number}", run, is_billed, role="subagent", **facts))
        metadata = {key: value for message, _ in main for key, value in mapping(message.metadata).items()}
        labels = labels_from(metadata, conversation_id=main[0][0].conversation_id if main else None)
        charges = (
            Charge(entry.call["model"], entry.call["usage"], known_cost(field(message.usage, "cost")) or 0)
            for message, entry in messages
            if entry.call and entry.call["usage"]
        )
        gaps = gaps_in(threads, (entry for _, entry in messages), has_subagents=bool(nested))
        return Session(
            session_id, self.name, tuple(threads), stated=stated_totals(charges), labels=labels, gaps=gaps
        )


History = list[tuple[ModelMessage, Entry]]


def _is_message(value: Any) -> bool:
    return field(value, "kind") in ("request", "response") and isinstance(value.get("parts"), list)


def _is_known(value: Any, report: Report) -> bool:
    if not (is_known := _is_message(value)):
        report.unknown(field(value, "kind") or field(value, "type"))
    return is_known


def _messages_in(value: Any) -> list[Any]:
    return listed(value) or listed(field(value, "messages"))


def _key(message: ModelMessage) -> str:
    """Identifies a message in every dump that repeats it, even after a history processor has edited it."""
    name = message.provider_response_id or [part.get("tool_call_id") for part in message.parts]
    return fingerprint(message.kind, message.run_id, name, message.seconds or message.parts)


def _unmerged(messages: Iterable[tuple[Place, ModelMessage]]) -> Iterator[tuple[Place, ModelMessage]]:
    """Yields each part of a request once. A later run merges the requests in a row that an earlier saved."""
    seen: set[tuple[str, ...]] = set()
    for place, message in messages:
        keys = [tuple(as_text(part.get(name)) for name in PART_KEY) for part in message.parts]
        parts = [part for part, key in zip(message.parts, keys, strict=True) if key not in seen]
        seen.update(key for key in keys if key[0] and message.kind == "request")
        if parts or not message.parts:
            yield place, replace(message, parts=parts)


def _conversations(messages: History) -> list[History]:
    """Returns the agent's own history, then each run that took place inside another: a sub-agent's."""
    runs: dict[str | None, History] = defaultdict(list)
    run_id = None
    for message, entry in messages:
        runs[run_id := message.run_id or run_id].append((message, entry))
    found: list[History] = [[]]
    by_end = sorted(runs.values(), key=lambda run: run[-1][0].seconds)
    for run in reversed(by_end):
        started = next((message.seconds for message, _ in found[0] if message.run_id), 0)
        if 0 < started < run[0][0].seconds:
            found.insert(1, run)
        else:
            found[0] = run + found[0]
    return found


def _launch(run: History, threads: Sequence[Thread]) -> dict[str, str]:
    """Finds the last tool call before a run that has the run's prompt among its arguments."""
    message, entry = run[0]
    prompts = [block.text for block in entry.blocks if block.kind == "user"]
    launches = (
        (turn.time, thread.id, call.call_id)
        for thread in threads
        for turn in thread.turns
        if turn.time and turn.time.timestamp() <= message.seconds
        for call in thread.of_kind(turn.output, "tool_call")
        if any(value in prompts for value in mapping(arguments_of(call)).values())
    )
    _, parent, call_id = max(launches, default=(None, "main", ""))
    return {"parent": parent, "launched_by": call_id}


def _thread(thread_id: str, history: History, is_billed: bool, **facts: Any) -> Thread:
    builder, instructions = ThreadBuilder(), None
    for (message, _), entry in zip(history, since_summary([entry for _, entry in history]), strict=True):
        if message.instructions and message.instructions != instructions:
            rest = ([block for block in old if block.source != INSTRUCTIONS] for old in builder.messages())
            instructions = message.instructions
            builder.restate([[Block("system", instructions, source=INSTRUCTIONS)], *rest])
        if summary := [block for block in entry.blocks if block.kind == "summary"]:
            if builder.turns:
                builder.compact(summary)
                entry = entry._replace(blocks=[block for block in entry.blocks if block.kind != "summary"])
            else:
                facts["starts_midway"] = True
        add_entry(builder, entry, is_billed)
    return builder.build(thread_id, **facts)


def _entry(message: ModelMessage, place: Place) -> Entry:
    blocks = [block for part in message.parts for block in _part_blocks(part, place.report)]
    if message.kind == "request":
        return Entry(blocks)
    counts = {OLDER_COUNTS.get(name, name): count for name, count in mapping(message.usage).items()}
    call = {
        "usage": usage_in(counts, place),
        "model": message.model_name or "",
        "tier": tier_of(field(message.provider_details, "service_tier")),
        "time": moment(message.timestamp),
        "reply_id": message.provider_response_id or "",
        "call_key": _key(message),
    }
    return Entry(blocks, call)


def _part_blocks(part: Json, report: Report) -> list[Block]:
    kind, content, call_id = as_text(part.get("part_kind")), part.get("content"), part.get("tool_call_id")
    if kind.endswith("tool-call"):
        return [tool_call(part.get("tool_name"), part.get("args"), call_id)]
    if kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
        failed = kind == "retry-prompt" or part.get("outcome") in ("failed", "retried")
        has_media = any(map(_media, as_list(content)))
        blocks = (
            _content(content, "tool_result") if has_media else text_blocks("tool_result", as_text(content))
        )
        return tool_result(blocks, call_id, failed)
    if kind in ("thinking", "compaction"):
        sealed = as_text(part.get("signature") or part.get("encrypted_content"))
        return [Block("thinking" if kind == "thinking" else "summary", as_text(content), signature=sealed)]
    if kind in TEXT_PARTS:
        return _content(content, TEXT_PARTS[kind])
    if kind not in SILENT_PARTS:
        report.unknown(kind)
    return []


def _content(content: Any, speaker: Kind) -> list[Block]:
    blocks = []
    for item in as_list(content):
        kind = as_text(field(item, "kind"))
        if media := _media(item):
            blocks.append(media)
        elif kind != "cache-point":
            blocks += text_blocks(speaker, item.get("content") if kind.endswith("-content") else item)
    return blocks


def _media(item: Any) -> Block | None:
    match item:
        case {"kind": "binary", "data": str(data)}:  # in the alphabet for URLs
            return inline_image(item.get("media_type"), data.replace("-", "+").replace("_", "/"))
        case {"kind": "image-url" | "audio-url" | "video-url" | "document-url" | "uploaded-file"}:
            return image(item.get("url"))
    return None
