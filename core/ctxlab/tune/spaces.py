"""What the search may try for each target: only what that target can express, with its semantics.

The model is never searched. Nor is a summary's size, since replay gives a summary no credit and would
always favour the smallest. No choice keeps nothing recent.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from ctxlab.assembler.policy_files import Data, load_policy, policy_data, with_setting
from ctxlab.providers import traits

SIZES = [
    1_000 * thousands
    for thousands in (10, 15, 20, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300, 400, 600, 800)
]
BATCHES = [2_000, 5_000, 10_000, 20_000, 30_000, 50_000, 80_000]
RESULTS_KEPT = [3, 5, 8, 12, 20, 30, 50]
SUMMARY_TOKENS = 3_000
FULL = 0.9
"""The share of a window at which a policy compacts, if nothing else has made room."""
DEFAULT_THRESHOLD = 1_000_000
"""A threshold so high that Claude Code and Codex compact where they do by default."""
ANTHROPIC_LOWEST_COMPACTION = 50_000
CLAUDE_CODE_LOWEST_WINDOW = 100_000
CLAUDE_CODE_CAPS = [30_000, 20_000, 15_000, 10_000]
"""In characters. None is above the default, because a log lacks what its own cap took."""
CODEX_CAPS = [10_000, 6_000, 4_000, 2_500]
CODEX_ALLOWANCE = 1.2
"""Codex cuts a command's own output at its limit, and any other result at this many times the limit."""
THINNING: dict[str, Sequence[Any]] = {
    "thin.min_uses": [1.0, 2.0, 3.0, 4.0, 6.0],
    "thin.edit_weight": [8.0, 12.0, 20.0],
}
"""A small grid, as thinning is the slowest to replay. Its other settings made little difference."""
LIFETIMES = ["5m", "1h"]
PRUNING: dict[str, Sequence[Any]] = {
    "prune.keep_recent": [3, 4, 6, 8, 12, 20, 32],
    "prune.keep_reads": [0, 8, 12, 20, 32],
    "prune.keep_inputs": [20, 35, 60, 100, 160, None],
    "prune.keep_used": [0, 3, 6, 12],
    "prune.patience": [6, 12, 20, 30, 50],
    "prune.pointer_percent": [0, 10],
}


@dataclass(frozen=True)
class Family:
    """Policies that differ only in some settings."""

    name: str
    fixed: Data
    choices: Mapping[str, Sequence[Any]]
    """The values to try for each setting, in order. None leaves the setting out."""
    weight: int = 1
    """Its share of the random draws."""

    def policy(self, indices: Sequence[int]) -> Data:
        data = self.fixed
        for (key, values), index in zip(self.choices.items(), indices, strict=True):
            data = with_setting(data, key, values[index])
        return data

    @property
    def size(self) -> int:
        return math.prod(map(len, self.choices.values()))

    def grid(self) -> Iterator[Data]:
        return map(self.policy, product(*(range(len(values)) for values in self.choices.values())))


@dataclass(frozen=True)
class Scale:
    """Keeps thresholds to the sizes at which they can matter."""

    logged_peak: int
    peak_limit: int | None = None
    models: Collection[str] = ()

    @property
    def offers_lifetimes(self) -> bool:
        """Whether every model lists its cache lifetimes. If not, replay would grant any of them for free."""
        return bool(self.models) and all(traits(model).cache.offered for model in self.models)

    @property
    def last_resort(self) -> int | str:
        """The threshold of a compaction that only keeps the prompt within the window or the peak limit."""
        return round(FULL * self.peak_limit) if self.peak_limit else f"{FULL:.0%}"

    def sizes(self, lowest: int = 0, margin: int = 0, span: int = 30) -> list[int]:
        """Returns the thresholds to try, in rising order.

        The target acts `margin` below its setting, and `span` is the ratio of the range's ends.
        """
        top = min(2 * self.logged_peak, self.peak_limit or math.inf)
        allowed = [size for size in SIZES if size >= lowest]
        return [size for size in allowed if top / span <= size - margin <= top] or allowed[:1]

    @property
    def batches(self) -> list[int]:
        return [size for size in BATCHES if size <= self.logged_peak / 2] or BATCHES[:1]


def ctxlab_space(scale: Scale) -> list[Family]:
    summary = {"summary_tokens": SUMMARY_TOKENS, "at_most": f"{FULL:.0%}"}
    beside_the_agent = {
        "logged_edits": "keep",
        "compaction": summary | {"threshold": scale.last_resort, "keep_recent": 6},
    }
    # Lower thresholds and longer tails leave no room, so they compact on most turns and multiply the bill.
    compacting = {"compaction.threshold": scale.sizes(span=16), "compaction.keep_recent": [3, 6, 12, 20]}
    capping = {"cap_tool_output.tokens": [4_000, 8_000, None]}
    clearing: dict[str, Sequence[Any]] = {
        "clear_tool_results.trigger": scale.sizes(),
        "clear_tool_results.keep": RESULTS_KEPT,
        "clear_tool_results.at_least": scale.batches,
        "clear_when_cold.keep": [3, 10, 30, None],
        "clear_superseded.at_least": [*scale.batches[-3:], None],
    }
    thinning = beside_the_agent | {"thin": _preset("recommended")["thin"]}
    caching: dict[str, Sequence[Any]] = {"thin.min_uses": [2.0, 4.0], "cache.lifetime": LIFETIMES}
    return [
        Family("thinning", thinning, THINNING, weight=4),
        *([Family("thinning and caching", thinning, caching)] if scale.offers_lifetimes else []),
        Family("pruning", beside_the_agent, PRUNING, weight=3),
        Family("pruning and compaction", {"compaction": summary}, PRUNING | compacting, weight=2),
        Family("clearing", beside_the_agent, clearing | capping),
        Family("compaction", {"compaction": summary}, compacting | capping),
    ]


def anthropic_space(scale: Scale) -> list[Family]:
    clears, compacts = _preset("anthropic-clear"), _preset("anthropic-compact")
    clearing = {
        "clear_tool_results.trigger": scale.sizes(),
        "clear_tool_results.keep": RESULTS_KEPT,
        "clear_tool_results.at_least": scale.batches,
    }
    compacting = {"compaction.threshold": scale.sizes(ANTHROPIC_LOWEST_COMPACTION)}
    return [
        Family("clearing", clears, clearing, weight=3),
        Family("clearing and compaction", clears | compacts, clearing | compacting, weight=6),
        Family("compaction", compacts, compacting),
    ]


def claude_code_space(scale: Scale) -> list[Family]:
    """Tries the auto-compact window, which the model's own window bounds, and the cap on command output.

    The client's defaults come first, so that a setting which changes nothing is left at its default.
    """
    agent = with_setting(_preset("claude-code"), "compaction.at_most", "100%")
    windows = scale.sizes(CLAUDE_CODE_LOWEST_WINDOW, agent["compaction"]["margin"])
    choices = {
        "compaction.threshold": [DEFAULT_THRESHOLD, *reversed(windows)],
        "scratch.over_characters": CLAUDE_CODE_CAPS,
    }
    return [Family("compaction", agent, choices)]


def codex_space(scale: Scale) -> list[Family]:
    agent = with_setting(_preset("codex"), "compaction.at_most", "90%")
    choices: dict[str, Sequence[Any]] = {
        "compaction.threshold": [DEFAULT_THRESHOLD, *reversed(scale.sizes())],
        "cap_tool_output": [codex_cap(limit) for limit in CODEX_CAPS],
    }
    return [Family("compaction", agent, choices)]


def codex_cap(limit: int) -> Data:
    """The `cap_tool_output` table that stands for Codex's `tool_output_token_limit`."""
    cap: Data = _preset("codex")["cap_tool_output"]
    return cap | {"tokens": round(CODEX_ALLOWANCE * limit), "per_tool": dict.fromkeys(cap["per_tool"], limit)}


def langchain_space(scale: Scale) -> list[Family]:
    """Tries clearing or summarising, never both: LangChain counts before clearing, and replay after."""
    summary = {"summary_tokens": SUMMARY_TOKENS, "unit": "messages", "reinject_tokens": 0}
    clearing = {"clear_tool_results.trigger": scale.sizes(), "clear_tool_results.keep": RESULTS_KEPT}
    compacting = {"compaction.threshold": scale.sizes(), "compaction.keep_recent": [6, 12, 20, 40, 70, 120]}
    return [
        Family("clearing", _preset("langchain"), clearing),
        Family("compaction", {"compaction": summary}, compacting, weight=2),
    ]


def _preset(name: str) -> Data:
    return policy_data(load_policy(name))


Space = Callable[[Scale], list[Family]]
