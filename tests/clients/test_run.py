"""Real clients behind `ctxlab run`, before a model that refuses what its provider would."""

import json
import re
from contextlib import ExitStack
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest

from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.clients import scenario
from tests.clients.availability import require
from tests.clients.programs import CLAUDE_CODE, CLIENTS, CODEX, GEMINI_CLI, PI
from tests.clients.sandbox import run_to_end, start
from tests.clients.wire import URL, Reply

POLICY = ["--policy", "recommended", "--set", "thin.patience=1"]
POINTER = re.compile(r"\[full text: (.+?)\]")
READS = 12
RUNS = [(client, has_policy) for client in CLIENTS.values() for has_policy in (False, True)]
RUNS.remove((GEMINI_CLI, True))


def name(value):
    return getattr(value, "name", None) or ("recording", "policy")[value]


every_run = pytest.mark.parametrize(("client", "has_policy"), RUNS, ids=name)


def script(client):
    reads = [scenario.read(client, number) for number in range(READS)]
    delegation = [Reply(calls=[call]) for call in client.delegate(scenario.SUBAGENT_TASK)]
    return {
        "main": [*delegation, *reads, Reply("Round the total alone."), reads[1], Reply("It agrees.")],
        "subagent": [reads[1], client.hand_back("The file does not mention rounding.")],
    }


def store_of(run):
    return Store(run.folder / "ctxlab.duckdb")


def sessions_of(run):
    """Gemini CLI names no session, so the side call that opens its second launch stands alone."""
    store = store_of(run)
    sessions = sorted(map(store.load, store.read_by()), key=lambda session: -len(session.main.turns))
    assert len(sessions) == 1 + (run.client is GEMINI_CLI)
    return sessions


def session_of(run):
    return sessions_of(run)[0]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """Two launches of one session, so that the second proxy has to resume it."""

    @cache
    def started(client, has_policy):
        folder, options = tmp_path_factory.mktemp(client.name), POLICY * has_policy
        files = scenario.notes(READS)
        run = start(require(client), folder, script(client), scenario.MESSAGES, files=files, proxy=options)
        return running.enter_context(run)

    with ExitStack() as running:
        yield lambda client, has_policy: started(client, has_policy).wait()


@every_run
def test_the_client_finishes_and_the_stored_turns_are_what_the_model_got(ran, client, has_policy):
    run = ran(client, has_policy)
    assert [request.refusal for request in run.requests if request.refusal] == []
    assert [request.reply for request in run.billed("main")] == script(client)["main"]
    assert len(run.billed("subagent")) == (0 if client is PI else 2)
    session = session_of(run)
    turns = [turn for each in sessions_of(run) for thread in each.threads for turn in thread.turns]
    assert sorted(turn.usage.prompt for turn in turns) == sorted(
        request.bill.prompt for request in run.billed()
    )
    assert session.agent == client.name
    for turn, request in zip(session.main.turns, run.billed("main"), strict=True):
        window = session.main.window(turn.number)
        results = [block.text for block in window if block.kind == "tool_result"]
        if client is not GEMINI_CLI:  # whose results are objects, which the model and we write differently
            assert results == [part.text for part in request.parts if part.component == "tool_output"]
        assert {"system", "tool_schema"} <= {block.kind for block in window}


@every_run
def test_only_a_policy_edits_and_only_its_new_edits_break_the_cache(ran, client, has_policy):
    run = ran(client, has_policy)
    requests = run.billed("main")
    *_, last, resumed, _ = requests
    paths = POINTER.findall(last.text("tool_output"))
    assert bool(paths) == has_policy
    assert all(len(Path(path).read_text()) > 100 for path in paths)
    assert set(paths) <= set(POINTER.findall(resumed.text("tool_output")))
    if has_policy:
        assert last.bill.prompt < 0.9 * ran(client, False).billed("main")[-3].bill.prompt
        broken = [later.bill.cache_read < 0.95 * earlier.bill.prompt for earlier, later in pairwise(requests)]
        assert broken == [bool(turn.edits) for turn in session_of(run).main.turns[1:]]
        assert sum(broken) <= 3


@every_run
def test_the_settings_are_untouched_and_the_last_line_gives_the_cost(ran, client, has_policy):
    run = ran(client, has_policy)
    for path, text in client.home_files({}).items():
        assert path == ".claude.json" or "127.0.0.1" not in (run.home / path).read_text().replace(URL, "")
        assert (URL in text) == (URL in (run.home / path).read_text())
    output = (run.folder / "output.txt").read_text()
    assert "ctxlab could not" not in output
    line = next(line for line in output.splitlines() if line.startswith("ctxlab:"))
    assert re.match(r"ctxlab: This session cost \$\d", line)
    assert line.endswith(f"/replay?session={session_of(run).id}")
    assert ("With `recommended`" in line) != has_policy


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX, PI], ids=name)
def test_the_clients_own_log_adds_nothing_to_the_recording(ran, client):
    run, store = ran(client, True), Store()
    import_logs(store, [run.logs, run.folder / "ctxlab.proxy" / "sessions"])
    listed = {session.id: session for session in summaries(store, store.prices())}
    recording = listed.pop(session_of(run).id)
    assert recording.prompt_tokens == sum(request.bill.prompt for request in run.billed())
    assert {(log.turns, log.recorded_as) for log in listed.values()} == {(0, recording.id)}


def test_claude_code_behaves_as_it_does_without_a_gateway(tmp_path):
    """Its settings file names the base URL, which overrides the environment."""
    run = run_to_end(
        require(CLAUDE_CODE),
        tmp_path,
        {"main": [Reply(calls=[CLAUDE_CODE.shell("ls")]), Reply("Done.")]},
        ["List the files."],
        settings={"env": {"ANTHROPIC_BASE_URL": "https://api.anthropic.com"}},
        proxy=["--upstream", URL],
        arguments=["-p", "List the files.", "--output-format", "stream-json", "--verbose"],
    )
    lines = (run.folder / "output.txt").read_text().splitlines()
    events = [json.loads(line) for line in lines if line.startswith("{")]
    first, _ = run.billed("main")
    assert "ToolSearch" in [tool["name"] for tool in first.body["tools"]]
    assert [usage["contextWindow"] for usage in events[-1]["modelUsage"].values()] == [1_000_000]
    assert events[0]["permissionMode"] == "default"
    assert not any("thread" in request.body for request in run.requests)
