from ctxlab.model import Block, Usage
from ctxlab.prices import Override, Prices
from ctxlab.replay import Replayer
from ctxlab.replay.compactions import logged_compactions
from ctxlab.tokens.sizing import sized_thread
from tests.replay.scripts import SONNET, Script, last_window, main_of, session_of, sizes, texts


def compacted_log():
    return Script().user().calls(3).compacted("Logged summary.", reinjected="Rules.").user().call().say()


def test_keep_removes_the_named_blocks_that_are_still_there():
    result = main_of(compacted_log(), "budget.tool_output=1000")
    assert sizes(result) == [2_100, 3_120, 3_120, 2_600, 3_620]
    assert result.totals.compactions == 1


def test_the_agents_compaction_takes_the_policys_summaries_too():
    settings = "logged_edits=keep", "compaction.threshold=4k", "compaction.keep_recent=0"
    assert texts(last_window(compacted_log(), *settings), "summary") == ["Logged summary."]


def test_undo_restores_what_went_and_takes_away_what_came():
    window = last_window(compacted_log(), preset="unmanaged")
    assert len(texts(window, "tool_result")) == 4
    assert texts(window, "summary", "injected") == []


def test_undo_allows_a_threshold_above_the_logged_one():
    result = main_of(compacted_log(), "compaction.threshold=6k", "compaction.keep_recent=0")
    assert [turn.compactions for turn in result.turns] == [0, 0, 0, 0, 1]


def test_undo_restores_cleared_results():
    script = Script().user().call(result="whole").call()
    script.clear(["call-1"], "[gone]")
    assert texts(last_window(script.say()), "tool_result") == ["[gone]", "ok"]
    assert texts(last_window(script, preset="unmanaged"), "tool_result") == ["whole", "ok"]


def test_a_shrink_that_only_the_bill_shows_is_undone_by_size():
    script = (
        Script().user().say(usage=Usage(2_100)).user().say(usage=Usage(9_220)).user().say(usage=Usage(2_340))
    )
    session = session_of(sized_thread(script.thread()))
    assert sizes(main_of(session)) == [2_100, 9_220, 2_340]
    assert sizes(main_of(session, preset="unmanaged")) == [2_100, 9_220, 9_340]


def test_turns_beyond_the_models_window_are_infeasible():
    result = main_of(compacted_log(), preset="unmanaged", prices=Prices({SONNET: Override(window=5_000)}))
    assert [turn.is_infeasible for turn in result.turns] == [False, False, False, True, True]


def test_a_logged_summary_cannot_cure_a_miss_that_the_policy_caused():
    script = Script().user().call("Bash", "made ticket_77").calls(2).compacted("Made ticket_77.").user()
    script.call("Close", id="ticket_77")
    assert main_of(script, "clear_tool_results.keep=3").totals.misses == 0
    assert main_of(script, "clear_tool_results.keep=1").totals.misses == 1


def test_what_the_agent_reinjects_from_its_files_does_cure_one():
    script = Script().user().call("Bash", "use port_80").calls(2).compacted(reinjected="Use port_80.").user()
    assert main_of(script.call("Serve", on="port_80"), "clear_tool_results.keep=1").totals.misses == 0


CONFIG = "timeout_ms is set in this line\nand another line that is long enough"


def reread_log():
    script = Script().user("Fix bug_12.").call(result=CONFIG, path="app/config.py")
    return script.compacted("Fixing bug_12.", reinjected="Rules.").user()


def test_a_logged_compaction_shows_what_went_in_what_was_kept_and_what_was_read_again():
    script = reread_log().call(result="a line that nobody has seen before", path="new.py")
    script.call("Bash", f"1\t{CONFIG}", 700, command="cat -n config.py").call(result=CONFIG, path="config.py")
    session = script.call("Edit", old_string="timeout_ms").session()
    (compaction,), blocks = logged_compactions(Replayer(session), "main"), session.main.blocks
    assert (compaction.turn, compaction.before_tokens, compaction.after_tokens) == (2, 2_100, 2_600)
    assert [blocks[it].kind for it in compaction.removed] == ["user", "tool_call", "tool_result"]
    assert [blocks[it].text for it in compaction.summary + compaction.reinjected] == [
        "Fixing bug_12.",
        "Rules.",
    ]
    assert compaction.kept_values == ("bug_12",)
    assert compaction.lost_values == ("timeout_ms", "app/config.py")
    assert compaction.later_used == {"timeout_ms"}
    (reread,) = compaction.rereads
    assert (reread.turn, reread.tokens, blocks[reread.call].tool) == (3, 700, "Bash")
    assert (blocks[reread.drop.block].text, blocks[reread.result].answers) == (CONFIG, reread.call)


def test_rereads_end_at_the_next_compaction_and_exclude_calls_that_act():
    script = reread_log().call("Bash", CONFIG, command="make test").compacted().user()
    first, second = logged_compactions(Replayer(script.call(result=CONFIG).say().session()), "main")
    assert (len(first.rereads), len(second.rereads)) == (0, 1)


def test_a_log_that_begins_with_a_summary_has_no_compaction_to_show_or_undo():
    script = Script().compacted("Earlier work.").given(Block("user", tokens=5)).say()
    assert logged_compactions(Replayer(script.session()), "main") == []
    assert texts(last_window(script, preset="unmanaged"), "summary") == ["Earlier work."]
