"""The task's agent, made with pydantic-ai."""

import asyncio

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.clients.wire import API_KEY
from tests.frameworks import task
from tests.frameworks.model import OPENAI_MODEL

MODELS = {"responses": OpenAIResponsesModel, "chat": OpenAIChatModel}


def build(url, api="responses", delegates=False, **options):
    client = AsyncOpenAI(base_url=f"{url}/v1", api_key=API_KEY, max_retries=0)
    model = MODELS[api](OPENAI_MODEL, provider=OpenAIProvider(openai_client=client))

    async def ask_auditor(request: str) -> str:
        """Has an auditor answer a question."""
        auditor = Agent(
            model, name="auditor", instructions=task.AUDITOR_INSTRUCTIONS, tools=[task.read_gate_log]
        )
        return (await auditor.run(request)).output

    tools = [task.search_tariff, task.read_gate_log, task.list_invoices, *[ask_auditor] * delegates]
    return Agent(model, name="disputes", instructions=task.INSTRUCTIONS, tools=tools, **options)


def run(url, conversation="dispute-1", messages=task.MESSAGES, **options):
    """Returns the last result."""

    async def converse():
        agent, history = build(url, **options), None
        for message in messages:
            result = await agent.run(message, message_history=history, conversation_id=conversation)
            history = result.all_messages()
        return result

    return asyncio.run(converse())
