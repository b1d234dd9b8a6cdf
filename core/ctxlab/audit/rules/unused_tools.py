"""Finds tool schemas that were loaded and never called."""

import glob

from ctxlab.audit.context import AuditContext
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, costliest
from ctxlab.audit.wording import listed
from ctxlab.model import Thread
from ctxlab.names import tool_name
from ctxlab.text import counted, size

MIN_UNUSED = 3
MIN_TURNS = 5
"""A shorter thread has had no chance to call its tools."""


def called_tools(thread: Thread) -> set[str]:
    return {block.tool for block in thread.blocks if block.kind == "tool_call"}


def find(context: AuditContext) -> DraftFinding | None:
    schemas = [schema for schema in context.seen("tool_schema") if schema.tool]
    called = called_tools(context.thread)
    unused = [schema for schema in schemas if schema.tool not in called]
    sizes = {tool_name(schema.tool): schema.tokens for schema in unused}
    if len(sizes) < MIN_UNUSED or len(context.turns) < MIN_TURNS:
        return None
    found = [context.occurrence(schema, tool_name(schema.tool)) for schema in unused]
    if context.thread.role != "main":  # the fix then acts on every thread
        called = set().union(*map(called_tools, context.replayer.session.agents))
    selection = {"select_tools": {"keep": 0, "always": list(map(glob.escape, sorted(called - {""})))}}
    loaded = counted(len({schema.tool for schema in schemas}), "loaded tool")
    return DraftFinding(
        summary=f"{len(sizes):,} of {loaded} were never called. "
        f"Their schemas take {size(sum(sizes.values()))} tokens of the prompt.",
        detail=f"The largest are {listed(sorted(sizes, key=lambda tool: -sizes[tool]))}.",
        evidence="Schemas in the window, against the calls in this thread. The fix uses hindsight: another "
        "session may need these tools.",
        advice="Load the tools that this kind of task needs, and let the agent look up the rest.",
        stake="to carry their schemas",
        occurrences=found,
        lead=costliest(found),
        candidates=[Candidate("Load only the tools that were called", selection)],
    )


RULE = Rule("unused-tools", "Tools loaded and never called", "cost", find)
