"""Replays the session under each candidate fix, and picks the one to offer."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from ctxlab.assembler.policy_files import PolicyError, validated
from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Fix
from ctxlab.audit.rule import Candidate
from ctxlab.explain import verdicts
from ctxlab.replay.savings import NOTICEABLE, cost_change

TOLERATED_MISS_RATE = 0.05


class _RankedFix(NamedTuple):
    fix: Fix
    is_offered: bool
    rank: tuple[bool, bool, int, float]
    """Lower is better. Compares: whether it cuts, whether it misses, excess misses, then cost."""


def try_fixes(context: AuditContext, candidates: Iterable[Candidate]) -> tuple[Fix | None, tuple[Fix, ...]]:
    """Replays each candidate. Returns the best fix, and all that were tried.

    The best is the cheapest of those that cut nothing, else of those that miss nothing, else of those within
    the tolerated miss rate. Failing that, it is the one that misses least. None is offered that overflows
    the model's window, cuts the system prompt or takes away a tool that was called.
    """
    tried = [ranked for candidate in candidates if (ranked := _ranked_fix(context, candidate))]
    best = min(filter(attrgetter("is_offered"), tried), key=attrgetter("rank"), default=None)
    return best.fix if best else None, tuple(ranked.fix for ranked in tried)


def _ranked_fix(context: AuditContext, candidate: Candidate) -> _RankedFix | None:
    is_main = context.thread.id == context.replayer.session.main.id
    try:
        policy = validated({**candidate.policy, **({} if is_main else {"apply_to": "all"})})
    except PolicyError:  # a figure or name from the log that no policy can hold
        return None
    replay = context.replayer.replay(policy)
    before, after = replay.baseline.totals, replay.result.totals
    change = cost_change(before, after)
    was, now = before.full_cost_usd, after.full_cost_usd
    fix = Fix(
        label=candidate.label if is_main else f"{candidate.label}, in every thread",
        policy=policy,
        effect=verdicts.verdict(before, after),
        saving_usd=None if was is None or now is None else was - now,
        misses=after.misses,
        is_saving=change is not None and change <= -NOTICEABLE,
        warnings=tuple(verdicts.warnings(before, after)),
        is_lossless=candidate.policy.keys() == {"cache"},
    )
    if candidate.cures:
        helps = candidate.cures(replay.result.holding(context.thread.id))
    else:
        helps = fix.is_saving or (change is None and after.prompt_tokens < before.prompt_tokens)
    is_sound = after.infeasible_turns <= before.infeasible_turns and not after.essential_losses
    excess = after.misses if after.misses > TOLERATED_MISS_RATE * after.needs else 0
    rank = not fix.is_lossless, after.misses > 0, excess, after.prompt_tokens if now is None else now
    return _RankedFix(fix, helps and is_sound, rank)


def compaction_at(threshold: int, keep_recent: int) -> dict[str, object]:
    """Returns a compaction policy with a realistic summary size, scaled down for small windows."""
    summary = min(3_000, max(100, threshold // 20))
    return {"compaction": {"threshold": threshold, "keep_recent": keep_recent, "summary_tokens": summary}}


def pinning(texts: list[str]) -> dict[str, object]:
    """Returns a policy that keeps the blocks with these texts, where they are."""
    return {"placement": {"pin": texts, "pinned": "as-is", "best_chunk": "as-is"}}
