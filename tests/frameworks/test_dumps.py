"""Real agents save their own dumps by the recipes of docs/frameworks.md. Each is what the model saw."""

import asyncio
import json
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from agents import Runner
from agents.extensions.memory import AdvancedSQLiteSession
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import messages_to_dict
from langchain_core.tracers import LangChainTracer
from langsmith import Client
from pydantic_ai import Agent
from typer.testing import CliRunner

from ctxlab.cli import app
from ctxlab.formats.frameworks import gaps
from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.importer.sessions import sized
from ctxlab.store import Store
from tests.clients.wire import API_KEY
from tests.formats.reading import causes, read_file, session_of, windows
from tests.frameworks import adk_agent, langchain_agent, openai_agent, pydantic_agent, task
from tests.frameworks.langsmith_server import LangSmithServer
from tests.frameworks.model import GEMINI_MODEL, OPENAI_MODEL, Model
from tests.frameworks.recipes import run_recipe

recipe = partial(run_recipe, "frameworks.md")
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def imported(path):
    """The one session of a file, which may be a database that is still open."""
    store = Store()
    result = import_logs(store, [path])
    assert (result.report.problems, result.report.unknown_records) == ([], {})
    return store.load(*result.session_ids)


def read(path):
    (session,), report = read_file(path)
    assert (report.problems, report.unknown_records) == ([], {})
    return sized(session)


def assert_as_seen(thread, calls, role, model=OPENAI_MODEL):
    """Compares each turn's bill and tool results with those of the model's calls in this role."""
    calls = [call for call in calls if call.role == role]
    bills = [
        (call.bill.input, call.bill.cache_write, call.bill.cache_read, call.bill.output) for call in calls
    ]
    usages = [turn.usage for turn in thread.turns]
    assert [(used.input, used.cache_write, used.cache_read, used.output) for used in usages] == bills
    assert {turn.model for turn in thread.turns} == {model}
    assert_same_history(thread, calls)
    assert sum(block.tokens for block in thread.blocks if block.kind in ("residual", "earlier")) == 0


def assert_same_history(thread, calls):
    for turn, call in zip(thread.turns, calls, strict=True):
        window = thread.window(turn.number)
        results = [part for part in call.parts if part.component == "tool_output"]
        assert sum(block.kind == "tool_result" for block in window) == len(results)
        asked = [message for message in task.MESSAGES if message in call.text("rest")]
        assert [block.text for block in window if block.text in task.MESSAGES] == asked


def assert_launched(session, calls):
    main, auditor = session.agents
    assert_as_seen(auditor, calls, "subagent")
    (launch,) = [block for block in main.blocks if block.kind == "tool_call" and block.tool == "ask_auditor"]
    assert (auditor.role, auditor.parent, auditor.launched_by) == ("subagent", "main", launch.call_id)


def lacks(session):
    return [gap.message for gap in session.gaps]


NO_HEAD = gaps.NO_HEAD.format("the system prompt and the tool schemas")
NO_TOOLS = gaps.NO_HEAD.format("the tool schemas")


@pytest.fixture(scope="module")
def langchain(tmp_path_factory):
    """One run with a sub-agent, saved in every way. Its database stays open, as a running agent's does."""
    with chdir(folder := tmp_path_factory.mktemp("langchain")), Model() as model, LangSmithServer() as server:
        checkpointer = recipe("SqliteSaver")["checkpointer"]
        client = Client(server.url, api_key=API_KEY, auto_batch_tracing=False)
        config = {
            "callbacks": [LangChainTracer(client=client)],
            "metadata": {"release": "1.2"},
            "tags": ["eu"],
        }
        result = langchain_agent.run(model.url, config=config, delegates=True, checkpointer=checkpointer)
        recipe("dumps(result)", result=result)
        recipe("client.runs.query", client=client, project_id=str(uuid4()))
        listed = [run.model_dump_json() for run in client.list_runs(project_id=uuid4())]
    with closing(checkpointer.conn):
        yield SimpleNamespace(folder=folder, calls=model.calls, messages=result["messages"], listed=listed)


def test_langchain_messages(langchain):
    session = read(langchain.folder / "messages.json")
    assert len(session.main.turns) == 25
    assert_as_seen(*session.threads, langchain.calls, "main")
    assert lacks(session) == [NO_HEAD, gaps.NO_INNER_CALLS.message]


def test_every_form_of_langchains_messages_gives_the_same_session(langchain):
    dumped = session_of((langchain.folder / "messages.json").read_bytes())
    plain = [message.model_dump() for message in langchain.messages]
    for form in (messages_to_dict(langchain.messages), plain, {"messages": plain}):
        assert session_of(json.dumps(form, indent=1).encode()) == dumped


def test_langgraph_checkpoints(langchain):
    session = imported(langchain.folder / "checkpoints.sqlite")
    assert_as_seen(session.main, langchain.calls, "main")
    assert_launched(session, langchain.calls)
    assert (session.labels, lacks(session)) == ({"release": "1.2", "thread_id": "dispute-1"}, [NO_HEAD])


def test_a_database_in_use_imports_from_a_folder_and_an_upload_unchanged(langchain):
    files = {path: path.read_bytes() for path in langchain.folder.glob("checkpoints.sqlite*")}
    assert len(files[langchain.folder / "checkpoints.sqlite-wal"]) > len(files[min(files)])
    store = Store()
    (name,) = import_logs(
        store, [LogFile.uploaded(path.name, data) for path, data in files.items()]
    ).session_ids
    assert [len(thread.turns) for thread in store.load(name).threads] == [25, 2]
    found = import_logs(store, [langchain.folder])
    assert (name in found.session_ids, name in found.changed, found.report.problems) == (True, False, [])
    assert files == {path: path.read_bytes() for path in langchain.folder.glob("checkpoints.sqlite*")}
    # The message dump repeats the checkpoints' calls, which count once.
    assert sum(turn.inherited for key in found.session_ids for turn in store.load(key).main.turns) == 25


def test_langsmith_runs(langchain):
    session = read(langchain.folder / "runs.jsonl")
    assert_as_seen(session.main, langchain.calls, "main")
    assert_launched(session, langchain.calls)
    last = session.main.window(25)
    assert [block.text for block in last if block.kind == "system"] == [task.INSTRUCTIONS]
    assert [sum(block.kind == kind for block in last) for kind in ("tool_schema", "chunk")] == [4, 24]
    assert ({"release": "1.2", "tags": "eu"}.items() <= session.labels.items(), session.gaps) == (True, ())
    older = sized(session_of("\n".join(langchain.listed).encode()))
    assert (older.id, older.threads) == (session.id, session.threads)


def test_langchains_summaries_are_the_agents_own_compactions(tmp_path):
    with chdir(tmp_path), Model() as model:
        summariser = langchain_agent.chat_model(model.url, "chat")
        middleware = [SummarizationMiddleware(summariser, trigger=("tokens", 6000), keep=("messages", 4))]
        checkpointer = recipe("SqliteSaver")["checkpointer"]
        with closing(checkpointer.conn):
            result = langchain_agent.run(
                model.url, api="chat", checkpointer=checkpointer, middleware=middleware
            )
        recipe("dumps(result)", result=result)
    roles = [call.role for call in model.calls]
    session = read(tmp_path / "checkpoints.sqlite")
    assert_as_seen(session.main, model.calls, "main")
    after_summary = [
        before == "summariser" for before, role in zip(["", *roles], roles, strict=False) if role == "main"
    ]
    assert causes(session.main) == [["compaction"] * follows for follows in after_summary]
    assert (sum(after_summary) > 1, lacks(session)) == (True, [NO_HEAD, gaps.NO_SUMMARISER.message])
    ending = read(tmp_path / "messages.json")
    assert_as_seen(ending.main, model.calls[-roles[::-1].index("summariser") :], "main")
    assert gaps.NO_BEGINNING in ending.gaps


def test_pydantic_ai_messages(tmp_path):
    async def converse(agent, save):
        history = None
        for message in task.MESSAGES:
            save(result := await agent.run(message, message_history=history))
            history = result.all_messages()
        return result

    with chdir(tmp_path), Model() as model:
        agent = pydantic_agent.build(model.url)
        auditor = Agent(agent.model, instructions=task.AUDITOR_INSTRUCTIONS, tools=[task.read_gate_log])
        save = recipe("new_messages_json", agent=agent, auditor=auditor)["save"]
        recipe("all_messages_json", result=asyncio.run(converse(agent, save)))
    alone, whole = read(tmp_path / "messages.json"), read(tmp_path / "messages.jsonl")
    assert_as_seen(*alone.threads, model.calls, "main")
    assert alone.main.window(1)[1].text == task.INSTRUCTIONS
    assert lacks(alone) == [NO_TOOLS, gaps.NO_INNER_CALLS.message]
    assert_launched(whole, model.calls)
    assert (whole.main, lacks(whole)) == (alone.main, [NO_TOOLS])
    (both,), _ = read_file(tmp_path / "messages.json", tmp_path / "messages.jsonl")
    assert sized(both) == whole


def test_agents_sdk_session_is_priced_with_the_model_that_the_user_names(tmp_path):
    def ctxlab(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--db", "db", "--json"], catch_exceptions=False)
        return json.loads(result.stdout), result.stderr

    with chdir(tmp_path), Model() as model, closing(recipe("import SQLiteSession")["session"]) as session:
        openai_agent.run(model.url, session=session, delegates=True)
        found, warnings = ctxlab("import", "sessions.db")
        assert all(text in warnings for text in (NO_HEAD, "lacks usage", "sub-agent", "--model M"))
        assert ctxlab("sessions")[0][0]["cost_usd"] is None
        assert "--model M" not in ctxlab("import", "sessions.db", "--model", OPENAI_MODEL)[1]
        ((row,), _) = ctxlab("sessions")
    assert (row["turns"], row["estimated"], row["models"], row["cost_usd"] > 0) == (
        25,
        True,
        [OPENAI_MODEL],
        True,
    )
    calls = [call for call in model.calls if call.role == "main"]
    main = Store(tmp_path / "db").load(*found["ids"]).main
    assert_same_history(main, calls)
    history = sum(part.tokens for part in calls[-1].parts if part.component not in ("system", "tools"))
    assert main.prompt_sizes()[-1] == pytest.approx(history, rel=0.1)


def test_agents_sdk_advanced_session_has_exact_totals_and_branches(tmp_path):
    async def converse(agent, session):
        for number, message in enumerate(task.MESSAGES[:3]):
            if number == 2:
                await session.create_branch_from_turn(2)
            await session.store_run_usage(await Runner.run(agent, message, session=session))

    path = tmp_path / "sessions.db"
    with (
        Model() as model,
        closing(AdvancedSQLiteSession(session_id="1", db_path=path, create_tables=True)) as session,
    ):
        asyncio.run(converse(openai_agent.build(model.url, "chat"), session))
    session = read(path)
    assert_same_history(session.main, model.calls)
    assert (session.main.turn(13).parent, session.main.turn(1).model) == (6, OPENAI_MODEL)
    for name in ("input", "cache_write", "cache_read", "output"):
        billed = sum(getattr(call.bill, name) for call in model.calls)
        assert sum(getattr(turn.usage, name) for turn in session.main.turns) == billed
    assert gaps.NO_USAGE not in session.gaps


def test_adk_sessions(tmp_path):
    with chdir(tmp_path), Model() as model:
        saved = adk_agent.run(model.url, sessions=recipe("SqliteSessionService(")["sessions"], delegates=True)
        recipe("session.model_dump_json", session=saved)
        Path("served.json").write_text(saved.model_dump_json(by_alias=True, exclude_none=True))
    session = imported(tmp_path / "sessions.db")
    assert_as_seen(*session.threads, model.calls, "main", GEMINI_MODEL)
    assert (session.agent, session.labels) == ("harbour", {"session_id": "dispute-1", "user": "clerk"})
    assert lacks(session) == [NO_HEAD, gaps.NO_INNER_CALLS.message]
    for name in ("session.json", "served.json"):
        same = read(tmp_path / name)
        assert (same.id, windows(same.main), same.main.turns) == (
            session.id,
            windows(session.main),
            session.main.turns,
        )
