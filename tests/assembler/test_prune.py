import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxlab.assembler.pointers import CHARACTERS_PER_TOKEN, files_of, pointer
from ctxlab.assembler.policy_files import load_policy, policy_data, validated
from ctxlab.model import Block
from tests.assembler import test_guarantees as guarantees
from tests.replay.generated import policies, table, threads
from tests.replay.scripts import Script, last_window, main_of, replayed, shown, texts

AT_ONCE = ("prune.keep_recent=2", "prune.patience=0", "prune.at_least=0")
PRUNING = table(
    {"keep_recent": [1, 2], "patience": [0, 0, 2], "at_least": [0]},
    keep_reads=[4],
    keep_inputs=[0, 3],
    keep_used=[2],
    pointer_percent=[0, 50],
    exempt=["Bash"],
)


def batches(result):
    return [it.number for it in result.turns if any(edit.rule == "prune" for edit in it.assembly.edits)]


def whole_results(window):
    return [it.block.text for it in window if it.block.kind == "tool_result" and it.state == "whole"]


def test_it_waits_until_a_batch_pays_and_so_saves_where_pruning_at_once_costs():
    script = Script().user().calls(80, tokens=3_000).say()
    patient, hasty = (replayed(script, "prune.keep_recent=12", f"prune.patience={it}") for it in (12, 0))
    assert 2 <= len(batches(patient.result.threads[0])) <= 6
    assert patient.result.totals.cost_usd < patient.baseline.totals.cost_usd < hasty.result.totals.cost_usd


def test_it_acts_early_when_the_cache_is_cold_anyway():
    def script(pause):
        return Script().user().calls(9).wait(pause).calls(2)

    assert batches(main_of(script(10), "prune=on")) == []
    assert batches(main_of(script(600), "prune=on")) == [10]


def test_a_pointer_keeps_names_and_is_charged_for_them():
    listing = "see src/parse_rows.py and buildIndex " + "and so on " * 300
    script = Script().user().call("Bash", listing).calls(3).call(path="src/parse_rows.py")
    named, empty = (main_of(script, *AT_ONCE, f"prune.pointer_percent={it}") for it in (10, 0))
    assert texts(named.window(5), "tool_result")[0] == "[cleared; it mentioned: src/parse_rows.py buildIndex]"
    assert [(it.totals.misses, it.totals.name_only) for it in (named, empty)] == [(1, 1), (1, 0)]
    extra = named.turns[4].assembly.tokens - empty.turns[4].assembly.tokens
    assert extra >= len("src/parse_rows.py buildIndex") / CHARACTERS_PER_TOKEN


def test_a_pointer_lists_the_commonest_names_that_fit_and_none_twice():
    listed = {"known_name"}
    text = "rare_name known_name known_name known_name usual_name usual_name"
    assert pointer(text, 6, listed)[0] == "[cleared; it mentioned: usual_name]"
    assert pointer(text, 60, listed)[0] == "[cleared; it mentioned: rare_name]"
    assert pointer(text, 60, listed)[0] == "[cleared]"


def test_reads_stay_longer_unless_read_again():
    script = Script().user().call("Read", "old a", path="a.py").call("Read", "b", path="b.py")
    script.call("Bash", "built", command="make all").call("Read", "new a", path="a.py")
    script.calls(3, tool="Bash", result="ran", command="make test").say()
    assert whole_results(last_window(script, *AT_ONCE, "prune.keep_reads=20")) == ["b", "new a", "ran", "ran"]


def test_what_concerns_a_file_in_use_stays():
    script = Script().user().call("Read", "a", path="src/a.py").call("Read", "b", path="src/b.py")
    script.calls(5, tool="Edit", result="done", path="src/a.py").call("Bash").calls(
        1, path="src/a.py", limit=5
    ).say()
    assert {"a", "b"} & {*whole_results(last_window(script, *AT_ONCE, "prune.keep_used=3"))} == {"a"}
    assert {"a", "b"} & {*whole_results(last_window(script, *AT_ONCE))} == set()


def test_a_patch_names_its_files_in_its_headers():
    patch = "*** Begin Patch\n*** Update File: src/a.py\n-import b.c\n*** End Patch"
    assert files_of(Block("tool_call", patch)) == {"a.py"}


@pytest.mark.parametrize(
    "setting, is_whole", [("prune.keep_inputs=3", False), ("prune.keep_inputs=off", True)]
)
def test_long_arguments_go_and_the_call_stays_json(setting, is_whole):
    written = {"path": "a.py", "content": "def load_rows(): pass\n" * 100}
    script = (
        Script()
        .user()
        .respond(Block("tool_call", json.dumps(written), tokens=700, tool="Write", call_id="w"))
    )
    script.given(Block("tool_result", "ok", tokens=5, call_id="w")).calls(4).say()
    arguments = json.loads(texts(last_window(script, *AT_ONCE, setting), "tool_call")[0])
    assert arguments == (written if is_whole else written | {"content": "[cleared; it mentioned: load_rows]"})


def test_old_thinking_goes_and_exempt_results_stay():
    script = Script().user().call("Plan", "plan", thinking=500).calls(4, thinking=500).say()
    window = last_window(script, *AT_ONCE, "prune.exempt=Plan")
    assert (len(texts(window, "thinking")), whole_results(window)) == (2, ["plan", "ok", "ok"])


def test_a_threshold_can_be_bounded_by_a_share_of_the_window():
    settings = ["compaction.threshold=300k", "compaction.at_most=90%", "compaction.margin=1k"]
    compaction = load_policy(settings=settings).compaction
    assert [compaction.threshold_tokens(it) for it in (200_000, 1_000_000, None)] == [
        179_000,
        299_000,
        299_000,
    ]


@settings(max_examples=30)
@given(threads(), policies(never=["isolate"]), PRUNING, st.data())
def test_it_keeps_the_guarantees(thread, others, pruning, data):
    policy = validated(policy_data(others) | {"prune": pruning})
    for guarantee in (
        guarantees.test_a_call_and_its_result_stay_or_go_together,
        guarantees.test_the_current_request_and_pinned_blocks_survive_whole,
        guarantees.test_every_removed_token_is_explained_by_an_edit,
    ):
        guarantee.hypothesis.inner_test(thread, policy)
    count = data.draw(st.integers(1, len(thread.turns)))
    shortened = guarantees.windows(replace(thread, turns=thread.turns[:count]), policy)
    assert list(map(shown, shortened)) == list(map(shown, guarantees.windows(thread, policy)[:count]))
