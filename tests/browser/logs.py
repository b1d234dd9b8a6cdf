"""Claude Code logs of any length, with usage as a provider would bill it."""

import json
from datetime import UTC, datetime, timedelta

START = datetime(2026, 9, 1, 9, tzinfo=UTC)
OVERHEAD = 9000
TOKENS_PER_LINE = 16


def module(number, lines):
    return "\n".join(f"def step_{number}_{at}(rows): return rows[{at}:]" for at in range(lines))


def claude_code_lines(
    turns,
    session="tidy-parser",
    request="Tidy the parser.",
    result=None,
    tool="Read",
    lines=100,
    chained=False,
):
    """On each turn the agent reads a module. Every tenth names one that only the first result lists.

    If `chained`, each of the others is named by the result before it.
    """
    made = []

    def line(kind, turn, message):
        made.append(
            {"type": kind, "sessionId": session, "cwd": "/home/dev/parser", "message": message}
            | {"uuid": f"{session}-{len(made)}", "parentUuid": made[-1]["uuid"] if made else None}
            | {"timestamp": (START + timedelta(seconds=10 * turn + (kind == "assistant"))).isoformat()}
        )

    line("user", 0, {"role": "user", "content": request})
    cached, fresh = 0, OVERHEAD
    for turn in range(1, turns + 1):
        call = {"type": "tool_use", "id": f"toolu_{session}_{turn}", "name": tool}
        call["input"] = {"file_path": f"src/module_{turn}.py"}
        usage = {"input_tokens": 0, "cache_read_input_tokens": cached, "cache_creation_input_tokens": fresh}
        answer = {"id": f"msg_{session}_{turn}", "role": "assistant", "model": "claude-sonnet-4-6"}
        line("assistant", turn, answer | {"content": [call], "usage": usage | {"output_tokens": 40}})
        listing = "".join(f"\n# see src/module_{it}.py" for it in range(10, 61, 10)) * (turn == 1)
        if chained and (turn + 1) % 10:
            listing += f"\n# next src/module_{turn + 1}.py"
        text = (result or module(turn, lines)) + listing
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
        line("user", turn + 0.5, {"role": "user", "content": [block]})
        cached, fresh = cached + fresh, 60 + TOKENS_PER_LINE * lines
    return [json.dumps(it) + "\n" for it in made]


def write_log(path, turns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(claude_code_lines(turns, **options)), encoding="utf-8")
    return path
