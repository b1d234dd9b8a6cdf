"""What a span says was used and charged, in any vocabulary."""

from typing import Any

from ctxlab.formats.charges import known_cost, per_million
from ctxlab.formats.counts import meaning_of, usage_from
from ctxlab.formats.traces.spans import TraceSpan
from ctxlab.json_text import decoded
from ctxlab.model import StatedTotal, Usage
from ctxlab.wire.openai.usage import tier_of
from ctxlab.wire.parsing import mapping

USAGE_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")
COSTS = (
    *("llm.cost.total", "gen_ai.usage.cost", "gen_ai.usage.total_cost"),
    *("gen_ai.cost.total_cost", "operation.cost"),
)
COST_HALVES = (
    ("llm.cost.prompt", "gen_ai.usage.input_cost"),
    ("llm.cost.completion", "gen_ai.usage.output_cost"),
)
# By field of `Usage`.
COST_PARTS = {
    "input": ("llm.cost.prompt_details.input",),
    "cache_read": ("llm.cost.prompt_details.cache_read",),
    "cache_write": ("llm.cost.prompt_details.cache_write",),
    "output": COST_HALVES[1],
}
RATES = "ctxlab.rates"
"""The attribute in which a reader leaves prices that it worked out from its own format."""


def counts_of(span: TraceSpan) -> dict[str, Any]:
    """Returns the attributes that count tokens, without their vocabulary's prefix."""
    return {name: _count(value) for name, value in span.prefixed(*USAGE_PREFIXES).items()}


def _count(value: Any) -> Any:
    """Unwraps a count. Langfuse keeps a zero in the wrapper that OTLP gave it, as text."""
    match decoded(value):
        case {"intValue": count}:
            return count
    return value


def usage_attributes(usage: Usage) -> dict[str, int]:
    """Writes usage as GenAI attributes, for the readers that turn their records into spans."""
    return {
        "gen_ai.usage.input_tokens": usage.prompt,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
        "gen_ai.usage.cache_creation.ephemeral_1h_input_tokens": usage.cache_write_1h,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
    }


def has_prompt_count(span: TraceSpan) -> bool:
    return any(value and meaning_of(name) == "input" for name, value in counts_of(span).items())


def usage_of(span: TraceSpan) -> Usage | None:
    """Returns a span's usage. Raises `msgspec.ValidationError` for a count that is not a whole number."""
    counts = counts_of(span)
    # A limit on attributes may drop the prompt's count and leave its cached part.
    has_prompt = any(meaning_of(name) == "input" for name in counts)
    return usage_from(counts, includes_cache=True) if has_prompt else None


def model_of(span: TraceSpan) -> str:
    return span.text("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")


def service_tier(span: TraceSpan) -> str:
    """Returns the tier that the response names, or else the one that was asked for."""
    named = {name: value for name, value in span.attributes.items() if name.endswith("service_tier")}
    answered = [value for name, value in named.items() if "request" not in name]
    response = mapping(decoded(span.first("output.value")))
    request, usage = mapping(decoded(span.first("llm.invocation_parameters"))), mapping(response.get("usage"))
    tiers = (*answered, response.get("service_tier"), usage.get("service_tier"), *named.values())
    tier = next(filter(None, tiers), request.get("service_tier"))
    return tier_of(usage.get("speed") or request.get("speed")) or tier_of(tier)


def stated_total(span: TraceSpan, usage: Usage | None) -> StatedTotal | None:
    """Returns the cost that a call states, with its usage and rates, or None if it states none."""
    halves = (known_cost(span.first(*names)) or 0 for names in COST_HALVES)
    if not (cost := known_cost(span.first(*COSTS)) or sum(halves)):
        return None
    # Rates are those of the standard tier, to which another tier's factor is applied.
    return StatedTotal(
        model_of(span), usage, cost, _rates(span, usage) if usage and not service_tier(span) else {}
    )


def _rates(span: TraceSpan, usage: Usage) -> dict[str, float]:
    """Returns dollars per million tokens, for the parts whose cost is stated apart."""
    if isinstance(stated := span.first(RATES), dict):
        return {field: rate for field in Usage.__struct_fields__ if (rate := known_cost(stated.get(field)))}
    costs = {field: known_cost(span.first(*names)) for field, names in COST_PARTS.items()}
    if usage.input == usage.prompt:
        costs["input"] = costs["input"] or known_cost(span.first(*COST_HALVES[0]))
    if usage.cache_write_1h:  # Two prices in one sum.
        del costs["cache_write"]
    return {
        field: rate for field, cost in costs.items() if (rate := per_million(cost, getattr(usage, field)))
    }
