"""The task's agent, made with Google's Agent Development Kit."""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.models.google_llm import Gemini
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import Content, Part

from tests.clients.wire import API_KEY
from tests.frameworks import task
from tests.frameworks.model import GEMINI_MODEL

APP, USER = "harbour", "clerk"


def build(url, delegates=False, **options):
    model = Gemini(model=GEMINI_MODEL, base_url=url, client_kwargs={"api_key": API_KEY, "vertexai": False})
    tools = [task.search_tariff, task.read_gate_log, task.list_invoices]
    if delegates:
        auditor = LlmAgent(
            name="ask_auditor", model=model, instruction=task.AUDITOR_INSTRUCTIONS, tools=[task.read_gate_log]
        )
        tools.append(AgentTool(auditor))
    return LlmAgent(name="disputes", model=model, instruction=task.INSTRUCTIONS, tools=tools, **options)


def run(url, conversation="dispute-1", messages=task.MESSAGES, sessions=None, **options):
    """Returns the session. The service `sessions` keeps the history, by default in memory."""
    sessions = sessions or InMemorySessionService()

    async def converse():
        runner = Runner(
            app_name=APP, agent=build(url, **options), session_service=sessions, auto_create_session=True
        )
        async with runner:
            for message in messages:
                content = Content(role="user", parts=[Part(text=message)])
                async for _ in runner.run_async(user_id=USER, session_id=conversation, new_message=content):
                    pass
        return await sessions.get_session(app_name=APP, user_id=USER, session_id=conversation)

    return asyncio.run(converse())
