"""The task of every framework's agent: 24 calls for four messages, with two tools and a search."""

import random

from tests.clients.scenario import gate_log, invoices
from tests.clients.wire import Call, Reply

INSTRUCTIONS = (
    "You settle billing disputes for a harbour office. Look up the tariff before you quote a rule. "
    "Amounts are whole cents. Name the invoice and the berth behind every figure that you give."
)
AUDITOR_INSTRUCTIONS = "You audit one berth. Read its gate log, and answer in one sentence."
AUDITOR_TASK = "Does the gate log of north-9 show a vessel that left twice?"
AUDITOR_ANSWER = "No vessel left north-9 twice."
THINKING = "The gate log and the invoices have to agree on the days, so I will read both before I answer. "
TOPICS = ("overnight stays", "shore power", "late payment", "storm closures")
MESSAGES = [f"A customer disputes our charges for {topic}. Were they right?" for topic in TOPICS]


def read_gate_log(berth: str) -> str:
    """Returns a berth's arrivals and departures."""
    return gate_log(berth, 40)


def list_invoices(account: str) -> str:
    """Returns an account's invoices."""
    return invoices(account, 30)


def passages(query):
    """The tariff's three best passages for a query, as (source, text, score)."""
    pick = random.Random(query)
    return [
        (
            f"tariff/{(section := pick.randint(100, 999))}.md",
            f"Section {section}, on {query}. "
            + " ".join(
                f"A vessel of {pick.randint(8, 90)} metres pays {pick.randint(900, 9000)} cents a day."
                for _ in range(8)
            ),
            score,
        )
        for score in (0.9, 0.7, 0.4)
    ]


def search_tariff(query: str) -> str:
    """Searches the harbour's tariff."""
    return "\n\n".join(text for _, text, _ in passages(query))


def _replies(number, topic):
    return [
        Reply(calls=[Call("search_tariff", {"query": f"rules for {topic}"})], thinking=THINKING),
        Reply("I will check the gate.", [Call("read_gate_log", {"berth": f"east-{number}"})]),
        Reply(
            calls=[
                Call("read_gate_log", {"berth": f"west-{number}"}),
                Call("list_invoices", {"account": f"ACC-10{number}"}),
            ],
            thinking=THINKING * 2,
        ),
        Reply(calls=[Call("search_tariff", {"query": f"refunds for {topic}"})]),
        Reply(calls=[Call("list_invoices", {"account": f"ACC-20{number}"})]),
        Reply(f"The charges for {topic} follow the tariff, so no refund is due."),
    ]


SCRIPT = {message: _replies(number, TOPICS[number]) for number, message in enumerate(MESSAGES)}
"""The replies to each message. An agent that has the tool `ask_auditor` gets `DELEGATING_SCRIPT`."""
DELEGATING_SCRIPT = SCRIPT | {
    MESSAGES[1]: [Reply(calls=[Call("ask_auditor", {"request": AUDITOR_TASK})]), *SCRIPT[MESSAGES[1]]]
}
AUDITOR_SCRIPT = {
    AUDITOR_TASK: [Reply(calls=[Call("read_gate_log", {"berth": "north-9"})]), Reply(AUDITOR_ANSWER)]
}
