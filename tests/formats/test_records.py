import io
import json

import pytest

from ctxlab.formats.records import read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.json_text import MAX_DEPTH, decoded


def records(data):
    report = Report()
    found = list(read_records("log", io.BufferedReader(io.BytesIO(data)), report))
    return found, [problem.reason for problem in report.problems]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b'{"a":1}\n\n{"a":2}\n', [1, 3]),
        (b'[{"a":1},{"a":2}]', [1, 1]),
        (b'[\n  {"a":1},\n  {"a":2}\n]\n', [2, 3]),
        (b'{\n  "a": 1\n}\n{\n  "a": 2\n}', [1, 4]),
        (b"---\ninteractions:\n- a: 1\n- a: 2\nversion: 1\n", [3, 4]),
        (b"# recorded\n# by hand\nversion: 1\ninteractions:\n- a: 1\n- a: 2\n", [5, 6]),
    ],
)
def test_layouts(data, lines):
    assert records(data) == (list(zip(lines, [{"a": 1}, {"a": 2}], strict=True)), [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(b'{"a":', "not valid JSON"), (b'{"a":"\xff"}', "not UTF-8"), (b"[" * 100_000, "nested too deeply")],
    ids=["torn", "not unicode", "deep"],
)
def test_a_bad_line_is_named_and_reading_goes_on(bad, cause):
    found, (problem,) = records(b'{"a":1}\n' + bad + b'\n{"a":3}\n')
    assert [line for line, _ in found] == [1, 3]
    assert problem.startswith(f"line 2: {cause}")


def test_a_document_is_found_after_a_banner():
    found, (problem,) = records(b'Exporting session\n{\n  "a": 1\n}\n')
    assert (found, problem[:7]) == ([(2, {"a": 1})], "line 1:")


def test_half_an_emoji_is_replaced_but_a_whole_one_is_not():
    assert records(rb'{"a":"\ud83d \ud83d\ude00 \\ud83d"}')[0] == [(1, {"a": "\ufffd 😀 \\ud83d"})]


def test_json_inside_a_string():
    assert [decoded(it) for it in ('{"a":1}', "{torn", "12", None)] == [{"a": 1}, "{torn", "12", None]


def test_a_cassette_may_use_aliases():
    assert records(b"interactions:\n- &one {a: 1}\n- *one\n")[0] == [(2, {"a": 1}), (2, {"a": 1})]


BOMB = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (BOMB, "aliases expand"),
        ("- &a [*a]\n", "refers to itself"),
        ("- " + "[" * 100_000, "nest"),
        ("- !!python/object/apply:builtins.len [[]]\n", "line 2: not valid YAML"),
        ("- a: [\n", "line 3: not valid YAML"),
    ],
    ids=["bomb", "cycle", "deep", "code", "torn"],
)
def test_hostile_yaml_is_refused(body, cause):
    found, (problem,) = records(f"interactions:\n{body}".encode())
    assert not found
    assert cause in problem


@pytest.mark.parametrize("indent", [None, 1])
def test_the_depth_limit_is_exact_in_any_layout(indent):
    def nested(depth):
        return {"a": nested(depth - 1)} if depth else 1

    values = {"a": 1}, nested(MAX_DEPTH + 1), nested(MAX_DEPTH)
    found, (problem,) = records("\n".join(json.dumps(it, indent=indent) for it in values).encode())
    assert [value for _, value in found] == [values[0], values[2]]
    assert problem == f"line {4 if indent else 2}: nested too deeply (the limit is 200 levels)"


def test_a_line_past_the_limit_is_passed_over(monkeypatch):
    monkeypatch.setattr("ctxlab.formats.records.MAX_CHARACTERS", 20)
    fits, too_long = (json.dumps({"a": "x" * size}).encode() for size in (11, 12))
    found, problems = records(b"\n".join([fits, too_long, too_long * 9, fits]))
    assert [line for line, _ in found] == [1, 4]
    assert problems == [f"line {line}: longer than the limit of 20 characters" for line in (2, 3)]


def test_a_document_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("ctxlab.formats.records.MAX_CHARACTERS", 20)
    with pytest.raises(UnreadableError, match="more than 20 characters; save its records as JSON Lines"):
        records(json.dumps([{"a": 1}] * 3, indent=1).encode())


def test_utf_16_that_is_cut_inside_a_character_keeps_its_whole_lines():
    found, (problem,) = records(('{"a":1}\n' * 3 + "{").encode("utf-16")[:-1])
    assert (len(found), problem[:18]) == (3, "stops being utf-16")
