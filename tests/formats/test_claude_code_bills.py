"""What Claude Code bills outside the conversation: its own calls, and what only its totals show."""

from datetime import timedelta

import pytest

from ctxlab.formats.claude_code import ClaudeCode
from ctxlab.model import SideCall, StatedTotal, Usage
from tests.formats.claude_logs import MODEL, START, Log, agent
from tests.formats.reading import outputs, read, session_of, windows

SMALL = "claude-haiku-4-5"


def billed(session):
    turns = [turn for thread in session.threads for turn in thread.turns]
    usages = [turn.usage for turn in turns] + [call.usage for turn in turns for call in turn.side_calls]
    return sum(usages, Usage())


def side_calls(session):
    return [[(call.model, call.usage.input) for call in turn.side_calls] for turn in session.main.turns]


def own_call(prompt, source="compact", minute=0, **shown):
    log = agent("model-calls", minute=minute)
    log.attach("model_call", source=source, sent={"model": MODEL, "from": {"runs": [shown]}})
    log.user("Sum it up.", isMeta=True)
    log.attach("model_call", source=source, came={"usage": {"input_tokens": prompt, "output_tokens": 30}})
    return log.lines


def compacted(log=None):
    log = (log or Log()).talk(1000)
    log.compact("S")
    return log.talk(300)


def test_the_totals_are_stated_and_what_only_they_show_is_a_side_call():
    totals = {MODEL: (300, 40), SMALL: (70, 5, {"webSearchRequests": 2})}
    session = session_of(Log().talk(100, 200).exit(totals).lines)
    assert session.stated == (
        StatedTotal(MODEL, Usage(input=300, output=40), 0.3),
        StatedTotal(SMALL, Usage(input=70, output=5), 0.07),
    )
    assert [(turn.side_calls, turn.server_tools) for turn in session.main.turns] == [
        ((), ()),
        ((SideCall("other", SMALL, Usage(input=70, output=5)),), (("web_search", 2),)),
    ]


def test_a_cost_that_the_client_only_guessed_is_not_stated():
    log = Log().talk(100).exit({MODEL: (100, 20)}, hasUnknownModelCost=True)
    assert session_of(log.lines).stated == (StatedTotal(MODEL, Usage(input=100, output=20)),)


def test_a_model_is_one_however_it_is_spelt():
    session = session_of(Log().talk(100, model=f"{MODEL}-20250929").exit({f"{MODEL}[1m]": (130, 20)}).lines)
    assert (side_calls(session), session.stated[0].model) == (
        [[(f"{MODEL}-20250929", 30)]],
        f"{MODEL}-20250929",
    )


def test_a_model_that_a_gateway_renames_is_not_billed_twice():
    log = Log().talk(100, model="other-name").exit({MODEL: (100, 20)})
    assert billed(session_of(log.lines)).input == 100


@pytest.mark.parametrize("with_file", [True, False], ids=["with its file", "from the totals"])
def test_a_summary_is_billed_once_as_a_summariser_thread(with_file):
    log = compacted().exit({MODEL: (2400, 70)})
    session = session_of(log.lines, *[own_call(1100)][:with_file])
    _, summariser = session.threads
    assert (summariser.role, summariser.parent, outputs(summariser)) == ("summariser", "main", [["S"]])
    assert windows(summariser) == [["question 1000", "answer 1000", *["Sum it up."][:with_file]]]
    assert (summariser.turn(1).usage, side_calls(session)) == (Usage(input=1100, output=30), [[], []])


def test_a_subagents_summary_is_that_subagents():
    files = Log().talk(100).lines, compacted(agent("x")).lines, own_call(1100, minute=1, agentId="x")
    assert [(thread.role, thread.parent) for thread in session_of(*files).threads] == [
        ("main", ""),
        ("subagent", "main"),
        ("summariser", "x"),
    ]


@pytest.mark.parametrize("source", ["compact", "title"])
def test_an_own_call_that_no_compaction_follows_is_a_side_call(source):
    assert side_calls(session_of(Log().talk(100).lines, own_call(90, source))) == [[(MODEL, 90)]]


@pytest.mark.parametrize(("extra", "summarised"), [(80, []), (5000, [1000])])
def test_a_summariser_takes_only_as_much_of_the_remainder_as_it_can_have_read(extra, summarised):
    session = session_of(compacted().exit({MODEL: (1300 + extra, 40)}).lines)
    assert [thread.turn(1).usage.input for thread in session.threads[1:]] == summarised
    assert billed(session).input == 1300 + extra


@pytest.mark.parametrize("with_file", [True, False])
def test_a_subagent_is_billed_once_with_or_without_its_file(with_file):
    log = Log().talk(100).exit({MODEL: (210, 60)})
    session = session_of(log.lines, *[agent("x").talk(50, 60).lines][:with_file])
    assert (billed(session), len(session.threads)) == (Usage(input=210, output=60), 1 + with_file)


def test_each_run_of_a_resumed_log_bills_its_own_remainder_even_while_the_next_is_running():
    log = Log().talk(100).exit({MODEL: (110, 20)}).talk(200).exit({MODEL: (330, 40)}).talk(400)
    session = session_of(log.lines)
    assert (side_calls(session), session.stated[0].usage.input) == ([[(MODEL, 10)], [(MODEL, 20)], []], 330)


def test_a_run_that_crashed_takes_nothing_from_the_others():
    log = Log().talk(100).exit({MODEL: (110, 20)}).talk(200, 400).exit({MODEL: (510, 40)})
    assert billed(session_of(log.lines)) == Usage(input=710, output=60)


def test_a_count_that_starts_anew_is_added_to_the_one_before():
    log = Log().talk(100).exit({MODEL: (110, 20)})
    log.minute = 5
    session = session_of(log.talk(200).exit({MODEL: (220, 20)}, START + timedelta(minutes=4)).lines)
    assert (side_calls(session), session.stated[0].usage.input) == ([[(MODEL, 10)], [(MODEL, 20)]], 330)


def test_a_fork_does_not_bill_what_its_totals_inherited():
    fork = Log("fork").talk(100, requestRef="in-the-other-log").talk(200).exit({MODEL: (9300, 40)})
    session = session_of(fork.talk(400).exit({MODEL: (9707, 60)}).lines)
    assert side_calls(session) == [[], [], [(MODEL, 7)]]


def test_a_tail_does_not_bill_what_came_before_it():
    log = Log().talk(100, 200).exit({MODEL: (300, 40)})
    assert billed(session_of(log.lines[2:])).input == 200


def test_no_fragment_changes_the_session():
    log = compacted().exit({MODEL: (2400, 70), SMALL: (9, 1)})
    log.talk(400).exit({MODEL: (2805, 90), SMALL: (9, 1)})
    whole = session_of(log.lines)
    assert billed(whole).input == 2814
    for cut in range(1, len(log.lines)):
        head, tail = log.lines[:cut], log.lines[cut:]
        for files in ([head, log.lines], [tail, log.lines], [log.lines, tail], [tail, head]):
            assert read(*files)[0] == [whole]


def test_a_named_log_brings_the_file_of_its_own_calls(tmp_path):
    own = Log().talk(100).save(tmp_path / "s1/subagents/model-calls/calls.jsonl.record")
    assert list(ClaudeCode().companions(Log().talk(100).save(tmp_path / "s1.jsonl"), "s1")) == [own]
