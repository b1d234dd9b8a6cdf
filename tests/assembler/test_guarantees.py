"""The assembler's guarantees, over generated threads and policies."""

import pickle
import re
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxlab.assembler.assembler import Assembler
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategies.budget import CAPPED
from ctxlab.assembler.trimming import MARK, cut
from ctxlab.model import COMPONENTS
from ctxlab.replay import Replayer
from tests.replay.generated import CLUSTERS, policies, threads
from tests.replay.scripts import session_of, shown

WHOLE_CHARACTERS = re.compile(f"(?:[ -~]|{'|'.join(CLUSTERS)})*")


def run(thread, policy):
    return Replayer(session_of(thread)).replay(policy).result.threads[0]


def windows(thread, policy):
    result = run(thread, policy)
    return [result.window(turn.number) for turn in thread.turns]


def beside_uncut(thread, policy):
    """Each window by block id, with the one that no rule has touched."""
    for pair in zip(
        windows(thread, policy), windows(thread, Policy(logged_edits=policy.logged_edits)), strict=True
    ):
        yield ({entry.block.id: entry for entry in window} for window in pair)


def request_of(window):
    return max((it.block for it in window if it.block.kind == "user"), key=lambda it: it.id, default=None)


@given(threads(), policies(always=["budget"]))
def test_a_window_fits_or_is_flagged_and_holds_only_what_cannot_be_cut(thread, policy):
    result = run(thread, policy)
    for turn in result.turns:
        window = result.window(turn.number)
        for cap, limit in policy.budget.limits.items():
            counted = [it for it in window if it.component in CAPPED.get(cap, COMPONENTS)]
            is_over = sum(it.tokens for it in counted) > limit
            assert is_over == (cap in turn.assembly.over_budget)
            for block in (it.block for it in counted if is_over):
                assert block.pinned or block.kind in ("overhead", "residual") or block == request_of(window)


@given(threads(), policies())
def test_asking_whether_a_strategy_is_due_changes_nothing(thread, policy):
    assemble = Assembler.assemble

    def snapshot(window):
        states = {kind: vars(state) for kind, state in window._states.items() if state != kind()}
        return pickle.dumps(vars(window) | {"_states": states, "lanes": None})

    def assemble_after_asking(assembler, step):
        before = snapshot(assembler.window)
        for strategy in policy.strategies():
            strategy.is_due(assembler.window, step)
        assert snapshot(assembler.window) == before
        return assemble(assembler, step)

    with patch.object(Assembler, "assemble", assemble_after_asking):
        run(thread, policy)


@given(threads(), policies())
def test_a_call_and_its_result_stay_or_go_together(thread, policy):
    for window, uncut in beside_uncut(thread, policy):
        answered = {entry.block.answers for entry in window.values()}
        for call in {entry.block.answers for entry in uncut.values()} & uncut.keys():
            assert (call in window) == (call in answered)


@given(threads(), policies())
def test_the_current_request_and_pinned_blocks_survive_whole(thread, policy):
    for (window, uncut), turn in zip(beside_uncut(thread, policy), thread.turns, strict=True):
        said = (thread.blocks[it] for past in thread.lineage(turn.number) for it in past.added)
        request = max(block.id for block in said if block.kind == "user")
        for block in (it.block for it in uncut.values()):
            if block.pinned or block.id == request or block.kind == "overhead":
                assert (window[block.id].block.text, window[block.id].tokens) == (block.text, block.tokens)


@given(threads(), policies(always=["budget"]))
def test_no_chunk_schema_or_character_is_split(thread, policy):
    for entry in (entry for window in windows(thread, policy) for entry in window):
        if entry.block.kind in ("chunk", "tool_schema", "thinking", "image"):
            assert entry.state in ("whole", "cleared")
        elif entry.block.kind == "tool_call" and entry.state == "trimmed":
            assert policy.thin and MARK not in entry.block.text
        assert all(map(WHOLE_CHARACTERS.fullmatch, entry.block.text.split(MARK)))


@given(
    st.lists(st.sampled_from([*CLUSTERS, "a"]), min_size=80, max_size=120),
    st.integers(0, 100).map(lambda percent: percent / 100),
    st.sampled_from(["head", "tail", "both"]),
)
def test_a_cut_keeps_whole_characters_from_the_ends_and_no_more_than_its_share(characters, share, side):
    text = "".join(characters)
    head, tail = cut(text, share, side).split(MARK)
    assert text.startswith(head) and text.endswith(tail)
    assert WHOLE_CHARACTERS.fullmatch(head) and WHOLE_CHARACTERS.fullmatch(tail)
    assert len(head + tail) <= share * len(text)


@settings(max_examples=40)
@given(threads(), policies(), policies())
def test_the_same_input_gives_the_same_output_whatever_ran_before(thread, policy, other):
    replayer = Replayer(session_of(thread))
    replayer.replay(other)
    first, second = replayer.replay(policy).result.threads[0], run(thread, policy)
    assert first.totals == second.totals
    for turn in thread.turns:
        assert shown(first.window(turn.number)) == shown(second.window(turn.number))


@settings(max_examples=60)
@given(threads(), policies(), st.data())
def test_later_turns_never_change_an_earlier_window(thread, policy, data):
    if policy.isolate:  # how long a run of tools will be is known only afterwards
        policy = policy.model_copy(update={"isolate": policy.isolate.model_copy(update={"min_run": 1})})
    count = data.draw(st.integers(1, len(thread.turns)))
    shortened = windows(replace(thread, turns=thread.turns[:count]), policy)
    assert list(map(shown, shortened)) == list(map(shown, windows(thread, policy)[:count]))


@settings(max_examples=60)
@given(threads(), policies(never=["isolate", "clear_when_cold"]))
def test_abandoned_turns_supply_nothing_to_other_branches(thread, policy):
    kept = list(thread.lineage(len(thread.turns)))[::-1]
    straight = tuple(replace(turn, number=at + 1, parent=at) for at, turn in enumerate(kept))
    assert shown(windows(replace(thread, turns=straight), policy)[-1]) == shown(windows(thread, policy)[-1])


@given(threads(), policies())
def test_every_removed_token_is_explained_by_an_edit(thread, policy):
    result = run(thread, policy)
    for turn, (window, uncut) in zip(result.turns, beside_uncut(thread, policy), strict=True):
        path = result.path(turn.number)
        edits = [edit for past in path for edit in past.assembly.edits]
        supplied = sum(thread.tokens(thread.turn(past.number).added) for past in path)
        assert supplied - sum(edit.tokens_removed for edit in edits) == turn.assembly.tokens
        assert turn.assembly.components == {
            name: sum(it.tokens for it in window.values() if it.component == name) for name in COMPONENTS
        }
        explained = {edit.entry.block.id for edit in edits if edit.rule}
        changed = {it for it in uncut if it not in window or window[it].tokens != uncut[it].tokens}
        assert changed <= explained
        assert {it for it in window if it >= 0} <= uncut.keys()
