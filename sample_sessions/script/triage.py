"""An agent that looks through the logs of nightly jobs for warnings. Its sessions have billed usage.

The model is a rule that sees only what it is sent. So when a policy cuts a log, it reads the rest.
"""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import validated
from ctxlab.labels import ARM, CONTROL, TASK
from ctxlab.model import Session
from ctxlab.runtime.log import Log
from ctxlab.wire.types import Json
from sample_sessions.script.provider import Provider, recorded
from sample_sessions.script.stage import Dice, cues, schema

MODEL = "claude-sonnet-4-5"
POLICY = validated({"cap_tool_output": {"tokens": 450, "keep": "both"}})
CUES = cues("triage/agent.txt")
WORDS = {cue.verb: cue.body for cue in CUES}
JOBS = {cue.argument: cue.body.split() for cue in CUES if cue.verb == "job"}
TOOLS = [json.loads(schema(cue).text) for cue in CUES if cue.verb == "tool"]
WHOLE_LINE = re.compile(r"^(\d+)\t(.+\.)$", re.MULTILINE)


def log_lines(path: str) -> list[str]:
    dice = Dice(path)
    entry = "INFO loaded {} rows from shop {} in {} milliseconds."
    lines = [
        entry.format(dice.between(200, 9000), shop, dice.between(40, 900))
        for shop in range(101, 101 + dice.between(36, 60))
    ]
    if warnings := dice.pick((0, 1, 1)):
        at = dice.between(0, len(lines) - 1)
        lines[at] = f"WARN held batch B-{dice.token(6)}: {dice.pick(WORDS['warnings'].splitlines())}."
    return [*lines, f"DONE warnings: {warnings}."]


def read(path: str, offset: int = 1, limit: int | None = None) -> str:
    numbered = [f"{number}\t{line}" for number, line in enumerate(log_lines(path), 1)]
    return "\n".join(numbered[offset - 1 :][:limit])


def model(messages: list[Json]) -> list[Json]:
    """Reads each step's log until it has seen as many warnings as the log counts, and then reports."""
    job = next(it["content"] for it in reversed(messages) if isinstance(it["content"], str)).split()[-1][:-1]
    seen, found = _lines_seen(messages), []
    call_id = f"toolu_01{Dice(f'{job} {len(messages)}').token(16)}"
    for step in JOBS[job]:
        if not (lines := seen.get(path := f"logs/{job}/{step}.log")):
            return _reading(f"Next, the {step} step.", call_id, path=path)
        warnings = [line for line in lines.values() if line.startswith("WARN")]
        if lines[max(lines)] != f"DONE warnings: {len(warnings)}.":
            unseen = [number for number in range(1, max(lines)) if number not in lines]
            return _reading(WORDS["hunting"], call_id, path=path, offset=unseen[0], limit=len(unseen))
        found += [f"- The {step} step {line.removeprefix('WARN ')}" for line in sorted(warnings)]
    report = "\n".join([f"I have checked every step of {job}.", *(found or ["No batch was held."])])
    return [{"type": "text", "text": report}]


def _lines_seen(messages: list[Json]) -> dict[str, dict[int, str]]:
    """Returns, for each file, the lines that the messages hold whole, by number."""
    parts = [part for it in messages if isinstance(it["content"], list) for part in it["content"]]
    paths = {part["id"]: part["input"]["path"] for part in parts if part["type"] == "tool_use"}
    seen: dict[str, dict[int, str]] = {path: {} for path in paths.values()}
    for result in (part for part in parts if part["type"] == "tool_result"):
        lines = WHOLE_LINE.findall(result["content"])
        seen[paths[result["tool_use_id"]]] |= {int(number): line for number, line in lines}
    return seen


def _reading(remark: str, call_id: str, **arguments: object) -> list[Json]:
    call = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}
    return [{"type": "text", "text": remark}, call]


def run(jobs: Sequence[str], start: datetime, policy: Policy | None = None, **header: Any) -> Session:
    """Asks about each job in turn. With each question, the app puts the time in the system prompt."""
    with TemporaryDirectory() as folder:
        facts = {"agent": "Triage agent", "project": "nightly-jobs", "scripted": True}
        log = Log(Path(folder), tracked=True, **facts, **header)
        provider, messages = Provider(model, log, start, policy), list[Json]()
        for job in jobs:
            system = f"It is {provider.now:%H:%M on %Y-%m-%d}.\n\n{WORDS['system']}"
            body = {"model": MODEL, "system": system, "tools": TOOLS, "cache_control": {"type": "ephemeral"}}
            messages.append({"role": "user", "content": f"Check last night's run of {job}."})
            while messages[-1]["role"] == "user":
                *_, last = content = provider.call(body | {"messages": messages})
                messages.append({"role": "assistant", "content": content})
                if last["type"] == "tool_use":
                    result = {"type": "tool_result", "tool_use_id": last["id"]}
                    messages.append(
                        {"role": "user", "content": [result | {"content": read(**last["input"])}]}
                    )
            provider.now += timedelta(minutes=2)
        return recorded(log.path)


def session() -> Session:
    """A shift of six questions, each of which changes the time and so breaks the cache."""
    start = datetime(2026, 11, 12, 7, 5, tzinfo=UTC)
    return run(list(JOBS)[:6], start, id="sample-triage", title="Checking six nightly jobs for held batches")


def experiment() -> Iterator[Session]:
    """Each job twice: left alone, and under the policy."""
    for number, job in enumerate(JOBS, 1):
        for half_hour, (arm, policy) in enumerate({CONTROL: None, "policy": POLICY}.items()):
            yield run(
                [job],
                datetime(2026, 11, 13, 6 + number, 30 * half_hour, tzinfo=UTC),
                policy,
                id=f"sample-{arm}-{number:02}",
                title=f"Checking {job} ({arm} arm)",
                labels={ARM: arm, TASK: job},
            )
