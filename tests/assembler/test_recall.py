import json

import pytest

from ctxlab.assembler.assembler import Assembler
from ctxlab.assembler.policy_files import load_policy, presets
from ctxlab.assembler.proxy_policy import NO_SUMMARIES, proxy_policy
from ctxlab.assembler.strategies.recall import Recall
from ctxlab.assembler.strategy import Step
from ctxlab.model import Block


def results_after(settings, *sizes):
    assembler = Assembler(load_policy("as-logged", ["recall.folder=kept", *settings]))
    assembler.add(Block("user", "Look.", 0, 5))
    for at, size in enumerate(sizes):
        assembler.add(Block("tool_call", "{}", 2 * at + 1, 5, tool="ls"))
        assembler.add(Block("tool_result", f"word{at} " * size, 2 * at + 2, size, answers=2 * at + 1))
        assembly = assembler.assemble(Step())
    return [entry for entry in assembler.window.entries if entry.block.kind == "tool_result"], assembly


def test_a_block_that_its_pointer_would_not_shorten_stays():
    (small, large, _), _ = results_after(["clear_tool_results.keep=1"], 40, 41, 500)
    assert (small.state, small.tokens) == ("whole", 40)
    assert (large.state, large.tokens) == ("cleared", 40)


def test_a_cap_includes_the_pointer_and_a_second_cut_still_names_the_first_text():
    (capped,), assembly = results_after(["cap_tool_output.tokens=300", "budget.total=200"], 1000)
    original = Block("tool_result", "word0 " * 1000)
    assert (assembly.tokens, assembly.over_budget) == (200, ())
    assert capped.block.text.count("[full text:") == 1
    assert capped.block.text.endswith(f"[full text: {Recall(folder='kept').path(original)}]")


def test_a_calls_pointer_goes_inside_the_argument_that_was_cut():
    call = Block("tool_call", json.dumps({"path": "a.py", "content": "x = 1\ny = 2\n"}))
    shortened = Recall().with_pointer(call, json.dumps({"path": "a.py", "content": "x = 1"}))
    assert json.loads(shortened) == {"path": "a.py", "content": f"x = 1\n[full text: {Recall().path(call)}]"}
    assert Recall().with_pointer(call, shortened) == shortened


@pytest.mark.parametrize("preset", presets())
def test_the_proxy_leaves_compaction_to_the_client_unless_it_can_summarise(preset):
    policy = load_policy(preset)
    applied, notes = proxy_policy(policy)
    assert not (applied.compaction or applied.rolling_summary or applied.undoes_logged_edits)
    assert (NO_SUMMARIES in notes) == bool(policy.compaction or policy.rolling_summary)
    assert bool(applied.recall) == bool(applied.strategies())
    assert proxy_policy(policy, can_summarise=True)[0].compaction == policy.compaction
    assert proxy_policy(applied) == (applied, [])
