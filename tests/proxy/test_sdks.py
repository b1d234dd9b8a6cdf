"""The official SDKs under a policy. One conversation goes sync and async, streamed and not, in turn."""

import asyncio
import inspect
import json
import re
from itertools import pairwise, product
from pathlib import Path

import httpx2
import openai
import pytest

from tests.live.server import API_KEY, Server
from tests.proxy.agent import CLEARS, TLS, Agent, client, ledger, policy_of, proxy_to, read_next, recorded

MODES = list(product((False, True), repeat=2)) * 2
"""For each call: whether it is async, and whether it is streamed."""
POINTER = re.compile(r"\[full text: (.+?)\]")
READ = {"name": "read", "parameters": {"type": "object", "additionalProperties": False}, "strict": True}
ASKED = {"role": "user", "content": "Check the fees."}


def sse(*events):
    return [f"data: {json.dumps(event)}\n\n".encode() for event in events]


class Chat:
    history, tools = "messages", ({"type": "function", "function": READ},)

    def answer(self, body, number, tokens):
        call = {"id": f"call_{number}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        opening = {"id": f"chat_{number}", "model": body["model"], "created": 1}
        usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
        choice, said = {"index": 0, "finish_reason": "tool_calls"}, {"role": "assistant"}
        whole = opening | {"choices": [choice | {"message": said | {"tool_calls": [call]}}], "usage": usage}
        opening |= {"object": "chat.completion.chunk"}
        first = opening | {"choices": [choice | {"delta": said | {"tool_calls": [call | {"index": 0}]}}]}
        return whole, [*sse(first, opening | {"choices": [], "usage": usage}), b"data: [DONE]\n\n"]

    async def step(self, sdk, streams, **request):
        if streams:
            opened = sdk.chat.completions.stream(stream_options={"include_usage": True}, **request)
            reply = await final(opened, "get_final_completion")
        else:
            reply = await awaited(sdk.chat.completions.create(**request))
        message = reply.choices[0].message
        call = message.tool_calls[0].id
        return [message, {"role": "tool", "tool_call_id": call, "content": ledger(call)}]


class Responses:
    history, tools = "input", ({"type": "function"} | READ,)

    def answer(self, body, number, tokens):
        call = {"id": f"fc_{number}", "call_id": f"call_{number}", "name": "read", "arguments": "{}"}
        output = [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"key{number}"},
            {"type": "function_call"} | call,
        ]
        usage = {"input_tokens": tokens, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 0}}
        opening = {"id": f"resp_{number}", "model": body["model"], "output": []}
        whole = opening | {"status": "completed", "output": output, "usage": usage}
        return whole, sse(
            {"type": "response.created", "response": opening},
            {"type": "response.completed", "response": whole},
        )

    async def step(self, sdk, streams, **request):
        if streams:
            reply = await final(sdk.responses.stream(**request), "get_final_response")
        else:
            reply = await awaited(sdk.responses.create(**request))
        call = reply.output[-1].call_id
        return [*reply.output, {"type": "function_call_output", "call_id": call, "output": ledger(call)}]


async def awaited(value):
    return await value if inspect.isawaitable(value) else value


async def final(opened, getter):
    if hasattr(opened, "__aenter__"):
        async with opened as stream:
            return await getattr(stream, getter)()
    with opened as stream:
        return getattr(stream, getter)()


def serve(upstream, api):
    def answer(seen):
        body = json.loads(seen.body)
        whole, chunks = api.answer(body, len(upstream.seen), len(seen.body) // 3)
        if body.get("stream"):
            return 200, {"content-type": "text/event-stream"}, chunks
        return 200, {"content-type": "application/json"}, [json.dumps(whole).encode()]

    upstream.answer = answer


def openai_sdks(url):
    options = {"base_url": f"{url}/v1", "api_key": API_KEY, "max_retries": 0}
    waiting = httpx2.AsyncClient(verify=TLS, trust_env=False)
    return openai.OpenAI(http_client=client(), **options), openai.AsyncOpenAI(http_client=waiting, **options)


def restored(item):
    """The item with the full text in place of any pointer to it."""
    pointers = {key: POINTER.search(str(value)) for key, value in item.items()}
    return item | {key: Path(pointer[1]).read_text() for key, pointer in pointers.items() if pointer}


@pytest.mark.parametrize("api", [Chat(), Responses()], ids=["chat", "responses"])
def test_openais_sdk_gets_only_its_results_shortened_and_they_stay_so(upstream, tmp_path, caplog, api):
    async def converse(url):
        sdks, history = openai_sdks(url), [ASKED]
        for is_async, streams in MODES:
            request = {"model": "gpt-5.5", "tools": list(api.tools), api.history: history}
            history += await api.step(sdks[is_async], streams, **request)
        await sdks[1].close()
        bodies = [json.loads(seen.body)[api.history] for seen in upstream.seen]
        upstream.seen.clear()
        return bodies

    serve(upstream, api)
    direct = asyncio.run(converse(upstream.url))
    with proxy_to(upstream.url, tmp_path, policy=policy_of(*CLEARS)) as url:
        sent = asyncio.run(converse(url))
    assert [list(map(restored, history)) for history in sent] == direct
    (session,) = recorded(tmp_path)
    rewritten = [number for number, (old, new) in enumerate(pairwise(sent), 2) if new[: len(old)] != old]
    assert rewritten == [turn.number for turn in session.main.turns if turn.edits]
    assert (len(session.main.turns), len(rewritten), caplog.text) == (len(MODES), 1, "")


@pytest.mark.parametrize("policy", [None, policy_of(*CLEARS)])
def test_calls_that_name_the_previous_response_are_one_session(upstream, tmp_path, policy):
    serve(upstream, Responses())
    request = {"input": [ASKED]}
    for _ in range(3):
        with proxy_to(upstream.url, tmp_path, policy=policy) as url:
            reply = openai_sdks(url)[0].responses.create(model="gpt-5.5", **request)
        result = {"type": "function_call_output", "call_id": reply.output[-1].call_id, "output": "Paid."}
        request = {"input": [result], "previous_response_id": reply.id}
    (session,) = recorded(tmp_path)
    assert [block.kind for block in session.main.window(3)].count("tool_result") == 2


def test_anthropics_sdk_gets_its_edits_in_every_mode(tmp_path, caplog):
    async def converse(url):
        agent = Agent(server, url)
        sdks = agent.client, server.async_client(base_url=url, http_client=httpx2.AsyncClient(verify=TLS))
        for is_async, streams in MODES:
            messages, request = sdks[is_async].messages, agent.request() | {"max_tokens": 1000}
            asked = final(messages.stream(**request), "get_final_message") if streams else None
            agent.take(await (asked or awaited(messages.create(**request))))
        await sdks[1].close()

    with Server(answer=read_next) as server, proxy_to(server.url, tmp_path, policy=policy_of(*CLEARS)) as url:
        asyncio.run(converse(url))
    assert not [request.error for request in server.requests if request.error]
    (session,) = recorded(tmp_path)
    turns = session.main.turns
    missed = [new.number for old, new in pairwise(turns) if new.usage.cache_read < old.usage.prompt]
    assert missed == [turn.number for turn in turns if turn.edits]
    assert (len(turns), len(missed), caplog.text) == (len(MODES), 2, "")
