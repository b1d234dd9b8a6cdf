"""The real SDK over HTTP, with each failure injected."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from ctxlab.live.client import RETRIES, EndpointClient
from ctxlab.live.cost_estimate import CostEstimate, max_usage
from ctxlab.live.describing import possibly_billed
from ctxlab.live.endpoint import Endpoint
from ctxlab.live.reruns import Rerun
from ctxlab.prices import Prices
from tests.live.asking import ended, finished, started, tickets, windows_of
from tests.live.server import API_KEY, PARTIAL_ANSWER, Fault, Server, text, tool_use
from tests.replay.scripts import SONNET

HELLO = {"model": SONNET, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello."}]}


def three_samples(**options):
    return Rerun(windows_of(tickets(), max_tokens=100, **options), [8], samples=3)


def answer_from(server, **options):
    with EndpointClient(Endpoint(server.url, API_KEY), 20, **options) as client:
        return client.send(HELLO)


@contextmanager
def answering(status, body=b"", **headers):
    """A loopback server that is not the Messages API."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{http.server_port}")
        http.shutdown()


def test_an_answer_is_streamed_and_priced_from_its_usage(server):
    server.script([text("Let me look at that file first."), tool_use("read", path="a.py")])
    pieces = []
    answer = answer_from(server, on_text=pieces.append)
    assert server.bodies[0]["stream"] is True
    assert len(pieces) > 2
    assert "".join(pieces) == 'Let me look at that file first.\nread {"path": "a.py"}'
    assert [it.kind for it in answer.blocks] == ["assistant", "tool_call"]
    run, billed = finished(Rerun(windows_of(tickets()), [1]), server), server.requests[1].usage
    assert run.cost == pytest.approx((2 * billed["input_tokens"] + 10 * billed["output_tokens"]) / 1e6)


@pytest.mark.parametrize(
    ("fault", "tries", "words", "partial"),
    [
        (Fault.RATE_LIMIT, 1 + RETRIES, "rate limit was reached", ""),
        (Fault.OVERLOAD, 1 + RETRIES, "is overloaded", ""),
        (Fault.TIMEOUT, 1, "did not answer in time", ""),
        (Fault.HANG_UP, 1, "closed the connection", ""),
        (Fault.BROKEN_STREAM, 1, "broke off", PARTIAL_ANSWER),
        (Fault.STREAM_ERROR, 1, "The server said: Overloaded", PARTIAL_ANSWER),
    ],
)
def test_a_failure_of_the_server_ends_the_run_and_keeps_the_results(server, fault, tries, words, partial):
    server.script("First.", *[fault] * tries)
    run = finished(three_samples(), server, timeout=3 if fault is Fault.TIMEOUT else 20)
    assert words in run.job.problem
    assert [it.answer.text for it in run.results] == ["First.", partial]
    assert run.results[1].agreement is None
    assert len(server.bodies) == 1 + tries
    # What was turned away costs nothing, and a call that got no bill is only possibly billed.
    failed, is_unreported = run.results[1].answer, fault in (Fault.TIMEOUT, Fault.HANG_UP)
    assert (failed.cost > 0, failed.possible_cost > 0) == (bool(partial), is_unreported)
    assert (run.cost, run.possible_cost) == (run.results[0].answer.cost + failed.cost, failed.possible_cost)
    assert bool(possibly_billed(run)) == is_unreported


@pytest.mark.parametrize(
    ("fault", "words", "partial"),
    [
        (Fault.REFUSAL, "refused to answer", ""),
        (Fault.CUT_OFF, "cut off", PARTIAL_ANSWER),
        (Fault.SCHEMA, "did not match the schema", PARTIAL_ANSWER),
        (Fault.PAUSE, "stopped before the end", PARTIAL_ANSWER),
        (Fault.WINDOW_EXCEEDED, "window filled up", PARTIAL_ANSWER),
        (Fault.OVERFLOW, "does not fit the model's window", ""),
    ],
)
def test_a_failure_of_one_answer_is_noted_and_the_run_goes_on(server, fault, words, partial):
    server.script("First.", fault, "Third.")
    run = finished(three_samples(), server)
    assert [it.answer.text for it in run.results] == ["First.", partial, "Third."]
    assert words in run.results[1].answer.failure.message
    assert not run.job.problem


def test_a_passing_rate_limit_is_waited_out(server):
    server.script(Fault.RATE_LIMIT, "Now.")
    answer = answer_from(server)
    assert (answer.text, answer.failure) == ("Now.", None)


def test_the_cap_stops_a_run_before_the_call_that_could_pass_it(server):
    plan = three_samples()
    one = Prices().pricing(SONNET, None).cost(plan.calls()[0])
    server.answer = "A long answer. " * 19
    run = finished(plan, server, dollars=2 * one)
    assert "Stopped by the cap" in run.job.problem
    assert len(server.bodies) == len(run.results) == 2
    assert run.cost <= 2 * one


def test_the_cap_allows_for_a_server_that_counts_more_than_we_do(server):
    server.characters_per_token = 0.1
    plan = Rerun(windows_of(tickets(), "cache.breakpoints=[]", max_tokens=1), [8], samples=2)
    one = finished(plan, server).results[0].answer.cost
    assert Prices().pricing(SONNET, None).cost(plan.calls()[0]) < one / 2
    run = finished(plan, server, dollars=1.6 * one)
    assert (len(run.results), run.job.status) == (1, "stopped")


def test_an_unpriced_model_is_not_free_and_is_capped_in_tokens(server):
    plan = three_samples(model="local-model")
    quote = CostEstimate.of(plan.calls(), None)
    assert (quote.cost, quote.price) == (None, "unpriced")
    run = finished(plan, server, tokens=10)
    assert "cap of 10 tokens" in run.job.problem
    assert (server.requests, run.cost) == ([], None)


@pytest.mark.parametrize("fault", [Fault.TIMEOUT, Fault.PINGS])
def test_stopping_ends_a_call_that_hangs_and_closes_its_connection(server, fault):
    server.script("First.", fault)
    job = started(three_samples(), server, timeout=3600)
    assert server.hanging.wait(60)
    while fault is Fault.PINGS and job.preview != PARTIAL_ANSWER:
        assert not job.wait(0.01)
    job.stop.set()
    run = ended(job, 60)
    assert server.abandoned.wait(60)
    assert (run.job.status, run.job.problem) == ("stopped", "Stopped, as you asked.")
    assert [it.answer.text for it in run.results] == ["First.", PARTIAL_ANSWER * (fault is Fault.PINGS)]
    assert (run.possible_cost > 0) == (fault is Fault.TIMEOUT)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (401, f"{API_KEY} is not a key", "key"),
        (404, "", "not found"),
        (400, "bad field", "rejected"),
        (500, "", "server error"),
        (200, "<html>Welcome</html>", "unreadable"),
        (200, "event: message_start\ndata: {{{\n\n", "unreadable"),
    ],
)
def test_other_answers_are_explained_without_the_key(status, body, kind):
    with answering(status, body.encode()) as server:
        failure = answer_from(server).failure
    assert failure.kind == kind
    assert API_KEY not in failure.message


def test_a_redirect_is_not_followed(server):
    with answering(307, location=f"{server.url}/v1/messages") as redirecting:
        assert answer_from(redirecting).failure.kind == "redirect"
    assert server.requests == []


def test_a_server_that_has_gone_is_unreachable():
    with Server() as server:
        pass
    run = finished(three_samples(), server)
    assert (run.results[0].outcome, run.cost, run.possible_cost) == ("unreachable", 0, 0)


def test_a_quote_prices_a_cache_write_where_the_request_asks_for_one():
    plain, cached, hourly = (
        max_usage(windows_of(tickets(), setting).request(8).params)
        for setting in ("cache.breakpoints=[]", "cache.lifetime=5m", "cache.lifetime=1h")
    )
    assert plain.input == cached.cache_write == hourly.cache_write_1h > 0
    assert (plain.cache_write, cached.cache_write_1h) == (0, 0)
