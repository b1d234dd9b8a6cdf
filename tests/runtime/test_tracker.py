"""The same calls give the same threads and compactions, live and on import."""

import gc
import json
import weakref

import httpx2
import pytest
from anthropic import Anthropic
from msgspec.structs import replace

import ctxlab
from ctxlab.model import Block
from ctxlab.runtime.call import Call
from ctxlab.runtime.threads import track
from ctxlab.runtime.tracker import Tracker
from ctxlab.wire.protocols import ANTHROPIC
from tests.formats.reading import causes, read, read_file, session_of, windows
from tests.formats.test_capture import SUMMARY, claude, pair, talk
from tests.runtime.test_manager import manager_of
from tests.runtime.traffic import Traffic


def record(exchanges, log):
    """Sends the requests through the recorded SDK, to a transport that gives their responses."""
    responses = (httpx2.Response(200, json=response) for _, response in exchanges)
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: next(responses)), verify=False)
    with Anthropic(base_url="http://127.0.0.1:9", api_key="dummy", http_client=http) as client:
        recorded = ctxlab.record(client, log)
        for request, _ in exchanges:
            recorded.messages.create(**{"max_tokens": 99} | request)
    (session,), report = read_file(log)
    assert not report.problems and not report.unknown_records
    return session


def managed(exchanges, log, *settings):
    manager = manager_of(*settings, log=log)
    for request, response in exchanges:
        manager.commit(manager.prepare(ANTHROPIC.request(request)), response)
    (session,), report = read_file(log)
    assert not report.problems and not report.unknown_records
    return session


def imported(exchanges):
    return session_of([pair(request, response) for request, response in exchanges])


def comparable(session):
    """Everything but when each call was made, and the digest of its bytes."""
    return [
        replace(thread, turns=tuple(replace(turn, time=None, call_key="") for turn in thread.turns))
        for thread in session.threads
    ]


def outline(session):
    """The threads, and each turn's parent, compactions and bill."""
    return [
        (
            (thread.id, thread.role, thread.parent, thread.launched_by, thread.late_compactions),
            [(turn.parent, turn.compactions, turn.usage) for turn in thread.turns],
        )
        for thread in session.threads
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_managed_recording_has_the_threads_and_compactions_of_an_import(seed, tmp_path):
    exchanges = Traffic(seed, odd_bills=seed % 2, words=60).exchanges
    expected, unedited = imported(exchanges), managed(exchanges, tmp_path / "unedited")
    edited = managed(exchanges, tmp_path / "edited", "cap_tool_output.tokens=40", "apply_to=all")
    assert outline(unedited) == outline(edited) == outline(expected)
    expected_windows = list(map(windows, expected.threads))
    assert list(map(windows, unedited.threads)) == expected_windows != list(map(windows, edited.threads))


@pytest.mark.parametrize("odd_bills", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_a_recording_equals_an_import(seed, odd_bills, tmp_path):
    traffic = Traffic(seed, odd_bills=odd_bills)
    live = record(traffic.exchanges, tmp_path / "log")
    assert comparable(live) == comparable(imported(traffic.exchanges))
    if not odd_bills:
        turns = [turn for thread in live.agents for turn in thread.turns]
        assert len(live.agents) == len(traffic.agents)
        assert sum(bool(thread.launched_by) for thread in live.agents) == traffic.launches
        assert sum(turn.compactions for turn in turns) == traffic.compactions
        assert len(live.threads) - len(live.agents) == traffic.compactions
        assert len(turns) == len(traffic.exchanges) - traffic.compactions


def test_a_recording_equals_an_import_while_it_is_being_written(tmp_path):
    exchanges = Traffic(seed=3).exchanges
    record(exchanges, tmp_path / "log")
    lines = (tmp_path / "log").read_bytes().splitlines(keepends=True)
    ends = [at for at, line in enumerate(lines, 1) if json.loads(line)["type"] == "turn"]
    for count, end in zip(range(1, len(exchanges) + 1), ends, strict=True):
        (session,), _ = read(b"".join(lines[:end]))
        assert comparable(session) == comparable(imported(exchanges[:count]))


def test_the_recorder_finds_a_compaction_and_its_summariser(tmp_path):
    calls = [
        claude(talk("Fix the parser, please. " * 9), "Fixed.", 100),
        claude(talk("Fix the parser, please. " * 9, "Fixed.", "Summarise this."), SUMMARY, 120),
        claude(talk(f"So far: {SUMMARY}"), "On to the lexer.", 40),
    ]
    exchanges = [(call["request"]["body"], call["response"]["body"]) for call in calls]
    main, summariser = record(exchanges, tmp_path / "log").threads
    assert causes(main) == [[], ["compaction"]]
    assert (summariser.role, summariser.parent, summariser.turn(1).usage.prompt) == (
        "summariser",
        "main",
        120,
    )


def test_the_providers_own_compaction_is_on_the_same_turn_live_and_on_import(tmp_path):
    said = [{"type": "compaction", "content": SUMMARY}, {"type": "text", "text": "Fixed."}]
    opening = ["Fix the parser. " * 9, "Which one?", "The new one."]
    calls = [claude(talk(opening[0]), opening[1], 90), claude(talk(*opening), said, 40)]
    calls.append(claude(talk(*opening, said, "Thanks."), "Welcome.", 60))
    exchanges = [(call["request"]["body"], call["response"]["body"]) for call in calls]
    sessions = imported(exchanges), record(exchanges, tmp_path / "a"), managed(exchanges, tmp_path / "b")
    for session in sessions:
        assert causes(session.main) == [[], ["compaction"], []]
        assert windows(session.main)[2] == ["rules", SUMMARY, "Fixed.", "Thanks."]


def test_a_sliding_window_is_followed_by_its_latest_short_reply():
    log = [claude(talk("a"), "One", 1), claude(talk("a", "One", "b"), "Two", 2)]
    log += [claude(talk("so far", "Two", "c"), "Three", 3), claude(talk("other", "One", "d"), "End", 4)]
    main, other = session_of(log).threads
    assert (windows(main)[-1], len(other.turns)) == (["rules", "so far", "Two", "c"], 1)


def test_the_least_recently_used_thread_is_forgotten_and_freed():
    tracker = Tracker(max_threads=2)

    def send(*texts):
        said = [[Block(("user", "assistant")[at % 2], text)] for at, text in enumerate(texts)]
        return track(tracker, Call([], said, [Block("assistant", f"re {texts[-1]}")])).thread

    first, second = send("a"), weakref.ref(send("b"))
    assert send("a", "re a", "on") is first
    send("c")
    gc.collect()
    assert second() is None
    assert send("a", "re a", "on", "re on", "more") is first
    assert send("b", "re b", "on").header.id == "thread-4"
