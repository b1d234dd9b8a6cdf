"""Keeps what this version writes, for later ones to open: `python -m tests.releases.store_release`."""

import json
import lzma
import os
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from typer.testing import CliRunner

import ctxlab
from ctxlab.assembler.policy_files import policy_toml
from ctxlab.cli import app
from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.prices import Override
from ctxlab.store import Store
from ctxlab.store.preferences import save_preference
from ctxlab.store.vectors import stored_replayer
from tests.browser.logs import claude_code_lines
from tests.collector.running import collecting, stopped
from tests.collector.spans import SPANS, request_of
from tests.live.server import API_KEY, Server, tool_use
from tests.proxy.agent import CLEARS, Agent, ledger, post, proxy_to, read_next
from tests.ranking.models import serving

STORED = Path(__file__).with_name("stored")
MODEL = "claude-sonnet-5-5"
SETTINGS = ["compaction.threshold=900", "compaction.keep_recent=1", "scratch.over=600", "budget.total=8k"]
SELECTS = ["select_history.trigger=1k", "select_history.tokens=500", "select_history.keep_recent=1"]
TOOLS = [{"name": "read", "description": "Gives a page.", "input_schema": {"type": "object"}}]


def record(folder, policy):
    with Server("The gate opens at noon.") as server:
        client = server.client()
        options = {"summariser": client, "scratch": folder / "scratch", "log": folder / "recording.jsonl"}
        context = ctxlab.Context(policy, model=MODEL, tools=TOOLS, **options)
        context.add_user("When does the gate open?")
        for page in range(6):
            request = context.request()
            server.script([tool_use("read", page=page)])
            (call,) = context.add_reply(client.messages.create(**request))
            context.add_result(call.id, f"Page {page} of the tide table. " * (25 if page else 200))


def save_context(folder):
    """Saves a context whose policy has made edits, beside the request that it makes next."""
    with Server([tool_use("read", page=1)]) as server:
        context = ctxlab.Context(ctxlab.load_policy(settings=CLEARS), model=MODEL, tools=TOOLS)
        context.add_user("Check the fees.")
        for page in range(5):
            (call,) = context.add_reply(server.client().messages.create(**context.request()))
            context.add_result(call.id, ledger(f"page-{page}"))
    context.save(folder / "context.json")
    (folder / "context-request.json").write_text(json.dumps(context.request()), encoding="utf-8")


def run_proxy(folder):
    """Records a conversation that names no session, and keeps the agent's history so that it can go on."""
    policy = ctxlab.load_policy(settings=CLEARS)
    with Server(read_next_unsigned) as server, proxy_to(server.url, folder, policy=policy) as address:
        (agent := Agent(server, address)).run(6)
    (folder / "agent-history.json").write_text(json.dumps(agent.messages), encoding="utf-8")


def read_next_unsigned(body):
    """Leaves the thinking out, since only the server that signed it would take it back."""
    return read_next(body)[1:]


def collect(folder):
    with collecting(folder / "ctxlab.duckdb", "--label", "team=tides") as (process, address):
        signal, request = request_of(SPANS[:2])
        post(f"{address}/v1/{signal}", json=request).raise_for_status()
        stopped(process)


def use_database(path):
    """Fills the tables that commands write."""
    with Server("The parser is tidy.") as server:
        for line in (
            "label tidy-parser --set team=tides",
            "audit --all --workers 1",
            "tune tidy-parser --sweep compaction.threshold=10k --workers 1",
            f"rerun tidy-parser --turn 3 --base-url {server.url} --key-env KEY --yes",
        ):
            done = CliRunner().invoke(app, [*line.split(), "--db", str(path)], env={"KEY": API_KEY})
            assert done.exit_code == 0, (line, done.output, done.exception)
    store = Store(path)
    save_preference(store, "", "cap", 2.5)
    replayer = stored_replayer(store, store.load("tidy-parser"))
    with serving() as endpoint, patch.dict(os.environ, CTXLAB_EMBEDDER_URL=endpoint.url):
        replayer.replay(ctxlab.load_policy(settings=[*SELECTS, f"embedder.url={endpoint.url}"]))


def write_database(folder):
    with tempfile.TemporaryDirectory() as temporary:
        store = Store(path := Path(temporary, "ctxlab.duckdb"))
        logs = {"parser.jsonl": "".join(claude_code_lines(12, lines=10)).encode()}
        logs["recording.jsonl"] = (folder / "recording.jsonl").read_bytes()
        import_logs(store, [LogFile.uploaded(name, content) for name, content in logs.items()])
        store.override("claude-sonnet-4-6", Override(input=10, output=20, window=50_000))
        use_database(path)
        (folder / "ctxlab.duckdb.xz").write_bytes(lzma.compress(path.read_bytes()))


def main():
    if (folder := STORED / version("ctxlab")).exists():
        sys.exit(f"{folder.name} is kept already. What a release wrote must never be written again.")
    folder.mkdir(parents=True)
    policy = ctxlab.load_policy(settings=SETTINGS)
    (folder / "policy.toml").write_text(policy_toml(policy), encoding="utf-8")
    record(folder, policy)
    write_database(folder)
    save_context(folder)
    with tempfile.TemporaryDirectory() as name:
        collect(temporary := Path(name))
        run_proxy(temporary)
        shutil.copy(temporary / "agent-history.json", folder)
        shutil.copytree(
            temporary / "ctxlab.proxy",
            folder / "ctxlab.proxy",
            ignore=shutil.ignore_patterns("*.lock", "*-shm"),
        )
    playbook = ctxlab.Playbook(model=MODEL)
    playbook.apply(
        [
            {"op": "add", "text": "Give times in the harbour's zone."},
            {"op": "mark", "id": 1, "verdict": "helpful"},
        ]
    )
    playbook.save(folder / "playbook.json")


if __name__ == "__main__":
    main()
