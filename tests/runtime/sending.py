"""Sends replayed windows to the stand-in server through the real SDK."""

import json

import anthropic
import pytest

from ctxlab.assembler.policy_files import load_policy, presets
from ctxlab.assembler.window import entries_after
from ctxlab.providers import CLAUDE_NAME
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.loop import simulate
from ctxlab.runtime.requests import logged_request

MODEL = "claude-sonnet-5-5"
LIMIT = 200_000


def windows(thread, policy, numbers):
    simulated = simulate(thread, policy, CacheSettings(), [LIMIT] * len(thread.turns))
    for number in numbers:
        path = [simulated[turn.number - 1].assembly for turn in thread.lineage(number)]
        yield number, entries_after(edit for assembly in reversed(path) for edit in assembly.changes)


def send_every_preset(client, thread, numbers, label):
    """Returns the requests built and those sent. One that several presets give is sent once."""
    built, sent = 0, set()
    for preset in presets():
        policy = load_policy(preset)
        for number, entries in windows(thread, policy, numbers):
            logged = thread.turn(number).model
            model = logged if CLAUDE_NAME.search(logged) else MODEL
            params = logged_request(thread, entries, model, policy).params
            built += 1
            if (body := json.dumps(params)) not in sent:
                sent.add(body)
                try:
                    client.messages.create(**params)
                except anthropic.APIStatusError as error:
                    pytest.fail(f"{label}, turn {number}, {preset}: {error}")
    return built, len(sent)
