"""What passes through a proxy that only records, and what it refuses."""

import gzip
import http.client
import json
import queue
import socket
import threading

import anthropic
import httpx2
import openai
import pytest
import zstandard
from yarl import URL

from ctxlab.cli.proxy import Faults
from ctxlab.errors import CtxlabError
from ctxlab.integrations import bodies
from ctxlab.integrations.proxy import relay
from ctxlab.integrations.proxy.exchange import Exchange
from ctxlab.integrations.proxy.upstream import environment_proxy, parse_origin, provider_origin
from ctxlab.integrations.recordings.sessions import Sessions, Settings
from ctxlab.proxy_files import ProxyFiles
from ctxlab.runtime.log import logger
from tests.live.server import API_KEY, Fault
from tests.proxy.agent import CLEARS, Agent, client, policy_of, post, proxy_to, read_next, recorded

REQUEST = b"""{ "model":"claude-sonnet-5-5", "safeguards": 1.50,
"messages":[{"role":"user","content":"caf\\u00e9"}]}"""
REPLY = {
    "id": "msg_1",
    "content": [{"type": "text", "text": "Open."}],
    "usage": {"input_tokens": 9, "output_tokens": 2},
    "safeguard_results": [],
}
SSE = {"content-type": "text/event-stream"}


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def answer_with(upstream, reply):
    upstream.answer = lambda seen: (200, {"content-type": "application/json"}, [json.dumps(reply).encode()])


@pytest.mark.parametrize("policy", [None, policy_of(*CLEARS)])
def test_bytes_headers_and_path_pass_unchanged(upstream, tmp_path, policy):
    upstream.answer = lambda seen: (200, {"request-id": "req_7"}, [json.dumps(REPLY, indent=3).encode()])
    headers = {
        "anthropic-beta": "new-2027,oauth-2025-04-20",
        "x-unheard-of": "1",
        "authorization": "Bearer k",
    }
    with proxy_to(upstream.url, tmp_path, policy=policy) as url:
        response = post(f"{url}/gate%2Fway/v1/messages?beta=true&a=%20", content=REQUEST, headers=headers)
    (seen,) = upstream.seen
    assert (seen.path, seen.body) == ("/gate%2Fway/v1/messages?beta=true&a=%20", REQUEST)
    assert seen.headers.items() >= headers.items()
    assert "content-type" not in seen.headers
    assert response.text == json.dumps(REPLY, indent=3)
    assert response.headers["request-id"] == "req_7"
    assert [block.text for block in recorded(tmp_path)[0].main.blocks if block.text] == ["café", "Open."]


def test_other_paths_errors_and_redirects_are_relayed_as_they_are(upstream, tmp_path):
    packed = gzip.compress(b"a list")
    answers = {
        "/v1/models": (200, {"content-encoding": "gzip"}, [packed]),
        "/v1/files/1": (307, {"location": f"{upstream.url}/elsewhere"}, []),
        "/v1/messages": (429, {"retry-after": "3"}, [b"Slow  down"]),
    }
    upstream.answer = lambda seen: answers[seen.path]
    with proxy_to(upstream.url, tmp_path) as url:
        assert client().get(f"{url}/v1/models").text == "a list"
        assert client().put(f"{url}/v1/files/1", content=b"\x00\xff" * 99_999).status_code == 307
        limited = post(f"{url}/v1/messages", content=REQUEST)
    assert (limited.status_code, limited.text, limited.headers["retry-after"]) == (429, "Slow  down", "3")
    assert [(seen.method, len(seen.body)) for seen in upstream.seen] == [
        ("GET", 0),
        ("PUT", 199_998),
        ("POST", len(REQUEST)),
    ]
    assert not list(tmp_path.rglob("*.jsonl"))


def test_answers_without_a_body_leave_the_connection_usable(upstream, tmp_path):
    answers = [("HEAD", 200, {"content-length": "20"}), ("DELETE", 204, {}), ("GET", 304, {"etag": "7"})]
    with proxy_to(upstream.url, tmp_path) as url:
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
        for method, status, headers in answers * 2:
            upstream.answer = lambda seen, status=status, headers=headers: (status, headers, [])
            connection.request(method, "/v1/messages")
            response = connection.getresponse()
            assert (response.status, response.read()) == (status, b"")
            assert {name: response.headers[name] for name in headers} == headers


@pytest.mark.parametrize("policy", [None, policy_of(*CLEARS)])
def test_a_session_whose_name_is_not_utf_8_is_recorded(upstream, tmp_path, policy):
    answer_with(upstream, REPLY)
    with proxy_to(upstream.url, tmp_path, policy=policy) as url:
        for name in (b"caf\xe9", b"caf\xe8"):
            assert (
                post(f"{url}/v1/messages", content=REQUEST, headers={b"x-session-id": name}).json() == REPLY
            )
    assert len(list(tmp_path.rglob("*.jsonl"))) == 2
    assert recorded(tmp_path)[0].main.turn(1).usage.prompt == 9


def test_each_chunk_arrives_before_the_next_is_sent_and_the_last_after_the_call_is_on_disk(
    upstream, tmp_path
):
    chunks = [event(type="message_start", message=REPLY), b": ping\n\n", event(type="message_stop")]
    received = threading.Semaphore(0)

    def in_step():
        for chunk in chunks:
            yield chunk
            received.acquire(timeout=60)

    upstream.answer = lambda seen: (200, SSE, in_step())
    arrived = []
    with (
        proxy_to(upstream.url, tmp_path) as url,
        client().stream("POST", f"{url}/v1/messages", content=REQUEST, timeout=30) as response,
    ):
        for chunk in response.iter_raw():
            arrived.append((chunk, len(list(tmp_path.rglob("*.jsonl")))))
            received.release()
    assert arrived == list(zip(chunks, (0, 0, 1), strict=True))


def test_a_client_that_hangs_up_stops_the_model_and_what_came_is_recorded(server, tmp_path):
    server.script(Fault.PINGS)
    with proxy_to(server.url, tmp_path) as url:
        agent = Agent(server, url)
        with agent.client.messages.create(max_tokens=9, stream=True, **agent.request()) as stream:
            next(stream)
        assert server.abandoned.wait(30)
    assert recorded(tmp_path)[0].main.turn(1).usage.prompt == server.count(server.bodies[0])


def test_a_hang_up_while_the_call_is_being_recorded_neither_loses_nor_repeats_it(
    upstream, tmp_path, monkeypatch
):
    record, recordings, has_left = Exchange.record, queue.Queue(), threading.Event()

    def slowly(exchange):
        recordings.put(exchange)
        assert has_left.wait(30)
        record(exchange)

    def until_the_proxy_leaves():
        yield event(type="message_start", message=REPLY) + event(type="message_stop")
        try:
            while not has_left.wait(0.01):
                yield b": ping\n\n"
        finally:
            has_left.set()

    monkeypatch.setattr(Exchange, "record", slowly)
    upstream.answer = lambda seen: (200, SSE, until_the_proxy_leaves())
    with (
        proxy_to(upstream.url, tmp_path) as url,
        client().stream("POST", f"{url}/v1/messages", content=REQUEST),
    ):
        recordings.get(timeout=30)
    assert recordings.empty()
    assert [len(session.main.turns) for session in recorded(tmp_path)] == [1]


def test_a_stream_that_holds_only_an_error_is_relayed_and_is_no_fault(upstream, tmp_path, caplog):
    overloaded = event(type="ping") + event(type="error", error={"type": "overloaded_error"})
    with proxy_to(upstream.url, tmp_path) as url:
        for body, is_fault in ((overloaded, False), (b"", False), (b"<html>Sign in</html>", True)):
            upstream.answer = lambda seen, body=body: (200, SSE, [body] if body else [])
            assert post(f"{url}/v1/messages", content=REQUEST).content == body
            assert ("could not record" in caplog.text) == is_fault
    assert not list(tmp_path.rglob("*.jsonl"))


def test_a_model_that_quotes_the_end_of_a_stream_is_recorded_in_full(tmp_path):
    exchange = Exchange(Sessions(ProxyFiles(tmp_path / "db"), Settings()), "/v1/chat/completions", {}, b"")
    opening, quoted, rest = event(choices=[{"delta": {"content": "Send data: [DONE]"}}]).partition(b"[DONE]")
    chunks = [opening + quoted, rest, b"data: [DONE]\n\n"]
    assert list(map(exchange.feed, chunks)) == [False, False, True]


def test_a_call_goes_through_though_its_fault_cannot_be_printed(upstream, tmp_path, monkeypatch):
    tried = []

    def full_disk(message):
        tried.append(message)
        raise OSError("No space left on device")

    monkeypatch.setattr(logger, "handlers", [Faults(full_disk)])
    with proxy_to(upstream.url, tmp_path, policy=policy_of(*CLEARS)) as url:
        assert [post(f"{url}/v1/messages", content=b"[]").json() for _ in range(2)] == [{}, {}]
    assert len(tried) == 2  # once for editing, and once for recording


def test_a_reply_that_breaks_off_does_so_for_the_client_too(server, tmp_path):
    server.script(Fault.BROKEN_STREAM, Fault.HANG_UP)
    with proxy_to(server.url, tmp_path) as url:
        with pytest.raises((httpx2.RemoteProtocolError, anthropic.APIConnectionError)):
            Agent(server, url).step()
        with pytest.raises(anthropic.InternalServerError, match="got no answer from") as raised:
            Agent(server, url).step()
    assert raised.value.status_code == 502


@pytest.mark.parametrize(("encoding", "pack"), [("zstd", zstandard.compress), ("gzip", gzip.compress)])
def test_compressed_bodies_are_relayed_packed_and_recorded(upstream, tmp_path, encoding, pack):
    reply = pack(json.dumps(REPLY).encode())
    upstream.answer = lambda seen: (200, {"content-encoding": encoding}, [reply])
    with proxy_to(upstream.url, tmp_path) as url:
        body = pack(REQUEST)
        headers = {"content-encoding": encoding}
        with client().stream("POST", f"{url}/v1/messages", content=body, headers=headers) as response:
            assert b"".join(response.iter_raw()) == reply
    assert (upstream.seen[0].body, upstream.seen[0].headers["content-encoding"]) == (body, encoding)
    assert len(recorded(tmp_path)[0].main.turns) == 1


@pytest.mark.parametrize("policy", [None, policy_of(*CLEARS)])
@pytest.mark.parametrize(
    ("body", "encoding", "cause"),
    [
        (b"{not json", "", "DecodeError"),
        (b"[]", "", "not a JSON object"),
        (b'{"messages": 7}', "", "not a list"),
        (REQUEST, "br", "encoding"),
        (zstandard.compress(b" " * 5000 + REQUEST), "zstd", "unpacks to more"),
    ],
)
def test_a_request_that_cannot_be_read_goes_through_and_is_reported(
    upstream, tmp_path, caplog, monkeypatch, policy, body, encoding, cause
):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 4000)
    answer_with(upstream, REPLY)
    with proxy_to(upstream.url, tmp_path, policy=policy) as url:
        headers = {"content-encoding": encoding} if encoding else {}
        assert post(f"{url}/v1/messages", content=body, headers=headers).json() == REPLY
    assert upstream.seen[0].body == body
    assert cause in caplog.text


def test_refusals_never_reach_the_upstream(upstream, tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "MAX_BODY_BYTES", 1000)
    with proxy_to(upstream.url, tmp_path) as url:

        def status(content=b"{}", **headers):
            return post(f"{url}/v1/responses", content=content, headers=headers).status_code

        assert status(host="rebound.example") == status(host="127.0.0.1.example") == 403
        assert status(origin="https://page.example") == status(origin="null") == 403
        assert status(upgrade="websocket", connection="Upgrade") == 426
        assert status(b" " * 1001) == status(iter([b" " * 600] * 2)) == 413
        assert not upstream.seen
        assert status(host="localhost:1") == status(origin="http://localhost:3000") == 200


def test_a_request_cannot_choose_the_upstream(upstream, tmp_path):
    with proxy_to(upstream.url, tmp_path) as url, socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        for target in (f"http://{address}/v1/models", f"//{address}/v1/models", f"/@{address}/"):
            connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
            connection.request("GET", target, headers={"x-forwarded-host": address})
            assert connection.getresponse().status == 200
        for target in ("*", f"*@{address}/"):
            connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
            connection.request("OPTIONS", target)
            assert connection.getresponse().status == 400
    assert {seen.headers["host"] for seen in upstream.seen} == {upstream.url.removeprefix("http://")}
    assert len(upstream.seen) == 3


def test_files_are_private_and_hold_no_credential(server, tmp_path, caplog):
    server.answer = read_next
    with proxy_to(server.url, tmp_path, policy=policy_of(*CLEARS)) as url:
        Agent(server, url, headers={"cookie": "secret-cookie"}).run(8)
        server.script(Fault.HANG_UP)
        failed = post(
            f"{url}/v1/messages?key={API_KEY}",
            json=Agent(server, url).request() | {"max_tokens": 9},
            headers={"authorization": f"Bearer {API_KEY}"},
        )
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} >= {".jsonl", ".txt", ".sqlite"}
    assert not [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077]
    written = b"".join(path.read_bytes() for path in files) + caplog.text.encode() + failed.content
    assert failed.status_code == 502
    assert API_KEY.encode() not in written
    assert b"secret-cookie" not in written


def test_openai_and_gemini_calls_are_recorded(upstream, tmp_path):
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Responses."}],
    }
    response = {"id": "resp_1", "output": [said], "usage": {"input_tokens": 21, "output_tokens": 3}}
    chunk = {"id": "chat_1", "object": "chat.completion.chunk", "model": "gpt-5.5"}
    gemini = {
        "candidates": [{"content": {"role": "model", "parts": [{"text": "Gemini."}]}}],
        "usageMetadata": {"promptTokenCount": 23, "candidatesTokenCount": 2},
    }
    streams = {
        "/v1/responses": [event(type="response.completed", response=response)],
        "/v1/chat/completions": [
            event(**chunk, choices=[{"index": 0, "delta": {"role": "assistant", "content": "Chat."}}]),
            event(**chunk, choices=[], usage={"prompt_tokens": 22, "completion_tokens": 2}),
            b"data: [DONE]\n\n",
        ],
        "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse": [event(**gemini)],
    }
    upstream.answer = lambda seen: (200, SSE, streams[seen.path])
    with proxy_to(upstream.url, tmp_path) as url:
        sdk = openai.OpenAI(base_url=f"{url}/v1", api_key=API_KEY, max_retries=0, http_client=client())
        assert len(list(sdk.responses.create(model="gpt-5.5", input="One", stream=True))) == 1
        asked = [{"role": "user", "content": "Two"}]
        assert len(list(sdk.chat.completions.create(model="gpt-5.5", messages=asked, stream=True))) == 2
        post(url + list(streams)[2], json={"contents": [{"role": "user", "parts": [{"text": "Three"}]}]})
    turns = [(session.main, session.main.turn(1)) for session in recorded(tmp_path)]
    assert sorted(
        (turn.usage.prompt, turn.model, thread.blocks[turn.output[0]].text) for thread, turn in turns
    ) == [
        (21, "gpt-5.5", "Responses."),
        (22, "gpt-5.5", "Chat."),
        (23, "gemini-2.5-pro", "Gemini."),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("api.example.com", "http or https URL"),
        ("ftp://api.example.com", "http or https URL"),
        ("https://api.example.com/v1", "takes no path"),
        ("https://me:hunter2@api.example.com", "user name or password"),
        ("https://api.example.com?key=hunter2", "takes no path"),
    ],
)
def test_an_upstream_must_be_an_origin(text, cause):
    with pytest.raises(CtxlabError, match=cause) as raised:
        parse_origin(text, "--upstream")
    assert "hunter2" not in str(raised.value)
    assert str(parse_origin(" https://api.example.com/ ", "--upstream")) == "https://api.example.com"


def test_without_an_upstream_a_key_goes_only_to_the_provider_that_it_is_for():
    assert provider_origin("/v1/messages", {}).host == "api.anthropic.com"
    assert provider_origin("/v1/models", {"anthropic-version": "1"}).host == "api.anthropic.com"
    assert provider_origin("/v1/responses", {}).host == "api.openai.com"
    assert provider_origin("/v1beta/models", {}).host == "generativelanguage.googleapis.com"
    assert provider_origin("/v1/models", {"authorization": "Bearer k"}) is None


def test_a_forward_proxy_is_chosen_for_each_origin_and_needs_no_scheme(monkeypatch):
    monkeypatch.setenv("https_proxy", "office.example:3128")
    monkeypatch.setenv("no_proxy", "direct.example")
    origins = (
        "https://gateway.example",
        "https://direct.example",
        "https://localhost:1",
        "https://127.0.0.2",
    )
    assert [environment_proxy(URL(origin)) for origin in origins] == [
        "http://office.example:3128",
        None,
        None,
        None,
    ]
