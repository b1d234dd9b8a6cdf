"""The cause of each cache rewrite, and the order of fixes."""

import pytest
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.audit import audit, cache_rewrites
from ctxlab.audit.causes import CAUSES, LIKELY, STATED
from ctxlab.model import Block, Usage
from ctxlab.report import html_report
from tests.audit.scripting import READ, WRITE, Script


def warm():
    return Script(billed=True).user("Opening.", 9_000).say().chat(2)


def changed(script, number=-1, **facts):
    script.builder.turns[number] = replace(script.builder.turns[number], **facts)
    return script


def broken(script, **facts):
    """The script, with one more turn that reads only the system prompt."""
    return changed(script.user().say(read=2_000), **facts)


def only_rewrite(script):
    (rewrite,) = cache_rewrites(script.replayer())
    return rewrite


@pytest.mark.parametrize(
    ("facts", "cause", "basis"),
    [
        ({"cache_miss_reason": "tools_changed"}, "tools changed", "stated"),
        ({"cache_miss_reason": "system_changed", "events": ("mode",)}, "system prompt changed", "stated"),
        ({"cache_miss_reason": "messages_changed"}, "history changed", "stated"),
        ({"cache_miss_reason": "model_changed", "model": "claude-opus-5"}, "model switch", "stated"),
        ({"cache_miss_reason": "model_changed", "tier": "fast"}, "model switch", "stated"),
        ({"cache_miss_reason": "weather_changed"}, "request changed", "stated"),
        ({"cache_miss_reason": "unavailable"}, "unknown", "none"),
        ({"cache_miss_reason": "previous_message_not_found"}, "unknown", "none"),
        ({"cache_miss_reason": "unavailable", "events": ("effort",)}, "effort switch", "likely"),
        ({"events": ("mode", "tool_search")}, "tool search", "likely"),
        ({"events": ("from a later version",)}, "unknown", "none"),
        ({"tier": "fast"}, "speed switch", "seen"),
        ({"tier": "priority"}, "unknown", "none"),
        ({}, "unknown", "none"),
    ],
)
def test_the_surest_cause_is_given(facts, cause, basis):
    rewrite = only_rewrite(broken(warm(), **facts))
    assert (rewrite.turn, rewrite.cause, rewrite.basis) == (4, cause, basis)
    assert rewrite.stated_reason == facts.get("cache_miss_reason", "")


def test_every_cause_has_advice():
    assert {cause for cause, _ in (*LIKELY.values(), *STATED.values())} <= CAUSES.keys()


def test_a_stated_reason_names_the_event_behind_it():
    rewrite = only_rewrite(broken(warm(), cache_miss_reason="tools_changed", events=("tool_search",)))
    assert rewrite.note == "The provider says that the tools changed. It came just after a tool search"


def test_expiry_comes_before_a_change_whose_removal_would_have_saved_nothing():
    rewrite = only_rewrite(broken(warm().pause(6), cache_miss_reason="system_changed", events=("resume",)))
    assert (rewrite.cause, rewrite.basis) == ("idle past the lifetime", "expiry")


def test_a_reason_or_an_event_without_a_loss_is_no_rewrite():
    assert not cache_rewrites(
        changed(warm(), cache_miss_reason="tools_changed", events=("resume",)).replayer()
    )


@pytest.mark.parametrize(("hourly_turns", "basis"), [((0, 1), "expiry"), ((2,), "none")])
def test_the_lifetime_is_that_of_the_latest_write(hourly_turns, basis):
    script = warm()
    for at in hourly_turns:
        usage = script.builder.turns[at].usage
        changed(script, at, usage=replace(usage, cache_write_1h=usage.cache_write))
    assert only_rewrite(broken(script.pause(20))).basis == basis


def test_behind_a_gateway_that_reports_no_writes_the_whole_prompt_was_cached():
    script = Script(billed=True).user("Opening.", 9_000).say().pause(6).user().say(read=0).chat(1)
    for at, turn in enumerate(script.builder.turns):
        changed(script, at, usage=Usage(turn.usage.cache_write, 0, turn.usage.cache_read))
    assert only_rewrite(script).tokens == 11_000


def test_rewrites_are_the_occurrences_of_the_finding():
    script = broken(broken(warm(), events=("tool_search",)))
    found, finding = audit(script.replayer()), script.finding("cache-miss")
    assert [(it.turn, it.tokens, it.cost_usd) for it in found.cache_rewrites] == [
        (it.turn, it.tokens, it.cost_usd) for it in finding.occurrences
    ]
    assert found.cache_rewrites[0].cost_usd == pytest.approx(9_140 * (WRITE - READ))
    assert [it.cause for it in finding.occurrences] == ["prefix changed", "unexplained"]


def with_system_prompts(old, new):
    script = Script(billed=True).add("system", old).user("Opening.", 9_000).say()
    messages = script.builder.messages()
    script.builder.restate([messages[0], [Block("system", new, tokens=50)], *messages[2:]])
    return script


def test_the_first_difference_is_quoted_with_a_little_around_it():
    rules = "Follow the rules. " * 50
    difference = only_rewrite(
        broken(with_system_prompts(f"{rules}It is 09:15. {rules}", f"{rules}It is 09:16. {rules}"))
    ).difference
    assert (difference.component, difference.offset_tokens) == ("system", 2_000)
    assert difference.before.index("09:15") == difference.after.index("09:16") == 37
    assert difference.before[0] == difference.before[-1] == "…" and len(difference.before) == 162


def test_a_dropped_block_is_not_paired_with_the_new_end_of_the_prompt():
    script = Script(billed=True).user("Aside.").say().user("Opening.", 9_000).say().drop("Aside.")
    difference = only_rewrite(broken(script)).difference
    assert (difference.before, difference.after) == ("Aside.", "")


def test_an_inserted_block_replaces_nothing():
    script = warm()
    head, *history = script.builder.messages()
    script.builder.restate([head, [Block("note", "A note.", tokens=30)], *history])
    difference = only_rewrite(broken(script)).difference
    assert (difference.before, difference.after) == ("", "A note.")


def test_the_default_report_quotes_neither_the_difference_nor_the_stated_reason():
    script = broken(with_system_prompts("heron-one", "heron-two"), cache_miss_reason="heron_changed")
    assert only_rewrite(script).difference.after == "heron-two"
    page = html_report(script.replayer(), Policy())
    assert "part of the request changed" in page and "heron" not in page


def test_a_fix_that_loses_nothing_comes_before_a_cheaper_one_and_leads_the_findings():
    script = Script(billed=True).user()
    for number in range(40):
        script.call("Read", {"file_path": f"file{number}"}, f"Text {number}", 9_000)
    script.say().pause(10).user().say(read=0).pause(10).user().say(read=0)
    found, finding = audit(script.replayer()), script.finding("cache-miss")
    assert (finding.fix.is_lossless, finding.fix.policy.cache.lifetime) == (True, "1h")
    assert max(fix.saving_usd for fix in finding.tried) > finding.fix.saving_usd > 0
    assert found.findings[0].rule != "cache-miss" == found.lossless_first[0].rule
