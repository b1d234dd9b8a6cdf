"""The session that every client is driven through: a skill, an MCP tool, a sub-agent, a capped output,
enough reading to force a compaction, and a second message that resumes the session."""

import json
import random
import sys
from pathlib import Path

from tests.clients.install import ROOT
from tests.clients.programs.client import merged
from tests.clients.sandbox import start
from tests.clients.wire import Reply

MATERIAL = ROOT / "sample_sessions" / "script" / "material"
FILE_CHARACTERS = 16_000
READS = 14
MESSAGES = [
    "Find out why berth fees are a cent off, and say what to change.",
    "Check the last two files again.",
]
SUBAGENT_TASK = "Read the first two files in notes/ and say whether either mentions rounding."
INSTRUCTIONS = """# Harbour office

- Amounts are whole cents. Round once, when the invoice is written.
- Never edit the files under notes/: they are the record of what was agreed.
- Run the fee checks before you call a change finished.
"""
SKILL = """---
name: {name}
description: {description}
---
Work through the steps in order, and stop at the first that fails.

1. Find the vessel's arrival and departure in the gate log.
2. Count each started day at the berth's rate.
3. Compare the sum with the invoice, to the cent.
"""
SKILLS = {
    "check-fees": "Checks a berth invoice against the gate log. Use when a fee is disputed.",
    "plan-dredging": "Plans the dredging of a berth from its soundings. Use when a depth is in doubt.",
}
THINKING = "The fault shows only for stays past midnight, so the days are probably rounded one by one. " * 4


def gate_log(seed, lines):
    pick = random.Random(seed)
    return "".join(
        f"2026-03-{pick.randint(1, 28):02} {pick.randint(0, 23):02}:{pick.randint(0, 59):02} "
        f"{pick.choice(['arrived', 'departed', 'moved'])} vessel={pick.randint(1000, 9999)} "
        f"berth={pick.randint(1, 40)} fee={pick.randint(500, 90000) / 100}\n"
        for _ in range(lines)
    )


def invoices(seed, count):
    pick = random.Random(seed)
    rows = [
        {"invoice": pick.randint(10**5, 10**6), "days": pick.randint(1, 9), "paid": pick.random() < 0.8}
        for _ in range(count)
    ]
    return json.dumps(rows, indent=1)


def notes(count=READS):
    """Files of equal length, in turn prose, code, a log and JSON, which tokenizers pack very differently."""
    prose, code = (
        (MATERIAL / path).read_text(encoding="utf-8") for path in ("research/web.txt", "coding/session.txt")
    )
    files = {}
    for number in range(count):
        offset = number * 2_500
        text = (prose * 9)[offset:], (code * 9)[offset * 2 :], gate_log(number, 400), invoices(number, 400)
        files[f"project/notes/{number}.txt"] = text[number % 4][:FILE_CHARACTERS]
    return files


def project_files(client):
    skills = {
        f"project/{client.skills_folder}/{name}/SKILL.md": SKILL.format(name=name, description=description)
        for name, description in SKILLS.items()
    }
    own = {f"project/{client.instruction_file}": INSTRUCTIONS, "project/gate.log": gate_log("whole", 2500)}
    return notes() | skills | own


def read(client, number):
    thinking = THINKING if number % 3 == 0 else ""
    return Reply(f"Reading file {number}.", [client.shell(f"cat notes/{number}.txt")], thinking)


def script(client):
    side_work = [
        client.use_skill("check-fees"),
        *client.use_mcp("tickets", "get_ticket", {"query": "41"}),
        *client.delegate(SUBAGENT_TASK),
        client.shell("cat gate.log"),
    ]
    return {
        "main": [
            Reply("I will look around first.", [client.shell("ls"), client.shell("ls notes")], THINKING),
            *(Reply(calls=[call]) for call in side_work),
            *(read(client, number) for number in range(READS)),
            Reply("Each day's fee is rounded, and then the total. Round the total alone."),
            *(read(client, number) for number in (READS - 2, READS - 1)),
            Reply("Both files agree with that."),
        ],
        "subagent": [read(client, 0), read(client, 1), client.hand_back("Neither file mentions rounding.")],
    }


def start_scenario(client, folder, **options):
    server = [sys.executable, "-I", "-S", str(Path(__file__).with_name("mcp_server.py"))]
    servers = client.mcp_settings({name: [*server, name] for name in ("tickets", "weather")})
    settings = merged(client.compacts_early, servers)
    return start(
        client, folder, script(client), MESSAGES, settings=settings, files=project_files(client), **options
    )
