"""The scripted model's own accounts, on which every comparison rests. These need no client."""

from tests.clients.apis import anthropic, gemini, openai
from tests.clients.model import PromptCache
from tests.clients.wire import FRAMING_TOKENS, Bill, Part, encrypt


def part(tokens, word="one", cache_ttl=""):
    return Part("rest", f" {word}" * (tokens - FRAMING_TOKENS), cache_ttl)


def test_anthropic_caches_up_to_the_last_breakpoint():
    cache = PromptCache()
    first = cache.bill(anthropic, "m", [part(2000, cache_ttl="1h"), part(500, cache_ttl="5m"), part(30)])
    second = cache.bill(anthropic, "m", [part(2000), part(500), part(30), part(70, cache_ttl="5m")])
    changed = cache.bill(anthropic, "m", [part(2000), part(500, "two", "5m")])
    assert first == Bill(input=30, cache_write=2500, cache_write_1h=2000)
    assert second == Bill(cache_write=100, cache_read=2500)
    assert changed == Bill(cache_write=500, cache_read=2000)


def test_a_short_prompt_or_another_model_reads_nothing():
    cache = PromptCache()
    assert [cache.bill(openai, "m", [part(1000)]) for _ in range(2)] == [Bill(input=1000)] * 2
    assert [cache.bill(openai, model, [part(2000)]) for model in "ab"] == [Bill(cache_write=2000)] * 2


def test_gemini_caches_unasked_and_bills_no_write():
    cache = PromptCache()
    assert cache.bill(gemini, "m", [part(5000)]) == Bill(input=5000)
    assert cache.bill(gemini, "m", [part(5000), part(40)]) == Bill(input=40, cache_read=5000)


def split(parts):
    return [(part.component, part.text) for part in parts]


def test_a_deferred_tool_is_in_the_prompt_only_once_loaded():
    body = {"system": "Be brief.", "tools": [{"name": "tides", "defer_loading": True}], "messages": []}
    assert split(anthropic.parts(body)) == [("system", "Be brief.")]
    found = {"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "tides"}]}
    body["messages"].append({"role": "user", "content": [found]})
    assert split(anthropic.parts(body))[1:] == [("tools", '{"name":"tides"}'), ("tool_output", "")]


def test_developer_messages_are_the_system_prompt():
    items = [
        {"type": "additional_tools", "tools": [{"name": "tides"}]},
        {"role": "developer", "content": "Be brief."},
        {"role": "developer", "content": "The date is today."},
        {"type": "reasoning", "encrypted_content": encrypt("Hm.")},
        {"type": "function_call_output", "output": "High at noon."},
    ]
    assert split(openai.parts({"input": items})) == [
        ("tools", '{"name":"tides"}'),
        ("system", "Be brief."),
        ("system", "The date is today."),
        ("rest", "Hm."),
        ("tool_output", "High at noon."),
    ]
