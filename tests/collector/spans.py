"""A small conversation as OTLP: two traces, whose content is partly in log records."""

import base64
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

CONVERSATION = "conversation-of-the-harbour"
SECRET = "sk-SEKRET"


def _attributes(attributes):
    return [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in attributes.items()
    ]


def _ids(trace, number):
    return {"traceId": f"{trace:02x}" * 16, "spanId": f"{number:016x}"}


def _time(number):
    return str((1772359200 + number) * 10**9)


def span(trace, number, attributes, parent=0):
    parents = {"parentSpanId": f"{parent:016x}"} if parent else {}
    facts = {"name": "run", "startTimeUnixNano": _time(number), "attributes": _attributes(attributes)}
    return _ids(trace, number) | parents | facts


def event(trace, number, name, content, later=0):
    body = {"kvlistValue": {"values": _attributes({"content": content})}}
    return _ids(trace, number) | {"eventName": name, "timeUnixNano": _time(number + later), "body": body}


def call(trace, number, parent, prompt, said=(), answer=""):
    """A call's span. Without `said` its content is left to log records."""
    roles = ["user", "assistant"] * len(said)
    messages = [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]
    content = {
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": answer}]),
    }
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-5.1",
        "gen_ai.usage.input_tokens": prompt,
        "http.request.header.authorization": SECRET,
    }
    return span(trace, number, attributes | (content if said else {}), parent)


# Only the roots name the conversation, and a root is the last span of its trace to end.
SPANS = [
    call(1, 2, 1, 20, ["When is high water?"], "At noon."),
    span(1, 1, {"session.id": CONVERSATION}),
    call(2, 11, 10, 40),
    span(2, 10, {"session.id": CONVERSATION}),
]
EVENTS = [
    event(2, 11, "gen_ai.user.message", "When is high water?"),
    event(2, 11, "gen_ai.assistant.message", "At noon.", later=1),
    event(2, 11, "gen_ai.user.message", "And low water?", later=2),
]
WINDOWS = [["When is high water?"], ["When is high water?", "At noon.", "And low water?"]]


def request_of(records):
    """Returns the signal of some spans or log records, and their export request as OTLP JSON."""
    resource = {"resource": {"attributes": _attributes({"service.name": "tides", "service.version": "1.4"})}}
    if "eventName" in records[0]:
        return "logs", {"resourceLogs": [resource | {"scopeLogs": [{"logRecords": records}]}]}
    return "traces", {"resourceSpans": [resource | {"scopeSpans": [{"spans": records}]}]}


def as_protobuf(records):
    def binary(key, value):
        return base64.b64encode(bytes.fromhex(value)).decode() if key.endswith("Id") else value

    signal, request = request_of([{key: binary(key, value) for key, value in it.items()} for it in records])
    return ParseDict(request, TracesData() if signal == "traces" else LogsData()).SerializeToString()
