"""The provider's stated reason for a cache miss, and the events that may explain one."""

import pytest

from tests.formats import test_codex as codex
from tests.formats.claude_logs import Log
from tests.formats.reading import session_of
from tests.formats.test_capture import claude, pair, responses, result, stream, talk, use

FOUND = [{"type": "tool_reference", "tool_name": "tides"}]
TOOLS_CHANGED = {"cache_miss_reason": {"type": "tools_changed", "cache_missed_input_tokens": 9}}


def events(log):
    return [turn.events for turn in session_of(log).main.turns]


def compact(log, trigger):
    log.compact("So far.")
    log.lines[-2]["compactMetadata"] = {"trigger": trigger}


@pytest.mark.parametrize(
    ("event", "happens"),
    [
        ("tool_search", lambda log: log.result("search", FOUND)),
        ("deferred_tools", lambda log: log.attach("deferred_tools_delta", addedNames=["tides"])),
        ("resume", lambda log: log.attach("hook_success", hookName="SessionStart:resume")),
        ("resume", lambda log: log.line("progress", data={"hookName": "SessionStart:resume"})),
        ("resume", lambda log: log.reply(0, "No response requested.", model="<synthetic>")),
        ("retry", lambda log: log.line("system", subtype="api_error")),
        ("manual_compaction", lambda log: compact(log, "manual")),
        (None, lambda log: compact(log, "auto")),
        ("version", lambda log: log.common.update(version="2.0")),
        ("effort", lambda log: log.common.update(effort="low")),
        ("mode", lambda log: log.user("Plan it.", permissionMode="plan")),
        ("thinking", lambda log: log.user("Be quick.", thinkingMetadata={"disabled": True})),
        (None, lambda log: log.attach("hook_success", hookName="SessionStart:compact")),
        (None, lambda log: log.line("progress", data="SessionStart:resume")),
        (None, lambda log: log.reply(0, "Out of quota.", model="<synthetic>")),
        (None, lambda log: log.user("Go on.", permissionMode="default")),
    ],
)
def test_claude_code_puts_an_event_on_the_next_turn_alone(event, happens):
    log = Log(version="1.0", effort="high")
    log.attach("deferred_tools_delta", addedNames=["moon"])
    log.user("Start.", permissionMode="default", thinkingMetadata={"disabled": False})
    log.reply(10, "Started.")
    happens(log)
    assert events(log.talk(20, 30).lines) == [(), (event,) if event else (), ()]


def test_leaving_plan_mode_is_one_event_though_a_later_line_names_the_new_mode():
    log = Log()
    log.user("Plan it.", permissionMode="plan")
    log.reply(10, "Planned.")
    log.attach("plan_mode_exit")
    log.reply(20, "Built.")
    log.user("Thanks.", permissionMode="default")
    log.reply(30, "Welcome.")
    assert events(log.lines) == [(), ("mode",), ()]


def test_after_a_rewind_settings_are_compared_with_the_branchs_own():
    log = Log().talk(10, effort="high")
    fork = log.last
    log.talk(20, effort="low").last = fork
    assert events(log.talk(30, effort="high").lines) == [(), ("effort",), ()]


@pytest.mark.parametrize(
    ("diagnostics", "reason"),
    [(TOOLS_CHANGED, "tools_changed"), ({"cache_miss_reason": None}, ""), (None, ""), ("odd", "")],
)
def test_the_stated_reason_is_kept_from_logs_bodies_and_streams(diagnostics, reason):
    log = Log()
    log.user("a")
    log.reply(10, "Two", "lines")
    log.lines[-1]["message"]["diagnostics"] = diagnostics
    whole = claude(talk("a"), "A", diagnostics=diagnostics)
    start = {"type": "message_start", "message": whole["response"]["body"]}
    streamed = pair(whole["request"]["body"], stream(start))
    for source in (log.lines, [whole], [streamed]):
        assert session_of(source).main.turn(1).cache_miss_reason == reason


@pytest.mark.parametrize(
    ("event", "sent"),
    [
        ("effort", {"output_config": {"effort": "low"}}),
        ("thinking", {"thinking": {"type": "adaptive"}}),
        ("tool_choice", {"tool_choice": {"type": "any"}}),
        ("deferred_tools", {"tools": [{"name": "tides", "defer_loading": True}]}),
    ],
)
def test_a_captured_request_that_changes_a_setting(event, sent):
    log = [
        claude(talk(*"a"), "A", 1),
        claude(talk(*"aAb"), "B", 2, request=sent),
        claude(talk(*"aAbBc"), "C", 3, request=sent),
    ]
    assert events(log) == [(), (event,), ()]


def test_a_captured_tool_search_counts_once_though_every_request_repeats_it():
    history = ["a", use("1"), result("1", FOUND), "A", "b"]
    log = [claude(talk(*history[:end]), [*history, "B"][end], end) for end in (1, 3, 5)]
    assert events(log) == [(), ("tool_search",), ()]


def test_a_change_of_effort_in_codex_and_in_the_responses_api():
    log = [codex.meta()]
    for prompt, effort in enumerate(("low", "high", "high"), 1):
        log += [codex.line("turn_context", model="gpt-5", effort=effort), *codex.exchange("a", prompt)]
    assert events(log) == [(), ("effort",), ()]
    high = {"reasoning": {"effort": "high"}}
    assert events([responses(talk("a"), "A", "1"), responses(talk(*"aAb"), "B", "2", high)])[1] == ("effort",)
