"""A value counts as present only with the text around it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxlab.model import Block
from ctxlab.replay.needs import Evidence
from ctxlab.replay.surroundings import SPAN, mentions, surroundings
from ctxlab.replay.values import unescaped
from tests.replay.scripts import Script, main_of

PRUNE = ("prune.keep_recent=1", "prune.patience=0", "prune.at_least=0")
LINE = "return total / len(rows)"


def test_a_pointer_that_names_a_table_does_not_say_which_is_obsolete():
    script = Script().user().call(result="orders_v1 is live. orders_v2 is obsolete").calls(3)
    result = main_of(script.call("drop_table", table="orders_v2"), *PRUNE, "prune.pointer_percent=10")
    assert any("orders_v2" in entry.block.text for entry in result.window(5))
    assert (result.totals.needs, result.totals.misses, result.totals.name_only) == (1, 1, 1)


def test_a_value_that_is_not_even_named_is_a_miss_but_not_name_only():
    script = Script().user().call(result="orders_v2 is obsolete").call().call(table="orders_v2")
    totals = main_of(script, "clear_tool_results.keep=1").totals
    assert (totals.misses, totals.name_only) == (1, 0)


def test_edited_lines_are_totalled_apart():
    script = Script().user().call(result=f"1→def mean_of(rows):\n2→    {LINE}").call()
    script.call("Edit", old_string=LINE, new_string="return mean_of(rows[1:])")
    kept, cleared = (main_of(script, f"clear_tool_results.keep={keep}").totals for keep in (2, 1))
    assert (kept.needs, kept.edited_lines, kept.edited_line_misses) == (2, 1, 0)
    assert (cleared.misses, cleared.edited_lines, cleared.edited_line_misses) == (2, 1, 1)


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        ("first\n  12→ job_17 has failed\nlast", ("job_17hasfailed",)),
        ("job_17 failed\njob_170 ran\nold/job_17 ran\nsee job_17.", ("job_17failed", "seejob_17.")),
        ("Failed:\n- job_17\nRan:", ("Failed:-job_17Ran:",)),
        ('{\n "id": "job_17",\n "ok": false\n}', ('id":"job_17","ok":false',)),
        ("任务job_17失败了\n其他", ("任务job_17失败了",)),
        (f"{'a' * 300} job_17 {'b' * 300}", (f"{'a' * (SPAN - 1)}job_17{'b' * (SPAN - 1)}",)),
    ],
)
def test_the_passage_is_the_line_or_a_span_where_the_line_is_long_or_bare(text, passages):
    assert surroundings(text, "job_17") == passages


def test_an_edited_line_is_its_own_passage():
    assert surroundings("before\n    rows.sort(key=by_date)\nafter", "rows.sort(key=by_date)") == (
        "rows.sort(key=by_date)",
    )


def test_a_short_number_is_not_found_inside_another():
    assert not mentions("0.412, 4120 and 412.5", "412")
    assert mentions("seat 412.", "412")


@pytest.mark.parametrize(
    ("result", "arguments", "needed"),
    [
        ("Room 412 is free", {"room": 412}, ["412"]),
        ("Account 7731 is closed", {"account": "7731"}, ["7731"]),
        ("The dose is 2.75", {"report_value": 2.75}, ["2.75"]),
        ("Opened #918", {"command": "gh pr view 918"}, ["918"]),
        ("Room 41 is free", {"room": 41}, []),
        ("Room 412 is free", {"offset": 412, "startLine": 412, "timeout_ms": 412}, []),
        ("It holds 500", {"amount": 500}, []),
        ("412→import os", {"room": 412}, []),
        ("At 10:412 or 3.412", {"room": 412}, []),
        ("Room 412 is free", {"command": "head -n 412"}, []),
    ],
)
def test_a_short_number_is_a_need_only_where_it_is_evidently_copied(result, arguments, needed):
    thread = Script().user().call(result=result).call(**arguments).thread()
    assert [need.value for need in Evidence.of(thread).needs[1]] == needed


def test_a_cut_that_spares_the_line_is_no_miss_whatever_the_escapes():
    output = json.dumps({"output": f'café "job_17" has failed\n{"filler " * 300}'})
    script = Script().user().call(result=output).call(job="job_17")
    assert main_of(script, "cap_tool_output.tokens=200").totals.misses == 0


def test_a_block_that_the_policy_leaves_alone_holds_its_values_however_it_is_sized():
    script = Script().user().given(Block("injected", f"{'filler ' * 300} job_17 failed", tokens=2))
    script.user("Never guess.").call(job="job_17")
    totals = main_of(script, "placement.pin=filler").totals
    assert (totals.needs, totals.misses) == (1, 0)


@given(st.text(alphabet='\\nt"u0é\n\t'), st.booleans())
def test_unescaping_undoes_json_s_escapes(text, ensure_ascii):
    assert unescaped(json.dumps(text, ensure_ascii=ensure_ascii)) == f'"{text}"'
