"""Plain message lists: Anthropic, OpenAI Chat or Responses items, bare or inside an object."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import msgspec

from ctxlab.builder import ThreadBuilder
from ctxlab.formats.copies import merged
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader, record_key
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source
from ctxlab.labels import labels_from
from ctxlab.model import Block, Session
from ctxlab.wire.blocks import as_text, tool_schema, without
from ctxlab.wire.openai.content import content_blocks, is_output, message_blocks
from ctxlab.wire.parsing import listed, mapping
from ctxlab.wire.protocols import billing_in

# Where requests, τ-bench runs and Responses item lists keep their messages.
LIST_KEYS = ("messages", "traj", "input", "data")


class MessageList(Reader):
    name = "messages"
    version = 3
    snapshots = True

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(_is_message(value) or _messages_in(value) for value in head)

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        loose = []
        for line, value in records:
            if messages := _messages_in(value):
                settings = {
                    key: value[key] for key in ("model", "system", "instructions", "tools") if key in value
                }
                if "task_id" in value:
                    settings["title"] = f"Task {value['task_id']}, trial {value.get('trial', 0)}"
                source = _source("", path, line, settings, messages)
                if labels := _labels(value):  # they must not change the id, which comes from the content
                    source = _source(source.session_id, path, line, settings | {"labels": labels}, messages)
                yield source
            else:
                loose.append(Record(line, value))
        count = sum(_is_message(record.value) for record in loose)
        if count and len(report.problems) >= max(2, count):
            report.skip(path, "mostly unreadable, so its few messages are taken for a piece of another log")
        elif count:
            yield Source.of("", path, [Record(1, {"settings": {}}), *loose])
        else:
            for record in loose:
                report.skip(path, "holds no list of messages", record.line)

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        (_, first), *messages = merged(sources[:1], dict[str, Any], report)
        settings = first["settings"]
        model = as_text(settings.get("model"))
        builder = ThreadBuilder()
        if isinstance(tools := settings.get("tools"), list):
            builder.add(*(tool_schema(tool) for tool in tools if isinstance(tool, dict)))
        builder.add(*content_blocks(settings.get("system") or settings.get("instructions"), "system"))
        output: list[Block] = []
        for place, message in messages:
            if (blocks := message_blocks(message)) is None:
                place.skip("not a message: it has no known `role` or `type`")
                continue
            # One Responses call gives several items in a row. A chat message is a call by itself.
            is_item = "role" not in message or (message.get("type") == "message" and "model" not in message)
            wrote = is_output(blocks) or message.get("role") == "assistant"
            if output and not (wrote and is_item):
                builder.turn(output, model=model)
                output = []
            if not wrote:
                builder.add(*blocks)
            elif is_item:
                output += blocks
            else:
                builder.turn(blocks, **_billing(message, as_text(message.get("model")) or model, place))
        if output:
            builder.turn(output, model=model)
        title, labels = settings.get("title", ""), settings.get("labels", {})
        return Session(session_id, self.name, (builder.build("main"),), title, labels=labels)

    def record_keys(self, source: Source) -> Iterable[int]:
        """Hashes the messages, and each run of two and three, as conversations share single messages."""
        first, *messages = (_canonical(msgspec.json.decode(encoded)) for _, encoded in source.lines())
        keys = list(map(record_key, messages))
        settings = map(record_key, without(first["settings"], "labels").items())
        return [*settings, *keys, *map(hash, pairwise(keys)), *map(hash, pairwise(pairwise(keys)))]


def _source(session_id: str, path: str, line: int, settings: dict[str, Any], messages: list[Any]) -> Source:
    return Source.of(session_id, path, (Record(line, item) for item in [{"settings": settings}, *messages]))


def _labels(run: Any) -> dict[str, str]:
    """Returns the labels of a benchmark's run, or of a request with `metadata`."""
    stated = mapping(run)
    known = {"task": stated.get("task_id"), "score": stated.get("reward"), "user": stated.get("user")}
    return labels_from(without_secrets(stated.get("metadata")), **known)


def _billing(message: dict[str, Any], model: str, place: Place) -> dict[str, Any]:
    """Returns a turn's model and, where the reply was saved with its provider's usage, its bill."""
    try:
        billing = billing_in(message.get("usage"), model)
    except msgspec.ValidationError as error:
        place.skip(f"usage: {error}")
        return {"model": model}
    return billing._asdict() if billing.usage and billing.usage.prompt else {"model": model}


def _canonical(value: Any) -> Any:
    """Removes cache markers, which agents move at each call, and the part that text needs to carry one."""
    if isinstance(value, dict):
        return {
            key: _canonical(item)
            for key, item in value.items()
            if key != "cache_control" and item is not None
        }
    if not isinstance(value, list):
        return value
    match items := [_canonical(item) for item in value]:
        case [{"type": "text", "text": text, **rest}] if not rest:
            return text
    return items


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and message_blocks(value) is not None


def _messages_in(value: Any) -> list[Any]:
    candidates = [value.get(key) for key in LIST_KEYS] if isinstance(value, dict) else [value]
    return next((items for items in map(listed, candidates) if any(map(_is_message, items))), [])
