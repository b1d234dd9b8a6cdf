import json

import pytest

from ctxlab.assembler.assembler import INVALID_THINKING, Assembler
from ctxlab.assembler.clearing import PLACEHOLDER
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategy import Step
from ctxlab.assembler.summaries import STAND_IN_HEADING, text_of
from ctxlab.model import Block
from ctxlab.prices import Override, Prices
from tests.replay.scripts import SONNET, Script, last_window, main_of, sizes, texts


def lettered(letters, script=None, **facts):
    script = script or Script().user()
    for letter in letters:
        script.call(result=letter, **facts)
    return script


def results(script, *settings, **options):
    """The last window's tool results, with a dash for each that was cleared."""
    return "".join(texts(last_window(script, *settings, **options), "tool_result")).replace(PLACEHOLDER, "-")


def test_compaction_fires_past_the_threshold_and_keeps_recent_turns():
    script, settings = lettered("abcde").say(), ("compaction.threshold=6180", "compaction.keep_recent=2")
    assert sizes(main_of(script, *settings)) == [2_100, 3_120, 4_140, 5_160, 6_180, 2_100 + 400 + 2 * 1_020]
    assert results(script, *settings) == "de"


@pytest.mark.parametrize(
    ("unit", "keep", "kept"),
    [("messages", 2, "e"), ("requests", 1, "de"), ("percent", 70, "cde"), ("tokens", 2_100, "de")],
)
def test_what_keep_recent_counts(unit, keep, kept):
    script = lettered("de", lettered("abc").user()).say()
    settings = "compaction.threshold=7k", f"compaction.unit={unit}", f"compaction.keep_recent={keep}"
    assert results(script, *settings) == kept


def test_a_threshold_on_history_ignores_tool_output():
    script = lettered("abcdefgh").say()
    assert main_of(script, "compaction.threshold=3k", "compaction.count=history").totals.compactions == 0
    assert main_of(script, "compaction.threshold=250", "compaction.count=history").totals.compactions == 1


def test_a_threshold_on_the_last_call_does_not_see_the_newest_result():
    script, settings = lettered("abcd").say(), ("compaction.threshold=4k", "compaction.keep_recent=0")
    assert sizes(main_of(script, *settings)) == [2_100, 3_120, 2_500, 3_520, 2_500]
    late = main_of(script, *settings, "compaction.count=last_call")
    assert sizes(late) == [2_100, 3_120, 4_140, 2_500, 3_520]


@pytest.mark.parametrize(("turns", "kept"), [(0, "f"), (3, "f"), (4, "def"), (5, "def")])
def test_whole_requests_keeps_from_a_human_message_on(turns, kept):
    script = lettered("f", lettered("de", lettered("abc").user()).user()).say()
    settings = "compaction.threshold=8k", "compaction.whole_requests=true"
    assert results(script, *settings, f"compaction.keep_recent={turns}") == kept


def test_whole_requests_never_summarises_the_current_one():
    settings = "compaction.threshold=3k", "compaction.keep_recent=0", "compaction.whole_requests=true"
    script = lettered("abc").say().user().say()
    assert sizes(main_of(script, *settings)) == [2_100, 3_120, 4_140, 5_160, 2_500]


@pytest.mark.parametrize(("characters", "compactions"), [(3_400, 0), (3_500, 1)])
def test_a_threshold_can_count_the_newest_result_by_its_bytes(characters, compactions):
    script = Script().user().call().call(result="x" * characters, tokens=5_000).say()
    settings = "compaction.threshold=4k", "compaction.keep_recent=0", "compaction.bytes_per_token=4"
    assert main_of(script, *settings).totals.compactions == compactions  # 3,140 are billed


def test_a_tail_in_tokens_can_be_counted_by_its_bytes():
    script = lettered(letter * 400 for letter in "abcde").say()
    settings = [f"compaction.{it}" for it in ("threshold=7k", "unit=tokens", "keep_recent=250")]
    assert results(script, *settings) == ""
    assert (
        results(
            script,
            *settings,
            "compaction.count=last_call",
            "compaction.threshold=6k",
            "compaction.bytes_per_token=4",
        )
        == "d" * 400 + "e" * 400
    )


def test_a_threshold_can_be_a_share_of_the_models_window():
    settings = "compaction.threshold=50%", "compaction.margin=1k", "compaction.keep_recent=0"
    result = main_of(lettered("abc").say(), *settings, prices=Prices({SONNET: Override(window=12_000)}))
    assert sizes(result) == [2_100, 3_120, 4_140, 2_500]


def test_compaction_can_spare_the_newest_human_messages():
    script = Script().user("one").call().user("two").call().user("three").say()
    settings = "compaction.threshold=4300", "compaction.keep_recent=0", "compaction.keep_user_tokens=150"
    assert texts(last_window(script, *settings), "user") == ["two", "three"]


@pytest.mark.parametrize(("reinjected", "added"), [(0, 0), (300, 0), (500, 200)])
def test_the_opening_context_can_stay_and_is_not_put_back_twice(reinjected, added):
    script = Script().user().given(Block("injected", "skills", tokens=300)).call()
    script.given(Block("injected", "reminder", tokens=50)).call().say()
    settings = [f"compaction.{it}" for it in ("threshold=4k", "keep_recent=0", "keep_opening=true")]
    window = last_window(script, *settings, f"compaction.reinject_tokens={reinjected}")
    assert texts(window, "injected") == ["skills"]
    assert sum(entry.tokens for entry in window) == 2_100 + 300 + 400 + added


def test_history_from_before_the_log_can_be_compacted():
    script = Script().given(Block("earlier", tokens=50_000)).user().say()
    assert sizes(main_of(script, "compaction.threshold=20k")) == [2_500]


def test_a_stand_in_summary_says_what_it_is_and_prefers_the_users_words():
    script = Script().user("Never touch the ledger.").say("Words. " * 100, 900).user().say()
    settings = "compaction.threshold=3k", "compaction.keep_recent=0", "compaction.summary_tokens=40"
    (summary,) = (it for it in last_window(script, *settings) if it.block.kind == "summary")
    assert text_of(summary) == f"{STAND_IN_HEADING}\nUser: Never touch the ledger."


def test_a_summariser_that_is_given_writes_the_summary():
    assembler = Assembler(Policy(compaction={"threshold": 500, "keep_recent": 0}))
    assembler.add(Block("assistant", "long", id=0, tokens=900))
    assembler.add(Block("user", "next", id=1, tokens=10))
    assembler.assemble(Step(ask=lambda _, __, old, ___: Block("summary", f"{len(old)} folded", tokens=3)))
    assert [(text_of(it), it.state) for it in assembler.window.entries] == [
        ("1 folded", "whole"),
        ("next", "whole"),
    ]


def test_a_rolling_summary_folds_the_last_one_in():
    result = main_of(lettered("a" * 23).say(), "rolling_summary=on")
    assert [turn.number for turn in result.turns if turn.compactions] == [12, 17, 22]
    assert len(texts(result.window(24), "summary")) == 1
    assert len(texts(result.window(22), "tool_result")) == 6


def test_a_cap_on_entry_trims_by_tool_and_spares_the_cache():
    script = Script().user().call("Read", tokens=9_000).call("Bash", tokens=9_000).say()
    result = main_of(script, "cap_tool_output.tokens=4k", "cap_tool_output.per_tool.Bash=500")
    assert sizes(result) == [2_100, 6_120, 6_640]
    assert [turn.usage.cache_read for turn in result.turns] == [0, 2_100, 6_120]


@pytest.mark.parametrize(
    ("text", "kept"),
    [("a" * 4_040, 3_000), ("a" * 8_080, 1_500), ("é" * 4_040, 1_500), ("", 1_010)],
    ids=["within the allowance", "twice the bytes", "two bytes a letter", "no text"],
)
def test_a_cap_can_count_bytes_as_an_agent_does(text, kept):
    settings = [f"cap_tool_output.{it}" for it in ("tokens=1k", "bytes_per_token=4", "allowance=10")]
    result = main_of(Script().user().call(result=text, tokens=3_000).say(), *settings)
    assert result.turns[-1].assembly.components["tool_output"] == kept


def test_a_cap_can_apply_to_some_tools_only():
    script = Script().user().call("Read", tokens=9_000).call("mcp_search", tokens=9_000).say()
    assert sizes(main_of(script, "cap_tool_output.tools=mcp_*")) == [2_100, 11_120, 15_140]


def test_named_json_fields_are_kept_at_any_depth():
    order = json.dumps({"orders": [{"id": 7, "notes": "x" * 300}], "trace": "y" * 300})
    script = Script().user().call(result=order).call(result='{"other": 1}').call(result="no JSON é").say()
    first, *others = (
        it for it in last_window(script, "json_fields.keep=id") if it.block.kind == "tool_result"
    )
    assert json.loads(first.block.text) == {"orders": [{"id": 7}]}
    assert first.tokens < 50
    assert [it.state for it in others] == ["whole", "whole"]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("keep=2", "----ef"),
        ("keep=0", "------"),
        ("keep=9", "abcdef"),
        ("keep=1 trigger=7k", "----ef"),
        ("keep=1 trigger=7k trigger_counts=uncleared", "-----f"),
        ("keep=1 at_least=2500", "---def"),
        ("keep=0 keep_tokens=2500", "----ef"),
        ("keep=1 exempt=Gr*", "a----f"),
        ("keep=0 keep_requests=1", "---def"),
    ],
)
def test_clearing_old_results(settings, kept):
    script = lettered("def", lettered("bc", Script().user().call("Grep", "a")).user()).say()
    assert results(script, *(f"clear_tool_results.{it}" for it in settings.split())) == kept


def test_a_read_is_superseded_only_by_one_that_covers_it():
    script = Script().user().call(result="a", path="x.py", offset=5).call(result="b", path="y.py")
    script.call(result="c", path="x.py").call(result="d", path="y.py", offset=5)
    script.call("Bash", "e", command="make test").call("Bash", "f", command="make test").say()
    assert results(script, "clear_superseded=on") == "-bcdef"
    assert results(script, "clear_superseded.at_least=2k") == "abcdef"
    assert results(script, "clear_superseded.tools=Bash") == "-bcd-f"


@pytest.mark.parametrize(
    ("pause", "lifetime", "kept"), [(200, "5m", "abc"), (400, "5m", "--c"), (400, "1h", "abc")]
)
def test_clearing_when_the_cache_is_cold(pause, lifetime, kept):
    script = lettered("abc").wait(pause).say()
    assert results(script, "clear_when_cold.keep=1", f"cache.lifetime={lifetime}") == kept


def thoughts(result):
    return [len(texts(result.window(turn.number), "thinking")) for turn in result.turns]


def test_thinking_is_dropped_at_each_request_or_each_turn():
    script = Script().user().calls(3, thinking=500).user().say()
    assert thoughts(main_of(script, "drop_thinking=on")) == [0, 1, 2, 1]
    assert thoughts(main_of(script, "drop_thinking.every=turn")) == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("model", "server_side", "left"),
    [("claude-opus-5-5", "false", 1), ("claude-opus-5-5", "true", 3), ("claude-opus-5", "false", 3)],
)
def test_an_edit_invalidates_later_thinking_on_models_that_bind_it(model, server_side, left):
    script = Script(model).user().calls(3, thinking=500).say()
    result = main_of(script, "clear_tool_results.keep=2", f"server_side={server_side}")
    assert thoughts(result)[-1] == left
    assert sum(edit.reason == INVALID_THINKING for edit in result.turns[-1].assembly.edits) == 3 - left


def test_dropping_the_oldest_thinking_invalidates_none():
    script = Script("claude-opus-5-5").user().calls(4, thinking=500).say()
    assert thoughts(main_of(script, "drop_thinking.every=turn", "drop_thinking.keep=2"))[-1] == 2
