"""An agent under LangChain's `SummarizationMiddleware` loses two ids, and looks them up again."""

import json
import sqlite3
from contextlib import closing

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from typer.testing import CliRunner

from ctxlab.cli import app
from tests.clients.wire import Call, Reply
from tests.frameworks import langchain_agent, task
from tests.frameworks.model import Model

BOOKING, ACCOUNT = "BKG-48213", "ACC-90417"
MESSAGES = ["Find the booking of the Petrel.", "Did she leave berth east-1?", "Then refund her booking."]
SUMMARY = "The Petrel has a booking, and left her berth early."


def find_booking(vessel: str) -> str:
    """Returns a vessel's booking."""
    return json.dumps({"vessel": vessel, "booking": BOOKING, "account": ACCOUNT})


def refund(booking: str, account: str) -> str:
    """Refunds a booking."""
    return "Refunded."


class Clerk:
    """Uses the ids if its prompt has them, and looks them up if not."""

    def role(self, request):
        return "main" if request.text("tools") else "summariser"

    def unscripted(self, request):
        if request.role == "summariser":
            return Reply(SUMMARY)
        said, results = request.text("rest"), request.text("tool_output")
        if MESSAGES[2] in said and BOOKING in results and "Refunded." not in results:
            return Reply(calls=[Call("refund", {"booking": BOOKING, "account": ACCOUNT})])
        if request.parts[-1].component == "tool_output":
            return Reply("That is done.")
        if MESSAGES[1] in request.parts[-1].text:
            return Reply(calls=[Call("read_gate_log", {"berth": "east-1"})])
        return Reply(calls=[Call("find_booking", {"vessel": "Petrel"})])


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The folder of the run's checkpoints and trace."""
    folder, spans, provider = tmp_path_factory.mktemp("logs"), InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        with (
            Model(Clerk()) as model,
            closing(sqlite3.connect(folder / "checkpoints.sqlite", check_same_thread=False)) as database,
        ):
            chat = langchain_agent.chat_model(model.url, "chat")
            agent = create_agent(
                chat,
                [find_booking, task.read_gate_log, refund],
                system_prompt=task.INSTRUCTIONS,
                middleware=[SummarizationMiddleware(chat, trigger=("messages", 9), keep=("messages", 1))],
                checkpointer=SqliteSaver(database),
            )
            for message in MESSAGES:
                agent.invoke({"messages": [("user", message)]}, {"configurable": {"thread_id": "refund-1"}})
    finally:
        LangChainInstrumentor().uninstrument()
    (folder / "trace.pb").write_bytes(encode_spans(spans.get_finished_spans()).SerializeToString())
    prompts = [call.text("tool_output") for call in model.calls if call.role == "main"]
    assert [BOOKING in prompt for prompt in prompts] == [False, True, True, True, False, True, True]
    return folder


@pytest.mark.parametrize("name", ["checkpoints.sqlite", "trace.pb"])
def test_the_audit_finds_it_and_trace_shows_where_they_left(name, logs, tmp_path):
    def ctxlab(*arguments):
        arguments = [*map(str, arguments), "--db", str(tmp_path / "db"), "--json"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    (session,) = ctxlab("import", logs / name)["ids"]
    findings = {finding["rule"]: finding for finding in ctxlab("audit", session)["findings"]}
    assert f"{ACCOUNT} and {BOOKING}, summarised on turn 5" in findings["fetched-again"]["message"]
    for value in (BOOKING, ACCOUNT):
        traced = ctxlab("trace", session, value)
        assert [(stay["entered"], stay["left"]) for stay in traced["stays"]][:2] == [(2, 5), (6, None)]
        assert "Summarised" in traced["stays"][0]["reason"]
        assert traced["absences"] == [{"first": 5, "last": 5, "unknown_summary": False}]
