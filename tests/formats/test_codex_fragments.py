"""Parts of a rollout that overlap, where no one of them holds the others."""

from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest

from ctxlab.formats.report import UnreadableError
from tests.formats.reading import prompts, read, session_of
from tests.formats.test_codex import CHILD, FORK, ROOT, answer, billed, call, event, line, meta, say, spawned
from tests.formats.test_codex_paginated import asked, compacted, numbered, record

START = datetime(2026, 3, 1, 10, 0, 0, 123_000, UTC)


def stamped(lines, start, step):
    return [value | {"timestamp": (start + at * step).isoformat()} for at, value in enumerate(lines)]


def task(digit, first, usage_last=True):
    """Two tool calls and an answer. Counts are repeated, as they are when rate limits are reported."""
    lines = [event("task_started", turn_id=f"01900000-000{digit}-7000-8000-0"), say("user", f"task {digit}")]
    for prompt in (first, first + 1):
        ending = [billed(prompt), answer(f"c{prompt}", "ok")][:: -1 if usage_last else 1]
        lines += [say("assistant", f"step {prompt}"), call(f"c{prompt}", "ls"), *ending, billed(prompt)]
    return [*lines, say("assistant", "done"), billed(first + 2), event("task_complete")]


PARENT = meta(timestamp="2026-03-01T09:00:00Z")
COPIED = stamped([meta(FORK, forked_from_id=ROOT), PARENT, *task(2, 10)], START, timedelta(milliseconds=1))
LOGS = {
    "usage after the output": [meta(), *task(2, 10), compacted(), *task(4, 20)],
    "usage before the output": [meta(), *task(2, 10, usage_last=False)],
    "numbered, without usage records": numbered(meta(), *task(2, 10), *task(4, 20)),
    "fork": [*COPIED, *stamped(task(4, 20), START + timedelta(seconds=1), timedelta(seconds=2))],
    "paginated": numbered(meta(), *asked("a", 10), record(11), compacted(), *asked("b", 12), *asked("c", 13)),
    "sub-agent": numbered(
        spawned(CHILD, ROOT), meta(), say("user", "a"), record(7, CHILD), say("user", "b"), record(8, CHILD)
    ),
}


def keys(*logs):
    """Each turn's key and size, and each compaction that no turn follows."""
    try:
        sessions, _ = read(*logs)
    except UnreadableError:
        return set()
    threads = [thread for session in sessions for thread in session.threads]
    late = {"late compaction" for thread in threads if thread.late_compactions}
    return late | {(turn.call_key, turn.usage) for thread in threads for turn in thread.turns}


@pytest.mark.parametrize("name", LOGS)
def test_a_fragment_has_no_call_that_the_whole_lacks(name):
    log, whole = LOGS[name], keys(LOGS[name])
    for start, end in combinations(range(1, len(log) + 1), 2):
        assert keys(log[start:end]) <= whole, (start, end)


def test_a_fragment_counts_the_calls_that_it_holds_whole():
    main = session_of(LOGS["usage after the output"][4:]).main
    assert (prompts(main), main.starts_midway) == ([11, 12, 20, 21, 22], True)
    assert (
        prompts(session_of(LOGS["fork"][1:]).main)
        == prompts(session_of(LOGS["fork"][5:]).main)
        == [20, 21, 22]
    )


@pytest.mark.parametrize("overlap", [0, 2])
@pytest.mark.parametrize("cut", range(3, 12))
def test_a_tail_with_usage_records_continues_an_earlier_save(cut, overlap):
    log = LOGS["paginated"]
    session = session_of(log[cut:], log[: cut + overlap])
    assert sorted(prompt for thread in session.threads for prompt in prompts(thread)) == [10, 11, 12, 13]
    assert (prompts(session.main)[-2:], session.main.abandoned()) == ([12, 13], set())


def test_a_sub_agents_tail_joins_the_session_as_that_sub_agent():
    session = session_of(LOGS["paginated"], LOGS["sub-agent"][1:])
    assert [(thread.id, prompts(thread)) for thread in session.agents] == [
        ("main", [10, 12, 13]),
        (CHILD, [7, 8]),
    ]


def test_a_call_whose_usage_is_still_to_come_is_no_turn():
    log = [meta(), event("task_started"), say("user", "go"), say("assistant", "ok")]
    assert prompts(session_of(log).main) == []
    assert prompts(session_of([*log, event("task_complete")]).main) == [None]


def test_calls_without_a_response_id_keep_the_keys_that_stored_sessions_have():
    use = line("response_item", type="function_call", namespace="mcp__tides", name="high", call_id="c")
    assert (
        session_of([meta(), use, billed(10, total=30)]).main.turns[0].call_key == "34e5c7a5043a314fc7c66181"
    )


def test_calls_that_differ_only_in_their_response_ids_have_different_keys():
    first, second = (record(5) | {"payload": record(5)["payload"] | {"response_id": name}} for name in "ab")
    assert keys([meta(), first]).isdisjoint(keys([meta(), second]))


def test_like_calls_of_different_sessions_have_different_keys():
    first, second = (
        keys(numbered(meta(name), event("task_started", turn_id=name), say("assistant", "ok"), billed(5)))
        for name in (ROOT, FORK)
    )
    assert len(first | second) == 2
