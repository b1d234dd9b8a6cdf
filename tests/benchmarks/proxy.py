"""Judges `ctxlab proxy` and its peers under one referee: python -m tests.benchmarks.proxy --help"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.proxy_policy import proxy_policy
from ctxlab.prices import Override, Prices
from ctxlab.replay import Replayer
from tests.benchmarks.logs import LONG_LOG_TURNS, sessions_in, shared, show
from tests.clients.install import ROOT
from tests.clients.sandbox import UNSHARE

MODEL = "claude-sonnet-5-5"
PRICES = {
    "the referee's: a read is 0.1 of input": Prices({MODEL: Override(1, 5, 0.1, 1.25)}),
    "the model's list prices: a read is 0.05": Prices(),
}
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


def recordings(home):
    """By length, so that two runs' sessions of the same log come in the same place."""
    sessions = sessions_in(*home.rglob("sessions/*.jsonl"))
    return sorted(sessions, key=lambda session: sum(len(thread.turns) for thread in session.threads))


def changes(before, after):
    each = [new / old - 1 for old, new in zip(before, after, strict=True)]
    return [f"{change:+.1%}" for change in (sum(after) / sum(before) - 1, median(each), max(each))]


def prediction_rows(recorded, edited):
    """Without re-fetching, which the referee's agent never does."""
    policy = proxy_policy(load_policy("recommended"))[0]
    for name, prices in PRICES.items():
        replays = [Replayer(session, prices).replay(policy) for session in recorded]
        before = [replay.baseline.totals.cost_usd for replay in replays]
        predicted = [replay.result.totals.cost_usd for replay in replays]
        billed = [Replayer(session, prices).baseline.totals.cost_usd for session in edited]
        yield name, "predicted", *changes(before, predicted)
        yield name, "billed", *changes(before, billed)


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
    verdicts, runs = {}, []
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as home:
            verdicts[name] = judged(command, logs, home, options.vocabularies)
            if command.startswith(ours):
                runs.append(recordings(Path(home)))
    columns = ["proxy", "cost", "median log", "worst log", "names missing", "edited lines missing", "refused"]
    calls = verdicts[name]["calls"]
    show(
        f"{len(logs)} Claude Code logs, {calls:,} calls as {MODEL}, on {os.cpu_count()} cores",
        [*columns, "delay: median, p99"],
        (row(name, verdict) for name, verdict in verdicts.items()),
    )
    show(
        "`recommended`, as predicted from the record-only sessions and as billed with the policy",
        ["prices", "", "cost", "median log", "worst log"],
        prediction_rows(*runs),
    )


if __name__ == "__main__":
    main()
