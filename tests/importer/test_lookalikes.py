"""A file that only resembles a known format is refused, never stored as an empty or estimated session."""

import json

import pytest

from ctxlab.formats.registry import BUILT_IN
from ctxlab.model import Usage
from tests.importer.stored import FIXTURES, reasons, upload

NAMES = [reader.name for reader in BUILT_IN if reader.name in FIXTURES.keys() - {"native"}]
TEXT_KEYS = ("content", "parts", "text", "message")
USAGE_KEYS = (
    "usage",
    "usageMetadata",
    "usageDetails",
    "tokens",
    "metrics",
    "model_stats",
    "last_token_usage",
)


def values(name):
    text = FIXTURES[name].read_text(encoding="utf-8")
    return [json.loads(line) for line in (text.splitlines() if FIXTURES[name].suffix == ".jsonl" else [text])]


def renamed(value, keys):
    """The log as a similar tool might write it, with other names for some of its fields."""
    if isinstance(value, list):
        return [renamed(item, keys) for item in value]
    if not isinstance(value, dict):
        return value
    return {(f"their_{key}" if key in keys else key): renamed(item, keys) for key, item in value.items()}


@pytest.mark.parametrize("text_keys", [(), TEXT_KEYS[:2], TEXT_KEYS[:3], TEXT_KEYS])
@pytest.mark.parametrize("name", NAMES)
def test_with_other_field_names_no_reader_stores_an_empty_session(store, name, text_keys):
    imported = upload(store, renamed(values(name), (*text_keys, *USAGE_KEYS)))
    assert imported.session_ids or imported.report.problems
    for session in map(store.load, imported.session_ids):
        has_usage = any(turn.usage for thread in session.threads for turn in thread.turns)
        assert has_usage or any(block.text for block in session.main.blocks if block.kind != "system")


def chat(**reply):
    return [{"role": "user", "content": "Boats?"}, {"role": "assistant", "content": "Two."} | reply]


@pytest.mark.parametrize(
    ("log", "field"),
    [
        (chat(metadata={"inputTokens": 900}), "metadata.inputTokens"),
        (chat(tokens={"input": 900}), "tokens.input"),
        (chat(usage_metadata={"input_tokens": 900}), "usage_metadata.input_tokens"),
        ({"messages": chat(), "stats": {"tokensIn": 900}}, "stats.tokensIn"),
        ({"messages": chat(), "calls": [{"promptTokenCount": 900}]}, "calls.promptTokenCount"),
        ([*chat(), {"type": "bill", "prompt_tokens": 900}], "prompt_tokens"),
    ],
)
def test_usage_that_would_be_dropped_is_named(store, log, field):
    imported = upload(store, log)
    assert imported.session_ids == []
    assert [f"has token usage in `{field}`" in reason for reason in reasons(imported)] == [True]


def test_messages_whose_text_is_elsewhere_are_refused(store):
    imported = upload(store, [{"role": "user", "body": "Boats?"}, {"role": "assistant", "body": "Two."}])
    assert imported.session_ids == []
    assert ["neither text nor usage" in reason for reason in reasons(imported)] == [True]


@pytest.mark.parametrize(
    "log",
    [
        {"messages": chat(), "max_input_tokens": 900},
        {"messages": chat(), "usage": {"prompt_tokens": 0}},
        {"messages": chat(), "tools": [{"name": "count", "example": {"input_tokens": 900}}]},
        chat(content=[{"type": "tool_use", "name": "count", "input": {"input_tokens": 900}}]),
    ],
    ids=["a limit", "zeros", "a schema", "arguments"],
)
def test_what_only_speaks_of_tokens_is_no_usage(store, log):
    imported = upload(store, log)
    assert (len(imported.session_ids), reasons(imported)) == (1, [])


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 40, "cache_read_input_tokens": 60},
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}},
    ],
)
def test_a_providers_usage_on_a_reply_is_read(store, usage):
    (session_id,) = upload(store, chat(usage=usage)).session_ids
    assert store.load(session_id).main.turns[0].usage == Usage(40, cache_read=60)


def test_a_conversations_usage_belongs_to_its_only_reply(store):
    (session_id,) = upload(store, {"messages": chat(), "usage": {"prompt_tokens": 90}}).session_ids
    assert store.load(session_id).main.turns[0].usage == Usage(90)


def test_only_the_conversation_whose_usage_would_be_lost_is_left_out(store):
    imported = upload(store, [{"messages": chat() * 2, "usage": {"prompt_tokens": 90}}, {"messages": chat()}])
    assert len(imported.session_ids) == 1
    assert ["usage.prompt_tokens" in reason for reason in reasons(imported)] == [True]
