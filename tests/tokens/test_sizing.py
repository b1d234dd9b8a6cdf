import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxlab.formats.builder import ThreadBuilder
from ctxlab.model import Block, Usage
from ctxlab.tokens.calibration import SizeFeatures, estimate_sizes
from ctxlab.tokens.counting import count_tokens
from ctxlab.tokens.sizing import TYPICAL_OVERHEAD, apportion, sized_thread
from tests.formats.reading import causes


def words(count):
    return " word" * count


def talk(*steps, **facts):
    """Each step is the tokens that a person adds, and the prompt that is billed."""
    builder = ThreadBuilder()
    for added, billed in steps:
        builder.add(Block("user", words(added)))
        builder.turn([], usage=None if billed is None else Usage(billed))
    return sized_thread(builder.build("main", **facts))


def sizes(thread, number):
    return [(block.kind, block.tokens) for block in thread.window(number)]


def test_what_the_first_prompt_does_not_show_is_overhead():
    assert sizes(talk((100, 5000)), 1) == [("overhead", 4897), ("user", 103)]


def test_a_log_that_starts_midway_has_history_that_can_be_compacted():
    thread = talk((100, 90_103), starts_midway=True)
    assert sizes(thread, 1) == [("overhead", TYPICAL_OVERHEAD), ("earlier", 70_000), ("user", 103)]


def test_a_small_gap_goes_to_the_new_blocks_and_a_large_one_is_unlogged():
    steady = [(100, 1000 + 103 * at) for at in range(8)]
    last = steady[-1][1]
    assert sizes(talk(*steady, (100, last + 110)), 9)[-1] == ("user", 110)
    *_, (_, seen), (kind, unseen) = sizes(talk(*steady, (100, last + 5000)), 9)
    assert (kind, seen + unseen, seen) == ("residual", 5000, pytest.approx(103, abs=3))


def test_a_prompt_that_shrinks_without_a_marker_loses_its_oldest_history():
    thread = talk((2000, 2003), (2000, 4006), (100, 2106))
    assert (causes(thread), thread.turns[2].left) == ([[], [], ["shrink"]], (0,))


def test_without_usage_sizes_are_estimates_and_nothing_is_unlogged():
    thread = talk((100, None), (50, None))
    assert (thread.estimated, sizes(thread, 2)) == (True, [("user", 103), ("user", 53)])
    assert not talk((100, 200)).estimated


def test_a_prompt_of_zero_is_taken_as_unknown():
    thread = talk((100, 103), (100, 0), (100, 309))
    assert (thread.estimated, thread.prompt_sizes(), causes(thread)) == (True, [103, 206, 309], [[], [], []])


def test_usage_that_is_known_only_in_total_is_shared_out_and_labelled():
    thread = talk((97, None), (197, None), total_usage=Usage(800))
    assert (thread.estimated, thread.prompt_sizes()) == (True, [200, 600])


@pytest.mark.parametrize("stubs", [False, True], ids=["whole output counts", "stub output counts"])
def test_the_fit_finds_a_tokenizer_that_is_unlike_tiktoken(stubs):
    def true_size(block):
        return round(count_tokens(block.text) * (1.6 if block.kind == "tool_result" else 1.2)) + 10

    builder, chance, billed = ThreadBuilder(), random.Random(1), 9000
    for _ in range(60):
        reply = Block("assistant", words(chance.randint(50, 400)))
        result = Block("tool_result", words(chance.randint(50, 2000)))
        builder.turn([reply], usage=Usage(billed, output=1 if stubs else true_size(reply)))
        builder.add(result)
        billed += true_size(reply) + true_size(result)
    thread = builder.build("main")
    fitted = estimate_sizes(SizeFeatures.of(thread), thread.turns[:30])
    unseen = thread.blocks[60:]
    assert fitted[60:].tolist() == pytest.approx([true_size(block) for block in unseen], rel=0.03, abs=10)


def test_hidden_thinking_takes_the_output_that_the_text_does_not_explain():
    builder = ThreadBuilder()
    builder.turn([Block("thinking"), Block("assistant", words(50))], usage=Usage(100, output=900))
    builder.turn([], usage=Usage(1000))
    (_, thinking), (_, said) = sizes(sized_thread(builder.build("main")), 2)[1:]
    assert (thinking + said, said) == (900, pytest.approx(53, abs=5))


@given(st.integers(0, 10**12), st.lists(st.integers(0, 10**6), min_size=1))
def test_shares_add_up(total, weights):
    shares = apportion(total, weights)
    assert (sum(shares), min(shares) >= 0) == (total, True)


STEPS = st.tuples(
    st.sampled_from(["talk", "talk", "tool", "think", "compact", "clear", "rewind"]),
    st.integers(0, 300),
    st.none() | st.integers(1, 3000) | st.integers(1, 10**6),
)


@given(st.lists(STEPS, min_size=1, max_size=12), st.booleans())
def test_every_window_adds_up_to_its_bill_whatever_the_bill(steps, starts_midway):
    builder, marks = ThreadBuilder(), []
    for action, amount, billed in steps:
        marks.append(builder.mark)
        if action == "compact":
            builder.compact([Block("summary", words(amount))])
        elif action == "clear":
            builder.clear({"c"}, "[cleared]")
        elif action == "rewind":
            builder.mark = marks[amount % len(marks)]
        elif action == "tool":
            builder.add(
                Block("tool_call", "{}", call_id="c"), Block("tool_result", words(amount), call_id="c")
            )
        else:
            builder.add(Block("user" if action == "talk" else "thinking", words(amount)))
        builder.turn([Block("assistant", "ok")], usage=billed and Usage(billed, output=amount))
    thread = sized_thread(builder.build("main", starts_midway=starts_midway))
    assert min(block.tokens for block in thread.blocks) >= 0
    for turn, size in zip(thread.turns, thread.prompt_sizes(), strict=True):
        assert sum(block.tokens for block in thread.window(turn.number)) == size
        assert not turn.usage or size == turn.usage.prompt
    assert sized_thread(thread) == thread


SENTENCE = "the harbourmaster inspected every mooring before dawn, and 14 of 203 had drifted north"
TOKENIZERS = {
    "tiktoken": count_tokens,
    "characters": lambda text: len(text) // 4,
    "finer": lambda text: round(1.7 * count_tokens(text)),
}


def whole_log(count, model, hidden_at=None, hidden=0):
    """A thread that holds all that was sent, but for some tokens from one turn on."""
    builder, chance = ThreadBuilder(), random.Random(2)

    def prose(length):
        return " ".join(chance.choices(SENTENCE.split(), k=length))

    builder.add(
        *(Block("tool_schema", f'{{"name":"t{at}","description":"{prose(400)}"}}') for at in range(9))
    )
    builder.add(Block("system", prose(1200)), Block("injected", prose(900)), Block("user", prose(20)))
    for number in range(1, 7):
        billed = sum(count(block.text) for block in builder.window())
        billed += hidden if hidden_at and number >= hidden_at else 0
        call = Block("tool_call", f'{{"command":"{prose(6)}"}}', call_id=str(number))
        builder.turn([call], usage=Usage(billed, output=count(call.text)), model=model)
        builder.add(Block("tool_result", prose(30 * number**3), call_id=call.call_id))
    return builder.build("main")


@pytest.mark.parametrize("model", ["claude-opus-4-8", "claude-haiku-4-5", "gpt-5.5"])
@pytest.mark.parametrize("count", TOKENIZERS.values(), ids=TOKENIZERS)
def test_a_whole_prompt_is_sized_right_however_the_model_counts(count, model):
    thread = sized_thread(whole_log(count, model))
    for turn in thread.turns:
        window = thread.window(turn.number)
        assert not turn.edits and all(block.component != "unlogged" for block in window)
        for component in ("system", "tools", "tool_output"):
            blocks = [block for block in window if block.component == component]
            truth = sum(count(block.text) for block in blocks)
            assert sum(block.tokens for block in blocks) == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(
    ("turn", "hidden", "kind"), [(1, 9000, "overhead"), (1, 3500, "overhead"), (2, 9000, "residual")]
)
def test_a_gap_that_no_tokenizer_explains_is_unlogged_although_the_log_has_a_head(turn, hidden, kind):
    thread = sized_thread(whole_log(count_tokens, "gpt-5.5", hidden_at=turn, hidden=hidden))
    assert [size for size in sizes(thread, turn) if size[0] == kind] == [
        (kind, pytest.approx(hidden, rel=0.15))
    ]


def test_a_head_that_appears_midway_takes_the_place_of_the_overhead():
    builder = ThreadBuilder()
    builder.add(Block("user", words(100)))
    builder.turn([], usage=Usage(3100))
    builder.restate([[Block("tool_schema", words(2000)), Block("system", words(1000))], *builder.messages()])
    builder.turn([], usage=Usage(3110))
    thread = sized_thread(builder.build("main"))
    assert [kind for kind, _ in sizes(thread, 2)] == ["tool_schema", "system", "user"]
    assert causes(thread) == [[], ["refresh"]]


def test_a_tool_that_leaves_larger_than_it_was_sized_takes_no_history_along():
    tools = [Block("tool_schema", words(size)) for size in (1000, 2000)]
    builder = ThreadBuilder()
    builder.add(*tools, Block("system", words(1000)))
    builder.add(Block("user", words(500)))
    builder.turn([], usage=Usage(4500))
    builder.restate([[tools[0], Block("system", words(1000))], builder.messages()[1]])
    builder.turn([], usage=Usage(2400))
    thread = sized_thread(builder.build("main"))
    assert [kind for kind, _ in sizes(thread, 2)] == ["tool_schema", "system", "user"]
    assert (thread.prompt_sizes(), set(causes(thread)[1])) == ([4500, 2400], {"refresh"})


def test_tools_that_another_model_does_not_log_become_overhead():
    builder = ThreadBuilder()
    builder.add(Block("tool_schema", words(900)), Block("system", words(1000)))
    builder.turn([], usage=Usage(1906), model="gpt-6")
    builder.restate([[Block("system", words(4000))]])
    builder.turn([], usage=Usage(4900), model="gpt-5")
    assert dict(sizes(sized_thread(builder.build("main")), 2)) == pytest.approx(
        {"overhead": 900, "system": 4000}, rel=0.02
    )
