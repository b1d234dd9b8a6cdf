"""Judges `ctxlab proxy` and its peers under one referee: python -m tests.benchmarks.proxy --help"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.proxy_policy import proxy_policy
from ctxlab.replay import Replayer
from tests.benchmarks.logs import LONG_LOG_TURNS, sessions_in, shared, show
from tests.clients.install import ROOT
from tests.clients.sandbox import UNSHARE

MODEL = "claude-sonnet-5-5"
ADDRESSES = "--port {port} --upstream {upstream}"
PEERS = {
    "llmslim": f"proxy {ADDRESSES}",
    "headroom": "proxy --port {port} --anthropic-api-url {upstream} --no-telemetry --no-rate-limit "
    "--no-cache --no-subscription-tracking --disable-kompress",
}
OFFLINE = {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
WITH_LOOPBACK = (
    "import os, sys; from tests.clients.inside import bring_up_loopback; "
    "bring_up_loopback(); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
)


def claude_code_logs(folder):
    """The main logs of at least `LONG_LOG_TURNS` turns."""
    paths = (path for path in sorted(shared(folder).glob("*/*.jsonl*")) if not path.name.startswith("agent-"))
    return [
        path
        for path in paths
        if any(
            session.format == "claude-code" and len(session.main.turns) >= LONG_LOG_TURNS
            for session in sessions_in(path)
        )
    ]


def judged(command, logs, home, vocabularies=None):
    """Runs the referee and the proxy with an empty HOME, and no network but loopback."""
    referee = [shared("tools/referee.py"), *logs, "--model", MODEL, "--proxy", command]
    environment = {"HOME": str(home), "PATH": os.defpath, **OFFLINE}
    environment |= {"TIKTOKEN_CACHE_DIR": str(vocabularies)} if vocabularies else {}
    output = subprocess.check_output(
        [*UNSHARE, sys.executable, "-c", WITH_LOOPBACK, *referee], cwd=ROOT, env=environment
    )
    print(output.decode(), file=sys.stderr)
    return json.loads(output)


def predicted_change(home):
    """Without re-fetching, which the referee's agent never does."""
    policy = proxy_policy(load_policy("recommended"))[0]
    replays = [Replayer(session).replay(policy) for session in sessions_in(*home.rglob("sessions/*.jsonl"))]
    before = sum(replay.baseline.totals.cost_usd for replay in replays)
    return sum(replay.result.totals.cost_usd for replay in replays) / before - 1


def row(name, verdict):
    costs = (f"{verdict[f'{key}cost_change']:+.1%}" for key in ("", "median_", "worst_"))
    missing = ("{:,} of {:,}".format(*verdict[kind]) for kind in ("names", "lines"))
    delay = "{median:,.1f} ms, {p99:,.0f} ms".format(**verdict["added_ms"])
    return name, *costs, *missing, sum(verdict["refused"].values()) + verdict["failed"], delay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", default=shutil.which(peer), help="default: on PATH")
    parser.add_argument("--vocabularies", default=os.environ.get("TIKTOKEN_CACHE_DIR"), help="for the peers")
    parser.add_argument("--logs", default="corpus/claude-code", help="a folder of projects under ../shared")
    options = parser.parse_args()
    logs, ours = claude_code_logs(options.logs), f"{sys.executable} -m ctxlab proxy {ADDRESSES}"
    commands = {"ctxlab, recording": ours, "ctxlab, `recommended`": f"{ours} --policy recommended"}
    for peer, arguments in PEERS.items():
        if program := getattr(options, peer):
            commands[peer] = f"{program} {arguments}"
        else:
            print(f"{peer} was not found, so it is left out. Name it with --{peer}.")
    verdicts = {}
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as home:
            verdicts[name] = judged(command, logs, home, options.vocabularies)
            if command == ours:
                predicted = predicted_change(Path(home))
    columns = ["proxy", "cost", "median log", "worst log", "names missing", "edited lines missing", "refused"]
    calls = verdicts[name]["calls"]
    show(
        f"{len(logs)} Claude Code logs, {calls:,} calls as {MODEL}, on {os.cpu_count()} cores",
        [*columns, "delay: median, p99"],
        (row(name, verdict) for name, verdict in verdicts.items()),
    )
    print(f"\nReplaying the record-only sessions under `recommended` predicts {predicted:+.1%}.")


if __name__ == "__main__":
    main()
