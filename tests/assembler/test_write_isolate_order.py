import cProfile

import pytest

from ctxlab.assembler.assembler import Assembler
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.strategy import Step
from ctxlab.model import Block
from ctxlab.replay import Replayer
from tests.replay.scripts import Script, last_window, main_of, sizes, texts


def test_a_stored_result_can_be_read_back_by_the_key_in_its_pointer():
    assembler, step = Assembler(Policy(scratch={"preview_tokens": 0})), Step()
    assembler.add(Block("tool_result", "bulky é " * 500, tokens=5_000))
    assert assembler.assemble(step).tokens < 50
    ((key, stored),) = step.scratch.items()
    assert stored == "bulky é " * 500
    assert assembler.window.entries[0].block.text == f"[stored under the key {key}: 5,000 tokens]"


def test_a_result_can_be_shown_whole_before_it_is_stored():
    script = Script().user().call(tokens=5_000).call(tokens=100).say()
    outputs = [it.assembly.components["tool_output"] for it in main_of(script, "scratch.after_turns=1").turns]
    assert outputs == [0, 5_000, 125 + 100]


@pytest.mark.parametrize(
    ("text", "tokens", "kept"),
    [("é" * 10_000, 9_000, 9_000), ("a" * 20_000, 1_500, 150 + 25), ("", 5_000, 500 + 25)],
    ids=["at the limit", "over it", "no text"],
)
def test_a_store_can_count_characters(text, tokens, kept):
    settings = "scratch.over_characters=10k", "scratch.preview_characters=2k"
    result = main_of(Script().user().call(result=text, tokens=tokens).say(), *settings)
    assert result.turns[-1].assembly.components["tool_output"] == kept


def subtask():
    script = Script().user().call("Edit", "before")
    return script.calls(3, tool="Grep", result="found").call("Edit", "after").say()


@pytest.mark.parametrize("setting", ["isolate.tools=Grep", "isolate.spans=[[2, 4]]"])
def test_a_subtask_gets_a_clean_window_and_returns_a_conclusion(setting):
    result = main_of(subtask(), setting)
    assert sizes(result) == [2_100, 2_100, 3_120, 4_140, 3_520, 4_540]
    assert texts(result.window(6), "tool_result", "summary") == ["before", "", "after"]


def test_the_childs_launch_and_conclusion_are_paid_for():
    result = main_of(subtask(), "isolate.tools=Grep")
    calls = [(call.purpose, call.usage.prompt) for turn in result.turns for call in turn.extra_calls]
    assert calls == [("launch", 3_120 + 80), ("conclusion", 5_160 + 80)]
    assert result.totals.extra_cost_usd > 0


def test_a_short_run_is_not_delegated():
    assert sizes(main_of(subtask(), "isolate.tools=Grep", "isolate.min_run=4")) == sizes(main_of(subtask()))


@pytest.mark.parametrize(("place", "at"), [("first", 1), ("last", -1)])
def test_a_pinned_instruction_is_placed_and_never_dropped(place, at):
    script = Script().user().call().user("Never push to main.").call().user().calls(6).say()
    settings = "placement.pin=Never push", f"placement.pinned={place}", "budget.total=4500"
    assert last_window(script, *settings)[at].block.text == "Never push to main."
    assert "Never push to main." not in texts(last_window(script, "budget.total=4500"), "user")


def test_many_pins_keep_their_order():
    script = Script().user().call()
    for number in range(120):
        script.user(f"rule {number}", pinned=True).say()
    window = last_window(script, "placement=on")
    assert [entry.block.text for entry in window[1:121]] == [f"rule {number}" for number in range(120)]


@pytest.mark.parametrize(("place", "order"), [("first", "bac"), ("last", "acb"), ("as-is", "abc")])
def test_the_best_chunk_leaves_the_middle(place, order):
    chunks = [
        Block("chunk", name, tokens=9, score=score) for name, score in (("a", 0.1), ("b", 0.9), ("c", 0.5))
    ]
    window = last_window(Script().given(*chunks).user().say(), f"placement.best_chunk={place}")
    assert "".join(texts(window, "chunk")) == order


def test_the_work_of_isolating_grows_with_the_log_and_not_its_square():
    def function_calls(subtasks):
        script = Script().user()
        for at in range(subtasks):
            script.call("Read", f"see file_{at}.py").calls(3, tool="Grep", path=f"file_{at}.py").say().user()
        replayer, profile = Replayer(script.say().session()), cProfile.Profile()
        result = profile.runcall(replayer.replay, load_policy(settings=["isolate.tools=Grep"])).result
        assert result.totals.extra_calls == 2 * subtasks
        return sum(it.callcount for it in profile.getstats())

    assert function_calls(80) < 4.4 * function_calls(20)
