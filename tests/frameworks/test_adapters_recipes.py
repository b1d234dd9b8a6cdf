"""Runs the code that docs/adapters.md shows and that Tune exports, in real agents."""

import asyncio
import json
import re
from pathlib import Path

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from pydantic_ai.models.fallback import FallbackModel

from ctxlab import CtxlabError, load_policy
from ctxlab.integrations.openai_agents import PolicyModel, PolicyProvider
from ctxlab.integrations.pydantic_ai import PolicyCapability
from ctxlab.tune.exports import adapter_lines, langchain_middleware
from tests.clients.wire import API_KEY
from tests.frameworks import langchain_agent, openai_agent, pydantic_agent, task
from tests.frameworks.adapted import TOOLS
from tests.frameworks.model import OPENAI_MODEL, SUMMARY, Model
from tests.frameworks.recipes import run_recipe

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")
POLICY = "[clear_tool_results]\ntrigger = 2000\nkeep = 1\n"
MESSAGE = task.MESSAGES[0]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text(POLICY)
    with Model() as model, asyncio.Runner() as runner:
        asyncio.set_event_loop(runner.get_loop())  # `run_sync` would leave its own loop open
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        yield model


def names_for(adapter, url):
    """What a recipe takes as given."""
    if adapter == "PolicyMiddleware":
        return {"model": langchain_agent.chat_model(url), "tools": TOOLS, "create_agent": create_agent}
    if adapter == "PolicyCapability":
        return {"model": pydantic_agent.build(url).model, "tools": TOOLS, "Agent": pydantic_ai.Agent}
    agent = openai_agent.build(url)
    return {"model": agent.model, "tools": agent.tools, "RunConfig": agents.RunConfig}


def is_edited(model):
    return len(model.calls) == len(model.requests) == 6 and "cleared" in model.calls[-1].text("tool_output")


@pytest.mark.parametrize("adapter", ["PolicyMiddleware", "PolicyCapability", "PolicyProvider", "PolicyModel"])
def test_the_docs_recipe(adapter, model):
    run_recipe("adapters.md", f"{adapter}(", message=MESSAGE, **names_for(adapter, model.url))
    (recording,) = Path("recordings").glob("*.jsonl")
    assert is_edited(model) and recording.read_text().count('"type":"turn"') == 6


@pytest.mark.parametrize("line", adapter_lines("policy.toml"), ids=lambda line: line.extra)
def test_tunes_line(line, model):
    assert "control=0.5" in line.code
    code = line.code.replace("control=0.5", "control=0")  # so that this conversation gets the policy
    exec(code, names := names_for(re.search(r"(Policy\w+)\(", line.code)[1], model.url))
    if line.extra == "langchain":
        names["agent"].invoke({"messages": [MESSAGE]})
    elif line.extra == "pydantic-ai":
        names["agent"].run_sync(MESSAGE)
    else:
        agent = agents.Agent("disputes", model=OPENAI_MODEL, tools=names["tools"])
        agents.Runner.run_sync(agent, MESSAGE, run_config=names["config"])
    assert is_edited(model) and list(Path("recordings").glob("*.jsonl"))


def test_the_provider_keeps_the_sdks_defaults_and_its_session_whole(model):
    agent = agents.Agent("disputes", model=OPENAI_MODEL, tools=openai_agent.build(model.url).tools)
    session, config = (
        agents.SQLiteSession("a"),
        agents.RunConfig(model_provider=PolicyProvider("policy.toml")),
    )
    agents.Runner.run_sync(agent, MESSAGE)
    agents.Runner.run_sync(agent, MESSAGE, session=session, run_config=config)
    untouched, edited = (model.calls[at].body | {"input": None} for at in (5, 11))
    assert untouched == edited and "reasoning" in edited and "cleared" in model.calls[11].text("tool_output")
    items = asyncio.run(session.get_items())
    assert task.read_gate_log("east-0") in [item.get("output") for item in items]


def test_a_history_that_the_provider_holds_is_left_alone(model, caplog):
    agent = openai_agent.build(model.url)
    agent.model = PolicyModel(agent.model, load_policy("as-logged", ["cap_tool_output.tokens=50"]))
    with pytest.raises(Exception, match="do not pair"):  # the scripted model holds no history
        agents.Runner.run_sync(agent, MESSAGE, auto_previous_response_id=True)
    (result,) = model.requests[1].body["input"]
    assert (
        result["output"] == task.search_tariff("rules for overnight stays")
        and "provider holds" in caplog.text
    )


def test_a_fallback_model_has_the_name_and_window_of_its_first_model(model):
    first = pydantic_agent.build(model.url).model
    capability = PolicyCapability(load_policy("claude-code"), record="recordings")
    agent = pydantic_ai.Agent(FallbackModel(first, first), tools=TOOLS, capabilities=[capability])
    agent.run_sync(MESSAGE)
    (recording,) = Path("recordings").glob("*.jsonl")
    turns = [line for line in map(json.loads, recording.read_text().splitlines()) if line["type"] == "turn"]
    assert [(turn["model"], turn["limit"]) for turn in turns] == [(OPENAI_MODEL, 400_000)] * 6


def test_a_models_name_is_sent_to_the_provider_adapter():
    with pytest.raises(CtxlabError, match="PolicyProvider"):
        PolicyModel(OPENAI_MODEL, "recommended")


@pytest.mark.parametrize(
    "settings, sign",
    [
        (["clear_tool_results.trigger=3000", "clear_tool_results.keep=1"], "[cleared]"),
        (["compaction.threshold=3000", "compaction.keep_recent=2"], SUMMARY),
    ],
)
def test_langchains_own_middleware_as_exported_runs_on_a_reasoning_model(settings, sign, model):
    exec(langchain_middleware(load_policy("as-logged", settings)), exported := {})
    middleware = exported["middleware"](langchain_agent.chat_model(model.url))
    langchain_agent.run(model.url, messages=[MESSAGE], middleware=middleware)
    calls = [call for call in model.calls if call.role == "main"]
    assert any(item.get("type") == "reasoning" for item in calls[1].body["input"])
    shown = [sign in call.text("tool_output") + call.text("rest") for call in calls]
    assert shown == [False] * 4 + [True] * 2 and len(model.calls) == len(model.requests)
