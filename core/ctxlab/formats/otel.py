"""OpenTelemetry traces: OTLP JSON, Tempo and Jaeger exports, span lists dumped by an SDK, and log records."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ctxlab.formats.copies import Place
from ctxlab.formats.traces.events import event_attributes, merged_attributes
from ctxlab.formats.traces.reader import TraceReader
from ctxlab.formats.traces.spans import TraceSpan, safe_attributes
from ctxlab.wire.blocks import as_text, moment
from ctxlab.wire.parsing import listed, mapping

ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches", "data"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans"),
    *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "logRecords", "log_records"),
)
SPAN_IDS = ("spanId", "spanID", "span_id", "context.span_id")
TRACE_IDS = ("traceId", "traceID", "trace_id", "context.trace_id")
PARENT_IDS = ("parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId")
START_TIMES = ("startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time")
EVENT_TIMES = (
    *("timeUnixNano", "time_unix_nano", "timestamp"),
    *("observedTimeUnixNano", "observed_time_unix_nano", "observed_timestamp"),
)


class OpenTelemetry(TraceReader):
    name = "otel"

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(_is_span(span) or _is_genai_event(span) for value in head for span, _ in _unwrapped(value))

    def spans(self, value: Any, place: Place) -> Iterator[TraceSpan]:
        for span, service in _unwrapped(value):
            if _is_span(span):
                yield _span(span, service)
            elif _is_genai_event(span):
                yield _event(span, service)
            elif isinstance(span, dict):
                place.report.unknown(
                    span.get("type") or _event_name(span) or next(iter(span), "empty record")
                )
            else:
                place.skip("not a span")


def _is_span(value: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() & START_TIMES:
        return False
    return bool(_first(value, SPAN_IDS) or _first(value.get("context"), SPAN_IDS))


def _is_genai_event(value: Any) -> bool:
    return bool(_first(value, SPAN_IDS)) and _event_name(value).startswith("gen_ai.")


def _event_name(record: dict[str, Any]) -> str:
    named = _first(record, ("eventName", "event_name"))
    return as_text(named or _attributes(record.get("attributes")).get("event.name"))


def _event(record: dict[str, Any], service: Any) -> TraceSpan:
    body = record.get("body")
    is_wrapped = isinstance(body, dict) and all(key.endswith("Value") for key in body)
    stated = _attributes(record.get("attributes"))
    attributes = event_attributes(_event_name(record), stated, _plain(body) if is_wrapped else body)
    times = (moment(record.get(key)) for key in EVENT_TIMES)
    return TraceSpan(
        _hex(_first(record, TRACE_IDS)),
        _hex(_first(record, SPAN_IDS)),
        start=next((time.timestamp() for time in times if time), 0),
        attributes=safe_attributes((({"service.name": service} if service else {}) | attributes).items()),
        is_event=True,
    )


def _unwrapped(value: Any, service: Any = None) -> Iterator[tuple[Any, Any]]:
    """Each span in an envelope, with the name of the service that it came from."""
    if isinstance(value, dict) and isinstance(resource := value.get("resource"), dict):
        service = _attributes(resource.get("attributes")).get("service.name", service)
    inner = value if isinstance(value, list) else None
    if isinstance(value, dict) and not _is_span(value):
        inner = next((value[key] for key in ENVELOPES if isinstance(value.get(key), list)), None)
    if inner is None:
        yield value, service
    for item in inner or ():
        yield from _unwrapped(item, service)


def _span(span: dict[str, Any], service: Any) -> TraceSpan:
    context, parent = span.get("context"), span.get("parent")
    match span:
        case {"references": [reference, *_]}:
            parent = reference
    attributes = {"service.name": service} if service else {}
    attributes |= merged_attributes(
        event_attributes(event["name"], _attributes(event.get("attributes")))
        for event in listed(span.get("events"))
        if isinstance(event, dict) and as_text(event.get("name")).startswith("gen_ai.")
    )
    attributes |= _attributes(span.get("attributes") or span.get("tags"))
    start = moment(_first(span, START_TIMES))
    status = as_text(_first(span.get("status"), ("code", "status_code")) or span.get("status_code"))
    return TraceSpan(
        _hex(_first(span, TRACE_IDS) or _first(context, TRACE_IDS)),
        _hex(_first(span, SPAN_IDS) or _first(context, SPAN_IDS)),
        _hex(_first(span, PARENT_IDS) or _first(parent, SPAN_IDS)),
        as_text(span.get("name") or span.get("operationName")),
        start.timestamp() if start else 0,
        failed=status == "2" or "error" in status.lower() or attributes.get("error") is True,
        attributes=safe_attributes(attributes.items()),
    )


def _first(value: Any, keys: Sequence[str]) -> Any:
    return next(filter(None, map(mapping(value).get, keys)), None)


def _hex(value: Any) -> str:
    """Returns an id as hex. Exporters write hex, base64 or a number."""
    text = f"{value:x}" if isinstance(value, int) else as_text(value).removeprefix("0x")
    if text.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(text, validate=True).hex()
    return text.zfill(16 if len(text) <= 16 else 32) if isinstance(value, int) else text


def _attributes(stated: Any) -> dict[str, Any]:
    if isinstance(stated, list):
        pairs = (pair for pair in stated if isinstance(pair, dict))
        return {as_text(pair.get("key")): _plain(pair.get("value")) for pair in pairs}
    return mapping(stated)


def _plain(value: Any) -> Any:
    """Unwraps an OTLP value from the object that names its type."""
    match value:
        case {"arrayValue": {"values": list(values)}}:
            return [_plain(item) for item in values]
        case {"kvlistValue": {"values": values}}:
            return _attributes(values)
        case dict():
            return next(iter(value.values()), None)
    return value
