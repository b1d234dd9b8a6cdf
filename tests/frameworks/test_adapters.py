"""The three adapters, in real agents, against the strict scripted model."""

import asyncio
import base64
import io
import json
import logging
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from PIL import Image

from ctxlab import CtxlabError, load_policy
from ctxlab.importer.importer import import_logs
from ctxlab.integrations.adapter.exchange import Adapter
from ctxlab.store import Store
from ctxlab.store.activity import activities
from ctxlab.store.queries import summaries
from tests.benchmarks.adapters import tools_of, trial
from tests.frameworks import task
from tests.frameworks.adapted import CASES, FRAMEWORKS, TOOLS, aconverse, converse
from tests.frameworks.model import SUMMARY, Model
from tests.live.request_rules import require

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")
CLEARING = ["clear_tool_results.trigger=2000", "clear_tool_results.keep=1", "clear_tool_results.at_least=1"]
COMPACTING = ["compaction.threshold=4000", "compaction.keep_recent=1", "compaction.summary_tokens=200"]
RULES = {
    "clearing": CLEARING,
    "compaction": COMPACTING,
    "inputs": ["prune.keep_recent=1", "prune.patience=1", "prune.keep_inputs=1", "recall=on"],
    "caps": ["cap_tool_output.tokens=200", "recall=on"],
    "budget": ["budget.total=4000", "budget.reserve_for_output=0"],
    "head": ["budget.total=6000", "budget.reserve_for_output=0", "budget.system=30", "budget.history=100"],
    "thinking": ["drop_thinking=on", "cap_tool_output.tokens=500"],
    "tools": ["select_tools.keep=1"],
    "history": ["select_history.trigger=5000", "select_history.tokens=2000", "select_history.keep_recent=2"],
    "rolling": ["rolling_summary.at=5", "rolling_summary.keep_recent=2"],
    "pruning": ["prune.keep_recent=2", "prune.patience=1"],
    "thinning": ["thin.patience=1"],
    "scratch": ["scratch.over_characters=1000", "recall=on"],
}
"""`placement` is left out: the scripted model loses its place when a user's message moves."""
ONE, TWO = task.MESSAGES[:1], task.MESSAGES[:2]
HOWS = ("sync", "async", "stream")
RUNS = [(*case, HOWS[at % 3]) for at, case in enumerate(CASES, 1)]


@pytest.fixture(autouse=True)
def faults(caplog, tmp_path, monkeypatch):
    """An adapter hides its faults from the agent, so a test fails on any that it does not take from here."""
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    monkeypatch.chdir(tmp_path)
    handler, said = logging.Handler(), []
    handler.emit = lambda record: said.append(record.getMessage())
    logging.getLogger("ctxlab").addHandler(handler)
    yield said
    logging.getLogger("ctxlab").removeHandler(handler)
    assert not [text for text in said if "exceeds the budget" not in text]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_but(quick):
    return [name if name == quick else slow(name) for name in FRAMEWORKS]


def policy(settings):
    return load_policy("as-logged", settings)


def run(framework, api="responses", settings=None, messages=ONE, how="async", **options):
    """Returns what the model got, the framework's history, and the agent."""
    with Model() as model:
        agent = FRAMEWORKS[framework](model.url, api, settings and policy(settings), **options)
        history = converse(agent, messages, how=how)
    return model.requests, history, agent


def without_ids(value):
    """The scripted model's ids are random."""
    return json.loads(re.sub(r"(?<=[_-])[0-9a-f]{22}", "", json.dumps(value)))


def prompts(requests, role="main"):
    return [[part.text for part in request.parts] for request in requests if request.role == role]


def differences(before, after):
    """Yields each pair of values that differ, in two JSON values of one shape."""
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        for key in before:
            yield from differences(before[key], after[key])
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for pair in zip(before, after, strict=True):
            yield from differences(*pair)
    elif before != after:
        yield before, after


def recorded(folder):
    store = Store(folder.with_suffix(".duckdb"))
    assert not import_logs(store, [folder]).report.problems
    return [store.load(summary.id) for summary in summaries(store, store.prices())]


def bills(turns):
    return sorted((it.prompt, it.cache_read, it.output) for it in turns)


@pytest.mark.parametrize("framework, api, how", [slow(*case) if case[1] == "chat" else case for case in RUNS])
def test_only_what_the_policy_names_changes_and_the_history_stays_whole(framework, api, how):
    untouched, *_ = run(framework, api, how=how)
    edited, history, _ = run(framework, api, CLEARING, how=how)
    results = {part.text for part in untouched[-1].parts if part.component == "tool_output"}
    changed = list(differences(*(without_ids([it.body for it in sent]) for sent in (untouched, edited))))
    assert len(changed) > 5 and not any(request.refusal for request in edited)
    assert all(before in results and "cleared" in after for before, after in changed)
    assert all(json.dumps(result) in json.dumps(history) for result in results)


@pytest.mark.parametrize(
    "framework, record", [("langchain", None), ("pydantic-ai", "logs"), ("openai-agents", None)]
)
def test_a_new_adapter_for_each_message_makes_the_same_edits(framework, record, tmp_path, monkeypatch):
    together, _, agent = run(framework, "responses", COMPACTING, TWO, "stream", record=record and "other")
    assert (
        SUMMARY in together[-1].text("rest") and SUMMARY not in agent.streamed and "refund" in agent.streamed
    )
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "elsewhere"))
    with Model() as model:
        history = []
        for message in TWO:
            agent = FRAMEWORKS[framework](model.url, policy=policy(COMPACTING), record=record)
            history = converse(agent, [message], history=history)
    assert prompts(model.requests) == prompts(together)
    assert len(prompts(model.requests, "summariser")) == len(prompts(together, "summariser")) > 1
    if record:
        (session,) = recorded(tmp_path / record)
        turns = [turn.usage for thread in session.threads for turn in thread.turns]
        assert bills(turns) == bills(call.bill for call in model.calls)
        assert (len(session.main.turns), session.agent) == (12, framework)


@pytest.mark.parametrize("untouched", [slow(0), 1])
def test_the_bills_in_a_history_size_a_cap_whether_or_not_they_predate_the_policy(untouched):
    options = {"api": "anthropic", "tools": tools_of(280)}
    with Model() as model:
        history = converse(FRAMEWORKS["langchain"](model.url, **options), TWO[:untouched])
        agent = FRAMEWORKS["langchain"](model.url, policy=policy(["cap_tool_output.tokens=3500"]), **options)
        converse(agent, TWO[untouched:], history=history)
    *_, newest = (part for part in model.calls[-1].parts if part.component == "tool_output")
    assert newest.tokens == pytest.approx(3500, rel=0.3)


def in_a_process(framework, url, message, history, **options):
    job = {"framework": framework, "agent": {"url": url, **options}}
    job["converse"] = {"messages": [message], "history": history}
    command = [sys.executable, "-W", "ignore", "-m", "tests.frameworks.adapted"]
    root = __file__.rsplit("tests", 1)[0]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, cwd=root)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_new_process_for_each_message_makes_the_same_edits(framework, is_recorded, tmp_path):
    (file := tmp_path / "policy.toml").write_text(
        "\n".join([*CLEARING, *COMPACTING]).replace("=4000", "=1500")
    )
    options = {"policy": str(file), "record": str(tmp_path / "logs") if is_recorded else None}
    with Model() as apart:
        history = []
        for message in task.MESSAGES[:3]:
            history = in_a_process(framework, apart.url, message, history, **options)
    with Model() as together:
        converse(FRAMEWORKS[framework](together.url, **options), task.MESSAGES[:3], "another")
    assert prompts(apart.requests) == prompts(together.requests) and prompts(apart.requests, "summariser")


@pytest.mark.parametrize("framework", slow_but("openai-agents"))
def test_conversations_without_names_run_at_once_and_are_recorded_apart(framework, tmp_path):
    async def all_at_once(agent):
        await asyncio.gather(*(aconverse(agent, [message], None) for message in task.MESSAGES[:3]))

    with Model() as model:
        options = {"record": tmp_path / "logs", "labels": {"release": 2}}
        asyncio.run(all_at_once(FRAMEWORKS[framework](model.url, "chat", policy(CLEARING), **options)))
    sessions = recorded(tmp_path / "logs")
    if framework == "pydantic-ai":  # which makes up a name
        assert len({session.labels.pop("session_id") for session in sessions}) == 3
    assert [(len(it.threads), len(it.main.turns), it.labels) for it in sessions] == [
        (1, 6, {"release": "2"})
    ] * 3
    assert bills(turn.usage for it in sessions for turn in it.main.turns) == bills(
        it.bill for it in model.calls
    )
    assert sum("cleared" in call.text("tool_output") for call in model.calls) >= 6


@pytest.mark.parametrize("writer", ["adapters", slow("processes")])
def test_several_writers_of_one_conversation_lose_no_call(writer, tmp_path):
    (file := tmp_path / "policy.toml").write_text("cap_tool_output.tokens = 200")
    options = {"policy": str(file), "record": str(tmp_path / "logs")}

    def answer(message):
        if writer == "processes":
            return in_a_process("langchain", model.url, message, [], **options)
        return converse(FRAMEWORKS["langchain"](model.url, **options), [message], how="sync")

    with Model() as model, ThreadPoolExecutor(3) as pool:
        list(pool.map(answer, task.MESSAGES[:3]))
    (session,) = recorded(tmp_path / "logs")
    assert [len(thread.turns) for thread in session.threads] == [6, 6, 6]
    assert bills(turn.usage for it in session.threads for turn in it.turns) == bills(
        it.bill for it in model.calls
    )


def test_a_control_conversation_is_recorded_and_left_untouched(tmp_path):
    requests, *_ = run("langchain", "anthropic", CLEARING, record="logs", control="100%")
    (session,) = recorded(tmp_path / "logs")
    assert session.labels == {"arm": "control", "session_id": "dispute-1"} and "cleared" not in requests[
        -1
    ].text("tool_output")
    assert activities(Store(tmp_path / "logs.duckdb"), [session.id])[session.id].drawn_arm == "control"
    assert [turn.usage.cache_write for turn in session.main.turns] == [it.bill.cache_write for it in requests]


def refusing(model, is_refused):
    check = model._rules.check

    def checked(api, request):
        require(not is_refused(request), "refused for the test")
        check(api, request)

    model._rules.check = checked


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("how, record", [slow("sync", None), ("stream", "logs")])
def test_an_edited_request_that_is_refused_is_sent_again_as_it_came(framework, how, record, faults, tmp_path):
    with Model() as model:
        refusing(model, lambda request: "cleared" in request.text("tool_output"))
        converse(FRAMEWORKS[framework](model.url, policy=policy(CLEARING), record=record), ONE, how=how)
    refused = [request for request in model.requests if request.refusal]
    assert len(model.calls) == 6 and len(refused) == len(faults) > 0
    assert all("sent again without the edits" in faults.pop() for _ in refused)
    if record:
        assert len(refused) == 1 and len(recorded(tmp_path / record)[0].main.turns) == 6


@pytest.mark.parametrize("framework", slow_but("pydantic-ai"))
def test_the_providers_own_error_reaches_the_caller(framework, faults):
    with Model() as model, pytest.raises(Exception, match="refused for the test"):
        refusing(model, lambda request: request.text("tool_output"))
        converse(FRAMEWORKS[framework](model.url, policy=policy(["cap_tool_output.tokens=100"])), ONE)
    assert [bool(request.refusal) for request in model.requests] == [False, True, True] and faults.pop()


def test_a_failed_summary_and_an_unusable_folder_fail_no_call(faults, tmp_path):
    (tmp_path / "file").touch()
    with Model() as model:
        refusing(model, lambda request: not request.text("tools"))
        rules = policy([*COMPACTING, "cap_tool_output.tokens=1000"])
        converse(FRAMEWORKS["pydantic-ai"](model.url, policy=rules, record="file/logs"), TWO)
    sent = prompts(model.requests)
    assert len(sent) == 12 and len(model.requests) < 24
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    assert {text.split(":")[0] for text in faults} == {
        "ctxlab could not record a call",
        "ctxlab could not make new edits",
    }
    faults.clear()


def test_a_fault_in_writing_the_edits_sends_the_call_as_it_came(faults, monkeypatch, tmp_path):
    monkeypatch.setattr("ctxlab.integrations.langchain._edited", lambda *_: 1 / 0)
    requests, *_ = run("langchain", "chat", CLEARING, record="logs")
    assert len(requests) == 6 and "cleared" not in requests[-1].text("tool_output")
    assert "sent as it came: ZeroDivisionError" in faults.pop()
    assert bills(turn.usage for turn in recorded(tmp_path / "logs")[0].main.turns) == bills(
        it.bill for it in requests
    )


@pytest.mark.parametrize(
    "framework, api, version",
    [
        ("langchain", "responses", "v1"),
        ("pydantic-ai", "anthropic", ""),
        ("openai-agents", "responses", ""),
        *(slow("langchain", api, "") for api in ("responses", "anthropic", "chat")),
        slow("langchain", "anthropic", "v1"),
    ],
)
def test_long_arguments_are_cut_wherever_the_framework_keeps_them(framework, api, version, monkeypatch):
    if version:
        monkeypatch.setenv("LC_OUTPUT_VERSION", version)
    query = "rules for overnight stays"
    _, history, _ = run(framework, api)
    padded = re.sub(rf'{query}(?=\\*")', query + " and so on" * 300, json.dumps(history))
    history = json.loads(padded)
    rules = ["prune.keep_recent=2", "prune.keep_inputs=1", "prune.patience=1", "prune.at_least=1"]
    with Model() as model:
        agent = FRAMEWORKS[framework](model.url, api, policy(rules))
        after = converse(agent, task.MESSAGES[1:2], history=history)
    sent = json.dumps(model.requests[-1].body)
    assert len(model.calls) == len(model.requests) == 6
    assert "and so on" in padded and "and so on" not in sent
    assert sent.count('"name": "search_tariff"') == 5  # four calls and the schema
    assert after[: len(history)] == history


def picture(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_result_keeps_its_image_when_its_text_is_cut(framework):
    from agents import ToolOutputImage, ToolOutputText
    from pydantic_ai import BinaryContent

    data = picture("red")

    def read_gate_log(berth: str):
        """Returns a berth's log and a photograph."""
        text, url = task.read_gate_log(berth), f"data:image/png;base64,{data}"
        return {
            "langchain": [
                {"type": "text", "text": text},
                {"type": "image", "base64": data, "mime_type": "image/png"},
            ],
            "pydantic-ai": [text, BinaryContent.from_data_uri(url)],
            "openai-agents": [ToolOutputText(text=text), ToolOutputImage(image_url=url)],
        }[framework]

    tools = TOOLS[0], read_gate_log, TOOLS[2]
    requests, *_ = run(framework, "responses", ["cap_tool_output.tokens=300"], tools=tools)
    body = json.dumps(requests[-1].body)
    assert body.count(data) == 2 and 0 < body.count("vessel=") < 40 and "ctxlab" not in body


@pytest.mark.slow
@pytest.mark.parametrize("framework, api", CASES)
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_gives_valid_requests_that_a_new_adapter_repeats(framework, api, rule):
    model = "claude-sonnet-5-5" if api == "anthropic" else None  # which signs all that precedes its thinking
    how = HOWS[(list(RULES).index(rule) + len(api)) % 3]
    requests, *_ = run(framework, api, RULES[rule], task.MESSAGES[:3], how, model=model)
    assert len(prompts(requests)) == 18 and not [request.refusal for request in requests if request.refusal]
    with Model() as apart, Model() as untouched:
        history = []
        for message in task.MESSAGES[:3]:
            agent = FRAMEWORKS[framework](apart.url, api, policy(RULES[rule]), model=model)
            history = converse(agent, [message], history=history, how=how)
        converse(FRAMEWORKS[framework](untouched.url, api, model=model), task.MESSAGES[:3], how=how)
    assert prompts(apart.requests) == prompts(requests) != prompts(untouched.requests)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_saving_that_tune_predicts_is_the_one_that_is_billed(framework, tmp_path):
    log = "trace" if framework == "openai-agents" else "messages"
    found = trial(framework, "responses", log, tmp_path, rows=[200], trials=8, recordings=[False])
    assert found.predicted > 0.1 and found.billed == [pytest.approx(found.predicted, abs=0.03)]
    assert not found.refused


@pytest.mark.parametrize(
    "options, words",
    [
        ({"policy": None}, "Give a policy"),
        ({"policy": "recomended"}, "Did you mean recommended"),
        ({"policy": "recommended", "record": "run.jsonl"}, "`record` is a folder"),
        ({"policy": "recommended", "control": 0.1}, "Give a folder"),
        ({"policy": "recommended", "record": "logs", "control": 10}, "from 0 to 1"),
        ({"policy": "recommended", "record": "logs", "control": "half"}, "from 0 to 1"),
        ({"policy": "recommended", "record": "logs", "labels": {"arm": "b"}}, "set by `control`"),
    ],
)
def test_a_wrong_setting_is_refused_when_the_agent_is_built(options, words):
    with pytest.raises(CtxlabError, match=words):
        Adapter("langchain", **options)


def test_a_scratch_store_that_the_agent_cannot_read_is_warned_of(faults):
    Adapter("langchain", policy(["scratch.over=4000", "recall=on"]))
    assert not faults
    Adapter("langchain", policy(["scratch.over=4000"]))
    assert "no tool to read what [scratch] stores" in faults.pop()


@pytest.mark.parametrize(
    "module, package",
    [("langchain", "langchain"), ("pydantic_ai", "pydantic_ai"), ("openai_agents", "agents")],
)
def test_a_missing_extra_is_named(module, package, monkeypatch):
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"ctxlab.integrations.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install .*\[{module.replace('_', '-')}\]"):
        __import__(f"ctxlab.integrations.{module}")
