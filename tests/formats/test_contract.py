"""What every reader promises, checked on one small log of each format."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxlab.formats.native import write_native
from ctxlab.formats.registry import BUILT_IN
from ctxlab.formats.report import Report, UnreadableError
from tests.formats.reading import encoded, read, read_all, session_of, split

FIXTURES = {path.stem: path for path in (Path(__file__).parent / "fixtures").iterdir()}
CREDENTIAL = b"sk-not-a-real-key"
# These have no place for headers. Every other fixture holds the credential where its format would.
WITHOUT_HEADERS = ("cursor", "messages", "native")

ONLY_SQLITE = ("langgraph", "openai-agents")

pytestmark = pytest.mark.parametrize("name", [each.name for each in BUILT_IN if each.name not in ONLY_SQLITE])


def values(name):
    """The fixture's JSON values: several for JSON Lines, or one document."""
    text = FIXTURES[name].read_text(encoding="utf-8")
    return [json.loads(it) for it in (text.splitlines() if FIXTURES[name].suffix == ".jsonl" else [text])]


def clean(name):
    return session_of(FIXTURES[name].read_bytes())


def assert_well_formed(session):
    ids = [thread.id for thread in session.threads]
    assert session.id
    assert len(set(ids)) == len(ids)
    for thread in session.threads:
        assert [block.id for block in thread.blocks] == list(range(len(thread.blocks)))
        assert all(it.answers is None or 0 <= it.answers < len(thread.blocks) for it in thread.blocks)
        windows = [set()]
        for number, turn in enumerate(thread.turns, 1):
            assert 0 <= turn.parent < turn.number == number
            before = windows[turn.parent]
            assert len(set(turn.entered) - before) == len(turn.entered)
            assert set(turn.left) <= before | set(turn.entered)
            windows.append((before | set(turn.entered)) - set(turn.left))


def test_recognised_by_content_alone(name):
    (session,), _ = read_all([("notes.txt", FIXTURES[name].read_bytes())])
    assert (session.format, session) == (name, clean(name))


def test_ids_windows_and_pairs_are_well_formed(name):
    session = clean(name)
    assert_well_formed(session)
    assert (session.main.role, len(session.main.turns)) == ("main", 2)
    first, second = (session.main.window(number) for number in (1, 2))
    assert [block.text for block in first if block.kind == "user"] == ["Count the otters 🦦"]
    assert second[: len(first)] == first
    if name != "cursor":  # It logs no tool results.
        assert second[-1].kind == "tool_result"
        assert session.main.blocks[second[-1].answers] in second


def test_call_keys_differ_between_calls(name):
    keys = [turn.call_key for turn in clean(name).main.turns]
    assert len(set(keys)) == 2 or (name == "messages" and keys == ["", ""])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "blank lines"],
)
def test_how_the_file_was_saved_makes_no_difference(name, saved):
    assert session_of(saved(FIXTURES[name].read_text(encoding="utf-8"))) == clean(name)


@pytest.mark.parametrize("indent", [None, 4])
def test_layout_makes_no_difference(name, indent):
    assert session_of("\n".join(json.dumps(it, indent=indent) for it in values(name)).encode()) == clean(name)


def test_a_torn_last_line_is_named_and_costs_nothing_else(name):
    whole = encoded(values(name))
    sessions, report = read(whole + b'{"type": "mess')
    assert sessions == [clean(name)]
    assert [it.reason.split(":")[0] for it in report.problems] == [f"line {len(whole.splitlines()) + 1}"]


def test_the_native_format_loses_nothing(name):
    session = clean(name)
    assert replace(session_of(b"".join(write_native(session))), format=name) == session


def test_copies_count_once_in_any_order(name):
    whole = values(name)
    copies = [whole, whole[:-1] or whole]
    assert session_of(*copies) == clean(name)
    if name != "native":  # Its reader is only ever given the fullest copy.
        assert session_of(*reversed(copies)) == clean(name)


def test_no_credential_is_kept(name):
    data = FIXTURES[name].read_bytes()
    assert (CREDENTIAL in data) == (name not in WITHOUT_HEADERS)
    _, sources = split(data, Report())
    assert not any(CREDENTIAL in line for source in sources for _, line in source.lines())


UNKNOWN = {
    "codex": {"type": "novel", "payload": {}},
    "opencode": {"info": {"role": "novel"}},
    "inspect": {"event": "novel"},
    "atif": {"source": "novel"},
    "swe-agent": {"role": "novel"},
    "mini-swe-agent": {"role": "novel"},
    "openhands": {"id": 99, "action": "novel"},
}


def test_an_unknown_record_type_is_counted_and_not_fatal(name):
    log = values(name)
    lists = (log[0].get(key) for key in ("messages", "steps", "history", "observations", "events"))
    next(filter(None, lists), log).append(UNKNOWN.get(name, {"type": "novel"}))
    (session,), report = read(log)
    assert session.threads == clean(name).threads
    # A plain message list has no record types, so there it is a bad message.
    assert report.unknown_records == {"novel": 1} or (name == "messages" and report.problems)


ODD_VALUES = st.sampled_from(
    [None, True, -1, 0, 10**30, 1.5, "", "x", "{", "\ud83d", [], [None], [{}], {}, {"type": []}]
)


def places(value):
    """Each container in a JSON value, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def assert_read_or_refused(data):
    try:
        sessions, _ = read(data)
    except UnreadableError:
        return
    for session in sessions:
        assert_well_formed(session)
        _, report = read(b"".join(write_native(session)))
        assert not report.problems


def mutated(name, data):
    log = values(name)
    for _ in range(data.draw(st.integers(1, 3))):
        spots = list(places(log))
        (holder, key), (donor, donor_key) = (spots[data.draw(st.integers(0, len(spots) - 1))] for _ in "ab")
        # Copying a value from elsewhere in the log makes duplicate ids and parent cycles.
        holder[key] = json.loads(json.dumps(data.draw(ODD_VALUES | st.just(donor[donor_key]))))
        if holder is not log and data.draw(st.integers(0, 4)) == 4:
            del holder[key]
    return log


@settings(max_examples=150)
@given(st.data())
def test_mutated_values_are_read_or_refused(name, data):
    assert_read_or_refused(mutated(name, data))


@settings(max_examples=40)
@given(st.data())
def test_damaged_bytes_and_shuffled_lines_are_read_or_refused(name, data):
    lines = FIXTURES[name].read_bytes().splitlines(keepends=True)
    text = b"".join(data.draw(st.just(lines) | st.permutations(lines)))
    start = data.draw(st.integers(0, len(text)))
    assert_read_or_refused(
        text[:start] + data.draw(st.binary(max_size=4)) + text[start + data.draw(st.integers(0, 60)) :]
    )
