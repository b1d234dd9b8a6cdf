"""Transfers, compactions and rewinds in ADK's real runner, and its other SQLite schemas."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from google.adk.agents import LlmAgent
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import DatabaseSessionService, InMemorySessionService
from google.adk.sessions.schemas import v0
from google.genai.types import Content, GenerateContentResponseUsageMetadata, Part
from sqlalchemy import create_engine

from ctxlab.formats.frameworks.adk import NO_ACTIONS
from tests.formats.reading import causes, kinds, prompts, session_of, windows

pytestmark = pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
WHO = {"user_id": "u", "session_id": "s"}


class Noting(BaseLlm):
    """Notes the texts that it is shown, and bills its nth call for n tokens."""

    model: str = "m"
    transfers_to: str = ""
    seen: list = []  # noqa: RUF012 (pydantic copies it)

    async def generate_content_async(self, llm_request, stream=False):
        self.seen.append([part.text for content in llm_request.contents for part in content.parts])
        part = Part(text=f"reply {len(self.seen)}")
        if self.transfers_to:
            part = Part.from_function_call(name="transfer_to_agent", args={"agent_name": self.transfers_to})
        usage = GenerateContentResponseUsageMetadata(prompt_token_count=len(self.seen))
        yield LlmResponse(
            content=Content(role="model", parts=[part]), usage_metadata=usage, model_version="m"
        )


def converse(agent, steps, sessions=None, **options):
    """Returns the session's JSON. A step is a message, or the number of one to rewind to."""

    async def run():
        service, invocations = sessions or InMemorySessionService(), []
        app = App(name="app", root_agent=agent, **options)
        async with Runner(app=app, session_service=service, auto_create_session=True) as runner:
            for step in steps:
                if isinstance(step, int):
                    await runner.rewind_async(**WHO, rewind_before_invocation_id=invocations[step])
                else:
                    message = Content(role="user", parts=[Part(text=step)])
                    events = [event async for event in runner.run_async(**WHO, new_message=message)]
                    invocations.append(events[0].invocation_id)
            session = await service.get_session(app_name="app", **WHO)
        if sessions:
            await sessions.close()
        return session.model_dump_json().encode()

    return asyncio.run(run())


def test_after_a_transfer_each_agent_has_its_thread():
    billing = LlmAgent(name="billing", model=Noting())
    router = LlmAgent(name="router", model=Noting(transfers_to="billing"), sub_agents=[billing])
    main, other = session_of(converse(router, "ab")).threads
    assert (windows(other), other.title, other.role) == (router.model.seen, "router", "subagent")
    assert kinds(main) == ["user", "injected", "injected", "assistant", "user"]
    shown = "".join(billing.model.seen[-1])
    assert ("transfer_to_agent" in shown, windows(main)[-1][-2:]) == (True, billing.model.seen[-1][-2:])


def test_a_rewind():
    agent = LlmAgent(name="bot", model=Noting())
    main = session_of(converse(agent, ["a", "b", 1, "c"])).main
    assert (windows(main), [turn.parent for turn in main.turns]) == (agent.model.seen, [0, 1, 1])


@pytest.mark.parametrize("overlap", [0, 1])
def test_compactions_and_their_own_calls(overlap):
    agent = LlmAgent(name="bot", model=Noting())
    config = EventsCompactionConfig(compaction_interval=2, overlap_size=overlap)
    main, *summarisers = session_of(converse(agent, "abcde", events_compaction_config=config)).threads
    assert (prompts(main), [prompts(thread) for thread in summarisers]) == ([1, 2, 4, 5, 7], [[3], [6]])
    assert windows(main) == [agent.model.seen[number - 1] for number in prompts(main)]
    assert causes(main) == [[], [], ["compaction"], [], ["compaction"]]


@pytest.mark.parametrize("is_older", [False, True])
def test_the_database_service(tmp_path, is_older):
    path, agent = tmp_path / "sessions.db", LlmAgent(name="bot", model=Noting())
    if is_older:
        v0.Base.metadata.create_all(engine := create_engine(f"sqlite:///{path}"))
        engine.dispose()
    saved = converse(agent, "ab", DatabaseSessionService(f"sqlite+aiosqlite:///{path}"))
    with closing(sqlite3.connect(path)) as database:
        session = session_of(database.serialize())
    assert (windows(session.main), prompts(session.main)) == (agent.model.seen, [1, 2])
    assert (session.id, NO_ACTIONS in session.gaps) == (session_of(saved).id, is_older)
