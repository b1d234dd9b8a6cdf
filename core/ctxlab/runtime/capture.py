"""A request and its reply as one call, for captures and live traffic alike."""

from msgspec import Raw

from ctxlab.json_text import fingerprint
from ctxlab.runtime.call import Call
from ctxlab.wire.anthropic.usage import split_at_last_pass
from ctxlab.wire.blocks import moment
from ctxlab.wire.types import Reply, Request


def call_of(request: Request, reply: Reply, raw_request: bytes | Raw, time: float | None = None) -> Call:
    call = Call(
        request.head.blocks,
        reply.seen or [message.blocks for message in request.messages if message.blocks],
        reply.blocks,
        time=moment(time) or moment(reply.created),
        id=reply.id if reply.can_be_continued else "",
        continues=request.continues,
        summarises=request.summarises or reply.summarises,
        cost_usd=reply.cost_usd,
        thread_id=request.thread_id,
        cache_miss_reason=reply.cache_miss_reason,
        events=request.events,
        settings=request.settings,
        **reply.billing._asdict(),
    )
    # Mocks and gateways reuse ids, so the request tells calls apart as well.
    call.call_key = fingerprint(
        reply.id or None, None if reply.id else call.time, *reply.key, Raw(raw_request)
    )
    if reply.compacts:
        call.compacted_to = [block for block in call.output if block.kind == "summary"]
        rest = [block for block in call.output if block.kind != "summary"]
        call.earlier_passes, call.output = split_at_last_pass(rest, reply.billing)
    return call
