"""Tool schemas that were loaded and never called."""

import glob

from ctxlab.audit.case import Case
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import Candidate, Draft, Rule, costliest
from ctxlab.audit.wording import listed
from ctxlab.names import tool_name
from ctxlab.text import counted, size

MIN_UNUSED = 3
MIN_TURNS = 5
"""A shorter thread has had no chance to call its tools."""


def find(case: Case) -> Draft | None:
    schemas = [it for it in case.seen("tool_schema") if it.tool]
    called = {it.tool for it in case.thread.blocks if it.kind == "tool_call"}
    unused = [it for it in schemas if it.tool not in called]
    sizes = {tool_name(schema.tool): schema.tokens for schema in unused}
    if len(sizes) < MIN_UNUSED or len(case.turns) < MIN_TURNS:
        return None
    found = [
        Occurrence(case.entered(schema.id), schema.id, tool_name(schema.tool), *case.carried(schema.id))
        for schema in unused
    ]
    if case.thread.role != "main":  # the fix then acts on every thread
        called = {it.tool for t in case.replayer.session.agents for it in t.blocks if it.kind == "tool_call"}
    selection = {"select_tools": {"keep": 0, "always": [glob.escape(it) for it in sorted(called) if it]}}
    return Draft(
        summary=f"{len(sizes):,} of {counted(len({it.tool for it in schemas}), 'loaded tool')} were never "
        f"called. Their schemas take {size(sum(sizes.values()))} tokens of the prompt.",
        detail=f"The largest are {listed(sorted(sizes, key=lambda it: -sizes[it]))}.",
        evidence="Schemas in the window, against the calls in this thread. The fix uses hindsight: another "
        "session may need these tools.",
        advice="Load the tools that this kind of task needs, and let the agent look up the rest.",
        stake="to carry their schemas",
        occurrences=found,
        lead=costliest(found),
        candidates=[Candidate("Load only the tools that were called", selection)],
    )


RULE = Rule("unused-tools", "Tools loaded and never called", "cost", find)
