"""Each framework's stock tracing, sent by the stock exporter to the collector, gives what the model saw."""

import asyncio
from functools import partial
from types import SimpleNamespace

import agents
import pydantic_ai
import pytest
from langfuse import Langfuse
from langgraph.checkpoint.memory import InMemorySaver
from openinference.instrumentation import using_session
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry._logs import _internal as logs_api
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.util._once import Once

from ctxlab.importer import import_logs
from ctxlab.integrations.collector.receiver import Receiver
from ctxlab.integrations.collector.spool import Spool
from ctxlab.integrations.loopback import LoopbackServer
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store import Store
from tests.frameworks import adk_agent, langchain_agent, openai_agent, pydantic_agent, task
from tests.frameworks.model import Model
from tests.frameworks.recipes import run_recipe

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|discouraged)")
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
recipe = partial(run_recipe, "tracing.md", messages=task.MESSAGES)


def langchain(url, conversation, **options):
    agent = langchain_agent.build(url, checkpointer=InMemorySaver(), **options)
    recipe("LangChainInstrumentor", agent=agent, conversation=conversation)


def openai_agents(url, conversation, **options):
    recipe("OpenAIAgentsInstrumentor", agent=openai_agent.build(url, **options), conversation=conversation)


def pydantic(url, conversation, **options):
    recipe("instrument_all", agent=pydantic_agent.build(url, **options), conversation=conversation)


def adk(url, conversation, **options):
    recipe("SPAN_ONLY")
    adk_agent.run(url, conversation, **options)


def adk_with_log_records(url, conversation):
    logs = recipe("set_logger_provider")["logs"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CAPTURE, "EVENT_ONLY")
        adk_agent.run(url, conversation, delegates=True)
    logs.shutdown()


def langfuse_sdk(url, conversation):
    client = Langfuse(tracer_provider=TracerProvider())  # so that only its own exporter sends the spans
    agent = langchain_agent.build(url, checkpointer=InMemorySaver(), delegates=True)
    recipe("CallbackHandler", agent=agent, conversation=conversation)
    client.shutdown()


def with_default_limits(instrumentor, run):
    def traced(url, conversation):
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        instrumentor().instrument(tracer_provider=provider)
        with using_session(conversation):
            run(url, conversation, delegates=True)
        provider.shutdown()

    return traced


def pydantic_without_content(url, conversation):
    pydantic_ai.Agent.instrument_all(pydantic_ai.InstrumentationSettings(include_content=False))
    pydantic_agent.run(url, conversation, delegates=True)


RECIPES = {"langchain": langchain, "openai": openai_agents, "pydantic": pydantic, "adk": adk}
WHOLE = {
    **{f"{name}-alone": run for name, run in RECIPES.items()},
    **{f"{name}-delegating": partial(run, delegates=True) for name, run in RECIPES.items()},
    "adk-log-records": adk_with_log_records,
    "langfuse-sdk": langfuse_sdk,
}
LIMIT = "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
INCOMPLETE = {
    "langchain-limited": (with_default_limits(LangChainInstrumentor, langchain_agent.run), LIMIT),
    "openai-limited": (with_default_limits(OpenAIAgentsInstrumentor, openai_agent.run), LIMIT),
    "openai-chat": (partial(openai_agents, api="chat", delegates=True), "OpenAIResponsesModel"),
    "pydantic-no-content": (pydantic_without_content, "include_content=True"),
    "adk-default": (partial(adk_agent.run, delegates=True), CAPTURE),
}


def for_each(names):
    """A run without a sub-agent is marked slow, as it repeats most of the run with one."""
    marked = [pytest.param(name, marks=[pytest.mark.slow] * name.endswith("alone")) for name in names]
    return pytest.mark.parametrize("name", marked)


class EchoingModel(Model):
    """Repeats the instructions and tools in a response, as OpenAI does. One instrumentation looks there."""

    def answer(self, request):
        answer = super().answer(request)
        is_response = isinstance(answer, dict) and answer.get("object") == "response"
        echoed = ("instructions", "tools") if is_response else ()
        return answer | {key: request.body.get(key) for key in echoed} if echoed else answer


def uninstrument():
    for instrumentor in (LangChainInstrumentor(), OpenAIAgentsInstrumentor()):
        if instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.uninstrument()
    agents.set_trace_processors([])
    pydantic_ai.Agent.instrument_all(False)


@pytest.fixture(scope="module")
def collected(tmp_path_factory, request):
    """Runs the selected tests' set-ups against one collector. Gives their sessions, and the model's calls."""
    files, calls = ProxyFiles(tmp_path_factory.mktemp("tracing") / "db.duckdb"), {}
    selected = {item.callspec.params["name"] for item in request.session.items if item.path == request.path}
    runs = WHOLE | {name: run for name, (run, _) in INCOMPLETE.items()}
    runs = {name: run for name, run in runs.items() if name in selected}
    with LoopbackServer(2) as server:
        address = str(server.serve(Receiver(Spool(files, {"suite": "tracing"}))))
        with pytest.MonkeyPatch.context() as patch:
            for module, kind in ((trace, "TRACER"), (logs_api, "LOGGER")):  # a process may set each only once
                patch.setattr(module, f"_{kind}_PROVIDER", None)
                patch.setattr(module, f"_{kind}_PROVIDER_SET_ONCE", Once())
            for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "LANGFUSE_BASE_URL"):
                patch.setenv(name, address)
            for name in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"):
                patch.setenv(name, "dummy")
            patch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
            provider = recipe("set_tracer_provider")["provider"]
            for name, run in runs.items():
                patch.setenv(CAPTURE, "")
                with EchoingModel() as model, asyncio.Runner() as runner:
                    asyncio.set_event_loop(runner.get_loop())  # `run_sync` would leave its own loop open
                    try:
                        run(model.url, name)
                    finally:
                        uninstrument()
                calls[name] = model.calls
            provider.shutdown()
    import_logs(store := Store(), [files.traces])
    ids = {name: store.resolve(f"otel-{name}") for name in runs}
    assert sorted(store.read_by()) == sorted(ids.values())
    return SimpleNamespace(calls=calls, sessions={name: store.load(ids[name]) for name in runs})


def bills(calls, role):
    return [(call.bill.prompt, call.bill.cache_read, call.bill.output) for call in calls if call.role == role]


def usages(thread):
    return [
        turn.usage and (turn.usage.prompt, turn.usage.cache_read, turn.usage.output) for turn in thread.turns
    ]


@for_each(WHOLE)
def test_the_turns_tokens_and_threads_are_those_that_the_model_saw(name, collected):
    session, calls = collected.sessions[name], collected.calls[name]
    roles = ["main"] if name.endswith("alone") else ["main", "subagent"]
    assert [(thread.role, usages(thread)) for thread in session.threads] == [
        (role, bills(calls, role)) for role in roles
    ]
    assert len(session.main.turns) >= 24
    assert {turn.model for turn in session.main.turns} == {calls[0].model}
    assert all(thread.launched_by for thread in session.threads[1:])
    assert (session.gaps, session.labels["suite"]) == ((), "tracing")


@for_each(WHOLE)
def test_the_last_window_has_the_whole_conversation_and_no_edit_is_made_up(name, collected):
    main = collected.sessions[name].main
    window = main.window(len(main.turns))
    assert [block.text for block in window if block.kind == "user"] == task.MESSAGES
    assert any(task.INSTRUCTIONS in block.text for block in window if block.kind == "system")
    assert sum(block.kind == "tool_schema" for block in window) == 3 + (not name.endswith("alone"))
    results = [block for block in window if block.kind == "tool_result"]
    assert len(results) == 24 + (not name.endswith("alone"))
    assert all(block.answers is not None for block in results)
    assert sum(block.tokens for block in window if block.component == "unlogged") < 500
    assert not any(turn.edits for turn in main.turns)


@for_each(["langchain-delegating", "langfuse-sdk"])
def test_a_retrievers_documents_are_chunks(name, collected):
    chunks = [block for block in collected.sessions[name].main.blocks if block.kind == "chunk"]
    queries = [f"{word} for {topic}" for topic in task.TOPICS for word in ("rules", "refunds")]
    expected = [passage for query in queries for passage in task.passages(query)]
    assert [(chunk.source, chunk.text, chunk.score) for chunk in chunks] == expected


@pytest.mark.parametrize(
    ("name", "own"),
    [("langchain-delegating", {"team": "billing"}), ("langfuse-sdk", {"user": "clerk", "tags": "beta"})],
)
def test_metadata_becomes_labels(name, own, collected):
    assert collected.sessions[name].labels == {"suite": "tracing", "trace": "LangGraph"} | own


@for_each(INCOMPLETE)
def test_an_incomplete_trace_keeps_its_turns_and_threads_and_names_the_setting(name, collected):
    session, calls, (_, setting) = collected.sessions[name], collected.calls[name], INCOMPLETE[name]
    assert setting in session.gaps[0].message
    for thread, role in zip(session.threads, ["main", "subagent"], strict=True):
        for usage, (prompt, cached, output) in zip(usages(thread), bills(calls, role), strict=True):
            if not (usage and usage[-1]):
                assert session.lacks("usage")
            else:
                assert usage == (prompt, 0 if session.lacks("cache") else cached, output)
