"""Raw captures of the Anthropic Messages, OpenAI Chat Completions, OpenAI Responses and Gemini APIs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec

from ctxlab.formats.capture.containers import CapturedExchange, exchanges_in, is_capture, labels_of
from ctxlab.formats.charges import summed_by_model
from ctxlab.formats.conversations import threads_of
from ctxlab.formats.copies import merged
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report, UnreadableError
from ctxlab.formats.source import Source, content_id
from ctxlab.model import Session, StatedTotal, Usage
from ctxlab.runtime.call import Call, call_of
from ctxlab.wire.protocols import protocol_of, reply_in, whole
from ctxlab.wire.types import WireError


class ApiCapture(Reader):
    name = "api-capture"
    version = 3

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(map(is_capture, head))

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        exchanges = (
            Record(line, exchange)
            for line, value in records
            for exchange in exchanges_in(value, Place(path, line, report))
        )
        if (first := next(exchanges, None)) is None:
            raise UnreadableError("the capture holds no call to a model")
        # A log of one call says nothing of its run but how the conversation began.
        identity = first.value if first.value.on_the_wire else _opening(first.value)
        yield Source.of(f"capture-{content_id(identity)}", path, chain([first], exchanges))

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        exchanges: Iterable[tuple[Place, CapturedExchange]] = merged(sources, CapturedExchange, report)
        if len(sources) > 1:
            exchanges = sorted(exchanges, key=lambda pair: (pair[1].time or 0, len(pair[1].request)))
        stated: list[StatedTotal] = []
        exchanges = iter(exchanges)
        first = list(islice(exchanges, 1))
        labels = next((own.labels or labels_of(msgspec.json.decode(own.request)) for _, own in first), {})
        threads = threads_of(_calls(chain(first, exchanges), stated))
        return Session(session_id, self.name, threads, stated=summed_by_model(stated), labels=labels)


def _calls(exchanges: Iterable[tuple[Place, CapturedExchange]], stated: list[StatedTotal]) -> Iterator[Call]:
    """Yields each answered call once, and adds to `stated` the cost that a gateway gave for it."""
    seen = set()
    for place, exchange in exchanges:
        try:
            call = _call(exchange, place.report)
        except WireError as error:
            place.skip(error)
            continue
        if call and call.call_key not in seen:
            seen.add(call.call_key)
            if call.cost_usd is not None:
                stated.append(StatedTotal(call.model, call.usage or Usage(), call.cost_usd))
            yield call


def _call(exchange: CapturedExchange, report: Report) -> Call | None:
    """Parses an exchange. Returns None if the response is an error, and so was not billed."""
    body, response = msgspec.json.decode(exchange.request), whole(exchange.response)
    request = protocol_of(body, response).request(body)
    if not (reply := reply_in(response, request)):
        return None
    for message in (*request.messages, *reply.messages):
        if message.is_unknown:
            report.unknown(message.json.get("type") or message.json.get("role"))
    call = call_of(request, reply, exchange.request, exchange.time)
    call.limit = exchange.limit or None
    call.cost_usd = call.cost_usd if exchange.cost is None else exchange.cost
    return call


def _opening(exchange: CapturedExchange) -> object:
    """Returns the text up to a person's first words, which all requests of a conversation share."""
    body = msgspec.json.decode(exchange.request)
    try:
        request = protocol_of(body, {}).request(body)
    except WireError:
        return exchange.request
    opening = [block.text for block in request.head.blocks if block.kind == "system"]
    for message in request.messages:
        opening += [block.text for block in message.blocks]
        if any(block.kind == "user" for block in message.blocks):
            break
    return opening
