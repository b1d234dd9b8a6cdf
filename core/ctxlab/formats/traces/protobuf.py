"""OTLP in its binary encoding, as the JSON that stands for the same message."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from ctxlab.formats.records import MAX_CHARACTERS, Record
from ctxlab.formats.report import Report, UnreadableError

Signal = Literal["traces", "logs"]
FIELDS: dict[Signal, tuple[str, str, str, set[str]]] = {
    "traces": ("resourceSpans", "scopeSpans", "spans", {"startTimeUnixNano"}),
    "logs": ("resourceLogs", "scopeLogs", "logRecords", {"timeUnixNano", "observedTimeUnixNano"}),
}
LENGTH_BYTES = 4
"""The OpenTelemetry Collector's file exporter puts a length of this size before each message."""
MESSAGE_START = re.compile(
    rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f][\x0a\x12].{0,400}?[\x01-\x08\x0e-\x1a]", re.DOTALL
)
"""Field 1 and its length, then the resource or the first scope, and soon a byte that no text has."""


def is_protobuf(opening: bytes) -> bool:
    return bool(MESSAGE_START.match(opening) or MESSAGE_START.match(opening, LENGTH_BYTES))


def export_request(message: bytes, signal: Signal) -> dict[str, Any]:
    """Decodes an export request. Ids come as base64. Raises `ValueError` if it is not one."""
    from google.protobuf.json_format import MessageToDict  # slow to load
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        request = TracesData.FromString(message) if signal == "traces" else LogsData.FromString(message)
    except DecodeError as error:
        raise ValueError(f"it is not OTLP {signal} in protobuf") from error
    return dict(MessageToDict(request))


def protobuf_records(path: str, stream: io.BufferedReader, report: Report) -> Iterator[Record]:
    """Yields the export requests in a file, which has one, several joined, or each after its length."""
    is_framed = not MESSAGE_START.match(stream.peek(1))
    for number, message in enumerate(_frames(stream) if is_framed else [stream.read(MAX_CHARACTERS + 1)], 1):
        if len(message) > MAX_CHARACTERS:
            raise UnreadableError(f"one protobuf message of more than {MAX_CHARACTERS:,} bytes")
        if request := _traces_or_logs(message):
            yield Record(number, request)
        else:
            report.skip(path, f"protobuf message {number} is cut short, or is not OTLP traces or logs")


def _frames(stream: io.BufferedReader) -> Iterator[bytes]:
    while length := stream.read(LENGTH_BYTES):
        yield stream.read(min(int.from_bytes(length), MAX_CHARACTERS + 1))


def _traces_or_logs(message: bytes) -> dict[str, Any] | None:
    """Decodes a message of either kind. Their envelope is the same, so their times tell them apart."""
    for signal, (resources, scopes, records, times) in FIELDS.items():
        with suppress(ValueError):
            request = export_request(message, signal)
            found = (scope for resource in request.get(resources, ()) for scope in resource.get(scopes, ()))
            if any(record.keys() & times for scope in found for record in scope.get(records, ())):
                return request
    return None
