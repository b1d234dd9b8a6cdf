"""A scripted run under a policy, in which the model goes back for what was cut in each of three ways."""

import re

from tests.live.server import Server, tool_use
from tests.proxy.agent import Agent, ledger, policy_of, proxy_to, results_in

POLICY = policy_of("clear_tool_results.keep=1")
HEADERS = {"user-agent": "claude-cli/2.1.0", "x-claude-code-session-id": "ledgers"}
INVOICE = "INV_20931_north"
FILES = {name: ledger(name, 150) for name in ("north.txt", "south.txt", "east.txt", "west.txt")}
FILES["north.txt"] += f"The unpaid one is {INVOICE}, since March.\n"
RESULTS = [
    *FILES.values(),
    FILES["south.txt"],
    FILES["east.txt"],
    "Sent.",
    ledger("west, rewritten", 150),
    None,
]
"""By turn. Turn 5 reads a file again, 6 fetches by a pointer, 7 uses a value, and 8 reads a changed file."""


def answer(body):
    results = results_in(body)
    match len(results) + 1:
        case 5:
            return [tool_use("Bash", command="cat south.txt")]
        case 6:
            return [tool_use("Read", file_path=re.search(r"\[full text: (.+?)\]", results[2])[1])]
        case 7:
            return [tool_use("Remind", invoice=INVOICE)]
        case 8:
            return [tool_use("Read", file_path="west.txt")]
        case 9:
            return "All berths are settled."
    return [tool_use("Read", file_path=list(FILES)[len(results)])]


def steps(folder, policy=POLICY):
    """Makes one call at a time, and yields the agent after each."""
    with (
        Server(answer=answer) as server,
        proxy_to(server.url, folder, policy=policy, labels={"quay": "east"}) as url,
    ):
        agent = Agent(server, url, headers=HEADERS)
        for result in RESULTS:
            agent.step(result)
            yield agent
