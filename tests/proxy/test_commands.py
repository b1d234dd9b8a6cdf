"""`ctxlab proxy` and `ctxlab run` as processes."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from typer.testing import CliRunner

from ctxlab.cli import app, following
from ctxlab.cli.run import _signals_left_to, _status_of, _summary
from ctxlab.errors import CtxlabError
from ctxlab.importer import import_logs
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store import Store
from tests.browser.driving import eventually, free_port
from tests.live.server import API_KEY, Fault
from tests.proxy.agent import CLEARS, Agent, policy_of, proxy_to, read_next

CTXLAB = [sys.executable, "-m", "ctxlab"]
PATIENCE_SECONDS = 180
AGENT = """
import json, os, signal, sys, time, urllib.request
body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": input()}]}
url, key = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", "Bearer " + sys.argv[1]
reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), {"authorization": key}))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(json.load(reply)["content"][0]["text"], "CTXLAB_SUMMARY_KEY" in os.environ, flush=True)
while True:
    time.sleep(0.02)
"""


@contextmanager
def started(*arguments, **env):
    """Ends the process and its children after a time, so that no wait for it or its output can hang."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*CTXLAB, *map(str, arguments)]
    with subprocess.Popen(
        command, env=os.environ | env, text=True, start_new_session=True, **pipes
    ) as process:

        def end():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(PATIENCE_SECONDS, end)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            if process.poll() is None:
                end()


def stored_turns(database):
    store = Store(database)
    return [len(store.load(session_id).main.turns) for session_id in store.read_by()]


def test_after_a_kill_in_mid_stream_no_call_is_lost_and_the_cache_holds(server, tmp_path):
    server.answer, port, database = read_next, free_port(), tmp_path / "ctxlab.duckdb"
    settings = [word for setting in CLEARS for word in ("--set", setting)]
    command = ["proxy", "--port", port, "--upstream", server.url, "--db", database, *settings]
    agent = Agent(server, f"http://127.0.0.1:{port}")
    with started(*command) as proxy:
        assert f"applies the policy at http://127.0.0.1:{port}" in proxy.stderr.readline()
        agent.run(8)
        server.script(Fault.PINGS)
        with agent.client.messages.create(max_tokens=1000, stream=True, **agent.request()) as stream:
            next(stream)
            proxy.kill()
    with proxy_to(server.url, tmp_path, policy=policy_of(*CLEARS)) as url:
        agent.connect(url)
        usage = agent.step().usage
    with started(*command) as proxy:  # which imports what the others left
        proxy.stderr.readline()
        proxy.terminate()
        assert proxy.wait() == 0
    assert server.bodies[8] == server.bodies[9]
    assert "full text" in json.dumps(server.bodies[9])
    assert usage.cache_read_input_tokens == server.count(server.bodies[9])
    assert stored_turns(database) == [9]

    store = Store(database)
    store.delete(list(store.read_by()))
    assert not [path for path in ProxyFiles(database).folder.rglob("*") if path.suffix in (".jsonl", ".txt")]


def test_run_chains_to_the_gateway_lends_its_terminal_and_exits_as_the_command_did(server, tmp_path):
    database = tmp_path / "ctxlab.duckdb"
    command = ["run", "--db", database, "--", sys.executable, "-c", AGENT, API_KEY]
    with started(*command, ANTHROPIC_BASE_URL=server.url, CTXLAB_SUMMARY_KEY="own") as run:
        run.stdin.write("Is berth 4 free?\n")
        run.stdin.flush()
        assert run.stdout.readline() == "Done. False\n"
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 7
        (line,) = run.stderr.read().splitlines()
    assert server.bodies[0]["messages"][0]["content"] == "Is berth 4 free?"
    assert stored_turns(database) == [1]
    assert re.fullmatch(
        r"ctxlab: This session cost \S*\$\S+ over 1 turn\. With `recommended`, simulated: No difference.*"
        rf"/replay\?session={next(iter(Store(database).read_by()))}",
        line,
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"policy": policy_of(*CLEARS)}, "The policy edited "),
        ({"policy": policy_of("cap_tool_output.tokens=9k")}, "The policy made no edit"),
        ({"policy": policy_of(*CLEARS), "control": 1}, "It drew the control arm"),
    ],
)
def test_the_last_line_says_what_the_policy_did_and_links_to_the_dashboard(server, tmp_path, settings, words):
    server.answer, database = read_next, tmp_path / "ctxlab.duckdb"
    with proxy_to(server.url, tmp_path, **settings) as address:
        Agent(server, address).run(6)
    ids = import_logs(Store(database), [ProxyFiles(database).recordings]).session_ids
    (tmp_path / "ctxlab.duckdb.url").write_text("http://127.0.0.1:8502/")
    line = _summary(database, ids, has_policy=True)
    assert words in line and line.endswith(f"http://127.0.0.1:8502/replay?session={ids[0]}")


def test_a_signal_that_another_thread_takes_is_passed_on():
    elsewhere = threading.Timer(0.1, signal.raise_signal, [signal.SIGTERM])
    with subprocess.Popen(["sleep", "60"]) as process, _signals_left_to(process):
        elsewhere.start()
        assert _status_of(process) == -signal.SIGTERM


def test_ctrl_c_is_the_commands_and_only_the_second_after_its_end_stops_ctxlab(capsys):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process, _signals_left_to(process):
        for _ in range(3):
            signal.raise_signal(signal.SIGINT)
        process.stdin.close()
        assert process.wait(PATIENCE_SECONDS) == 0
        assert not capsys.readouterr().err
        signal.raise_signal(signal.SIGINT)
        assert "storing the session" in capsys.readouterr().err
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("last", ["", "It is locked."])
def test_a_change_is_imported_at_once_and_after_a_failure_again(tmp_path, monkeypatch, caplog, last):
    outcomes, changed = [last, "It is locked.", ""], threading.Event()
    monkeypatch.setattr(following, "MIN_PAUSE_SECONDS", 0)
    monkeypatch.setattr(following, "_import", lambda *_: outcomes.pop())
    monkeypatch.setattr(following, "RETRY_SECONDS", 3600)
    with following.importing(tmp_path, tmp_path / "db", changed):
        eventually(lambda: len(outcomes) == 2)
        changed.set()
        eventually(lambda: len(outcomes) == 1)
    assert not outcomes
    assert ("not in the database yet. It is locked." in caplog.text) == bool(last)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--control", "50%"], "needs a policy"),
        (["--policy", "recommended", "--control", "50"], "share from 0% to 100%"),
        (["--policy", "recommended", "--control", "nan"], "share from 0% to 100%"),
        (["--label", "release"], "key and a value"),
        (["--policy", "recommended", "--label", "arm=control"], "set by --control"),
        (["--policy", "recomended"], "recommended"),
        (["--upstream", "https://api.example.com/v1"], "takes no path"),
    ],
)
@pytest.mark.parametrize("command", [["proxy"], ["run", "true"]])
def test_a_wrong_option_is_refused_before_anything_starts(tmp_path, command, options, cause):
    result = CliRunner().invoke(app, [command[0], "--db", str(tmp_path / "db"), *options, *command[1:]])
    assert isinstance(result.exception, CtxlabError)
    assert cause in str(result.exception)
    assert not list(tmp_path.iterdir())


def test_a_missing_program_gives_a_shells_exit_code(tmp_path):
    result = CliRunner().invoke(app, ["run", "--db", str(tmp_path / "db"), "--", "no-such-agent"])
    assert (result.exit_code, result.stderr) == (127, "Error: There is no program no-such-agent on PATH.\n")
