"""The recorder, around the real SDK."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import anthropic
import httpx2
import pytest

import ctxlab
from ctxlab.runtime.recorder import Recorder
from ctxlab.tokens.sizing import sized_thread
from tests.formats.reading import causes, outputs, prompts, read_file, windows
from tests.live.server import API_KEY, PARTIAL_ANSWER, Fault, text, thinking, tool_use
from tests.live.test_server import MODEL, TOOL, chat


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.jsonl"


def request(*contents, **params):
    return {"model": MODEL, "max_tokens": 50, "messages": chat(*contents)} | params


def threads(log):
    (session,), report = read_file(log)
    assert not report.problems and not report.unknown_records
    return session.threads


def raw_stream(client, params):
    list(client.messages.create(**params, stream=True))


def helped_stream(client, params):
    with client.messages.stream(**params) as stream:
        assert "".join(stream.text_stream) == "Reading."


def streamed_body(client, params):
    with client.messages.with_streaming_response.create(**params) as response:
        assert response.parse().stop_reason == "tool_use"


async def async_create(client, params):
    await client.messages.create(**params)


async def async_raw_stream(client, params):
    assert [event async for event in await client.messages.create(**params, stream=True)]


async def async_helped_stream(client, params):
    async with client.messages.stream(**params) as stream:
        assert await stream.get_final_text() == "Reading."


WAYS = {
    "create": lambda client, params: client.messages.create(**params),
    "beta": lambda client, params: client.beta.messages.create(**params),
    "with_options": lambda client, params: client.with_options(timeout=9).messages.create(**params),
} | {
    way.__name__: way
    for way in (raw_stream, helped_stream, streamed_body, async_create, async_raw_stream, async_helped_stream)
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_calling_is_recorded(server, log, way):
    server.answer = [thinking("Hm."), text("Reading."), tool_use("read", path="a")]
    params = request("Go", system="Rules", tools=[TOOL], extra_headers={"x-secret": "hush"})

    async def call_async():
        async with ctxlab.record(server.async_client(), log) as client:
            await WAYS[way](client, params)

    asyncio.run(call_async()) if "async" in way else WAYS[way](ctxlab.record(server.client(), log), params)
    (main,) = threads(log)
    assert [block.kind for block in main.window(1)] == ["tool_schema", "system", "user"]
    assert outputs(main) == [["Hm.", "Reading.", '{"path":"a"}']]
    usage, billed = main.turn(1).usage, server.count(server.bodies[0])
    assert (usage.prompt, usage.output) == (billed, server.requests[0].usage["output_tokens"])
    components = json.loads(log.read_text().splitlines()[-1])["components"]
    assert components.keys() == {"tools", "system", "history"} and sum(components.values()) == billed
    assert not any(secret in log.read_text() for secret in (API_KEY, "hush", "127.0.0.1"))


def test_an_agents_own_edits_are_followed(server, log):
    client = ctxlab.record(server.client(), log)
    call = tool_use("read") | {"id": "c"}

    def result(words):
        return [{"type": "tool_result", "tool_use_id": "c", "content": words}]

    server.script([call], "One", "Two", "Three")
    client.messages.create(**request("Go", system="Monday"))
    client.messages.create(**request("Go", [call], result("Long"), system="Monday"))
    client.messages.create(**request("Go", [call], result("[gone]"), "One", "On", system="Tuesday"))
    client.messages.create(**request("So far", "Two", "End", system="Tuesday"))
    (main,) = threads(log)
    assert windows(main) == [
        ["Monday", "Go"],
        ["Monday", "Go", "{}", "Long"],
        ["Tuesday", "Go", "{}", "[gone]", "One", "On"],
        ["Tuesday", "So far", "Two", "End"],
    ]
    assert causes(main) == [[], [], ["refresh", "clearing"], ["truncation"]]
    assert sized_thread(main).prompt_sizes() == list(map(server.count, server.bodies))
    assert log.read_text().count('"Go"') == 1


def test_blocks_that_are_put_between_others_keep_their_order(server, log):
    client = ctxlab.record(server.client(), log)
    sent = [["First", *map(str, range(count)), "Last", "Done.", "On"] for count in range(6)]
    for texts in sent:
        client.messages.create(**request([text(words) for words in texts[:-2]], *texts[-2:]))
    assert [windows(thread) for thread in threads(log)] == [sent]


def test_conversations_at_once_get_a_thread_each(server, log):
    client = ctxlab.record(server.client(), log)
    server.answer = lambda body: f"{body['messages'][0]['content']} {len(body['messages'])}"

    def converse(name):
        said = [name]
        for _ in range(3):
            said += [client.messages.create(**request(*said)).content[0].text, "Go on"]
        return said[:-2]

    with ThreadPoolExecutor(3) as pool:
        conversations = list(pool.map(converse, "ABC"))
    assert sorted(windows(thread)[-1] for thread in threads(log)) == conversations


def test_only_answered_calls_are_recorded(server, log):
    client = ctxlab.record(server.client(max_retries=1), log)
    server.script(Fault.RATE_LIMIT, "Yes", Fault.OVERFLOW)
    client.messages.create(**request("Go"))
    with pytest.raises(anthropic.BadRequestError):
        client.messages.create(**request("Go"))
    client.messages.count_tokens(model=MODEL, messages=chat("Go"))
    assert [outputs(thread) for thread in threads(log)] == [[["Yes"]]]


def test_a_stream_that_breaks_or_is_left_was_still_billed(server, log):
    client = ctxlab.record(server.client(), log)
    server.script(Fault.BROKEN_STREAM)
    with pytest.raises(anthropic.APIConnectionError):
        raw_stream(client, request("Go"))
    with client.messages.stream(**request("Go")) as stream:
        next(stream)
    broken, left = threads(log)
    assert outputs(broken) == [[PARTIAL_ANSWER]]
    assert prompts(broken) + prompts(left) == list(map(server.count, server.bodies))


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_compressed_stream_is_recorded(server, client, log, is_whole):
    with client.messages.with_streaming_response.create(**request("Go"), stream=True) as response:
        packed = gzip.compress(response.read())
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
    content = iter([packed if is_whole else packed[:-12]])
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=content))
    compressing = server.client(http_client=httpx2.Client(transport=transport, verify=False))
    with compressing, nullcontext() if is_whole else pytest.raises(anthropic.APIConnectionError):
        raw_stream(ctxlab.record(compressing, log), request("Go"))
    assert [outputs(thread) for thread in threads(log)] == [[["Done."]]]


def test_a_failure_to_record_never_reaches_the_agent(server, log, caplog, monkeypatch):
    log.touch()
    client = ctxlab.record(server.client(), log / "below a file")
    assert client.messages.create(**request("Go")).content[0].text == "Done."
    monkeypatch.setattr(Recorder, "record", lambda *_: 1 / 0)
    with client.messages.stream(**request("Go")) as stream:
        assert stream.get_final_text() == "Done."
    assert caplog.text.count("could not record") == 2


def test_runs_share_a_file_or_a_folder(server, log, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for target in (log, log, folder, folder):
        ctxlab.record(server.client(), target).messages.create(**request("Go"))
    assert len(read_file(log)[0]) == len(list(folder.iterdir())) == 2
