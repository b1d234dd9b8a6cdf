"""Rewrites the sample logs: `python -m sample_sessions.script`."""

from pathlib import Path

from ctxlab.demo.triage import experiment
from ctxlab.formats.native import write_native
from sample_sessions.script import chat, coding, research, support, triage

FOLDER = Path(__file__).parents[1]
SAMPLES = {
    "coding-agent.jsonl": coding.session,
    "support-agent.jsonl": support.session,
    "research-agent.jsonl": research.session,
    "long-chat.jsonl": chat.session,
    "triage-agent.jsonl": triage.session,
}
EXPERIMENT = "experiment/two-arms.jsonl"


def write(folder: Path) -> None:
    for name, session in SAMPLES.items():
        (folder / name).write_bytes(b"".join(write_native(session())))
    lines = (line for run in experiment() for line in write_native(run))
    (folder / EXPERIMENT).write_bytes(b"".join(lines))


if __name__ == "__main__":
    write(FOLDER)
