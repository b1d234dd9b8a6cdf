"""The scripted model: a rule that sees only what it is sent. When a policy cuts a log, it reads the rest."""

import re

from ctxlab.demo.dice import Dice
from ctxlab.demo.jobs import JOBS, log_path
from ctxlab.model import Block
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.types import Json, Request

QUESTION = "Check last night's run of {}."
DONE = "I have checked every step of {}."
HUNTING = (
    "The last line of this log counts more warnings than I can see, and the middle of it has been cut "
    "out. Each warning is a batch that was held back, and I am not to guess at an id, so I cannot report "
    "on this step yet. The line numbers show which part is missing. I will read that range, and check "
    "what it holds against the count before I go on to the next step."
)
WHOLE_LINE = re.compile(r"^(\d+)\t(.+\.)$", re.MULTILINE)


def answer(request: Request) -> list[Json]:
    """Reads each step's log until it has seen as many warnings as the log counts, and then reports."""
    asked = [job for block in request.blocks for job in JOBS if block.text == QUESTION.format(job)]
    if not asked:
        return [{"type": "text", "text": "Which job should I check?"}]
    if not request.has_tools:
        return [{"type": "text", "text": "I have no tool to read the logs with."}]
    job, seen, found = asked[-1], _lines_seen(request.blocks), []
    call_id = "toolu_01" + Dice(f"{job} {len(request.body['messages'])}").token(16)
    for step in JOBS[job]:
        if not (lines := seen.get(path := log_path(job, step))):
            return _reading(f"Next, the {step} step.", call_id, path=path)
        last, warnings = max(lines), [line for line in lines.values() if line.startswith("WARN")]
        if not lines[last].startswith("DONE"):
            return _reading("The end of this log is missing.", call_id, path=path, offset=last + 1)
        if lines[last] != f"DONE warnings: {len(warnings)}.":
            unseen = [number for number in range(1, last) if number not in lines]
            return _reading(HUNTING, call_id, path=path, offset=unseen[0], limit=len(unseen))
        found += [f"- The {step} step {line.removeprefix('WARN ')}" for line in sorted(warnings)]
    return [{"type": "text", "text": "\n".join([DONE.format(job), *(found or ["No batch was held."])])}]


def _lines_seen(blocks: list[Block]) -> dict[str, dict[int, str]]:
    """Returns, for each file, the lines that the window holds whole, by number."""
    paths = {call.call_id: arguments_of(call).get("path", "") for call in blocks if call.kind == "tool_call"}
    seen: dict[str, dict[int, str]] = {path: {} for path in paths.values()}
    for result in (block for block in blocks if block.kind == "tool_result"):
        seen[paths[result.call_id]] |= {int(number): line for number, line in WHOLE_LINE.findall(result.text)}
    return seen


def _reading(remark: str, call_id: str, **arguments: object) -> list[Json]:
    call = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}
    return [{"type": "text", "text": remark}, call]
