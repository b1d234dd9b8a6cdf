"""Describes a policy in one line, for the tuner's tables and charts."""

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import Data, validated
from ctxlab.assembler.strategies.cap_tool_output import CapToolOutput
from ctxlab.assembler.strategies.clear_tool_results import ClearToolResults
from ctxlab.assembler.strategies.clear_when_cold import ClearWhenCold
from ctxlab.assembler.strategies.compaction import Compaction
from ctxlab.assembler.strategies.prune import Prune
from ctxlab.assembler.strategies.scratch import Scratch
from ctxlab.assembler.strategies.thin import Thin
from ctxlab.assembler.strategy import Strategy
from ctxlab.text import counted, size
from ctxlab.tune.spaces import DEFAULT_THRESHOLD

DESCRIBED_FIRST = ("prune", "thin", "clear_tool_results", "clear_when_cold", "clear_superseded", "compaction")
"""Any other rules follow in running order."""


def described(data: Data) -> str:
    """Describes a policy in one line. Rules that the search never tries are only named."""
    policy = validated(data)
    parts = {rule.rule: _rule_described(rule) for rule in policy.strategies()}
    leading = [parts.pop(rule) for rule in DESCRIBED_FIRST if rule in parts]
    lifetime = [f"cache for {policy.cache.lifetime}"] if policy.cache.lifetime else []
    line = "; ".join([*leading, *parts.values(), *lifetime])
    if not line:
        return "As logged" if policy == Policy() else "No rule is on"
    return line[0].upper() + line[1:]


def _rule_described(rule: Strategy) -> str:
    match rule:
        case Prune():
            pointers = f"{rule.pointer_percent}%" if rule.pointer_percent else "empty"
            return (
                f"prune (turns kept: {_turns_kept(rule)}) with {pointers} pointers, patience {rule.patience}"
            )
        case Thin():
            return (
                f"after {counted(rule.keep_recent, 'turn')}, cut tool output to the lines likely to be used "
                f"again (min_uses {rule.min_uses:g}, edit_weight {rule.edit_weight:g})"
            )
        case ClearToolResults():
            trigger = f"above {size(rule.trigger)}, " if rule.trigger else ""
            batch = f" if that frees {size(rule.at_least)}" if rule.at_least else ""
            return f"{trigger}clear all but the last {rule.keep} results{batch}"
        case ClearWhenCold():
            return "clear old results once the cache has expired"
        case Compaction():
            return _compaction_described(rule)
        case CapToolOutput():
            return f"cap results at {size(min([rule.tokens, *rule.per_tool.values()]))}"
        case Scratch(tools=("Bash",), over_characters=int(characters)):
            return f"move command output over {size(characters)} characters to a file"
    return rule.title[0].lower() + rule.title[1:]


def _turns_kept(prune: Prune) -> str:
    turns = {
        "results": prune.keep_recent,
        "reads": prune.keep_reads if prune.keep_reads > prune.keep_recent else None,
        "inputs": prune.keep_inputs,
        "files in use": prune.keep_used,
    }
    return ", ".join(f"{name} {count}" for name, count in turns.items() if count)


def _compaction_described(compaction: Compaction) -> str:
    threshold, margin = compaction.threshold, compaction.margin
    share = compaction.at_most if isinstance(compaction.at_most, str) else None
    if threshold is None:
        return "never compact"
    if threshold == DEFAULT_THRESHOLD and share:
        threshold = share  # the model's window is reached first
    if threshold == "100%" and margin:
        return f"compact {size(margin)} below the model's window"
    if isinstance(threshold, str):
        return f"compact at {threshold} of the window"
    or_share = f" or {share} of the window" if share not in (None, "100%") else ""
    return f"compact at {size(threshold - margin)}{or_share}"
