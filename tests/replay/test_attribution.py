"""A policy gets credit only for what it causes."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxlab.assembler.policy_files import load_policy
from ctxlab.explain.hindsight import hindsight_notes
from ctxlab.explain.policy_warnings import idle_rules, undone
from ctxlab.model import LoggedEdit, Session, Usage
from ctxlab.replay import Replayer
from ctxlab.replay.loop import MANUAL_COMPACTION
from ctxlab.replay.own_rules import AGENT_PRESETS
from ctxlab.tokens.sizing import sized_thread
from tests.replay.generated import threads
from tests.replay.scripts import Script, billed, last_window, main_of, session_of, sizes, texts

NEVER = "100000000"
UNREACHED = [
    load_policy(settings=[f"compaction.threshold={NEVER}", "apply_to=all"]),
    load_policy(settings=[f"rolling_summary.at={NEVER}"]),
    load_policy("anthropic-compact", [f"compaction.threshold={NEVER}"]),
    load_policy("anthropic-clear", [f"clear_tool_results.trigger={NEVER}"]),
    load_policy("langchain", [f"clear_tool_results.trigger={NEVER}"]),
    load_policy("naive-truncation", [f"budget.total={NEVER}"]),
]


def has_compaction(session):
    return any(it.late_compactions or any(turn.compactions for turn in it.turns) for it in session.threads)


@settings(max_examples=30)
@given(threads(), st.sampled_from(AGENT_PRESETS))
def test_without_a_compaction_an_unreached_threshold_and_the_own_preset_change_nothing(thread, agent):
    assume(not has_compaction(session := Session("generated", threads=(thread,), agent=agent)))
    replayer = Replayer(session)
    for policy in (*UNREACHED, load_policy(agent)):
        assert replayer.replay(policy).result.totals == replayer.baseline.totals


def shrunk():
    script = Script().user().say(usage=Usage(2_100)).user().say(usage=Usage(9_220)).user()
    return sized_thread(script.say(usage=Usage(2_340)).thread())


def cleared():
    script = Script().user().calls(2)
    script.clear(["call-1"], "[gone]")
    return script.say().thread()


def truncated():
    thread = Script().user().calls(2).say().thread()
    last = replace(thread.turns[-1], edits=(LoggedEdit("truncation", thread.turn(2).added),))
    return replace(thread, turns=(*thread.turns[:-1], last))


@pytest.mark.parametrize("log", [shrunk, cleared, truncated])
def test_a_threshold_undoes_no_other_cut_unless_told_to(log):
    session = session_of(log())

    def seen(*settings):
        return [entry.block for entry in last_window(session, *settings)]

    assert (
        seen("compaction.threshold=150k") == seen() != seen("compaction.threshold=150k", "logged_edits=undo")
    )
    assert not undone(session, load_policy(settings=["compaction.threshold=150k"]))


def test_a_compaction_that_the_user_asked_for_stays_and_takes_what_was_restored():
    script = Script().user().calls(2).compacted("Automatic.").user().calls(2).compacted("Asked for.").user()
    thread = script.say().thread()
    asked = replace(thread.turns[-1], events=(MANUAL_COMPACTION,))
    session = session_of(replace(thread, turns=(*thread.turns[:-1], asked)))
    logged, result = main_of(session), main_of(session, "compaction.threshold=150k")
    assert sizes(result)[-2] > sizes(logged)[-2] and sizes(result)[-1] == sizes(logged)[-1]
    assert texts(last_window(session, "compaction.threshold=150k"), "summary") == ["Asked for."]
    assert (logged.totals.compactions, result.totals.compactions) == (2, 1)
    assert main_of(session, preset="unmanaged").totals.compactions == 0


def passed_a_long_output(agent):
    """As by a version that cut at 30,000 characters and added a notice."""
    output = "x" * 30_000 + "\n[40 more lines]"
    return replace(Script().user().call("Bash", output, 8_000).say().session(), agent=agent)


def test_an_output_that_the_agent_passed_is_not_cut_by_its_own_cap_but_is_by_a_lower_one():
    own, foreign = passed_a_long_output("Claude Code"), passed_a_long_output("another")
    logged = sizes(main_of(own))
    assert sizes(main_of(own, "compaction.threshold=150k", preset="claude-code")) == logged
    assert sizes(main_of(own, "scratch.over_characters=20k", preset="claude-code"))[-1] < logged[-1]
    assert sizes(main_of(foreign, preset="claude-code"))[-1] < logged[-1]
    outcome = Replayer(own).replay(load_policy("claude-code")).result
    assert "already applied" in idle_rules(own, outcome)["scratch"]


@pytest.mark.parametrize("agent", ["Claude Code", "claude-cli"])
def test_the_own_preset_does_not_compact_where_the_agent_went_on(agent):
    session = Script("claude-sonnet-4-5").user().calls(9, tokens=20_000).say().session()
    assert main_of(session, preset="claude-code").totals.compactions == 1
    assert main_of(replace(session, agent=agent), preset="claude-code").totals.compactions == 0


def notes(session, *settings):
    replayer = Replayer(session)
    return " ".join(hindsight_notes(replayer, replayer.replay(load_policy(settings=settings)).result))


def test_what_a_later_compaction_put_back_is_named_where_it_is_used():
    session = Script().user().calls(6).compacted(reinjected="Rules.").user().say().session()
    compacting = "compaction.threshold=5k", "compaction.keep_recent=0"
    assert "puts back 200 tokens" in notes(session, *compacting)
    assert not notes(session, *compacting, "compaction.reinject_tokens=0")
    assert not notes(session, "compaction.threshold=150k")


def test_a_window_that_only_a_later_prompt_shows_is_named_where_it_is_used():
    def session(calls):
        return session_of(billed(Script("claude-sonnet-4-5").user().calls(calls, tokens=50_000).thread()))

    assert "claude-sonnet-4-5 had the long window" in notes(session(6), "compaction.threshold=90%")
    assert not notes(session(6), "compaction.threshold=900k")
    assert not notes(session(3), "compaction.threshold=90%")
