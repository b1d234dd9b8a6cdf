"""Sets what ctxlab reads from a run's logs beside what the model received."""

import json
from dataclasses import dataclass
from itertools import pairwise

from ctxlab.importer import import_logs
from ctxlab.model import Block, Turn
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.clients.wire import Request

COMPONENTS = ("system", "tools", "tool_output")
BILLED = ("input", "cache_write", "cache_read", "output")


def absent(text, other):
    """The lines of `text` that are nowhere in `other`."""
    whole_lines = set(other.splitlines())
    return [line for line in text.splitlines() if line not in whole_lines and line.strip() not in other]


@dataclass
class Pair:
    """One turn as ctxlab has it, and the request that it was."""

    turn: Turn
    window: list[Block]
    request: Request

    @property
    def label(self):
        return f"{self.request.role} turn {self.turn.number}"

    @property
    def prompt(self):
        return sum(block.tokens for block in self.window)

    @property
    def unlogged(self):
        return self.tokens("unlogged") / self.request.bill.prompt

    def tokens(self, component):
        return sum(block.tokens for block in self.window if self._component(block) == component)

    def error(self, component):
        """Relative to the truth. Where the truth is nothing, any tokens are an error of 100%."""
        ours, truth = self.tokens(component), self.request.tokens(component)
        return (ours - truth) / truth if truth else float(ours > 0)

    def missing_lines(self, component):
        """Lines that were sent as the component, and that no block of the window holds."""
        return absent(self.request.text(component), "\n".join(block.text for block in self.window))

    def unsent_lines(self, component):
        """Lines of the window's blocks of the component that were not sent."""
        ours = "\n".join(block.text for block in self.window if block.component == component)
        return absent(ours, "\n".join(part.text for part in self.request.parts))

    def our_tools(self):
        """Names without their namespace, which logs and requests spell differently."""
        return sorted(block.tool.rpartition(".")[2] for block in self.window if block.kind == "tool_schema")

    def true_tools(self):
        schemas = [json.loads(part.text) for part in self.request.parts if part.component == "tools"]
        return sorted(tool["name"] for schema in schemas for tool in schema.get("tools", [schema]))

    def _component(self, block):
        # Some clients send instruction files and skill listings inside the system prompt.
        is_inside = block.kind in ("note", "injected") and block.text.strip() in self.request.text("system")
        return "system" if is_inside and block.text.strip() else block.component


class Comparison:
    def __init__(self, run):
        self.run, store = run, Store()
        self.imported = import_logs(store, [run.logs])
        self.summaries = summaries(store, store.prices())
        self.sessions = [store.load(session) for session in self.imported.session_ids]

    def turns(self, role):
        """The calls of a role with their threads, without those that a fork only repeats."""
        threads = [thread for session in self.sessions for thread in session.threads if thread.role == role]
        return [
            (thread, turn)
            for thread in threads
            for turn in thread.turns
            if not (turn.copied or turn.inherited)
        ]

    def pairs(self, *roles):
        """Of the given roles, or of the main thread and sub-agents. Raises if a turn is missing or extra."""
        return [
            Pair(turn, thread.window(turn.number), request)
            for role in roles or ("main", "subagent")
            for (thread, turn), request in zip(self.turns(role), self.run.billed(role), strict=True)
        ]

    def summariser_prompts(self):
        """A summariser's call is a thread of its own, or a side call of a turn."""
        sides = (
            call for _, turn in self.turns("main") for call in turn.side_calls if call.purpose == "compaction"
        )
        calls = [*(turn for _, turn in self.turns("summariser")), *sides]
        return [call.usage.prompt for call in calls if call.usage]

    def our_bill(self):
        """The sessions' totals, and what is priced beside them: Gemini's thinking."""
        extras = [turn.extra_usage for role in ("main", "subagent") for _, turn in self.turns(role)]
        return {
            name: sum(getattr(summary, f"{name}_tokens") for summary in self.summaries)
            + sum(getattr(usage, name) for usage in extras if usage)
            for name in BILLED
        }

    def true_bill(self, *roles):
        return {
            name: sum(getattr(request.bill, name) for request in self.run.billed(*roles)) for name in BILLED
        }

    def our_compactions(self):
        return sum(summary.compactions for summary in self.summaries)

    def true_compactions(self):
        """Runs of summariser calls: some clients make two for one compaction."""
        roles = [request.role for request in self.run.billed("main", "summariser")]
        return sum(pair == ("main", "summariser") for pair in pairwise(roles))
