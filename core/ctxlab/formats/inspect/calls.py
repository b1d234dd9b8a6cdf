"""An Inspect sample's model events as calls."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ctxlab.formats.counts import usage_from
from ctxlab.formats.inspect.samples import InspectEvent, InspectMessage, Sample, resolved
from ctxlab.formats.report import Place
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Kind, Usage
from ctxlab.runtime.call import Call
from ctxlab.wire.anthropic.usage import long_lived_writes, stated_tier
from ctxlab.wire.blocks import as_text, image, moment, text_blocks, tool_call, tool_result, tool_schema
from ctxlab.wire.harness import attributed
from ctxlab.wire.openai.content import SPEAKERS
from ctxlab.wire.parsing import as_list

MEDIA = ("image", "audio", "video", "document")
SCHEMA_FIELDS = ("name", "description", "parameters")


class InspectCaller(NamedTuple):
    agent: str = ""
    is_scorer: bool = False


def calls_of(sample: Sample, events: Sequence[InspectEvent], place: Place) -> Iterator[tuple[Call, bool]]:
    """Yields each call that reached a model, and whether a scorer made it."""
    pool = [_blocks(message, sample.attachments) for message in sample.message_pool]
    # Events of logs from before spans have no span id, and belong to the latest step.
    callers: dict[str | None, InspectCaller] = {}
    seen = set()
    for event in events:
        if event.event != "model":
            if event.action != "end":
                callers[event.id] = _caller(event, callers.get(event.parent_id, InspectCaller()))
            continue
        key = fingerprint("inspect", event.uuid, event.timestamp, event.output)
        if event.cache == "read" or key in seen:  # Answered from Inspect's own cache, or logged twice.
            continue
        seen.add(key)
        try:
            call = _call(event, pool, sample.attachments)
        except msgspec.ValidationError as error:
            place.skip(f"usage of event {event.uuid}: {error}")
            continue
        caller = callers.get(event.span_id, InspectCaller())
        call.call_key, call.agent = key, caller.agent
        if call.usage or call.output:
            yield call, caller.is_scorer or event.origin == "scorer"


def usage_of(counts: dict[str, Any] | None) -> Usage | None:
    """Reads Inspect's counts. Older versions included OpenAI's cached tokens in the input."""
    return usage_from(counts or {}, includes_cache=False)


def _caller(span: InspectEvent, parent: InspectCaller) -> InspectCaller:
    if span.type in ("agent", "scorer"):
        return InspectCaller(span.name or "", parent.is_scorer or span.type == "scorer")
    return parent


def _call(event: InspectEvent, pool: list[list[Block]], attachments: dict[str, str]) -> Call:
    messages = [_blocks(message, attachments) for message in event.input]
    messages = messages or [message for start, end in event.input_refs or () for message in pool[start:end]]
    tools = [{key: tool.get(key) for key in SCHEMA_FIELDS} for tool in resolved(event.tools, attachments)]
    if (usage := usage_of(event.output.usage)) and (long_lived := long_lived_writes(event.provider_usage)):
        usage = replace(usage, cache_write_1h=min(long_lived, usage.cache_write))
    return Call(
        [tool_schema(tool) for tool in tools],
        messages,
        [block for choice in event.output.choices[:1] for block in _blocks(choice.message, attachments)],
        time=moment(event.timestamp),
        usage=usage,
        model=event.output.model or event.model,
        tier=stated_tier(event.provider_usage),
        summarises=event.origin == "compaction",
    )


def _blocks(message: InspectMessage, attachments: dict[str, str]) -> list[Block]:
    speaker = SPEAKERS.get(message.role, "user")
    parts = resolved(as_list(message.content), attachments)
    blocks = [block for part in parts for block in _part_blocks(part, speaker)]
    if speaker == "tool_result":
        match resolved(message.error, attachments):
            case {"message": complaint}:  # The model is sent this in place of the content.
                blocks = text_blocks(speaker, complaint)
        return tool_result(blocks, message.tool_call_id, bool(message.error))
    calls = (
        tool_call(call.function, resolved(call.arguments, attachments), call.id)
        for call in message.tool_calls or ()
    )
    return attributed([*blocks, *calls])


def _part_blocks(part: Any, speaker: Kind) -> list[Block]:
    match part:
        case {"type": "text"}:
            return text_blocks(speaker, part.get("text"))
        case {"type": "reasoning", "redacted": True}:
            return [Block("thinking", as_text(part.get("summary")), signature=as_text(part.get("reasoning")))]
        case {"type": "reasoning"}:
            return [
                Block("thinking", as_text(part.get("reasoning")), signature=as_text(part.get("signature")))
            ]
        case {"type": "tool_use"}:
            result = text_blocks("tool_result", part.get("error") or part.get("result"))
            call = tool_call(part.get("name"), part.get("arguments"), part.get("id"))
            return [call, *tool_result(result, call.call_id, bool(part.get("error")))]
        case {"type": str(medium)} if medium in MEDIA:
            return [image(part.get(medium))]
    return text_blocks(speaker, part)
