import pytest

from ctxlab.providers import HOUR, traits


@pytest.mark.parametrize(
    ("model", "minimum", "keeps_thinking", "binds_thinking"),
    [
        ("claude-3-5-haiku-20241022", 2_048, False, False),
        ("claude-sonnet-4-20250514", 1_024, False, False),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1_024, False, False),
        ("claude-sonnet-4-6", 1_024, True, False),
        ("claude-sonnet-5-5", 512, True, True),
        ("claude-haiku-4-5-20251001", 4_096, False, False),
        ("claude-haiku-5-5", 512, True, True),
        ("anthropic/Claude-Opus-4.5", 4_096, True, False),
        ("claude-opus-4-6[1m]", 4_096, True, False),
        ("claude-opus-4-7", 2_048, True, False),
        ("claude-opus-4-8", 1_024, True, False),
        ("claude-opus-5", 512, True, False),
        ("claude-fable-5", 512, True, False),
        ("claude-fable-5-1", 512, True, True),
    ],
)
def test_claude_models(model, minimum, keeps_thinking, binds_thinking):
    found = traits(model)
    assert (found.cache.minimum, found.cache.lookback) == (minimum, 20)
    assert (found.keeps_thinking, found.binds_thinking) == (keeps_thinking, binds_thinking)


def test_the_newer_claude_tokenizer_gives_more_tokens():
    assert traits("claude-opus-4-7").prose_ratio > 1.3 * traits("claude-opus-4-6").prose_ratio


@pytest.mark.parametrize(
    ("model", "vocabulary", "step"),
    [
        ("gpt-4-turbo", "cl100k_base", 128),
        ("gpt-4o", "o200k_base", 128),
        ("gpt-4.1", "o200k_base", 128),
        ("gpt-5.5", "o200k_base", 128),
        ("gpt-5.6-sol", "o200k_base", None),
        ("gpt-5.10", "o200k_base", None),
        ("", "o200k_base", 128),
    ],
)
def test_other_models(model, vocabulary, step):
    assert (traits(model).vocabulary, traits(model).cache.step) == (vocabulary, step)


@pytest.mark.parametrize(("asked", "granted"), [(None, 300), (300, 300), (1_800, HOUR), (24 * HOUR, HOUR)])
def test_a_lifetime_is_rounded_to_one_on_offer(asked, granted):
    assert traits("claude-opus-5").cache.granted(asked) == granted


@pytest.mark.parametrize(
    ("model", "minimum"),
    [("gemini-2.5-pro", 2_048), ("models/gemini-3-flash-preview", 4_096), ("gemini-3.1-pro-preview", 4_096)],
)
def test_geminis_cache_minimums(model, minimum):
    assert traits(model).cache.minimum == minimum
