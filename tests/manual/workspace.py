"""What the manual's reader has: logs, agents and a provider, here all our own and on loopback."""

import json
import sqlite3
import sys
import zipfile
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from agents import SQLiteSession
from langgraph.checkpoint.sqlite import SqliteSaver

from ctxlab.assembler.ranking_models import Embedder
from ctxlab.integrations.langchain import PolicyMiddleware
from tests.browser.logs import START, write_log
from tests.collector.spans import SPANS, request_of
from tests.formats import test_codex
from tests.frameworks import langchain_agent, openai_agent, task
from tests.frameworks.model import Model
from tests.live.server import Server
from tests.manual import agent
from tests.ranking.models import write_model


def write_workspace(home):
    _write_logs(home)
    _write_frameworks_logs(home)
    _write_agents(home)
    _write_embedder(home)
    (home / "mine.toml").write_text("[retrieval]\nmax_chunks = 3\n\n[embedder]\n")
    return home


def _write_logs(home):
    yesterday = str(date.today() - timedelta(days=1))  # for --since
    for folder in (".claude/projects/parser", "old-logs", "new-logs", "logs"):
        for number in range(3):
            session = f"{Path(folder).name}-{number}"
            log = write_log(home / folder / f"{session}.jsonl", 8 + number, session=session)
            log.write_text(log.read_text().replace(str(START.date()), yesterday))
    write_log(home / "run.jsonl", 8, session="run")
    with zipfile.ZipFile(home / "old-logs.zip", "w") as archive:
        archive.write(home / "old-logs" / "old-logs-0.jsonl", "old-logs-0.jsonl")
    rollout = [test_codex.meta(), test_codex.line("turn_context", model="gpt-5.1")]
    for turn in range(1, 41):
        rollout += test_codex.exchange(f"What of tide {turn}?", 100 * turn)
    (home / "rollout.jsonl").write_text("".join(json.dumps(line) + "\n" for line in rollout))
    with Server() as server:
        request = {
            "model": "claude-sonnet-4-6",
            "max_tokens": 9,
            "messages": [{"role": "user", "content": "Hi"}],
        }
        reply = server.client().messages.create(**request)
    entry = {
        "request": {
            "method": "POST",
            "url": f"{server.url}/v1/messages",
            "postData": {"text": json.dumps(request)},
        },
        "response": {"status": 200, "content": {"text": reply.to_json()}},
    }
    (home / "run.har").write_text(json.dumps({"log": {"version": "1.2", "entries": [entry]}}))


def _write_frameworks_logs(home):
    with (
        Model() as model,
        closing(sqlite3.connect(home / "checkpoints.sqlite", check_same_thread=False)) as file,
    ):
        langchain_agent.run(model.url, messages=task.MESSAGES[:1], checkpointer=SqliteSaver(file))
        for arm, control in {"policy": 0, "control": 1}.items():
            adapter = PolicyMiddleware("recommended", record=home / "recordings", control=control)
            langchain_agent.run(model.url, arm, task.MESSAGES[:1], middleware=[adapter])
        history = SQLiteSession("dispute-1", home / "sessions.db")
        openai_agent.run(model.url, messages=task.MESSAGES[:1], session=history)
        history.close()


def _write_agents(home):
    (home / "bin").mkdir()
    for name in ("bin/claude", "bin/codex", "my_agent.py"):
        (home / name).write_text(f"#!{sys.executable}\n{Path(agent.__file__).read_text(encoding='utf-8')}")
        (home / name).chmod(0o700)
    (home / "spans.json").write_text(json.dumps(request_of(SPANS)[1]))


def _write_embedder(home):
    """A tiny model in the hub's cache, under the name of the published one."""
    repository = home / ".cache/huggingface/hub" / f"models--{Embedder().model.replace('/', '--')}"
    write_model(repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
