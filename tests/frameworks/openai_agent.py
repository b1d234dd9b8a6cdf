"""The task's agent, made with the OpenAI Agents SDK."""

import asyncio

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    set_trace_processors,
)
from openai import AsyncOpenAI

from tests.clients.wire import API_KEY
from tests.frameworks import task
from tests.frameworks.model import OPENAI_MODEL

MODELS = {"responses": OpenAIResponsesModel, "chat": OpenAIChatCompletionsModel}

set_trace_processors([])  # the default one uploads to OpenAI; instrument after importing this module


def build(url, api="responses", delegates=False, **options):
    model = MODELS[api](OPENAI_MODEL, AsyncOpenAI(base_url=f"{url}/v1", api_key=API_KEY, max_retries=0))
    search, read, invoices = map(function_tool, (task.search_tariff, task.read_gate_log, task.list_invoices))
    tools = [search, read, invoices]
    if delegates:
        auditor = Agent("auditor", instructions=task.AUDITOR_INSTRUCTIONS, model=model, tools=[read])

        @function_tool
        async def ask_auditor(request: str) -> str:
            """Has an auditor answer a question."""
            return (await Runner.run(auditor, request)).final_output

        tools.append(ask_auditor)
    return Agent("disputes", instructions=task.INSTRUCTIONS, model=model, tools=tools, **options)


def run(url, conversation="dispute-1", messages=task.MESSAGES, session=None, run_config=None, **options):
    """Returns the last result. The `session` keeps the history, by default in memory."""
    session = session or SQLiteSession(conversation)
    run_config = run_config or RunConfig(group_id=conversation)

    async def converse():
        agent = build(url, **options)
        for message in messages:
            result = await Runner.run(agent, message, session=session, run_config=run_config)
        return result

    return asyncio.run(converse())
