"""Warns of parts of a policy that do nothing, or something unexpected, on a given log."""

from collections.abc import Iterator

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import nearest
from ctxlab.assembler.strategy import is_named
from ctxlab.model import Session
from ctxlab.replay.loop import ran_under, target_threads, undone_edits
from ctxlab.replay.own_rules import is_own_preset, own_caps
from ctxlab.replay.results import Outcome
from ctxlab.replay.values import is_json
from ctxlab.text import counted

NEED_RESULTS = ("scratch", "cap_tool_output", "clear_tool_results", "clear_superseded", "clear_when_cold")
RANKING_RULES = {
    "embedder": ("retrieval", "select_tools", "select_history", "placement"),
    "reranker": ("retrieval", "placement"),
}
TOOL_KEYS = (
    *(("components", key) for key in ("retrieved", "memory")),
    *((table, "tools") for table in ("scratch", "json_fields", "clear_superseded", "isolate")),
    *((table, "exempt") for table in ("clear_tool_results", "clear_when_cold", "prune")),
    ("select_tools", "always"),
)
"""The keys whose tools are looked for in the log. Not `[thin]`'s or `[cap_tool_output]`'s, where presets
name tools that most logs lack."""


def idle_rules(session: Session, outcome: Outcome) -> dict[str, str]:
    """Returns each rule that is on but changed nothing, with the reason."""
    policy = outcome.policy
    if ran_under(session.main, policy) or session.lacks("content"):
        return {}
    active = outcome.active_rules()
    if len(outcome.threads) < len(session.agents):
        active.add("isolate")
    if policy.recall and _leaves_paths(outcome):
        active.add("recall")
    lacking = dict(_lacking(session, policy)) | {"recall": "No other rule shortens a block of this log."}
    is_share = policy.compaction and isinstance(policy.compaction.threshold, str)
    if is_share and all(turn.limit is None for turn in outcome.threads[0].turns):
        lacking["compaction"] = "Its threshold is a share, and the model's window size is not known."
    rules = [strategy.rule for strategy in policy.strategies()]
    applied = rules if is_own_preset(session, session.main, policy) else own_caps(session, policy)
    lacking |= dict.fromkeys(applied, "It is the agent's own rule, which the log shows already applied.")
    idle = {rule: lacking.get(rule, "It never acts on this log.") for rule in rules if rule not in active}
    for kind, users in RANKING_RULES.items():
        if getattr(policy, kind) and not set(users) & set(rules):
            idle[kind] = f"Nothing ranks with it. Switch on one of {', '.join(users)}."
    return idle


def _leaves_paths(outcome: Outcome) -> bool:
    """Whether any block got the path of its full text. The edit is that of the rule that shortened it."""
    edits = (edit for result in outcome.threads for turn in result.turns for edit in turn.assembly.recorded)
    return any(edit.after and edit.after.original for edit in edits)


def unknown_tools(session: Session, policy: Policy) -> list[str]:
    """Returns a warning for each tool that the policy names and the log does not have."""
    tools = sorted({block.tool for thread in session.agents for block in thread.blocks} - {""})
    found = []
    for table, key in TOOL_KEYS if tools else ():
        for name in getattr(getattr(policy, table), key, ()):
            if not any(is_named(tool, [name]) for tool in tools):
                found.append(
                    f"{table}.{key}: this log has no tool {name}. Did you mean {nearest(name, tools)}?"
                )
    return found


def undone(session: Session, policy: Policy) -> list[str]:
    """Returns a warning if the policy undoes any of the agent's own edits, as it may by default."""
    threads = target_threads(session, policy)
    count = sum(len(undone_edits(turn, policy)) for thread in threads for turn in thread.turns)
    if not count or ran_under(session.main, policy):
        return []
    cuts = counted(count, "cut")
    return [f'The policy undoes {cuts} that the agent made itself. With logged_edits = "keep" it would not.']


def unpriced_models(outcome: Outcome) -> list[str]:
    return [note.model for note in outcome.price_notes if note.kind == "unpriced"]


def _lacking(session: Session, policy: Policy) -> Iterator[tuple[str, str]]:
    """Yields each rule that lacks something to work on, in the log or in its settings, and says what."""
    threads = target_threads(session, policy)
    blocks = [block for thread in threads for block in thread.blocks]
    kinds = {block.kind for block in blocks}
    results = [block for block in blocks if block.kind == "tool_result"]
    if not results:
        yield from ((rule, "This log has no tool results.") for rule in NEED_RESULTS)
    if "tool_schema" not in kinds:
        yield "select_tools", "This log has no tool schemas."
    if "thinking" not in kinds:
        yield "drop_thinking", "This log has no thinking."
    is_retrieved = any(is_named(result.tool, policy.components.retrieved) for result in results)
    if "chunk" not in kinds and not is_retrieved:
        advice = "Name the tools that retrieve in components.retrieved."
        yield "retrieval", f"This log has no retrieved chunks. {advice}"
    if not any(map(is_json, results)):
        yield "json_fields", "This log has no JSON tool results."
    elif policy.json_fields and not policy.json_fields.keep:
        yield "json_fields", "Name the fields to keep."
    has_pins = any(block.pinned for block in blocks) or (policy.placement and policy.placement.pin)
    if "chunk" not in kinds and not has_pins:
        yield "placement", "This log has no pinned blocks and no chunks. Give a text to pin."
    if policy.isolate and not (policy.isolate.tools or policy.isolate.spans):
        wanted = policy.isolate.inline
        yield (
            "isolate",
            "No such sub-agent was launched." if wanted else "Name tools, turns, or sub-agents to inline.",
        )
    if policy.compaction and policy.compaction.threshold is None:
        yield "compaction", "It has no threshold."
