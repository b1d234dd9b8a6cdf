"""Runs a real client against the scripted model, with nothing of this machine's user and no network.

script = {"main": [Reply(calls=[client.shell("ls")]), Reply("Done.")]}
with start(client, tmp_path, script, ["List the files."]) as run:
    ...  # the client is running and writing `run.logs`
    run.wait()
run.billed("main")
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tests.clients.inside import Plan
from tests.clients.install import ROOT, find, node_version
from tests.clients.programs import Client
from tests.clients.wire import read_requests

# With a process namespace too, nothing that the client starts outlives the run.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


@dataclass
class Run:
    client: Client
    folder: Path
    process: subprocess.Popen | None = None

    @property
    def home(self):
        return self.folder / "home"

    @property
    def project(self):
        return self.folder / "project"

    @property
    def logs(self):
        """The folder or file to import."""
        return self.home / self.client.logs

    @property
    def requests(self):
        return read_requests(self.folder / "requests.jsonl")

    def billed(self, *roles):
        """The billed requests so far, in order: those of the given roles, or all."""
        return [request for request in self.requests if request.bill and (not roles or request.role in roles)]

    def wait(self, timeout=300):
        if self.process.wait(timeout):
            output = (self.folder / "output.txt").read_text(errors="replace")
            raise RuntimeError(f"{self.client.name} failed in {self.folder}:\n{output[-3000:]}")
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def why_unavailable(client):
    """Why the client cannot be run here, or an empty string."""
    if not find(client):
        return f"needs {client.package}: run `python -m tests.clients --install {client.name}`"
    if client.min_node and node_version() < client.min_node:
        return "needs Node {}.{} or later on PATH".format(*client.min_node)
    if not shutil.which("unshare"):
        return "needs Linux's `unshare`"
    trial = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    return f"needs unprivileged namespaces ({trial.stderr.strip()})" if trial.returncode else ""


def start(
    client,
    folder,
    script,
    messages,
    *,
    settings=None,
    env=None,
    files=None,
    pause=0.0,
    proxy=None,
    arguments=None,
):
    """Starts the client in `folder`/project and returns at once.

    script: the replies of each role ("main", "subagent", "summariser"), in order.
    messages: the user's. The client is run once for each, resuming its session.
    settings: merged into the client's settings file.
    env: added to the client's environment.
    files: text by path, relative to `folder`, such as "project/AGENTS.md".
    pause: seconds that the model takes over each reply.
    proxy: the options of a `ctxlab run` to start the client with. The model then enforces its `Rules`.
    arguments: in place of the client's usual ones.
    """
    run = Run(client, Path(folder).resolve())
    for path in (run.home, run.project, run.folder / "tmp", run.folder / "bin"):
        path.mkdir(parents=True)
    written = {f"home/{path}": text for path, text in client.home_files(settings or {}).items()}
    for path, text in (written | (files or {})).items():
        (run.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (run.folder / path).write_text(text, encoding="utf-8")
    program = find(client)
    if client.min_node:
        (run.folder / "bin" / "node").symlink_to(shutil.which("node"))
    variables = {
        "HOME": str(run.home),
        "TMPDIR": str(run.folder / "tmp"),
        "PATH": f"{run.folder / 'bin'}:/usr/bin:/bin",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        **client.env(run.folder),
        **(env or {}),
    }
    prefix = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
    if proxy is not None:
        link = run.folder / "bin" / client.command
        link.symlink_to(program)
        program, database = link, str(run.folder / "ctxlab.duckdb")
        prefix += [sys.executable, "-m", "ctxlab", "run", "--db", database, *proxy, "--"]
    commands = [
        [*prefix, str(program), *(arguments or client.arguments(message, resumes=index > 0))]
        for index, message in enumerate(messages)
    ]
    plan = run.folder / "plan.json"
    plan.write_bytes(msgspec.json.encode(Plan(client.name, script, commands, pause, proxy is not None)))
    with (run.folder / "output.txt").open("wb") as output:
        run.process = subprocess.Popen(
            [*UNSHARE, sys.executable, "-m", "tests.clients.inside", plan],
            cwd=ROOT,
            env={"PATH": os.defpath, "HOME": str(run.home)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return run


def run_to_end(*arguments, **options):
    """Like `start`, but returns when the client has finished. Raises if the client failed."""
    with start(*arguments, **options) as run:
        return run.wait()
