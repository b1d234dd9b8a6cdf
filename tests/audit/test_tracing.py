"""Tracing agrees with the windows themselves, on logs and what-ifs, across rewinds and trims."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxlab.assembler.policy_files import load_policy
from ctxlab.audit.lanes import lanes
from ctxlab.audit.tracing import lifetimes, positions, spread, trace
from tests.audit.scripting import OUTPUT, PRICES, READ, WRITE, Script, sub_agent

POLICIES = [
    [],
    ["cap_tool_output.tokens=100"],
    ["clear_tool_results.keep=1"],
    ["budget.total=4000"],
    ["compaction.threshold=4000", "compaction.keep_recent=1"],
    ["placement.pin=needle", "placement.pinned=last"],
]
FILLER = "hay " * 200


def under(script, *settings):
    return script.replayer().replay(load_policy("as-logged", settings)).result.threads[0]


def stays(result, text):
    return [(it.entered, it.left, it.reason) for it in trace(result, text)]


def test_search_ignores_case_and_json_escapes():
    logged = Script().user().call("say", {"text": 'Grüße an "Ada"'}).say().logged()
    assert stays(logged, 'GRÜßE AN "ada"') == [(2, None, "Still in the window on the last turn")]
    assert trace(logged, "\\u00fc")
    assert trace(logged, "absent") == trace(logged, " ") == []


def test_text_leaves_and_comes_back_with_a_rewind():
    script = Script().user("The needle.").say()
    mark = script.builder.mark
    script.user("A thread.").say().compact().chat(1)
    script.builder.mark = mark
    logged = script.chat(1).logged()
    assert stays(logged, "needle") == [
        (1, 3, "Summarised by the agent's own compaction"),
        (4, None, "Still in the window on the last turn"),
    ]
    assert stays(logged, "So far") == [(3, 4, "Left behind by a rewind to turn 1")]


def test_a_trim_loses_only_what_it_cut():
    script = Script().user().call("read", {}, f"start {FILLER} finish", 1_000).chat(1)
    capped = under(script, "cap_tool_output.tokens=100")
    assert stays(capped, "start")[0][:2] == (2, None)
    assert stays(capped, "finish") == [
        (2, 2, "Cut off by the policy (cap_tool_output), before the model saw it")
    ]


def test_depth_is_that_of_the_match_in_the_last_copy():
    script = Script(1_000).user(f"needle {FILLER}", 1_000).say(tokens=0).user(f"{FILLER} needle", 2_000).say()
    first, second = positions(script.logged(), "needle")
    assert (first.depth, first.copies) == (pytest.approx(0.5, abs=0.01), 1)
    assert (second.depth, second.copies) == (pytest.approx(1, abs=0.01), 2)


def test_a_block_pays_the_rate_of_its_place_on_each_turn():
    script = Script(billed=True).user("First.", 1_000).say().chat(1).user().say(read=2_500)
    stay = next(it for it in lifetimes(script.logged(), PRICES) if it.block == script.block("First."))
    assert (stay.entered, stay.left, stay.turns_carried, stay.token_turns) == (1, None, 3, 3_000)
    assert stay.cost_usd == pytest.approx(1_500 * WRITE + 1_500 * READ)


def test_an_unpriced_model_gives_no_cost():
    assert {it.cost_usd for it in lifetimes(Script(model="home-made").chat(2).logged(), PRICES)} == {None}


@st.composite
def scripts(draw):
    script, marks = Script(billed=draw(st.booleans())).chat(1), []
    events = ["needle", "call", "chat", "pause", "compact", "rewind"]
    for event in draw(st.lists(st.sampled_from(events), min_size=3, max_size=14)):
        marks.append(script.builder.mark)
        if event == "rewind":
            script.builder.mark = draw(st.sampled_from(marks))
        elif event == "needle":
            script.user("A needle.", 300)
        elif event == "call":
            script.call("read", {}, f"{FILLER} needle", 900)
        elif event == "compact":
            script.compact()
        elif event == "pause":
            script.pause(10)
        script.chat(1, 400)
    return script


@settings(max_examples=60)
@given(scripts(), st.sampled_from(POLICIES))
def test_tracing_agrees_with_every_window(script, policy):
    result = under(script, *policy)
    sightings, places, lives = trace(result, "needle"), positions(result, "needle"), lifetimes(result, PRICES)
    for number, place in enumerate(places, 1):
        window = result.window(number)
        holders = [it.block.id for it in window if "needle" in it.block.text]

        def present(spans, number=number):
            return sorted(it.block for it in spans if it.entered <= number < (it.left or number + 1))

        assert present(sightings) == sorted(holders)
        assert present(lives) == sorted(it.block.id for it in window)
        assert (place.copies, place.block) == (len(holders), holders[-1] if holders else None)
        if holders:
            at = [it.block.id for it in window].index(holders[-1])
            before, depth = (
                sum(it.tokens for it in window[:at]),
                place.depth * sum(it.tokens for it in window),
            )
            assert before <= depth <= before + window[at].tokens
    pricing = PRICES.pricing(script.model, None)
    bill = sum(pricing.cost(it.usage) - it.usage.output * OUTPUT for it in result.turns)
    assert sum(it.cost_usd for it in lives) == pytest.approx(bill)
    assert sum(it.token_turns for it in lives) == result.totals.prompt_tokens


def test_spread_follows_only_what_the_block_brought_in_and_only_on_its_branch():
    script = Script().user("Check acct_501.").say()
    mark = script.builder.mark
    script.call("look", {}, "acct_501 owes INV-7781").call("pay", {"for": "INV-7781", "from": "acct_501"})
    script.say("acct_501 is fine.").compact(text="Paid INV-7781.").chat(1)
    script.builder.mark = mark
    script.say("A guess: INV-7781.")
    repeats = spread(script.logged(), script.block("owes"))
    assert [(it.turn, it.values) for it in repeats] == [(3, ("INV-7781",)), (5, ("INV-7781",))]


def test_a_lane_has_what_a_sub_agent_took_and_gave():
    script = Script().chat(1).call("task", {}, "Found it.", 300, call_id="launch").say()
    (lane,) = lanes(script.replayer(sub_agent("Found it.")))
    assert (lane.thread, lane.parent, lane.launched_turn, lane.returned_turn) == ("child", "main", 2, 3)
    assert (lane.turns, lane.peak_prompt_tokens, lane.prompt_tokens) == (2, 22_070, 24_120)
    assert (lane.returned_block, lane.returned_tokens) == (script.block("Found it."), 300)


def test_a_background_sub_agent_returns_where_its_answer_appears():
    script = Script().user().call("spawn", {}, "Started.", call_id="launch").chat(2)
    script.call("wait", {}, '{"done": "Found it.\\nTwice."}').say()
    lane, stray = lanes(
        script.replayer(sub_agent("Found it.\nTwice."), sub_agent("Ok.", call_id="", name="stray"))
    )
    assert (lane.launched_turn, lane.returned_turn) == (1, 5)
    assert (stray.launched_turn, stray.returned_block) == (None, None)
