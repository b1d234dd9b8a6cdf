"""Checks a log against ten good practices. The evidence never quotes the log."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Finding, Practice, Status
from ctxlab.audit.instructions import standing_rule
from ctxlab.audit.lanes import lanes
from ctxlab.audit.rules import lost_in_the_middle, oversized_output, silent_truncation, unused_tools
from ctxlab.audit.timeline import WindowLayout
from ctxlab.model import UNDOABLE
from ctxlab.text import counted, percent, size
from ctxlab.tool_calls import may_write

DELIBERATE_CUTS = UNDOABLE - {"shrink"}
MAX_CHUNKS = 10
MAX_UNLOGGED_SHARE = 0.05
MAX_CONCLUSION_TOKENS = 2_000
MEMORY_TOOL = re.compile(r"memor(?:y|ies)|remember|scratchpad|playbook", re.I)
MEMORY_FILE = re.compile(r"\b(?:MEMORY|NOTES|AGENTS|CLAUDE|GEMINI)\.md\b|/memor(?:y|ies)/")
PATH_CHARACTERS = 300
"""How many characters of a call's arguments to search for its target."""


class Judgement(NamedTuple):
    status: Status
    evidence: str
    turn: int | None = None


_passed = partial(Judgement, "pass")
_failed = partial(Judgement, "fail")
_unknown = partial(Judgement, "unknown")


class ByRule(NamedTuple):
    """Findings by rule."""

    ranked: Mapping[str, Finding]
    minor: Mapping[str, Finding]

    def failure(self, *rules: str) -> Judgement | None:
        finding = next((self.ranked[rule] for rule in rules if rule in self.ranked), None)
        return _failed(finding.summary, finding.turn) if finding else None


def _budget(context: AuditContext, found: ByRule) -> Judgement:
    if failure := found.failure("overflow", "context-rot"):
        return failure
    peak = f"The prompt peaked at {size(context.result.totals.peak_prompt_tokens)}"
    if cut := next((turn for turn in context.turns if turn.removed_by(*DELIBERATE_CUTS)), None):
        within = (
            f"within the usable {size(context.usable_window)}, and was first cut back on turn {cut.number:,}"
        )
        return _passed(f"{peak}, {within}.", cut.number)
    return _unknown(f"{peak} of a usable {size(context.usable_window)}, so no budget was put to the test.")


def _raw_output(context: AuditContext, found: ByRule) -> Judgement:
    if failure := found.failure("oversized-output"):
        return failure
    if not (results := context.seen("tool_result")):
        return _unknown("The log has no tool results.")
    largest = max(results, key=lambda result: result.tokens)
    evidence = f"The largest of {counted(len(results), 'tool result')} was {size(largest.tokens)} tokens."
    if "oversized-output" in found.minor:
        evidence += (
            f" What lay beyond {size(oversized_output.LARGE)} each was too little to matter to the bill."
        )
    return _passed(evidence, context.entered(largest.id))


def _reranking(context: AuditContext, found: ByRule) -> Judgement:
    if not (chunks := context.seen("chunk")):
        return _unknown("The log has no retrieved chunks.")
    turn, most = Counter(context.entered(chunk.id) for chunk in chunks).most_common(1)[0]
    if most > MAX_CHUNKS:
        return _failed(f"{most:,} chunks entered at once, where a reranker would pass on a few.", turn)
    if failure := found.failure("duplicate-chunks"):
        return failure
    if any(chunk.score is None for chunk in chunks):
        return _unknown(f"At most {counted(most, 'chunk')} entered at once, but the log has no scores.")
    return _passed(f"At most {counted(most, 'scored chunk')} entered at once, with few or no copies.", turn)


def _compaction(context: AuditContext, found: ByRule) -> Judgement:
    if failure := found.failure("silent-truncation"):
        return failure
    compactions = [turn for turn in context.turns if turn.compactions and turn.parent]
    for turn in compactions:
        recent = context.thread.of_kind(context.thread.turn(turn.parent).output, "assistant", "tool_call")
        if recent and not any(context.holds(turn.number, block.id) for block in recent):
            return _failed("A compaction kept not even the last turn word for word.", turn.number)
    if compactions:
        evidence = f"The latest turn stayed word for word through {counted(len(compactions), 'compaction')}."
        return _passed(evidence, compactions[0].number)
    if rot := found.ranked.get("context-rot"):
        return _failed("The prompt passed the usable window, and was never compacted.", rot.turn)
    return _unknown("The history never grew long enough to need compacting.")


def _relevant_tools(context: AuditContext, found: ByRule) -> Judgement:
    if failure := found.failure("unused-tools"):
        return failure
    if not (loaded := {schema.tool for schema in context.seen("tool_schema") if schema.tool}):
        return _unknown("The log does not show which tools were loaded.")
    if len(context.turns) < unused_tools.MIN_TURNS:
        return _unknown("The thread is too short to show which tools it needs.")
    called = loaded & unused_tools.called_tools(context.thread)
    rest = " The rest cost little." if "unused-tools" in found.minor else ""
    return _passed(f"The agent called {len(called):,} of {counted(len(loaded), 'loaded tool')}.{rest}")


def _durable_facts(context: AuditContext, found: ByRule) -> Judgement:
    for turn in context.turns:
        for call in context.thread.of_kind(turn.output, "tool_call"):
            if MEMORY_TOOL.search(call.tool) or (
                MEMORY_FILE.search(call.text[:PATH_CHARACTERS]) and may_write(call)
            ):
                return _passed("The agent used a memory tool or wrote to a memory file.", turn.number)
    if notes := context.seen("note"):
        evidence = f"{counted(len(notes), 'note')} entered the window from outside the conversation."
        return _passed(evidence, context.entered(notes[0].id))
    for turn in context.turns:
        if any(block.kind == "user" for block in silent_truncation.lost_blocks(context, turn)):
            return _failed("What the user had said was dropped, and no store is in sight.", turn.number)
    return _unknown("The log shows no notes and no memory tool, but a store may lie outside it.")


def _component_tokens(context: AuditContext, found: ByRule) -> Judgement:
    if context.thread.estimated:
        return _failed("The log lacks usage for some or all turns, so their sizes are estimates.")
    unlogged = sum(context.replayed(turn.number).assembly.components["unlogged"] for turn in context.turns)
    if not (tokens := context.result.totals.prompt_tokens):
        return _unknown("This session has no billed prompts of its own.")
    if unlogged > MAX_UNLOGGED_SHARE * tokens:
        return _failed(f"{percent(unlogged / tokens)} of the billed prompt tokens are not in the log.")
    return _passed(f"Every turn has usage, and the log shows {percent(1 - unlogged / tokens)} of the tokens.")


def _evaluation(context: AuditContext, found: ByRule) -> Judgement:
    peak = context.result.totals.peak_prompt_tokens
    if context.evaluated_at is None:
        return _unknown(f"A log does not show evaluations. Yours should reach {size(peak)} tokens.")
    evaluated = size(context.evaluated_at)
    stated = f"You say that your evaluation reaches {evaluated} tokens; the peak was {size(peak)}."
    beyond = next(
        (turn.number for turn in context.turns if context.prompt(turn.number) > context.evaluated_at), None
    )
    return Judgement("fail" if beyond else "pass", stated, beyond)


def _placement(context: AuditContext, found: ByRule) -> Judgement:
    for turn in context.turns:
        for block in silent_truncation.lost_blocks(context, turn):
            if block.pinned or standing_rule(block):
                return _failed("An instruction was dropped from the window altogether.", turn.number)
    if pinned := [block for block in context.stays if context.thread.blocks[block].pinned]:
        layout = WindowLayout(context.steps)
        for turn, changes in zip(context.thread.turns, context.steps, strict=True):
            layout.follow(changes)
            for entry in filter(None, map(layout.entries.get, pinned)):
                if entry.component != "system" and lost_in_the_middle.is_buried(layout, entry):
                    depth = percent(layout.depth(entry))
                    return _failed(f"A pinned instruction sat {depth} of the way through.", turn.number)
        return _passed("No pinned instruction ever sat in the middle half of a long window.")
    return _unknown("The log marks no instruction as critical.")


def _conclusions(context: AuditContext, found: ByRule) -> Judgement:
    children = [lane for lane in lanes(context.replayer) if lane.parent == context.thread.id]
    if not (returned := [lane for lane in children if lane.returned_block is not None]):
        return _unknown(
            "No sub-agent's answer is in the log." if children else "The log has no sub-agent thread."
        )
    raw = [
        lane
        for lane in returned
        if lane.returned_tokens > max(MAX_CONCLUSION_TOKENS, lane.gathered_tokens / 4)
    ]
    worst = max(raw or returned, key=lambda lane: lane.returned_tokens)
    who = f"Of {len(returned):,} sub-agents, the wordiest" if returned[1:] else "The sub-agent"
    evidence = (
        f"{who} returned {size(worst.returned_tokens)} tokens, having gathered {size(worst.gathered_tokens)}."
    )
    return Judgement("fail" if raw else "pass", evidence, worst.returned_turn)


PRACTICES: dict[str, tuple[str, Callable[[AuditContext, ByRule], Judgement]]] = {
    "budget": ("A token budget holds", _budget),
    "raw-output": ("Raw tool output stays out", _raw_output),
    "reranking": ("Retrieval is reranked", _reranking),
    "compaction": ("History compacts and keeps recent turns", _compaction),
    "relevant-tools": ("Only relevant tools are loaded", _relevant_tools),
    "durable-facts": ("Durable facts live in a store", _durable_facts),
    "component-tokens": ("Tokens per component are logged", _component_tokens),
    "evaluation": ("An evaluation at long context exists", _evaluation),
    "placement": ("Critical instructions sit at the start or the end", _placement),
    "conclusions": ("Sub-agents return conclusions", _conclusions),
}


def checklist(
    context: AuditContext, ranked: Iterable[Finding], minor: Iterable[Finding]
) -> tuple[Practice, ...]:
    found = ByRule(
        {finding.rule: finding for finding in ranked}, {finding.rule: finding for finding in minor}
    )
    return tuple(Practice(key, name, *judge(context, found)) for key, (name, judge) in PRACTICES.items())
