"""Answers OTLP/HTTP requests as the OTLP specification says."""

import asyncio
from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from ctxlab.formats.otel import OpenTelemetry
from ctxlab.formats.report import Place, Report
from ctxlab.formats.traces.protobuf import FIELDS, Signal, export_request
from ctxlab.integrations.bodies import ENCODINGS, MAX_BODY_BYTES, TooLargeError, unpacked
from ctxlab.integrations.collector.spool import MAX_TRACE_BYTES, Spool
from ctxlab.integrations.loopback import invite_body, is_local, read_body
from ctxlab.json_text import parse_json
from ctxlab.runtime.log import logger

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_REQUESTS = 8
"""At once. Each is held in memory."""
READ_SECONDS = 60
RETRY_SECONDS = 1
TOO_LARGE = (
    f"A request may have {MAX_BODY_BYTES >> 20} MB, packed or not. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
)
REJECTED = f"A record needs valid ids and a time, and its trace may have {MAX_TRACE_BYTES >> 20:,} MB."


class RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Receiver:
    """The handler of the collector's port. It acknowledges a request only once the spool has it."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._requests = spool, 0

    async def __call__(self, request: web.BaseRequest) -> web.Response:
        self._requests += 1
        try:
            return _response(request, await self._receive(request))
        except RefusalError as refusal:
            if refusal.status not in (403, 404, 405):  # the others mean that someone's spans did not arrive
                logger.warning("Refused a request (%s). %s", refusal.status, refusal)
            return _response(request, Status(message=str(refusal)), refusal.status)
        finally:
            self._requests -= 1

    async def _receive(self, request: web.BaseRequest) -> Message:
        signal, encoding = _signal_of(request), request.headers.get("content-encoding", "").lower()
        if request.content_type not in (PROTOBUF, JSON):
            raise RefusalError(415, f"The content type must be {PROTOBUF} or {JSON}.")
        if encoding not in ENCODINGS:
            raise RefusalError(415, "The content encoding must be gzip, deflate, zstd or none.")
        if self._requests > MAX_REQUESTS:
            raise RefusalError(429, f"ctxlab takes {MAX_REQUESTS} requests at once. Exporters try again.")
        await invite_body(request)
        try:
            body = await asyncio.wait_for(read_body(request, MAX_BODY_BYTES), READ_SECONDS)
        except TimeoutError:
            raise RefusalError(408, f"The body took more than {READ_SECONDS} seconds to arrive.") from None
        if body is None:
            raise RefusalError(413, TOO_LARGE)
        if signal is None:
            return ExportTraceServiceResponse()  # every signal's full success is an empty message
        return await asyncio.to_thread(self._keep, signal, body, encoding, request.content_type)

    def _keep(self, signal: Signal, body: bytes, encoding: str, content_type: str) -> Message:
        report = Report()
        try:
            resources = _resources(signal, unpacked(body, encoding), content_type)
        except TooLargeError:
            raise RefusalError(413, TOO_LARGE) from None
        except (ValueError, RecursionError):  # whose text may quote the body
            raise RefusalError(400, f"The body is not OTLP {signal} in the stated encoding.") from None
        spans = list(OpenTelemetry().spans(resources, Place("", 0, report)))
        try:
            rejected = self._spool.add(spans)
        except OSError as error:
            raise RefusalError(503, f"ctxlab cannot write its files: {error.strerror}.") from None
        # A log record that is no GenAI event is of no use here, but nothing is wrong with it.
        rejected += report.unknown_records.total() if signal == "traces" else 0
        if rejected:
            logger.warning("Rejected part of a request. %s", REJECTED)
        return _success(signal, rejected)


def _signal_of(request: web.BaseRequest) -> Signal | None:
    """Returns what the request exports. None is for metrics, which the same setting sends here."""
    if not is_local(request):
        raise RefusalError(403, "ctxlab collects from programs on this machine, by a loopback name.")
    signals: dict[str, Signal | None] = {"traces": "traces", "logs": "logs", "metrics": None}
    # The Langfuse SDK puts a prefix before the path.
    _, version, name = request.path.rpartition("/v1/")
    if not version or name not in signals:
        raise RefusalError(404, "ctxlab collects OTLP/HTTP at /v1/traces and /v1/logs.")
    if request.method != "POST":
        raise RefusalError(405, "OTLP is sent with POST.")
    return signals[name]


def _resources(signal: Signal, content: bytes, content_type: str) -> list[Any]:
    """Returns a request's list of resources, each with its spans or log records. Raises `ValueError`."""
    request = export_request(content, signal) if content_type == PROTOBUF else parse_json(content.decode())
    resources = request.get(FIELDS[signal][0], []) if isinstance(request, dict) else None
    if not isinstance(resources, list) or (request and not resources and FIELDS[signal][0] not in request):
        raise ValueError("not an export request")
    return resources


def _success(signal: Signal, rejected: int) -> Message:
    response = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if rejected:
        count = "rejected_spans" if signal == "traces" else "rejected_log_records"
        setattr(response.partial_success, count, rejected)
        response.partial_success.error_message = REJECTED
    return response


def _response(request: web.BaseRequest, message: Message, status: int = 200) -> web.Response:
    """Answers in the request's own encoding."""
    headers = {"retry-after": str(RETRY_SECONDS)} if status in (429, 503) else {}
    headers |= {"allow": "POST"} if status == 405 else {}
    if request.content_type == JSON:
        return web.Response(status=status, headers=headers, text=MessageToJson(message), content_type=JSON)
    body = message.SerializeToString()
    return web.Response(status=status, headers=headers, body=body, content_type=PROTOBUF)
