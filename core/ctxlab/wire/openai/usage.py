"""OpenAI's usage figures, in each spelling that compatible providers and gateways use."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ctxlab.model import Count, Usage

STANDARD_TIERS = ("auto", "default", "standard", "on_demand")
TICKS_PER_DOLLAR = 10**10
MAX_DOLLARS = 10**6


class Lifetimes(Struct):
    """Cache writes by lifetime. Only the long lifetimes are priced apart."""

    ttl_12h_tokens: Count | None = 0  # OpenAI
    ephemeral_1h_input_tokens: Count | None = 0  # LiteLLM, Qwen
    ephemeral_12h_input_tokens: Count | None = 0  # LiteLLM

    @property
    def long_lived(self) -> int:
        counts = self.ttl_12h_tokens, self.ephemeral_1h_input_tokens, self.ephemeral_12h_input_tokens
        return sum(filter(None, counts))


class CacheCounts(Struct):
    """Cached tokens. Some providers put them in the usage itself, and others in its prompt details."""

    cached_tokens: Count | None = 0  # OpenAI, Moonshot
    prompt_cache_hit_tokens: Count | None = 0  # DeepSeek
    cache_read_input_tokens: Count | None = 0  # LiteLLM, Databricks, Perplexity
    bedrock_read: Count | None = field(default=0, name="cacheReadInputTokens")
    num_cached_tokens: Count | None = 0  # Mistral
    cache_write_tokens: Count | None = 0  # OpenAI, OpenRouter
    cache_creation_input_tokens: Count | None = 0  # LiteLLM, Databricks, Qwen
    cache_creation_tokens: Count | None = 0  # LiteLLM
    bedrock_written: Count | None = field(default=0, name="cacheWriteInputTokens")
    cache_write_tokens_details: Lifetimes | None = None
    cache_creation_token_details: Lifetimes | None = None
    cache_creation: Lifetimes | None = None

    @property
    def read(self) -> int:
        openai_like = self.cached_tokens or self.prompt_cache_hit_tokens or self.num_cached_tokens
        return openai_like or self.cache_read_input_tokens or self.bedrock_read or 0

    @property
    def written(self) -> int:
        anthropic_like = self.cache_creation_input_tokens or self.cache_creation_tokens
        return self.cache_write_tokens or anthropic_like or self.bedrock_written or 0

    @property
    def lifetimes(self) -> Lifetimes | None:
        return self.cache_write_tokens_details or self.cache_creation_token_details or self.cache_creation


class Details(CacheCounts):
    reasoning_tokens: Count | None = 0
    web_search_requests: Count | None = 0


class OpenAIUsage(CacheCounts):
    """Either API's usage. The prompt figure includes cached tokens, unless the sums say otherwise."""

    prompt_tokens: Count | None = 0
    input_tokens: Count | None = 0
    completion_tokens: Count | None = 0
    output_tokens: Count | None = 0
    total_tokens: Count | None = 0
    prompt_tokens_details: Details | None = None
    input_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    output_tokens_details: Details | None = None
    server_tool_use: Details | None = None

    def normalised(self, writes_long_lived: bool = False) -> Usage:
        """Converts to `Usage`. `writes_long_lived` applies if the usage names no cache lifetimes."""
        details = self._prompt_details
        prompt, output, reasoning = self._totals
        read, written = details.read or self.read, details.written or self.written
        uncounted = (self.total_tokens or 0) - prompt - output
        if prompt < max(read, written) or uncounted == read + written != reasoning:
            prompt += read + written  # a gateway that passes on Anthropic's or Bedrock's input count
        elif uncounted == reasoning:
            output += reasoning  # xAI
        lifetimes = details.lifetimes or self.lifetimes
        long_lived = lifetimes.long_lived if lifetimes else written * writes_long_lived
        usage = inclusive_usage(prompt, read, written, output, reasoning)
        return replace(usage, cache_write_1h=min(written, long_lived))

    def for_call_key(self) -> Usage:
        """Returns the usage for a call key. Stored keys rest on it, so this must not change."""
        details = self._prompt_details
        prompt, output, reasoning = self._totals
        read = details.cached_tokens or self.prompt_cache_hit_tokens or self.cache_read_input_tokens or 0
        written = details.cache_write_tokens or self.cache_creation_input_tokens or 0
        return inclusive_usage(prompt, read, written, output, reasoning)

    @property
    def web_searches(self) -> int:
        """The web searches that a gateway counted. OpenAI lists its own among the output items."""
        return (self.server_tool_use or self._prompt_details).web_search_requests or 0

    @property
    def _prompt_details(self) -> Details:
        return self.prompt_tokens_details or self.input_tokens_details or Details()

    @property
    def _totals(self) -> tuple[int, int, int]:
        details = self.completion_tokens_details or self.output_tokens_details or Details()
        prompt, output = self.prompt_tokens or self.input_tokens, self.completion_tokens or self.output_tokens
        return prompt or 0, output or 0, details.reasoning_tokens or 0


def inclusive_usage(
    prompt: int, read: int = 0, written: int = 0, output: int = 0, reasoning: int = 0
) -> Usage:
    """Makes a `Usage` from a prompt figure that includes the cached tokens."""
    return Usage(max(0, prompt - read - written), written, read, output, reasoning=reasoning)


def tier_of(service_tier: Any) -> str:
    """Returns a service tier as `Turn.tier` names it: empty for the standard one."""
    return service_tier if isinstance(service_tier, str) and service_tier not in STANDARD_TIERS else ""


def stated_cost(usage: Any) -> float | None:
    """Returns the dollars that a gateway added to a response's usage, or None."""
    match usage:
        case {"is_byok": True, "cost": fee, "cost_details": {"upstream_inference_cost": upstream}}:
            # With the user's own key, OpenRouter charges only its fee, and the provider the rest.
            return dollars((dollars(fee) or 0) + (dollars(upstream) or 0))
        case {"cost_in_usd_ticks": int(ticks)} if 0 <= ticks <= MAX_DOLLARS * TICKS_PER_DOLLAR:
            return ticks / TICKS_PER_DOLLAR  # xAI
        case {"cost": {"total_cost": cost}} | {"cost": cost} | {"estimated_cost": cost}:
            return dollars(cost)  # Perplexity; OpenRouter and LiteLLM; DeepInfra
    return None


def dollars(value: Any) -> float | None:
    """Returns a stated cost, or None if it is not a plausible number."""
    return float(value) if type(value) in (int, float) and 0 <= value <= MAX_DOLLARS else None
