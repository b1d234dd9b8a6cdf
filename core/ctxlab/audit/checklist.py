"""Checks a log against ten good practices. The evidence never quotes the log."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ctxlab.audit.case import Case
from ctxlab.audit.findings import Finding, Practice, Status
from ctxlab.audit.instructions import standing_rule
from ctxlab.audit.lanes import lanes
from ctxlab.audit.rules import lost_in_the_middle, oversized_output, silent_truncation, unused_tools
from ctxlab.audit.timeline import Layout
from ctxlab.model import UNDOABLE
from ctxlab.text import counted, percent, size
from ctxlab.tool_calls import may_write

MAX_CHUNKS = 10
MAX_UNLOGGED_SHARE = 0.05
MAX_CONCLUSION_TOKENS = 2_000
MEMORY_TOOL = re.compile(r"memor(?:y|ies)|remember|scratchpad|playbook", re.I)
MEMORY_FILE = re.compile(r"\b(?:MEMORY|NOTES|AGENTS|CLAUDE|GEMINI)\.md\b|/memor(?:y|ies)/")
PATH_CHARACTERS = 300
"""How many characters of a call's arguments to search for its target."""


class Judged(NamedTuple):
    status: Status
    evidence: str
    turn: int | None = None


class Found(NamedTuple):
    """Findings by rule."""

    ranked: Mapping[str, Finding]
    minor: Mapping[str, Finding]

    def failure(self, *rules: str) -> Judged | None:
        finding = next((self.ranked[rule] for rule in rules if rule in self.ranked), None)
        return Judged("fail", finding.summary, finding.turn) if finding else None


def _budget(case: Case, found: Found) -> Judged:
    if failure := found.failure("overflow", "context-rot"):
        return failure
    peak = f"The prompt peaked at {size(case.result.totals.peak_prompt_tokens)}"
    if cut := next((it for it in case.turns if _is_managed(case, it.number)), None):
        within = (
            f"within the usable {size(case.usable_window)}, and was first cut back on turn {cut.number:,}"
        )
        return Judged("pass", f"{peak}, {within}.", cut.number)
    return Judged(
        "unknown", f"{peak} of a usable {size(case.usable_window)}, so no budget was put to the test."
    )


def _is_managed(case: Case, number: int) -> bool:
    return any(it.cause in UNDOABLE - {"shrink"} and it.removed for it in case.thread.turn(number).edits)


def _raw_output(case: Case, found: Found) -> Judged:
    if failure := found.failure("oversized-output"):
        return failure
    if not (results := case.seen("tool_result")):
        return Judged("unknown", "The log has no tool results.")
    largest = max(results, key=lambda it: it.tokens)
    evidence = f"The largest of {counted(len(results), 'tool result')} was {size(largest.tokens)} tokens."
    if "oversized-output" in found.minor:
        evidence += (
            f" What lay beyond {size(oversized_output.LARGE)} each was too little to matter to the bill."
        )
    return Judged("pass", evidence, case.entered(largest.id))


def _reranking(case: Case, found: Found) -> Judged:
    if not (chunks := case.seen("chunk")):
        return Judged("unknown", "The log has no retrieved chunks.")
    turn, most = Counter(case.entered(it.id) for it in chunks).most_common(1)[0]
    if most > MAX_CHUNKS:
        return Judged("fail", f"{most:,} chunks entered at once, where a reranker would pass on a few.", turn)
    if failure := found.failure("duplicate-chunks"):
        return failure
    if any(it.score is None for it in chunks):
        return Judged(
            "unknown", f"At most {counted(most, 'chunk')} entered at once, but the log has no scores."
        )
    return Judged(
        "pass", f"At most {counted(most, 'scored chunk')} entered at once, with few or no copies.", turn
    )


def _compaction(case: Case, found: Found) -> Judged:
    if failure := found.failure("silent-truncation"):
        return failure
    compactions = [it for it in case.turns if it.compactions and it.parent]
    for turn in compactions:
        recent = case.output(case.thread.turn(turn.parent), "assistant", "tool_call")
        if recent and not any(case.holds(turn.number, it.id) for it in recent):
            return Judged("fail", "A compaction kept not even the last turn word for word.", turn.number)
    if compactions:
        evidence = f"The latest turn stayed word for word through {counted(len(compactions), 'compaction')}."
        return Judged("pass", evidence, compactions[0].number)
    if rot := found.ranked.get("context-rot"):
        return Judged("fail", "The prompt passed the usable window, and was never compacted.", rot.turn)
    return Judged("unknown", "The history never grew long enough to need compacting.")


def _relevant_tools(case: Case, found: Found) -> Judged:
    if failure := found.failure("unused-tools"):
        return failure
    if not (loaded := {it.tool for it in case.seen("tool_schema") if it.tool}):
        return Judged("unknown", "The log does not show which tools were loaded.")
    if len(case.turns) < unused_tools.MIN_TURNS:
        return Judged("unknown", "The thread is too short to show which tools it needs.")
    called = loaded & {it.tool for it in case.thread.blocks if it.kind == "tool_call"}
    rest = " The rest cost little." if "unused-tools" in found.minor else ""
    return Judged("pass", f"The agent called {len(called):,} of {counted(len(loaded), 'loaded tool')}.{rest}")


def _durable_facts(case: Case, found: Found) -> Judged:
    for turn in case.turns:
        for call in case.output(turn, "tool_call"):
            if MEMORY_TOOL.search(call.tool) or (
                MEMORY_FILE.search(call.text[:PATH_CHARACTERS]) and may_write(call)
            ):
                return Judged("pass", "The agent used a memory tool or wrote to a memory file.", turn.number)
    if notes := case.seen("note"):
        evidence = f"{counted(len(notes), 'note')} entered the window from outside the conversation."
        return Judged("pass", evidence, case.entered(notes[0].id))
    for turn in case.turns:
        if any(it.kind == "user" for it in silent_truncation.lost_blocks(case, turn)):
            return Judged(
                "fail", "What the user had said was dropped, and no store is in sight.", turn.number
            )
    return Judged("unknown", "The log shows no notes and no memory tool, but a store may lie outside it.")


def _component_tokens(case: Case, found: Found) -> Judged:
    if case.thread.estimated:
        return Judged("fail", "The log lacks usage for some or all turns, so their sizes are estimates.")
    unlogged = sum(case.replayed(it.number).assembly.components["unlogged"] for it in case.turns)
    if not (tokens := case.result.totals.prompt_tokens):
        return Judged("unknown", "This session has no billed prompts of its own.")
    if unlogged > MAX_UNLOGGED_SHARE * tokens:
        return Judged("fail", f"{percent(unlogged / tokens)} of the billed prompt tokens are not in the log.")
    return Judged(
        "pass", f"Every turn has usage, and the log shows {percent(1 - unlogged / tokens)} of the tokens."
    )


def _evaluation(case: Case, found: Found) -> Judged:
    peak = case.result.totals.peak_prompt_tokens
    if case.evaluated_at is None:
        return Judged("unknown", f"A log does not show evaluations. Yours should reach {size(peak)} tokens.")
    stated = (
        f"You say that your evaluation reaches {size(case.evaluated_at)} tokens; the peak was {size(peak)}."
    )
    beyond = next((it.number for it in case.turns if case.prompt(it.number) > case.evaluated_at), None)
    return Judged("fail" if beyond else "pass", stated, beyond)


def _placement(case: Case, found: Found) -> Judged:
    for turn in case.turns:
        for block in silent_truncation.lost_blocks(case, turn):
            if block.pinned or standing_rule(block):
                return Judged("fail", "An instruction was dropped from the window altogether.", turn.number)
    if pinned := [it for it in case.stays if case.thread.blocks[it].pinned]:
        layout = Layout(case.steps)
        for turn, changes in zip(case.thread.turns, case.steps, strict=True):
            layout.follow(changes)
            for entry in filter(None, map(layout.entries.get, pinned)):
                if entry.component != "system" and lost_in_the_middle.is_buried(layout, entry):
                    depth = percent(layout.depth(entry))
                    return Judged(
                        "fail", f"A pinned instruction sat {depth} of the way through.", turn.number
                    )
        return Judged("pass", "No pinned instruction ever sat in the middle half of a long window.")
    return Judged("unknown", "The log marks no instruction as critical.")


def _conclusions(case: Case, found: Found) -> Judged:
    children = [it for it in lanes(case.replayer) if it.parent == case.thread.id]
    if not (returned := [it for it in children if it.returned_block is not None]):
        return Judged(
            "unknown",
            "No sub-agent's answer is in the log." if children else "The log has no sub-agent thread.",
        )
    raw = [it for it in returned if it.returned_tokens > max(MAX_CONCLUSION_TOKENS, it.gathered_tokens / 4)]
    worst = max(raw or returned, key=lambda it: it.returned_tokens)
    who = f"Of {len(returned):,} sub-agents, the wordiest" if returned[1:] else "The sub-agent"
    evidence = (
        f"{who} returned {size(worst.returned_tokens)} tokens, having gathered {size(worst.gathered_tokens)}."
    )
    return Judged("fail" if raw else "pass", evidence, worst.returned_turn)


PRACTICES: dict[str, tuple[str, Callable[[Case, Found], Judged]]] = {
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


def checklist(case: Case, ranked: Iterable[Finding], minor: Iterable[Finding]) -> tuple[Practice, ...]:
    found = Found({it.rule: it for it in ranked}, {it.rule: it for it in minor})
    return tuple(Practice(key, name, *judge(case, found)) for key, (name, judge) in PRACTICES.items())
