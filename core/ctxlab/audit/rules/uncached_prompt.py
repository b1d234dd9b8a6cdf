"""Finds a prompt that is sent again on every turn and never cached."""

from ctxlab.audit.context import AuditContext, Impact
from ctxlab.audit.differences import retained_tokens
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rewrites import MIN_MISS_TOKENS
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, impact_of
from ctxlab.providers import traits
from ctxlab.text import counted, size

MIN_TURNS = 3


def find(context: AuditContext) -> DraftFinding | None:
    if context.thread.estimated:
        return None
    ever_caches = any(turn.usage.cache_read or turn.usage.cache_write for turn in context.result.turns)
    found = []
    for turn in context.turns:
        rules, rates = traits(turn.model).cache, context.rates[turn.number - 1]
        if not turn.parent or (ever_caches and not rules.lookback) or (rates and rates.read >= rates.fresh):
            continue
        earlier, usage = context.replayed(turn.parent).usage, context.replayed(turn.number).usage
        retained = retained_tokens(context, turn)
        resent = min(usage.input, retained - max(earlier.prompt - earlier.input, usage.cache_read))
        if resent >= MIN_MISS_TOKENS and retained >= rules.minimum:
            pricing = context.replayer.prices.pricing_of(turn)
            price = pricing.rates(usage.prompt) if pricing else None
            impact = Impact(resent, resent * (price.input - price.cache_read) / 1e6 if price else None)
            found.append(Occurrence(turn.number, None, f"{size(resent)} tokens sent again", *impact))
    if len(found) < MIN_TURNS:
        return None
    return DraftFinding(
        summary=f"{counted(len(found), 'turn')} paid the full input price for "
        f"{size(impact_of(found).tokens)} tokens that the turn before had also sent, and had not cached.",
        evidence="From the logged usage, so a log that omits its cache counts looks the same. The figure "
        "leaves out the price of writing the cache; a simulated fix includes it.",
        advice="Switch on prompt caching, with a breakpoint on the last block.",
        stake="more than cache reads would cost",
        occurrences=found,
        candidates=[Candidate("Cache the prompt", {"cache": {"breakpoints": ["system", "last"]}})],
    )


RULE = Rule("uncached-prompt", "The prompt is not cached", "cost", find)
