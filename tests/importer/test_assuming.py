"""A model that the user names for logs that name none."""

import json

import pytest

from ctxlab.importer import import_logs, rebuild
from ctxlab.importer.assuming import sessions_without_model
from ctxlab.store import Store

MESSAGES = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello to you"}]


@pytest.fixture
def store():
    return Store()


def imported(store, path, value, model):
    path.write_text(json.dumps(value))
    return import_logs(store, [path], model=model)


def models(store, result):
    return [turn.model for turn in store.load(*result.session_ids).main.turns]


def test_the_model_lasts_until_another_is_named(store, tmp_path):
    first = imported(store, tmp_path / "log.json", MESSAGES, "")
    assert sessions_without_model(store, first.session_ids) == 1
    assert imported(store, tmp_path / "log.json", MESSAGES, "gpt-5.1").changed == first.session_ids
    assert imported(store, tmp_path / "log.json", MESSAGES, "gpt-5.1").changed == []
    rebuild(store, everything=True)
    assert models(store, first) == ["gpt-5.1"]
    assert store.load(*first.session_ids).labels == {"assumed_model": "gpt-5.1"}
    assert sessions_without_model(store, first.session_ids) == 0
    assert models(store, imported(store, tmp_path / "log.json", MESSAGES, "gpt-5.2")) == ["gpt-5.2"]


def test_a_model_that_the_log_names_stays(store, tmp_path):
    result = imported(store, tmp_path / "log.json", {"model": "gpt-4o", "messages": MESSAGES}, "gpt-5.1")
    assert models(store, result) == ["gpt-4o"]
    assert store.load(*result.session_ids).labels == {}
