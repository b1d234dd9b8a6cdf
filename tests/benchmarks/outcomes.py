"""Do our figures rank policies as their live trials did? Run as `python -m tests.benchmarks.outcomes`.

The trials ran other agents on other tasks, so only the order is compared. Settings that a trial's published
figures do not give, such as thresholds and the sizes of summaries, are assumed, and were not fitted.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

from ctxlab.assembler.policy_files import load_policy
from ctxlab.replay import Replayer, Totals
from tests.benchmarks.logs import long_logs, show

THRESHOLD = "100k"


class Arm(NamedTuple):
    name: str
    settings: str
    turns: float
    cost: float | None = None
    solved: float | None = None


def masking(results):
    return f"clear_tool_results.keep={results}"


def result_turns(turns, names=0):
    return f"prune.keep_recent={turns} prune.patience=0 prune.at_least=0 prune.pointer_percent={names}"


def compacting(keep):
    return f"compaction.threshold={THRESHOLD} compaction.keep_recent={keep} compaction.summary_tokens=1k"


TRIALS = {
    "shami-rai/context-compaction: one small task, 3 or 4 runs an arm": [
        Arm("All results", "", 6, 0.076, 100),
        Arm("Results of 3 turns", result_turns(3), 5.7, 0.091, 100),
        Arm("Of 2 turns", result_turns(2), 6.7, 0.121, 100),
        Arm("Of 1 turn", result_turns(1), 20, 0.495, 0),
        Arm("Of 1 turn, and older ids", result_turns(1, names=50), 10.3, 0.249, 75),
    ],
    "The Complexity Trap (arXiv 2508.21433): OpenHands, 50 tasks": [
        Arm("Raw", "", 79),
        *(
            Arm(f"Masking, window {window}", masking(window), turns)
            for window, turns in ((72, 69), (58, 74), (43, 98), (20, 124), (10, 176))
        ),
    ],
    "The Complexity Trap: SWE-agent with Qwen3-Coder, 500 tasks": [
        Arm("Raw", "", 59, 1.29, 53.4),
        Arm("Masking, window 10", masking(10), 61, 0.61, 54.8),
        Arm(
            "Summary",
            "rolling_summary.at=31 rolling_summary.keep_recent=10 rolling_summary.unit=turns "
            "rolling_summary.summary_tokens=1k",
            70,
            0.64,
            53.8,
        ),
    ],
    "agentCtx (arXiv 2609.32961): Qwen, 100 tasks; turns and input bill relative to the full history": [
        Arm("Full", "", 1, 1, 53.0),
        Arm("Clear at a threshold", f"{masking(3)} clear_tool_results.trigger={THRESHOLD}", 1.07, 0.71, 53.7),
        Arm("Clear every step", masking(3), 1.24, 0.95, 51.3),
        Arm("Truncate", f"budget.total={THRESHOLD}", 1.13, 0.87, 44.3),
        Arm("Summarise everything", compacting(0), 1.06, 0.93, 42.0),
        Arm("Summarise partly", compacting(20), 0.90, 0.83, 49.0),
    ],
}


def agreement(ours, theirs):
    """Pairs of arms that both put in the same order, of those that neither ties."""
    pairs = combinations(zip(ours, theirs, strict=True), 2)
    signs = [(a - b) * (x - y) for (a, x), (b, y) in pairs if x is not None]
    return sum(sign > 0 for sign in signs), sum(sign != 0 for sign in signs)


def rankings(arms, totals):
    turns, misses = [arm.turns for arm in arms], [it.misses for it in totals]
    return {
        "misses and turns": agreement(misses, turns),
        "names alone and turns": agreement([it.misses - it.name_only for it in totals], turns),
        "misses and failures": agreement(misses, [None if it.solved is None else -it.solved for it in arms]),
        "cost and cost": agreement([it.full_cost_usd for it in totals], [arm.cost for arm in arms]),
    }


def show_trial(title, arms, totals):
    rows = (
        (
            arm.name,
            *("" if it is None else f"{it:g}" for it in (arm.turns, arm.cost, arm.solved)),
            f"{it.misses / it.needs:.1%}",
            f"{it.prompt_tokens / totals[0].prompt_tokens:.2f}",
            f"{it.full_cost_usd / totals[0].full_cost_usd:.2f}",
        )
        for arm, it in zip(arms, totals, strict=True)
    )
    show(
        title, ["arm", "their turns", "their cost", "solved %", "our misses", "our tokens", "our cost"], rows
    )


def main():
    replayers = [Replayer(session) for session in long_logs()]

    @cache
    def replayed(settings):
        policy = load_policy(settings=["logged_edits=keep", *settings.split()])
        return Totals.of([it.replay(policy).result.totals for it in replayers])

    ranked = {}
    for title, arms in TRIALS.items():
        totals = [replayed(arm.settings) for arm in arms]
        show_trial(title, arms, totals)
        ranked[title.partition(",")[0]] = rankings(arms, totals)
    measures = list(next(iter(ranked.values())))
    ranked["All"] = {
        name: tuple(map(sum, zip(*(it[name] for it in ranked.values()), strict=True))) for name in measures
    }
    show(
        f"Pairs of arms that our figures on {len(replayers)} logs order as the trial did; chance is half",
        ["trial", *measures],
        [
            (title, *(f"{alike} of {pairs}" if pairs else "" for alike, pairs in found.values()))
            for title, found in ranked.items()
        ],
    )


if __name__ == "__main__":
    main()
