"""Against a real llama.cpp server. It tests the plumbing: a tiny model's answers are not judged."""

import os
import shutil
import time
from contextlib import suppress
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import anthropic
import openai
import pytest

from ctxlab.assembler.policy_files import load_policy
from ctxlab.live.counting import Counting
from ctxlab.live.haystack import Haystack
from ctxlab.live.probes import Probe, Probing
from ctxlab.live.reruns import Rerun
from ctxlab.live.summaries import Summarising, folds, replay_with
from ctxlab.live.windows import Windows
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.wire.protocols import ANTHROPIC, APIS
from tests.browser.driving import free_port, listening
from tests.live.asking import finished, tickets, windows_of
from tests.proxy.agent import policy_of, proxy_to, recorded
from tests.replay.scripts import Script

GGUF, PROGRAM = os.environ.get("LLAMA_GGUF"), shutil.which("llama-server")
MODEL, WINDOW = "local", 1024
pytestmark = pytest.mark.skipif(not (GGUF and PROGRAM), reason="needs llama-server on PATH, and LLAMA_GGUF")
each_api = pytest.mark.parametrize("api", APIS.values(), ids=APIS)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c {WINDOW} -n 60 -np 1 -t 1 --temp 0 --offline --no-ui"
    with listening([PROGRAM, "-m", GGUF, *options.split()], port, tmp_path_factory.mktemp("llama")) as url:
        for _ in range(600):  # it listens before the model is loaded
            with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health"):
                break
            time.sleep(0.1)
        yield url


@pytest.fixture
def finish(llama):
    return lambda plan: finished(plan, SimpleNamespace(url=llama), key="", timeout=300)


@each_api
def test_a_summary_is_written_and_a_rerun_reads_it(finish, api, monkeypatch):
    monkeypatch.setattr("ctxlab.runtime.summaries.THINKING_ALLOWANCE", 20)  # this model rambles to the limit
    script = Script(system=10).user("My booking is ZX_4471. I fly to Oslo on Friday.").say("Noted.")
    session = (
        script.user("I want a window seat.").say("Done.").user("Where do I fly?").say("To Oslo.").session()
    )
    settings = ("compaction.threshold=300", "compaction.keep_recent=1", "compaction.summary_tokens=40")
    replayer, policy = Replayer(session), load_policy("as-logged", settings)
    plan = Summarising(replayer, policy, Store(), MODEL, api=api)
    written = finish(plan)
    assert (written.job.problem, len(written.results)) == ("", 1)
    outcome, _ = replay_with(replayer, policy, plan.cached())
    assert [it.is_written for it in folds(outcome)] == [True]

    windows = Windows(session.main, replayer.baseline, outcome, MODEL, max_tokens=40, api=api)
    assert written.results[0].text.split()[0] in api.request(windows.request(3).params).blocks[1].text
    rerun = finish(Rerun(windows, [3], control=True))
    assert not rerun.job.problem
    assert [bool(it.answer.text) for it in rerun.results] == [True, True]
    if api is ANTHROPIC:  # llama.cpp counts in no other API
        assert finish(Counting(windows, [3])).results[0].exact == rerun.results[0].answer.usage.prompt


@each_api
def test_a_window_with_tool_calls_is_accepted(finish, api):
    run = finish(Rerun(windows_of(tickets(), model=MODEL, max_tokens=12, api=api), [2]))
    assert not run.job.problem
    assert run.results[0].answer.usage.output > 0


@each_api
def test_a_small_probe_is_answered_and_one_beyond_the_window_overflows(finish, api):
    haystack = Haystack.of(tickets(), MODEL)
    run = finish(
        Probing(
            Probe(MODEL, "facts", [150, 3 * WINDOW], depths=[0.5], answer_tokens=40, api=api.name), haystack
        )
    )
    short, long = run.results
    assert not run.job.problem
    assert short.is_correct is not None
    assert short.answer.usage.prompt == pytest.approx(150, rel=0.5)
    assert long.answer.failure.kind == "overflow"


@pytest.mark.parametrize("protocol", ["messages", "chat", "responses"])
def test_the_proxy_records_and_edits_in_front_of_it(llama, tmp_path, protocol):
    history, billed = [], []

    def ask(url):
        options = {"api_key": "dummy", "max_retries": 0}
        if protocol == "messages":
            messages = anthropic.Anthropic(base_url=url, **options).messages
            with messages.stream(model=MODEL, messages=history, max_tokens=12) as stream:
                reply = stream.get_final_message()
            return reply.content[0].text, reply.usage.input_tokens + reply.usage.cache_read_input_tokens
        client = openai.OpenAI(base_url=f"{url}/v1", **options)
        if protocol == "responses":
            reply = client.responses.create(model=MODEL, input=history, max_output_tokens=12)
            return reply.output_text, reply.usage.input_tokens
        reply = client.chat.completions.create(model=MODEL, messages=history, max_tokens=12)
        return reply.choices[0].message.content, reply.usage.prompt_tokens

    with proxy_to(llama, tmp_path, policy=policy_of("budget.total=150")) as url:
        for day in ("Monday", "Tuesday", "Friday"):
            history.append({"role": "user", "content": f"The ferry leaves at noon on {day}. " * 10 + "When?"})
            text, tokens = ask(url)
            history.append(
                {"role": "assistant", "content": text}
                | ({"type": "message"} if protocol == "responses" else {})
            )
            billed.append(tokens)
    (session,) = recorded(tmp_path)
    assert [turn.usage.prompt for turn in session.main.turns] == billed
    assert billed[2] < 1.5 * billed[0]
