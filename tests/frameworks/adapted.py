"""The task's agent in the three frameworks that have an adapter, on any API and called in any way.

    agent = LangChain(model.url, "anthropic", "recommended", record=folder)
    history = converse(agent)  # the framework's own history, as JSON

`python -m tests.frameworks.adapted` answers one message in a process of its own.
"""

import asyncio
import json
import sys

from tests.clients.wire import API_KEY
from tests.frameworks import task
from tests.frameworks.model import OPENAI_MODEL

CLAUDE_MODEL = "claude-sonnet-4-6"
TOOLS = (task.search_tariff, task.read_gate_log, task.list_invoices)


class Adapted:
    """`answer` takes a history and a message, and returns the history. `streamed` gathers streamed text."""

    def __init__(self, url, api="responses", policy=None, model=None, tools=TOOLS, **options):
        self.streamed = ""
        name = model or (CLAUDE_MODEL if api == "anthropic" else OPENAI_MODEL)
        adapter = {"policy": policy, **options} if policy or options else None
        self.agent = self.build(url, api, name, list(tools), adapter)


def _client(url):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=f"{url}/v1", api_key=API_KEY, max_retries=0)


class LangChain(Adapted):
    def build(self, url, api, name, tools, adapter):
        from langchain.agents import create_agent

        from ctxlab.integrations.langchain import PolicyMiddleware

        options, middleware = {"model": name, "api_key": API_KEY, "max_retries": 0}, []
        if api == "anthropic":
            from langchain_anthropic import ChatAnthropic
            from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

            model, middleware = ChatAnthropic(base_url=url, **options), [AnthropicPromptCachingMiddleware()]
        else:
            from langchain_openai import ChatOpenAI

            options |= {"use_responses_api": api == "responses", "stream_usage": True}
            model = ChatOpenAI(base_url=f"{url}/v1", **options)
        middleware += [PolicyMiddleware(**adapter)] if adapter else []
        return create_agent(model, tools, system_prompt=task.INSTRUCTIONS, middleware=middleware)

    async def answer(self, history, message, conversation, how):
        from langchain_core.messages import messages_from_dict, messages_to_dict

        state = {"messages": [*messages_from_dict(history), {"role": "user", "content": message}]}
        config = {"configurable": {"thread_id": conversation}} if conversation else {}
        if how == "sync":
            state = await asyncio.to_thread(self.agent.invoke, state, config)
        elif how == "async":
            state = await self.agent.ainvoke(state, config)
        else:
            async for mode, event in self.agent.astream(state, config, stream_mode=["messages", "values"]):
                if mode == "values":
                    state = event
                elif event[0].type != "tool":
                    self.streamed += event[0].text
        return messages_to_dict(state["messages"])


class PydanticAI(Adapted):
    def build(self, url, api, name, tools, adapter):
        from pydantic_ai import Agent

        from ctxlab.integrations.pydantic_ai import PolicyCapability

        if api == "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            client = AsyncAnthropic(base_url=url, api_key=API_KEY, max_retries=0)
            provider = AnthropicProvider(anthropic_client=client)
            model = AnthropicModel(name, provider=provider, settings={"anthropic_cache": True})
        else:
            from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
            from pydantic_ai.providers.openai import OpenAIProvider

            kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
            model = kind(name, provider=OpenAIProvider(openai_client=_client(url)))
        capabilities = [PolicyCapability(**adapter)] if adapter else []
        return Agent(model, instructions=task.INSTRUCTIONS, tools=tools, capabilities=capabilities)

    async def answer(self, history, message, conversation, how):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        async def listen(_, events):
            async for event in events:
                if event.event_kind == "part_end" and event.part.part_kind == "text":
                    self.streamed += event.part.content

        history = ModelMessagesTypeAdapter.validate_json(json.dumps(history))
        options = {"message_history": history, "conversation_id": conversation}
        if how == "sync":
            result = await asyncio.to_thread(self.agent.run_sync, message, **options)
        else:
            listener = listen if how == "stream" else None
            result = await self.agent.run(message, event_stream_handler=listener, **options)
        return json.loads(result.all_messages_json())


class OpenAIAgents(Adapted):
    def build(self, url, api, name, tools, adapter):
        from agents import Agent, function_tool

        from ctxlab.integrations.openai_agents import PolicyModel
        from tests.frameworks.openai_agent import MODELS

        model = MODELS[api](name, _client(url))
        model = PolicyModel(model, **adapter) if adapter else model
        tools = list(map(function_tool, tools))
        return Agent("disputes", instructions=task.INSTRUCTIONS, model=model, tools=tools)

    async def answer(self, history, message, conversation, how):
        from agents import ModelSettings, RunConfig, Runner

        items = [*history, {"role": "user", "content": message}]
        config = RunConfig(group_id=conversation, model_settings=ModelSettings(include_usage=True))
        if how == "sync":
            result = await asyncio.to_thread(Runner.run_sync, self.agent, items, run_config=config)
        elif how == "async":
            result = await Runner.run(self.agent, items, run_config=config)
        else:
            result = Runner.run_streamed(self.agent, items, run_config=config)
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    self.streamed += event.data.delta
        return result.to_input_list()


FRAMEWORKS = {"langchain": LangChain, "pydantic-ai": PydanticAI, "openai-agents": OpenAIAgents}
CASES = [
    (framework, api)
    for framework in FRAMEWORKS
    for api in ("responses", "chat", "anthropic")
    if (framework, api) != ("openai-agents", "anthropic")
]
"""The Agents SDK reaches Anthropic only through LiteLLM, which the tests do not install."""


async def aconverse(agent, messages=task.MESSAGES, conversation="dispute-1", how="async", history=()):
    """`how` is "sync", "async" or "stream"."""
    for message in messages:
        history = await agent.answer(list(history), message, conversation, how)
    return history


def converse(*arguments, **options):
    return asyncio.run(aconverse(*arguments, **options))


if __name__ == "__main__":
    job = json.load(sys.stdin)
    agent = FRAMEWORKS[job["framework"]](**job["agent"])
    json.dump(converse(agent, **job["converse"]), sys.stdout)
