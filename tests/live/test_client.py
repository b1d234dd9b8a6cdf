"""The real SDK over HTTP, with each failure injected."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from ctxlab.live.client import RETRIES, Halted
from ctxlab.live.cost_estimate import CostEstimate, max_usage
from ctxlab.live.reruns import Rerun
from ctxlab.live.runs import Run
from ctxlab.prices import Prices
from tests.live.asking import caller_of, finished, tickets, windows_of
from tests.live.server import API_KEY, PARTIAL_ANSWER, Fault, Server, text, tool_use
from tests.replay.scripts import SONNET

HELLO = {"model": SONNET, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello."}]}


def three_samples(**options):
    return Rerun(windows_of(tickets(), max_tokens=100, **options), [8], samples=3)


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
    caller, pieces = caller_of(server), []
    caller.on_text = pieces.append
    answer, billed = caller.send(HELLO), server.requests[0].usage
    assert server.bodies[0]["stream"] is True
    assert len(pieces) > 2
    assert "".join(pieces) == 'Let me look at that file first.\nread {"path": "a.py"}'
    assert [it.kind for it in answer.blocks] == ["assistant", "tool_call"]
    assert (
        answer.cost
        == caller.spent
        == pytest.approx((2 * billed["input_tokens"] + 10 * billed["output_tokens"]) / 1e6)
    )


@pytest.mark.parametrize(
    ("fault", "tries", "words", "partial"),
    [
        (Fault.RATE_LIMIT, 1 + RETRIES, "rate limit was reached", ""),
        (Fault.OVERLOAD, 1 + RETRIES, "is overloaded", ""),
        (Fault.TIMEOUT, 1, "did not answer in time", ""),
        (Fault.BROKEN_STREAM, 1, "broke off", PARTIAL_ANSWER),
        (Fault.STREAM_ERROR, 1, "The server said: Overloaded", PARTIAL_ANSWER),
    ],
)
def test_a_failure_of_the_server_ends_the_run_and_keeps_the_results(server, fault, tries, words, partial):
    server.script("First.", *[fault] * tries)
    run = finished(three_samples(), server, timeout=1.5 if fault is Fault.TIMEOUT else 20)
    assert words in run.problem
    assert [it.answer.text for it in run.results] == ["First.", partial]
    assert run.results[1].agreement is None
    assert len(server.bodies) == 1 + tries
    # What was turned away costs nothing. What may have been billed counts towards the cap.
    assert (run.results[1].answer.cost > 0) == (tries == 1)


@pytest.mark.parametrize(
    ("fault", "words", "partial"),
    [
        (Fault.REFUSAL, "refused to answer", ""),
        (Fault.CUT_OFF, "cut off", PARTIAL_ANSWER),
        (Fault.WINDOW_EXCEEDED, "window filled up", PARTIAL_ANSWER),
        (Fault.OVERFLOW, "does not fit the model's window", ""),
    ],
)
def test_a_failure_of_one_answer_is_noted_and_the_run_goes_on(server, fault, words, partial):
    server.script("First.", fault, "Third.")
    run = finished(three_samples(), server)
    assert [it.answer.text for it in run.results] == ["First.", partial, "Third."]
    assert words in run.results[1].answer.failure.message
    assert not run.problem


def test_a_passing_rate_limit_is_waited_out(server):
    server.script(Fault.RATE_LIMIT, "Now.")
    answer = caller_of(server).send(HELLO)
    assert (answer.text, answer.failure) == ("Now.", None)


def test_the_cap_stops_a_run_before_the_call_that_could_pass_it(server):
    plan = three_samples()
    one = Prices().tariff(SONNET, None).cost(plan.calls()[0])
    server.answer = "A long answer. " * 19
    run = finished(plan, server, dollars=2 * one)
    assert "Stopped by the cap" in run.problem
    assert len(server.bodies) == len(run.results) == 2
    assert run.caller.spent <= 2 * one


def test_the_cap_allows_for_a_server_that_counts_more_than_we_do(server):
    server.characters_per_token, long = (
        0.5,
        HELLO | {"messages": [{"role": "user", "content": "word " * 2000}]},
    )
    caller = caller_of(server, dollars=0.06)
    caller.send(long)
    assert caller.spent + caller.tariff.cost(max_usage(long)) < 0.06 < 2 * caller.spent
    with pytest.raises(Halted, match="cap"):
        caller.send(long)


def test_an_unpriced_model_is_not_free_and_is_capped_in_tokens(server):
    plan = three_samples(model="local-model")
    quote = CostEstimate.of(plan.calls(), None)
    assert (quote.cost, quote.price) == (None, "unpriced")
    run = finished(plan, server, tokens=10)
    assert "cap of 10 tokens" in run.problem
    assert (server.requests, run.caller.spent) == ([], None)


def test_stopping_keeps_what_had_arrived(server):
    server.answer = "A long answer. " * 20
    run = Run(three_samples(), caller_of(server))
    run.caller.on_text = lambda _: run.caller.stop()
    run.start()
    assert run.wait(20)
    assert run.problem == "Stopped, as you asked."
    assert [it.answer.text for it in run.results] == [server.answer[:16]]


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
        failure = caller_of(server).send(HELLO).failure
    assert failure.kind == kind
    assert API_KEY not in failure.message


def test_a_redirect_is_not_followed(server):
    with answering(307, location=f"{server.url}/v1/messages") as redirecting:
        assert caller_of(redirecting).send(HELLO).failure.kind == "redirect"
    assert server.requests == []


def test_a_server_that_has_gone_is_unreachable():
    with Server() as server:
        caller = caller_of(server)
    assert caller.send(HELLO).failure.kind == "unreachable"
    assert caller.spent == 0


def test_a_quote_prices_a_cache_write_where_the_request_asks_for_one():
    plain, cached, hourly = (
        max_usage(windows_of(tickets(), setting).request(8).params)
        for setting in ("cache.breakpoints=[]", "cache.lifetime=5m", "cache.lifetime=1h")
    )
    assert plain.input == cached.cache_write == hourly.cache_write_1h > 0
    assert (plain.cache_write, cached.cache_write_1h) == (0, 0)
