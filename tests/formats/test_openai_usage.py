import msgspec
import pytest

from ctxlab.model import Usage
from ctxlab.wire.openai.usage import OpenAIUsage, stated_cost

READ, BOTH = Usage(input=40, cache_read=60), Usage(input=10, cache_write=30, cache_read=60)
LONG = Usage(input=10, cache_write=30, cache_read=60, cache_write_1h=20)


def details(**counts):
    return {"prompt_tokens_details": {"cached_tokens": 60, **counts}}


SPELLINGS = {
    "OpenAI": (details(), READ),
    "OpenAI, 12 hours": (
        details(cache_write_tokens=30, cache_write_tokens_details={"ttl_12h_tokens": 20}),
        LONG,
    ),
    "DeepSeek": ({"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}, READ),
    "Moonshot": ({"cached_tokens": 60}, READ),
    "Mistral": ({"num_cached_tokens": 60}, READ),
    "OpenRouter": (details(cache_write_tokens=30), BOTH),
    "Qwen": (details(cache_creation_input_tokens=30, cache_creation={"ephemeral_5m_input_tokens": 30}), BOTH),
    "Perplexity": ({"input_tokens_details": {"cache_read_input_tokens": 60}}, READ),
    "LiteLLM": (
        details(cache_creation_tokens=30, cache_creation_token_details={"ephemeral_1h_input_tokens": 20})
        | {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        LONG,
    ),
    "Bedrock": ({"prompt_tokens": 10, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30}, BOTH),
    "uncached input alone, told by the total": (
        {"cache_read_input_tokens": 60, "total_tokens": 160},
        Usage(input=100, cache_read=60),
    ),
    "xAI, reasoning apart": (
        {"completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 7}, "total_tokens": 112},
        Usage(input=100, output=12, reasoning=7),
    ),
    "reasoning within": (
        {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 7}, "total_tokens": 109},
        Usage(input=100, output=9, reasoning=7),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    stated, usage = SPELLINGS[name]
    assert msgspec.convert({"prompt_tokens": 100} | stated, OpenAIUsage).normalised() == usage


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.25),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 2}}, 0.25),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"estimated_cost": 0.5}, 0.5),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        *(({"cost": odd}, None) for odd in (-1, "free", True, 10**400, None)),
        ({}, None),
    ],
)
def test_stated_costs(usage, cost):
    assert stated_cost(usage) == cost
