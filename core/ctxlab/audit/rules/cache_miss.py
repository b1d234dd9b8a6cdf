"""Finds turns that paid again for a prompt that the previous turn had cached."""

from collections.abc import Iterator, Sequence

from ctxlab.audit.causes import CAUSES, IDLE, LOOKBACK, PREFIX
from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import CacheRewrite, CauseTotal, Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.rewrites import by_cause, find_rewrites
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, costliest, impact_of
from ctxlab.audit.wording import duration, listed
from ctxlab.providers import traits
from ctxlab.replay.cache import SECONDS
from ctxlab.text import counted, money, size

MAX_CAUSES_NAMED = 6


def find(context: AuditContext) -> DraftFinding | None:
    if not (rewrites := find_rewrites(context)):
        return None
    found, totals = list(map(_occurrence, rewrites)), by_cause(rewrites)
    lead = costliest(found)
    summary = f"Turn {lead.turn:,} paid again for {size(lead.tokens)} cached tokens. {lead.note}."
    if found[1:]:
        summary = (
            f"{counted(len(found), 'turn')} paid again for {size(impact_of(found).tokens)} cached tokens. "
            f"Causes: {listed(map(_in_words, totals), MAX_CAUSES_NAMED)}. "
            f"The costliest was turn {lead.turn:,}. {lead.note}."
        )
    basis = "Simulated, as the log lacks usage" if context.thread.estimated else "From the logged usage"
    return DraftFinding(
        summary=summary,
        evidence=f"{basis}: tokens that stayed in the prompt and were not read from the cache, priced at "
        "what they cost less what a read would have. A cause is the provider's stated reason, or is inferred "
        "from the log's times, edits and events.",
        advice=totals[0].advice,
        stake="more than cache reads would cost",
        occurrences=found,
        lead=lead,
        candidates=_candidates(context, found),
    )


def _occurrence(rewrite: CacheRewrite) -> Occurrence:
    block = rewrite.difference.block if rewrite.difference else None
    group = CAUSES[rewrite.cause].group
    return Occurrence(rewrite.turn, block, rewrite.note, rewrite.tokens, rewrite.cost_usd, group)


def _in_words(total: CauseTotal) -> str:
    amount = f"{size(total.tokens)} tokens" if total.cost_usd is None else money(total.cost_usd)
    return f"{total.cause} ({counted(total.turns, 'turn')}, {amount})"


def _candidates(context: AuditContext, found: Sequence[Occurrence]) -> Iterator[Candidate]:
    causes = {miss.cause for miss in found}
    if LOOKBACK in causes:
        breakpoints = {"cache": {"breakpoints": ["system", "previous", "last"]}}
        yield Candidate("Add a breakpoint where the previous prompt ended", breakpoints)
    edited = (context.thread.turn(miss.turn) for miss in found if miss.cause == PREFIX)
    if truncated := [turn for turn in edited if any(edit.cause == "truncation" for edit in turn.edits)]:
        room = max(context.prompt(turn.parent) for turn in truncated)
        yield Candidate(f"Compact at {size(room)} instead of truncating", compaction_at(room, 6))
    if IDLE in causes:
        yield from _longer_lifetime(context)
        if context.seen("tool_result"):
            yield Candidate("After a pause, clear all but 10 tool results", {"clear_when_cold": {"keep": 10}})


def _longer_lifetime(context: AuditContext) -> Iterator[Candidate]:
    """Yields the next longer cache lifetime, if one is on offer. Without pauses, it only costs more."""
    if not context.turns:
        return
    rules = traits(context.turns[-1].model).cache
    granted = rules.granted(context.cache_settings.lifetime)
    longer = next((seconds for seconds in rules.offered if seconds > granted), None)
    for name, seconds in SECONDS.items():
        if seconds == longer:
            yield Candidate(f"Keep the cache for {duration(seconds)}", {"cache": {"lifetime": name}})


RULE = Rule("cache-miss", "Cache misses", "cost", find, is_always_shown=True, shared_fixes=_longer_lifetime)
