"""The collector's answers, and the sessions that its files give."""

import gzip
import json
import os
import random
import socket
import zlib
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from ctxlab.importer import import_logs
from ctxlab.integrations import bodies
from ctxlab.integrations.collector import receiver, spool
from ctxlab.integrations.collector.receiver import JSON, PROTOBUF, Receiver
from ctxlab.integrations.collector.spool import Spool
from ctxlab.integrations.loopback import LoopbackServer
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store import Store
from tests.browser.driving import eventually
from tests.collector.running import collecting, stopped
from tests.collector.spans import (
    CONVERSATION,
    EVENTS,
    SECRET,
    SPANS,
    WINDOWS,
    as_protobuf,
    call,
    request_of,
    span,
)
from tests.formats.reading import prompts, read_file, session_of, windows

PACKERS = {"": bytes, "gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
SESSION = f"otel-{CONVERSATION}"
EXPECTED = session_of([request_of(SPANS)[1], request_of(EVENTS)[1]])


def send(client, records, content_type=PROTOBUF, encoding=""):
    signal, request = request_of(records)
    body = as_protobuf(records) if content_type == PROTOBUF else json.dumps(request).encode()
    headers = {"content-type": content_type} | ({"content-encoding": encoding} if encoding else {})
    return client.post(f"/v1/{signal}", content=PACKERS[encoding](body), headers=headers)


def client_of(address):
    return httpx2.Client(base_url=str(address), trust_env=False, verify=False)  # no TLS, so load no roots


@contextmanager
def receiving(files):
    with LoopbackServer(2) as server, client_of(server.serve(Receiver(Spool(files, {})))) as client:
        yield client


@pytest.fixture
def files(tmp_path):
    return ProxyFiles(tmp_path / "db.duckdb")


@pytest.fixture
def client(files):
    with receiving(files) as client:
        yield client


def sessions_in(files):
    return read_file(*sorted(files.traces.iterdir()))[0]


def test_the_conversation_that_the_other_tests_expect():
    assert (EXPECTED.id, windows(EXPECTED.main), prompts(EXPECTED.main)) == (SESSION, WINDOWS, [20, 40])
    assert (EXPECTED.agent, EXPECTED.labels, EXPECTED.gaps) == (
        "tides",
        {"release": "1.4", "trace": "run"},
        (),
    )


@pytest.mark.parametrize("encoding", PACKERS)
@pytest.mark.parametrize(("content_type", "success"), [(PROTOBUF, b""), (JSON, b"{}")])
def test_every_encoding_gives_the_session_that_an_import_gives(
    content_type, success, encoding, client, files
):
    for records in (SPANS, EVENTS):
        answer = send(client, records, content_type, encoding)
        assert (answer.status_code, answer.content) == (200, success)
        assert answer.headers["content-type"].startswith(content_type)
    assert sessions_in(files) == [EXPECTED]


@pytest.mark.parametrize("seed", range(8))
def test_order_and_repeats_make_no_difference(seed, client, files):
    pick, records = random.Random(seed), [*SPANS, *EVENTS]
    records += pick.choices(records, k=4)
    pick.shuffle(records)
    for record in records:
        assert send(client, [record], pick.choice([PROTOBUF, JSON])).status_code == 200
    assert sessions_in(files) == [EXPECTED]


def test_a_message_said_twice_in_one_batch_stays_though_the_batch_is_resent(client, files):
    for records in (SPANS[2:], [EVENTS[0]] * 2, [EVENTS[0]] * 2):
        send(client, records)
    assert windows(sessions_in(files)[0].main) == [["When is high water?"] * 2]


def test_late_spans_complete_what_was_stored_and_deleting_it_deletes_the_files(client, files, tmp_path):
    store = Store(tmp_path / "db.duckdb")
    for records in (SPANS[::2], SPANS[1::2] + SPANS[:1], EVENTS):
        send(client, records)
        imported = import_logs(store, [files.traces])
    assert (imported.session_ids, list(store.read_by())) == ([SESSION], [SESSION])
    assert (prompts((session := store.load(SESSION)).main), session.gaps) == ([20, 40], ())
    store.delete([SESSION])
    assert not list(files.traces.iterdir())


def test_files_are_private_and_hold_no_credentials(client, files):
    send(client, SPANS)
    paths = list(files.traces.iterdir())
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}
    assert not any(SECRET in path.read_text() for path in paths)


def test_a_line_that_a_kill_tore_does_not_spoil_the_next(client, files):
    send(client, SPANS)
    for path in files.traces.iterdir():
        path.write_bytes(path.read_bytes() + b'{"ctxlab_span":1,"tra')
    send(client, EVENTS)
    assert sessions_in(files) == [EXPECTED]


def test_a_trace_without_a_model_call_is_not_imported_and_is_deleted_after_a_day(client, files):
    send(client, [span(3, 1, {"http.route": "/health"}), span(4, 1, {"http.route": "/health"})])
    old, recent = sorted(files.waiting.iterdir())
    os.utime(old, (0, 0))
    Spool(files, {}).add([])
    assert (list(files.traces.iterdir()), list(files.waiting.iterdir())) == ([], [recent])


@pytest.mark.parametrize(
    ("path", "headers", "body", "status"),
    [
        ("/v1/traces", {}, b"\xff\xff", 400),
        ("/v1/traces", {"content-encoding": "gzip"}, b"plain", 400),
        ("/v1/traces", {"content-encoding": "deflate"}, zlib.compress(as_protobuf(SPANS))[:-9], 400),
        ("/v1/traces", {"content-encoding": "br"}, b"", 415),
        ("/v1/traces", {"content-type": "text/plain"}, b"", 415),
        ("/v1/traces", {"host": "example.test"}, as_protobuf(SPANS), 403),
        ("/v1/traces", {"origin": "https://example.test"}, as_protobuf(SPANS), 403),
        ("/v1/profiles", {}, b"", 404),
        ("/v1/traces", {}, bytes(5000), 413),
        ("/v1/traces", {"content-encoding": "gzip"}, gzip.compress(bytes(5000)), 413),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_refusal_has_a_status_message_and_keeps_nothing(
    path, headers, body, status, client, files, monkeypatch
):
    for module in (receiver, bodies):
        monkeypatch.setattr(module, "MAX_BODY_BYTES", 4000)
    answer = client.post(path, content=body, headers={"content-type": PROTOBUF} | headers)
    assert (answer.status_code, bool(Status.FromString(answer.content).message)) == (status, True)
    assert not list(files.folder.rglob("*.jsonl"))


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"resourceSpans": 1}', b'{"resourceLogs": []}', b"[" * 9999])
def test_bad_json_is_refused_in_json(body, client):
    answer = client.post("/v1/traces", content=body, headers={"content-type": JSON})
    assert (answer.status_code, answer.json()) == (
        400,
        {"message": "The body is not OTLP traces in the stated encoding."},
    )


def test_empty_requests_metrics_and_other_log_records_are_acknowledged(client, files):
    other = request_of([EVENTS[0] | {"eventName": "app.started"}])[1]
    for signal, body in (("traces", {}), ("metrics", {"resourceMetrics": []}), ("logs", other)):
        answer = client.post(f"/v1/{signal}", json=body)
        assert (answer.status_code, answer.json()) == (200, {})
    assert (client.get("/v1/traces").status_code, list(files.folder.rglob("*.jsonl"))) == (405, [])


def test_spans_without_valid_ids_are_rejected_and_the_rest_kept(client, files):
    bad = [SPANS[0] | {"traceId": "../../elsewhere"}, SPANS[0] | {"spanId": ""}]
    answer = send(client, [*bad, *SPANS[:2]], JSON)
    assert (answer.status_code, answer.json()["partialSuccess"]["rejectedSpans"]) == (200, "2")
    assert prompts(sessions_in(files)[0].main) == [20]


def test_a_trace_past_its_limit_is_rejected_in_part(client, monkeypatch):
    monkeypatch.setattr(spool, "MAX_TRACE_BYTES", 900)
    answers = [ExportTraceServiceResponse.FromString(send(client, SPANS[:1]).content) for _ in range(3)]
    assert [answers[0].partial_success.rejected_spans, answers[2].partial_success.rejected_spans] == [0, 1]


def test_a_folder_that_cannot_be_written_asks_for_a_retry(client, files):
    files.traces.rmdir()
    answer = send(client, SPANS)
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")


def test_too_many_requests_at_once_ask_for_a_retry_and_a_stalled_one_ends(client, monkeypatch):
    head = f"POST /v1/traces HTTP/1.1\r\nhost: localhost\r\ncontent-type: {JSON}\r\ncontent-length: 2\r\n"
    address = client.base_url.host, client.base_url.port
    with ExitStack() as stack:
        for _ in range(receiver.MAX_REQUESTS):
            stalled = stack.enter_context(socket.create_connection(address))
            stalled.sendall(f"{head}expect: 100-continue\r\n\r\n".encode())
            assert b" 100 " in stalled.recv(100)
        answer = send(client, SPANS)
        assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
    eventually(lambda: send(client, SPANS).status_code == 200)
    monkeypatch.setattr(receiver, "READ_SECONDS", 0)
    with socket.create_connection(address) as stalled:
        stalled.sendall(f"{head}\r\n".encode())
        assert b" 408 " in stalled.recv(100)


def test_what_was_acknowledged_survives_a_kill_and_shows_up_while_the_next_collector_runs(tmp_path):
    database = tmp_path / "db.duckdb"
    with collecting(database, "--label", "suite=kill") as (process, address), client_of(address) as client:
        assert send(client, SPANS).status_code == 200
        assert "with model calls so far" in process.stderr.readline() + process.stderr.readline()
        process.kill()
    with collecting(database) as (process, address), client_of(address) as client:
        eventually(lambda: database.exists() and Store(database).resolve(SESSION))
        assert send(client, EVENTS).status_code == send(client, [call(3, 20, 0, 60)]).status_code == 200
        *_, warning, total = stopped(process).splitlines()
    assert warning.startswith("In 1 session: The messages' content was not recorded.")
    assert total == "Stored 2 sessions from 2 traces."
    session = Store(database).load(SESSION)
    assert (prompts(session.main), session.gaps, session.labels["suite"]) == ([20, 40], (), "kill")
