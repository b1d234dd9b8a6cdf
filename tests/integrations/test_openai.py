"""The library with the real openai SDK, against a model that refuses what OpenAI would."""

import asyncio
import json

import httpx
import openai
import pytest

import ctxlab
from tests.clients.wire import API_KEY, Call, Reply
from tests.formats.reading import prompts, read_file
from tests.integrations.test_context import COMPACTING, TOOLS, context_of, prose
from tests.live.openai_server import GPT, OPENAI_APIS, OpenAIServer, create

both = pytest.mark.parametrize("api", OPENAI_APIS)
PATHS = dict(zip(OPENAI_APIS, ("/v1/responses", "/v1/chat/completions"), strict=True))
READ = Reply(calls=[Call("read", {"page": 1}), Call("read", {"page": 2})], thinking="Two pages.")


@pytest.fixture
def model():
    with OpenAIServer() as server:
        server.otherwise = lambda request: READ if request.text("tools") else Reply("The files say noon.")
        yield server


def answer(context, response):
    for call in context.add_reply(response):
        context.add_result(call.id, prose(300))


@both
def test_a_context_runs_and_compacts_in_its_own_api(model, api):
    client = model.client()
    context = context_of(*COMPACTING, model=GPT, api=api, summariser=client)
    for _ in range(6):
        answer(context, create(client, context.request()))
    assert {request.path for request in model.requests} == {PATHS[api]}
    assert "The files say noon." in model.calls[-1].text("rest")
    assert model.calls[-1].text("system") == "Be brief."
    assert max(call.bill.prompt for call in model.calls if call.text("tools")) < 1500


@both
def test_an_async_client_streams_and_summarises(model, api):
    async def work():
        client = model.client(openai.AsyncOpenAI)
        context = context_of(*COMPACTING, model=GPT, api=api, summariser=client)
        for _ in range(4):
            answer(
                context,
                [event async for event in await create(client, await context.arequest(), stream=True)],
            )

    asyncio.run(work())
    assert "The files say noon." in model.calls[-1].text("rest")


def test_reasoning_goes_back_as_it_came_without_what_the_sdk_added(model):
    client, context = model.client(), context_of(model=GPT, api="openai-responses")
    response = client.responses.create(**context.request())
    answer(context, response.model_dump())  # with a null for each field that was not sent
    assert context.request()["input"][1:4] == [item.to_dict() for item in response.output]
    assert context.request()["input"][1]["encrypted_content"]

    with client.responses.stream(**context.request()) as stream:
        answer(context, stream.get_final_response())
    assert "parsed" not in json.dumps(context.request())
    assert context.request() == context.responses_request()
    create(client, context.openai_request())


def test_responses_keeps_the_providers_own_tools_and_any_context_can_write_it(model):
    search, chat_tool = {"type": "web_search"}, {"type": "function", "function": {"name": "grep"}}
    context = context_of("scratch.over=600", model=GPT, api="openai-responses", tools=[search, chat_tool])
    assert [tool.get("name", tool) for tool in context.request()["tools"]] == [search, "grep", "read_scratch"]
    anthropics = context_of()
    answer(anthropics, create(model.client(), anthropics.responses_request()))
    assert create(model.client(), anthropics.responses_request()).output[0].type == "reasoning"
    assert model.calls[-1].text("rest").count("Two pages.") == 1


@pytest.mark.parametrize(
    ("api", "tools"),
    [
        ("openai-responses", [{"type": "mcp", "server_label": label} for label in ("tides", "gates")]),
        ("openai-chat", [{"type": "custom", "custom": {"name": name}} for name in ("shell", "patch")]),
    ],
)
def test_several_tools_of_one_type_are_all_sent(api, tools):
    assert context_of(model=GPT, api=api, tools=tools).request()["tools"] == tools
    with pytest.raises(ctxlab.CtxlabError, match="share a name"):
        context_of(model=GPT, api=api, tools=tools[:1] * 2)


@pytest.mark.parametrize("api", ["anthropic", *OPENAI_APIS])
@pytest.mark.parametrize("system", ["Be brief.", "Be exact.", ""])
def test_a_system_prompt_that_the_history_repeats_is_sent_once(api, system):
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]
    sent = json.dumps(
        ctxlab.Context("as-logged", model=GPT, api=api, system=system, history=history).request()
    )
    assert (sent.count("Be brief."), sent.count("Be exact.")) == (1, system == "Be exact.")


HISTORIES = {
    "anthropic": [
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Noon."}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "b", "name": "read", "input": {}}]},
    ],
    "openai-chat": [
        {"role": "system", "content": "Be exact."},
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Noon."},
        {"role": "assistant", "tool_calls": [{"id": "b", "function": {"name": "read", "arguments": "{}"}}]},
    ],
    "openai-responses": [
        {"role": "developer", "content": "Be exact."},
        {"role": "user", "content": "Read it."},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SG0u"},
        {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "Noon."},
        {"type": "function_call", "call_id": "b", "name": "read", "arguments": "{}"},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Read it."}]},
        {"role": "model", "parts": [{"functionCall": {"id": "a", "name": "read", "args": {}}}]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"id": "a", "name": "read", "response": {"output": "Noon."}}}],
        },
        {"role": "model", "parts": [{"functionCall": {"id": "b", "name": "read", "args": {}}}]},
    ],
}


@pytest.mark.parametrize("api", ["anthropic", *OPENAI_APIS])
def test_a_context_starts_from_a_history_in_any_protocol(model, client, server, api):
    for form, history in HISTORIES.items():
        context = ctxlab.Context("as-logged", model="any", api=api, tools=TOOLS, history=history)
        context.add_result("b", "Six.")
        request = context.request()
        client.messages.create(**request) if api == "anthropic" else create(model.client(), request)
        sent = json.dumps(request)
        assert sent.index("Read it.") < sent.index("Noon.") < sent.index("Six.")
        assert ("Be exact." in sent) == form.startswith("openai")
        if form == api:
            assert request.get("input", request.get("messages"))[: len(history)] == history


def test_a_plain_history_with_its_own_cache_markers_or_a_system_message_stays_valid(client):
    marked = {"type": "text", "text": "Hello.", "cache_control": {"type": "ephemeral"}}
    for history in (
        [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "Hello."}],
        [*HISTORIES["anthropic"][:3], *[{"role": "user", "content": [marked]}] * 4],
    ):
        request = context_of("cache.breakpoints=['system','last']", history=history).request()
        assert client.messages.create(**request).stop_reason == "end_turn"


@pytest.mark.parametrize("history", ["Hello.", {"messages": []}, [{"type": "human", "content": "Hello."}]])
def test_what_is_no_history_is_refused(history):
    with pytest.raises(ctxlab.CtxlabError, match="history"):
        context_of(history=history)


@pytest.mark.parametrize(
    ("options", "api"),
    [
        ({"model": GPT}, OPENAI_APIS[0]),
        ({"model": "local"}, OPENAI_APIS[1]),
        ({"model": GPT, "api": OPENAI_APIS[1]}, OPENAI_APIS[1]),
    ],
)
def test_a_subagent_and_a_learner_take_an_openai_client(model, options, api):
    model.script(READ, "Page 3.", '{"lessons": ["Dates."]}', '{"edits": [{"op": "add", "text": "Check."}]}')
    tools = {"tools": TOOLS, "execute": lambda call: "Noon.", "max_turns": 2}
    assert ctxlab.run_subagent(model.client(), "Find it.", **tools, **options) == "Page 3."
    assert model.calls[1].body["tool_choice"] == "none"
    learner = ctxlab.Learner(ctxlab.Playbook(), model.client(openai.AsyncOpenAI), **options)
    growth = asyncio.run(learner.alearn("It went wrong."))
    assert [bullet.text for bullet in growth.bullets] == ["Check."]
    assert growth.usage.prompt == sum(call.bill.prompt for call in model.calls[2:])
    assert {request.path for request in model.requests} == {PATHS[api]}


def test_a_client_that_does_not_speak_the_named_api_is_refused(client):
    with pytest.raises(ctxlab.CtxlabError, match="does not speak OpenAI Responses"):
        ctxlab.run_subagent(client, "Find it.", model=GPT, api="openai-responses")


def streamed(client, params):
    usage = {} if "input" in params else {"stream_options": {"include_usage": True}}
    return create(client, params, stream=True, **usage)


def with_helper(client, params):
    resource = client.responses if "input" in params else client.chat.completions
    with resource.stream(
        **params | ({} if "input" in params else {"stream_options": {"include_usage": True}})
    ) as stream:
        return stream.get_final_response() if "input" in params else stream.get_final_completion()


async def awaited(client, params):
    return await create(client, params)


async def awaited_stream(client, params):
    return [event async for event in await streamed(client, params)]


WAYS = {
    "create": lambda client, params: create(client.with_options(timeout=9), params),
    "stream": lambda client, params: list(streamed(client, params)),
    "helper": with_helper,
    "httpx": lambda client, params: list(streamed(client.copy(http_client=httpx.Client()), params)),
    "async": lambda client, params: asyncio.run(awaited(client, params)),
    "async stream": lambda client, params: asyncio.run(awaited_stream(client, params)),
}


@both
@pytest.mark.parametrize("way", WAYS)
def test_record_takes_an_openai_client(model, tmp_path, api, way):
    plain = model.client(openai.AsyncOpenAI if way.startswith("async") else openai.OpenAI)
    recorded, context = ctxlab.record(plain, log := tmp_path / "calls.jsonl"), context_of(model=GPT, api=api)
    for _ in range(2):
        answer(context, WAYS[way](recorded, context.request()))
    WAYS[way](plain, context.request())
    (session,), report = read_file(log)
    (thread,) = session.threads
    assert prompts(thread) == [call.bill.prompt for call in model.calls[:2]]
    assert [turn.parent for turn in thread.turns] == [0, 1] and not report.problems
    assert model.calls[0].headers["user-agent"] == model.calls[2].headers["user-agent"]
    assert API_KEY not in log.read_text()


def test_record_skips_what_is_no_answered_model_call(model, tmp_path):
    recorded = ctxlab.record(model.client(), log := tmp_path / "calls.jsonl")
    with pytest.raises(openai.BadRequestError):
        recorded.chat.completions.create(model=GPT, messages=HISTORIES["openai-chat"])
    with pytest.raises(openai.NotFoundError):
        recorded.models.list()
    assert not log.exists()
    with pytest.raises(ctxlab.CtxlabError, match="Anthropic or OpenAI client"):
        ctxlab.record(print, log)
