import re

import pytest

from ctxlab.errors import CtxlabError
from ctxlab.live.cost_estimate import max_usage
from ctxlab.live.haystack import Haystack
from ctxlab.live.probes import CODE, Probe, ProbeTrial, Probing
from ctxlab.live.usable import finding, score, usable_window
from tests.live.asking import finished, prompt_of, recalling, tickets
from tests.live.server import Fault, Server
from tests.replay.scripts import SONNET, Script


def probe_of(design="facts", lengths=(500, 1_000, 4_000), **options):
    return Probing(Probe(SONNET, design, lengths, **options), Haystack.of(tickets(), SONNET))


@pytest.mark.parametrize("depth", [0, 0.25, 1])
def test_a_fact_is_planted_at_its_depth_in_the_sessions_own_text(depth):
    params, code = probe_of().question(ProbeTrial(8_000, depth, 4, 1))
    prompt = prompt_of(params)
    assert prompt.count(code) == 1
    assert len(set(CODE.findall(prompt))) == 5
    assert prompt.index(code) / len(prompt) == pytest.approx(depth, abs=0.03)
    assert "Page 3 says nothing new." in prompt
    assert max_usage(params).prompt == pytest.approx(8_000, rel=0.05)


def test_prompts_repeat_from_run_to_run_and_differ_from_sample_to_sample():
    first, again, second = (probe_of().question(ProbeTrial(500, 0.5, 0, sample)) for sample in (1, 1, 2))
    assert first == again
    assert first[1] != second[1]


@pytest.mark.parametrize(
    ("text", "is_right"),
    [
        ("KT-12345", True),
        ("It is **KT-12345**.", True),
        ("KT-123456", False),
        ("KT-12345 or BD-54321", False),
        ("", False),
    ],
)
def test_only_the_exact_code_is_right(text, is_right):
    assert probe_of().settings.is_right("KT-12345", text) is is_right


def test_the_usable_window_is_where_a_forgetful_model_still_holds():
    probe = probe_of(distractors=(0, 4))
    with Server(recalling(4_000)) as server:
        results = finished(probe, server).results
    usable = usable_window(probe.settings, results)
    assert len(results) == len(probe.calls()) == 18
    assert (usable.length, usable.correct, usable.trials, usable.next_length) == (1_000, 6, 6, 4_000)
    billed = [it.usage["input_tokens"] for it in server.requests[6:12]]
    assert min(billed) <= usable.tokens <= max(billed)
    assert {it.trial.depth for it in results if it.trial.length == 4_000 and it.is_correct} == {1}
    assert (
        finding(probe.settings, results)
        == "Accuracy holds to 1k tokens (6 of 6 right), and falls below 90% at 4k."
    )
    assert usable_window(probe.settings, results, accuracy=0.3).length == 4_000


def test_a_length_does_not_hold_if_a_shorter_one_failed():
    probe = probe_of(depths=[0.5])
    with Server(recalling(10**6)) as server:
        server.script("No idea.")
        results = finished(probe, server).results
    assert score(results) == (2, 3)
    assert usable_window(probe.settings, results) is None


def test_a_failed_call_is_neither_right_nor_wrong():
    probe = probe_of(depths=[0.5])
    with Server() as server:
        server.script(recalling(10**6), Fault.REFUSAL, Fault.OVERFLOW)
        results = finished(probe, server).results
    assert [it.is_correct for it in results] == [True, None, None]
    assert finding(probe.settings, results).startswith("Accuracy holds to 500 tokens (1 of 1 right). Too few")


def test_focused_and_full_history_ask_the_same_of_a_corrected_fact():
    probe = probe_of("history", [4_000], depths=[0.2], distractors=[2], samples=3)
    with Server(recalling(2_000)) as server:
        results = finished(probe, server).results
    focused, full = results[::2], results[1::2]
    assert [it.expected for it in focused] == [it.expected for it in full]
    assert (score(focused), score(full)) == ((3, 3), (0, 3))
    assert re.search(rf"changed the door code .* to {focused[0].expected}", prompt_of(server.bodies[0]))


def test_repeated_words_must_all_be_copied():
    probe = probe_of("words", [25, 100], depths=[0.5], distractors=[0, 4])
    with Server(recalling(300)) as server:
        results = finished(probe, server).results
    assert [it.is_correct for it in results] == [True, False]
    words = results[0].expected.split()
    assert (len(words), words.count(words[12])) == (25, 1)


def test_a_session_without_text_is_refused():
    with pytest.raises(CtxlabError, match="no text"):
        Haystack.of(Script().user("").say("").session(), SONNET)
