import pytest
from msgspec import ValidationError

from ctxlab.formats.charges import known_cost
from ctxlab.formats.counts import usage_from
from ctxlab.model import Usage


def usage(**counts):
    return usage_from({"input_tokens": 100} | counts, includes_cache=True)


@pytest.mark.parametrize(
    "name",
    [
        *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cached_tokens"),
        *("details.cache_read_tokens", "details.cached_content_tokens", "prompt_details.cache_read"),
        *("cachedInputTokens", "inputTokenDetails.cacheReadTokens", "prompt_cache_hit_tokens"),
        *("input_cached_tokens", "input_priority_cache_read", "cachedContentTokenCount"),
    ],
)
def test_spellings_of_cache_reads(name):
    assert usage(**{name: 60}) == Usage(40, cache_read=60)


@pytest.mark.parametrize(
    "name",
    [
        *("cache_creation.input_tokens", "cache_creation_input_tokens", "cache_write.input_tokens"),
        *("input_tokens.cache_write", "prompt_details.cache_write", "inputTokenDetails.cacheWriteTokens"),
        *("input_cache_creation", "input_ephemeral_5m_input_tokens", "input_cache_creation_5m"),
    ],
)
def test_spellings_of_cache_writes(name):
    assert usage(**{name: 60}) == Usage(40, cache_write=60)


@pytest.mark.parametrize("whole", [0, 60], ids=["alone", "with the sum"])
@pytest.mark.parametrize(
    "name",
    [
        *("cache_creation.ephemeral_1h_input_tokens", "input_ephemeral_1h_input_tokens"),
        *("input_cache_creation_1h", "cache_write_12h_tokens", "cacheWrite1hTokens", "cacheWrite1h"),
    ],
)
def test_spellings_of_long_lived_writes(name, whole):
    assert usage(**{name: 60}, cache_write_tokens=whole) == Usage(40, 60, cache_write_1h=60)


@pytest.mark.parametrize(
    "name",
    ["prompt_cache_miss_tokens", "inputTokenDetails.noCacheTokens", "input_cost", "prompt_details.audio"],
)
def test_names_that_change_nothing(name):
    assert usage(**{name: 60}) == Usage(100)


def test_aliases_count_once_and_nested_counts_are_found():
    assert usage(cached_tokens=60, prompt_tokens_details={"cached_tokens": 60}) == Usage(40, cache_read=60)


def test_a_total_overrules_what_the_format_promises():
    assert usage(cached_tokens=60, output_tokens=5, total_tokens=165) == Usage(100, 0, 60, 5)


def test_details_that_were_taken_out_of_the_input_and_output_go_back():
    counts = {"input": 0, "input_priority": 40, "input_priority_cache_read": 60, "output_priority": 5}
    assert usage_from(counts | {"total": 105}, includes_cache=False) == Usage(40, 0, 60, 5)


@pytest.mark.parametrize("count", [-1, 1.5, "many"])
def test_a_bad_count_is_an_error(count):
    with pytest.raises(ValidationError):
        usage(cached_tokens=count)


def test_a_cost_of_zero_or_nonsense_is_unknown():
    assert [known_cost(cost) for cost in ("0.5", 0, -1, "nan", None, {}, 10**400)] == [0.5, *[None] * 6]


def test_a_total_with_unnamed_parts_leaves_the_prompt_alone():
    assert usage(cached_tokens=60, output_tokens=5, total_tokens=400) == Usage(40, 0, 60, 5)
