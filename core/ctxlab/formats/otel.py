"""OpenTelemetry traces: OTLP and its log records, Tempo, Jaeger and Phoenix exports, and SDKs' dumps."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.formats.langfuse import sdk_attributes
from ctxlab.formats.report import Place
from ctxlab.formats.traces.events import event_attributes, merged_attributes
from ctxlab.formats.traces.naming import KNOWN_LABELS, LABEL
from ctxlab.formats.traces.phoenix import row_attributes, rows_by_column
from ctxlab.formats.traces.reader import TraceReader
from ctxlab.formats.traces.spans import TraceSpan, safe_attributes
from ctxlab.wire.blocks import as_text, seconds_of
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
DROPPED_COUNTS = ("droppedAttributesCount", "dropped_attributes_count", "dropped_attributes")
DEFAULT_ATTRIBUTE_LIMIT = 128
RESOURCE_ATTRIBUTES = ("service.name", *(name for names in KNOWN_LABELS.values() for name in names), LABEL)
"""The starts of the names that a span takes over from its resource."""
COLLECTED, COLLECTED_VERSION = "ctxlab_span", 1
"""The field that marks a `TraceSpan` as `ctxlab collect` saves it, and its value."""


class OpenTelemetry(TraceReader):
    name = "otel"

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        spans = (span for value in head for span, _ in _unwrapped(value))
        return COLLECTED in head[0] or any(_is_span(span) or _is_genai_event(span) for span in spans)

    def spans(self, value: Any, place: Place) -> Iterator[TraceSpan]:
        if version := mapping(value).get(COLLECTED):
            if version != COLLECTED_VERSION:
                place.skip("collected by a newer ctxlab")
            elif collected := place.parse(value, TraceSpan):
                yield collected
            return
        repeats: Counter[bytes] = Counter()
        for span, resource in _unwrapped(value):
            if _is_span(span):
                yield _span(span, resource, place)
            elif _is_genai_event(span):
                event = _event(span, resource)
                repeats[encoded := msgspec.json.encode(event)] += 1
                yield replace(event, repeat=repeats[encoded] - 1)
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


def _event(record: dict[str, Any], resource: dict[str, Any]) -> TraceSpan:
    body = record.get("body")
    is_wrapped = isinstance(body, dict) and all(key.endswith("Value") for key in body)
    stated = _attributes(record.get("attributes"))
    attributes = event_attributes(_event_name(record), stated, _plain(body) if is_wrapped else body)
    return TraceSpan(
        _hex(_first(record, TRACE_IDS)),
        _hex(_first(record, SPAN_IDS)),
        start=seconds_of(*map(record.get, EVENT_TIMES)) or 0,
        attributes=safe_attributes((resource | attributes).items()),
        is_event=True,
        is_limited=_is_limited(record, stated),
    )


def _unwrapped(value: Any, resource: dict[str, Any] | None = None) -> Iterator[tuple[Any, Any]]:
    """Yields each span in an envelope, with the attributes that it takes over from its resource."""
    if isinstance(value, dict) and isinstance(own := value.get("resource"), dict):
        stated = _attributes(own.get("attributes")).items()
        resource = {name: item for name, item in stated if item and name.startswith(RESOURCE_ATTRIBUTES)}
    inner = value if isinstance(value, list) else None
    if isinstance(value, dict) and (rows := rows_by_column(value)) is not None:
        inner = rows
    elif isinstance(value, dict) and not _is_span(value):
        inner = next((value[key] for key in ENVELOPES if isinstance(value.get(key), list)), None)
    if inner is None:
        yield value, resource or {}
    for item in inner or ():
        yield from _unwrapped(item, resource)


def _span(span: dict[str, Any], resource: dict[str, Any], place: Place) -> TraceSpan:
    context, parent = span.get("context"), span.get("parent")
    match span:
        case {"references": [reference, *_]}:
            parent = reference
    attributes = resource | merged_attributes(
        event_attributes(event["name"], _attributes(event.get("attributes")))
        for event in listed(span.get("events"))
        if isinstance(event, dict) and as_text(event.get("name")).startswith("gen_ai.")
    )
    stated = _attributes(span.get("attributes") or span.get("tags")) or row_attributes(span)
    attributes |= sdk_attributes(stated, place)
    if kind := span.get("span_kind"):  # Phoenix takes it out of the attributes
        attributes.setdefault("openinference.span.kind", kind)
    status = as_text(_first(span.get("status"), ("code", "status_code")) or span.get("status_code"))
    return TraceSpan(
        _hex(_first(span, TRACE_IDS) or _first(context, TRACE_IDS)),
        _hex(_first(span, SPAN_IDS) or _first(context, SPAN_IDS)),
        _hex(_first(span, PARENT_IDS) or _first(parent, SPAN_IDS)),
        as_text(span.get("name") or span.get("operationName")),
        seconds_of(_first(span, START_TIMES)) or 0,
        failed=status == "2" or "error" in status.lower() or attributes.get("error") is True,
        attributes=safe_attributes(attributes.items()),
        is_limited=_is_limited(span, stated),
    )


def _is_limited(span: dict[str, Any], attributes: dict[str, Any]) -> bool:
    """Whether the SDK dropped attributes. Dumps and Phoenix do not say, but then the first are absent."""
    if _first(span, DROPPED_COUNTS) not in (None, "0"):
        return True
    is_full = len(attributes) == DEFAULT_ATTRIBUTE_LIMIT and "startTimeUnixNano" not in span
    is_flattened = "openinference.span.kind" in attributes and "gen_ai.input.messages" not in attributes
    return is_full and is_flattened and not {"input.value", "output.value"} <= attributes.keys()


def _first(value: Any, keys: Sequence[str]) -> Any:
    return next(filter(None, map(mapping(value).get, keys)), None)


def _hex(value: Any) -> str:
    """Returns an id as hex. Exporters write hex, base64 or a number."""
    text = f"{value:x}" if isinstance(value, int) else as_text(value).removeprefix("0x")
    if re.fullmatch(r"([0-9A-F]{16}){1,2}", text):  # OTLP's JSON allows either case
        return text.lower()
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
