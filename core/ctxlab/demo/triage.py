"""An agent that looks through the logs of nightly jobs for warnings, with or without a policy."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import validated
from ctxlab.demo.jobs import JOBS, read
from ctxlab.demo.model import DONE, QUESTION, answer
from ctxlab.demo.provider import Provider, recorded
from ctxlab.labels import ARM, CONTROL, SCORE, TASK
from ctxlab.model import Session
from ctxlab.runtime.log import Log
from ctxlab.wire.types import Json

MODEL = "claude-sonnet-4-5"
SAMPLE_POLICY = validated({"cap_tool_output": {"tokens": 450, "keep": "both"}})
MAX_CALLS = 25
"""For one question. A policy that keeps taking away what the agent reads would have it read for ever."""
SYSTEM = (
    "You check the nightly data jobs of Larkmere, a chain of grocery shops, for the engineer on the "
    "morning shift.\n\n"
    "Each step of a job writes a log, at logs/JOB/STEP.log. Its last line counts the step's warnings. "
    "Read the log of every step, and find each warning that it counts: a batch with a warning was held "
    "back, and the morning's reports will lack its rows until someone releases it.\n\n"
    "Report the held batches by id, with the reason that the log gives. Never guess at an id. If you "
    "cannot see a whole log, read the part that you lack. Do not run a job again or release a batch "
    "unless you are asked to."
)
TOOLS = [
    {
        "name": "read",
        "description": "Reads a text file, with a number before each line.",
        "input_schema": {
            "type": "object",
            "properties": {
                "path": {"type": "string", "description": "The file, relative to the jobs' folder."},
                "offset": {"type": "integer", "description": "The first line to read. Defaults to 1."},
                "limit": {"type": "integer", "description": "How many lines to read. Defaults to all."},
            },
            "required": ["path"],
        },
    }
]


def run(jobs: Sequence[str], start: datetime, policy: Policy | None = None, **header: Any) -> Session:
    """Asks about each job in turn. With each question, the app puts the time in the system prompt."""
    with TemporaryDirectory() as folder:
        facts = {"agent": "Triage agent", "project": "nightly-jobs", "scripted": True}
        log = Log(Path(folder), tracked=True, **facts, **header)
        provider, messages = Provider(answer, log, start, policy), list[Json]()
        for job in jobs:
            system = f"It is {provider.now:%H:%M on %Y-%m-%d}.\n\n{SYSTEM}"
            body = {"model": MODEL, "system": system, "tools": TOOLS, "cache_control": {"type": "ephemeral"}}
            messages.append({"role": "user", "content": QUESTION.format(job)})
            for _ in range(MAX_CALLS):
                *_, last = content = provider.call(body | {"messages": messages})
                messages.append({"role": "assistant", "content": content})
                if last["type"] != "tool_use":
                    break
                result = {"type": "tool_result", "tool_use_id": last["id"], "content": read(**last["input"])}
                messages.append({"role": "user", "content": [result]})
            provider.now += timedelta(minutes=2)
        return recorded(log.path)


def experiment(policy: Policy = SAMPLE_POLICY) -> Iterator[Session]:
    """Runs each job twice, left alone and under the policy. A session passes if it ends with a report."""
    for number, job in enumerate(JOBS, 1):
        for half_hour, (arm, applied) in enumerate({CONTROL: None, "policy": policy}.items()):
            start = datetime(2026, 11, 13, 6 + number, 30 * half_hour, tzinfo=UTC)
            names = {"id": f"sample-{arm}-{number:02}", "title": f"Checking {job} ({arm} arm)"}
            session = run([job], start, applied, **names)
            said = session.main.of_kind(session.main.turns[-1].output, "assistant")
            score = "pass" if said[0].text.startswith(DONE.format(job)) else "fail"
            yield replace(session, labels={ARM: arm, TASK: job, SCORE: score})
