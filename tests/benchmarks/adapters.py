"""Tunes on untouched runs, reruns them with each adapter, and compares the prediction with the bill."""

import asyncio
import json
import tempfile
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from agents import SQLiteSession
from openinference.instrumentation import using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from typer.testing import CliRunner

from ctxlab.cli import app
from ctxlab.tune.describing import described
from ctxlab.tune.spaces import SUMMARY_TOKENS
from tests.benchmarks.logs import show
from tests.clients.scenario import gate_log, invoices
from tests.clients.wire import Reply, count_tokens
from tests.frameworks import adapted, openai_agent, task
from tests.frameworks.model import OPENAI_MODEL, SUMMARY, Model, _Answers

PRICES = {
    OPENAI_MODEL: {"input": 1.25, "cache_write": 1.25, "cache_read": 0.125, "output": 10},
    adapted.CLAUDE_MODEL: {"input": 3, "cache_write": 3.75, "cache_read": 0.3, "output": 15},
}
CASES = [
    *((framework, api, "messages") for framework, api in adapted.CASES if framework != "openai-agents"),
    ("openai-agents", "responses", "trace"),
    ("openai-agents", "responses", "SQLiteSession"),
    ("openai-agents", "chat", "SQLiteSession"),
]
ROWS = (120, 160, 200, 240, 280)
"""How long each conversation's tool results are."""


class Trial(NamedTuple):
    predicted: float
    billed: list[float]
    refused: int
    rules: str


class FullSummaries(_Answers):
    """Writes summaries of the size that Tune assumes."""

    def unscripted(self, request):
        if request.role == "summariser":
            return Reply(" ".join([SUMMARY] * (SUMMARY_TOKENS // count_tokens(SUMMARY))))
        return super().unscripted(request)


def tools_of(rows):
    def read_gate_log(berth: str) -> str:
        """Returns a berth's arrivals and departures."""
        return f"Invoices go to ACC-10{berth[-1]} and ACC-20{berth[-1]}.\n{gate_log(f'{berth}{rows}', rows)}"

    def list_invoices(account: str) -> str:
        """Returns an account's invoices."""
        return invoices(f"{account}{rows}", rows)

    return task.search_tariff, read_gate_log, list_invoices


def run(framework, api, rows, **options):
    """Returns the requests and the framework's history. Each run has a model, and so a cache, of its own."""
    with Model() as model:
        model._client = FullSummaries()
        agent = adapted.FRAMEWORKS[framework](model.url, api, tools=tools_of(rows), **options)
        history = adapted.converse(agent, conversation=f"dispute-{rows}")
    return model.requests, history


def untouched_run(framework, api, rows, log, path):
    """Runs the agent without an adapter, saves the framework's own `log` of it, and returns the requests."""
    with traced(path.with_suffix(".pb")) if log == "trace" else nullcontext():
        requests, history = run(framework, api, rows)
    if log == "SQLiteSession":
        with closing(SQLiteSession(path.name, path.with_suffix(".db"))) as session:
            asyncio.run(session.add_items(history))
    elif log == "messages":
        path.with_suffix(".json").write_text(json.dumps(history), encoding="utf-8")
    return requests


@contextmanager
def traced(file):
    """Saves the Agents SDK's OpenInference spans as OTLP."""
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=100_000), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    try:
        with using_session(file.stem):
            yield
    finally:
        OpenAIAgentsInstrumentor().uninstrument()
        openai_agent.set_trace_processors([])
    file.write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())


def cost(requests):
    """Prices the scripted model's own bills, without ctxlab."""
    return sum(
        price * getattr(request.bill, name)
        for request in requests
        if request.bill
        for name, price in PRICES[request.model].items()
    )


def tuned(folder, trials):
    """Imports the folder's `logs`, has Tune write `policy.toml` beside them, and returns its JSON."""
    search = ["tune", "--trials", trials, "--workers", 1, "--out", folder / "policy.toml"]
    for arguments in (["import", folder / "logs", "--model", OPENAI_MODEL], search):
        done = CliRunner().invoke(app, [*map(str, arguments), "--db", str(folder / "db"), "--json"])
        assert done.exit_code == 0, (done.output, done.exception)
    return json.loads(done.stdout)


def trial(framework, api, log, folder, rows=ROWS, trials=30, recordings=(False, True)):
    (logs := folder / "logs").mkdir()
    untouched = [
        it for size in rows for it in untouched_run(framework, api, size, log, logs / f"dispute-{size}")
    ]
    chosen = tuned(folder, trials)["recommended"]
    savings, refused = [], 0
    for is_recorded in recordings:
        options = {"policy": folder / "policy.toml", "record": folder / "rerun" if is_recorded else None}
        rerun = [it for size in rows for it in run(framework, api, size, **options)[0]]
        savings.append(1 - cost(rerun) / cost(untouched))
        refused += sum(bool(request.refusal) for request in rerun)
    return Trial(-chosen["cost_change"], savings, refused, described(chosen["policy"]))


def main():
    rows = []
    for framework, api, log in CASES:
        with tempfile.TemporaryDirectory() as folder:
            found = trial(framework, api, log, Path(folder))
        shares = (f"{share:.1%}" for share in (found.predicted, *found.billed))
        rows.append((framework, api, log, *shares, found.refused, found.rules))
    columns = [
        "framework",
        "API",
        "tuned on",
        "predicted",
        "billed",
        "billed, with `record`",
        "refused",
        "Tune's policy",
    ]
    show(f"The saving on {len(ROWS)} conversations of 24 calls", columns, rows)


if __name__ == "__main__":
    main()
