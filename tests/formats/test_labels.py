"""The metadata that each format carries, as labels."""

import json
from pathlib import Path

import pytest

from ctxlab.importer.sessions import sized
from ctxlab.labels import MAX_LABELS, labels_from
from ctxlab.model import Session
from tests.formats.reading import read, session_of

FIXTURES = Path(__file__).with_name("fixtures")
MESSAGES = [{"role": "user", "content": "Where is my parcel?"}, {"role": "assistant", "content": "In Leeds."}]
REPLY = {"id": "r1", "model": "gpt-5", "choices": [{"message": MESSAGES[1]}]}
METADATA = {"release": 1.4, "api_key": "sk-secret", "nested": {"a": 1}}


def fixture_with(name, change):
    text = (FIXTURES / name).read_text(encoding="utf-8")
    records = [json.loads(text)] if name.endswith(".json") else list(map(json.loads, text.splitlines()))
    return [change(record) for record in records]


def in_meta(key, **more):
    return lambda record: record | {key: record[key] | more} if key in record else record


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("claude-code.jsonl", lambda it: it | {"cwd": "/w", "gitBranch": "fix"}, {"branch": "fix"}),
        ("qwen-code.jsonl", lambda it: it | {"gitBranch": "fix"}, {"branch": "fix"}),
        ("codex.jsonl", in_meta("payload", git={"branch": "fix"}), {"branch": "fix"}),
        ("atif.json", in_meta("agent", version="2.0"), {"version": "2.0"}),
        ("mini-swe-agent.json", lambda it: it | {"instance_id": "a-1"}, {"task": "a-1"}),
        (
            "swe-agent.json",
            lambda it: it | {"replay_config": '{"problem_statement": {"id": 7}}'},
            {"task": "7"},
        ),
    ],
)
def test_an_agents_log(name, change, expected):
    (session,), _ = read(fixture_with(name, change))
    assert session.labels.items() >= expected.items()


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ({"traj": MESSAGES, "task_id": 0, "reward": 0.0}, {"task": "0", "score": "0.0"}),
        ({"messages": MESSAGES, "metadata": METADATA}, {"release": "1.4"}),
        (
            {"request": {"messages": MESSAGES[:1], "metadata": METADATA, "user": "u1"}, "response": REPLY},
            {"release": "1.4", "user": "u1"},
        ),
        (
            {"messages": MESSAGES[:1], "response": REPLY, "request_tags": ["b", "a"], "end_user": "u1"}
            | {
                "metadata": {
                    "user_api_key_hash": "h",
                    "requester_ip_address": "x",
                    "requester_metadata": METADATA,
                }
            },
            {"release": "1.4", "tags": "a,b", "user": "u1"},
        ),
    ],
)
def test_a_callers_metadata_without_its_secrets(log, expected):
    assert session_of(log).labels == expected


def test_what_cannot_be_a_label_is_left_out():
    metadata = {"ok": True, "long": "x" * 201, "lines": "a\nb", "a=b": 1, "none": None, "release": "theirs"}
    assert labels_from(metadata, release="ours") == {"ok": "true", "release": "ours"}
    assert len(labels_from({str(number): 1 for number in range(1000)})) == MAX_LABELS


@pytest.mark.parametrize("title", ["LangGraph", "RunnableSequence", "Agent workflow", "New session"])
def test_a_generic_title_gives_way_to_the_first_request(title):
    threads = session_of({"messages": MESSAGES}).threads
    assert sized(Session("s", threads=threads, title=title)).title == "Where is my parcel?"
    assert sized(Session("s", threads=threads, title=f"{title} tips")).title == f"{title} tips"
