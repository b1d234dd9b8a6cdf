"""Each rule about the agent's answers: a planted fault, and a near miss."""

import pytest

from ctxlab.audit.tracing import positions
from ctxlab.model import Block
from tests.audit.scripting import Script

RULE = "Never touch the ledger table."


@pytest.mark.parametrize(("limit", "turns"), [(10_500, (8,)), (10_800, None)])
def test_overflow(limit, turns):
    script = Script(limit=limit).chat(8, 1_000)
    finding = script.finding("overflow")
    assert (finding and finding.turns) == turns
    if finding:
        assert script.replayer().replay(finding.fix.policy).result.totals.peak_prompt_tokens < 0.95 * limit


def test_truncation_names_the_lost_instruction_and_its_fix_keeps_it():
    script = Script().user("Hello there.").say().user(RULE).say().chat(8, 500)
    script.drop("Hello there.").chat(1).drop(RULE).chat(2)
    finding = script.finding("silent-truncation")
    assert (finding.turn, finding.turns, finding.blocks[0]) == (12, (11, 12), script.block(RULE))
    assert "ledger" in finding.message and "ledger" not in finding.summary + finding.fix.label
    assert finding.cost_usd == pytest.approx(sum(it.cost_usd for it in script.logged().turns[10:]))
    fixed = script.replayer().replay(finding.fix.policy).result.threads[0]
    assert all(it.present for it in positions(fixed, RULE)[1:])


@pytest.mark.parametrize(
    ("cause", "instead"),
    [
        ("truncation", [Block("injected", "[cut]", tokens=5)]),
        ("compaction", [Block("summary", "S", tokens=5)]),
    ],
)
def test_a_marked_cut_is_not_silent(cause, instead):
    assert (
        not Script().user(RULE).say().chat(3).drop(RULE, cause, instead).chat(2).finding("silent-truncation")
    )


@pytest.mark.parametrize(
    ("kind", "tokens", "fires"), [("user", 900, True), ("user", 50, False), ("thinking", 900, False)]
)
def test_a_shrink_counts_if_it_is_large_and_took_conversation(kind, tokens, fires):
    finding = (
        Script().add(kind, "Old.", tokens).chat(3).drop("Old.", "shrink").chat(2).finding("silent-truncation")
    )
    assert bool(finding) == fires
    assert not finding or ("inferred" in finding.evidence and "does not say what" in finding.summary)


def test_context_rot_prices_only_the_tokens_beyond_the_usable_window():
    script = Script().chat(30, 980)
    finding = script.finding("context-rot", usable_window=20_000)
    assert finding.turns == tuple(range(19, 31))
    assert finding.tokens == sum(2_000 + 1_000 * turn - 20 - 20_000 for turn in range(19, 31))
    assert script.replayer().replay(finding.fix.policy).result.totals.peak_prompt_tokens < 31_980
    assert not script.finding("context-rot", usable_window=31_980)


@pytest.mark.parametrize(("last_words", "is_idle"), [("Nothing.", True), ("It is in row_17.", False)])
def test_context_rot_says_what_was_never_used_again(last_words, is_idle):
    script = Script().user().call("query", {}, "row_17", 8_000).chat(5).user().say(last_words)
    assert ("never used again" in script.finding("context-rot", usable_window=5_000).summary) == is_idle


def buried(before, after, text="Use code AB-1234.", **fields):
    script = Script().chat(1, before).user(text, **fields).say().chat(1, after)
    return script.user().call("apply", {"code": "AB-1234"}).say()


def test_a_pinned_value_used_from_the_middle_is_moved_out_of_it():
    script = buried(5_000, 5_000, pinned=True)
    finding = script.finding("lost-in-the-middle")
    assert (finding.turn, finding.blocks) == (4, (script.block("Use code"),))
    fixed = script.replayer().replay(finding.fix.policy).result.threads[0]
    assert not 0.25 < positions(fixed, "Use code")[3].depth < 0.75


@pytest.mark.parametrize(("before", "after"), [(500, 9_000), (9_000, 500), (700, 900)])
def test_the_ends_and_short_windows_are_not_the_middle(before, after):
    assert not buried(before, after, pinned=True).finding("lost-in-the-middle")


def test_a_standing_rule_counts_as_an_instruction_and_a_passing_mention_does_not():
    assert buried(5_000, 5_000, "Always use code AB-1234.").finding("lost-in-the-middle")
    assert not buried(5_000, 5_000, "I saw AB-1234 somewhere.").finding("lost-in-the-middle")


def timetable(notice, *answers):
    script = Script().user().call("search", {}, "Take flight QX-204.").say("Take QX-204.")
    script.user().call("notices", {}, notice)
    for answer in answers:
        script.say(answer).user()
    return script


def test_a_corrected_value_that_is_still_repeated():
    script = timetable("Flight QX-204 to Oslo is cancelled.", "Board QX-204.", "Fine.", "QX-204 is at nine.")
    finding = script.finding("poisoning")
    assert finding.turns == (4, 6)
    assert {script.block("Take flight"), script.block("cancelled")} < set(finding.blocks)
    assert "QX-204" in finding.message and "QX-204" not in finding.summary


@pytest.mark.parametrize(
    ("notice", "answers"),
    [
        ("Flight QX-204 is cancelled.", ["Board QX-204."]),
        ("Flight QX-204 is cancelled.", ["QX-204 is cancelled.", "Do not take QX-204."]),
        ("If QX-204 is cancelled, we will write.", ["Board QX-204."] * 3),
        ("QX-204 is on time, and the bus is cancelled.", ["Board QX-204."] * 3),
        ("For QX-204 bookings this is wrong.", ["Board QX-204."] * 3),
        ("@@ -1 +1,2 @@\n Flights\n+QX-204 is cancelled.", ["Board QX-204."] * 3),
        ("12→ rebook() // QX-204 is cancelled", ["Board QX-204."] * 3),
    ],
)
def test_near_misses_of_a_correction(notice, answers):
    assert not timetable(notice, *answers).finding("poisoning")


@pytest.mark.parametrize("line", ["Flight QX-204 is cancelled.", 'Flight "QX-204" is cancelled.'])
@pytest.mark.parametrize("is_own", [True, False])
def test_the_agents_own_writing_does_not_correct_it(line, is_own):
    script = Script().user().call("search", {}, "Take flight QX-204.")
    script.call("write", {"path": "notice.txt", "text": line if is_own else "Draft"})
    script.call("read", {"path": "notice.txt"}, line).say("Board QX-204.").user().say("QX-204 is at nine.")
    assert bool(script.finding("poisoning")) != is_own


@pytest.mark.parametrize("is_made", [False, True])
def test_a_rejected_value_counts_only_while_it_is_refused(is_made):
    script, refusal = Script().user("See lib/gone.py"), "lib/gone.py: No such file or directory"
    script.call("sh", {"command": "cat lib/gone.py"}, refusal, is_error=True)
    for command in ("wc", "head"):
        script.call(
            "sh", {"command": f"{command} lib/gone.py"}, "ok" if is_made else refusal, is_error=not is_made
        )
    finding = script.say().finding("poisoning")
    assert (finding and finding.turns) == (None if is_made else (2, 3))


@pytest.mark.parametrize("check", ["Nothing.", "Order ORD-99817 exists."])
def test_a_value_from_a_failed_result_counts_unless_it_is_confirmed(check):
    script = Script().user().call("order", {}, "Timed out; provisional id ORD-99817", is_error=True)
    script.call("check", {}, check)
    for _ in range(3):
        script.say("Your order is ORD-99817.").user()
    assert bool(script.finding("poisoning")) == (check == "Nothing.")


def test_working_on_what_a_traceback_names_is_not_poisoning():
    script = Script().user().call("sh", {"command": "make"}, "ParseError in lib/read.py", is_error=True)
    for _ in range(4):
        script.say("Looking for ParseError in lib/read.py.").user()
    assert not script.finding("poisoning")


def test_a_block_marked_as_wrong_is_followed():
    script = timetable("Gate B-17 is open.", "Board QX-204.")
    finding = script.finding("marked-wrong", wrong=[script.block("Take flight")])
    assert finding.turns == (2, 4)
    assert not script.finding("marked-wrong", wrong=[script.block("Gate B-17"), 10**6])


def retried(tries, between=lambda script: None, error="Busy, attempt {}"):
    script = Script().user()
    for attempt in range(tries):
        arguments = {"command": "make deploy", "description": "Again" * attempt}
        script.call("sh", arguments, error.format(attempt, "abc"[attempt % 3]), is_error=True)
        between(script)
    return script.say()


def test_a_retry_loop_is_priced_from_its_second_try():
    script = retried(3)
    finding = script.finding("retry-loop")
    assert (finding.turn, len(finding.blocks)) == (1, 3)
    assert finding.cost_usd == pytest.approx(sum(it.cost_usd for it in script.logged().turns[1:3]))


@pytest.mark.parametrize(
    "script",
    [
        retried(2),
        retried(3, lambda it: it.call("edit", {"path": "Makefile"})),
        retried(3, lambda it: it.user("Try now.")),
        retried(3, error="Step {1} failed"),
    ],
    ids=["twice", "edited between", "asked to", "new errors"],
)
def test_near_misses_of_a_retry_loop(script):
    assert not script.finding("retry-loop")
