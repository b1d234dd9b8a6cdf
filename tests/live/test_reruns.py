import json

import pytest

from ctxlab.errors import CtxlabError
from ctxlab.live.comparing import agreement, arguments
from ctxlab.live.counting import Counting, spread
from ctxlab.live.reruns import Rerun, verdict
from ctxlab.live.windows import HandEdits, parse_tools
from ctxlab.model import Block
from tests.live.asking import finished, tickets, windows_of
from tests.live.server import Server, tool_use

TIGHT = "budget.total=2500"


def call(tool, **values):
    return Block("tool_call", json.dumps(values), tool=tool)


def closing(body):
    """A model that closes the ticket if it can see one, and lists them again if not."""
    sees = "ticket_77 is open" in json.dumps(body["messages"])
    return [tool_use("close", ticket="ticket_77") if sees else tool_use("list")]


def test_the_control_shows_what_the_policy_cost():
    with Server(closing) as server:
        run = finished(Rerun(windows_of(tickets(), TIGHT), [8], samples=2, control=True), server)
    assert [(it.arm, it.agreement) for it in run.results] == [
        ("policy", "other tool"),
        ("control", "same call"),
    ] * 2
    assert verdict(run.results) == (
        "0 of 2 reruns chose the same tools as the log. "
        "With the full window, 2 of 2 did, 2 with the same arguments."
    )


def test_a_range_sends_exactly_the_requests_that_were_shown_and_quoted():
    plan = Rerun(windows_of(tickets()), range(8, 11))
    with Server(closing) as server:
        run = finished(plan, server)
    assert server.bodies == [request.params | {"stream": True} for _, _, request in plan.requests()]
    assert len(plan.calls()) == 3
    assert [it.agreement for it in run.results] == ["same call", "same tool", "new call"]


def test_hand_edits_change_the_policys_window_alone():
    session = tickets()
    listing, page = (next(it for it in session.main.blocks if it.tool == name) for name in ("list", "read"))
    edits = HandEdits(frozenset({listing.id}), {page.id + 1: "Rewritten by hand."})
    with Server() as server:
        run = finished(Rerun(windows_of(session, edits=edits), [8], control=True), server)
    edited, control = (json.dumps(body["messages"]) for body in server.bodies)
    assert not run.job.problem
    assert ["ticket_77" in it for it in (edited, control)] == [False, True]
    assert ["Rewritten by hand." in it for it in (edited, control)] == [True, False]


def test_the_users_system_prompt_and_schemas_replace_the_logged_and_derived_ones():
    schema = {"name": "close", "description": "Closes a ticket.", "input_schema": {"type": "object"}}
    request = windows_of(
        tickets(), system="Be exact.", tools=parse_tools(json.dumps({"tools": [schema]}))
    ).request(8)
    assert request.params["system"][0]["text"] == "Be exact."
    assert [it.get("description") for it in request.params["tools"] if it["name"] == "close"] == [
        "Closes a ticket."
    ]
    assert any(note.endswith("calls: list, read.") for note in request.notes)


@pytest.mark.parametrize("text", ["{", "3", "[3]", "{}", '{"tools": 1}'])
def test_bad_schemas_are_refused(text):
    with pytest.raises(CtxlabError, match="tool schemas"):
        parse_tools(text)


@pytest.mark.parametrize(
    ("rerun", "expected"),
    [
        ([call("b"), call("a", y=2, x=1)], "same call"),
        ([call("a", x=True, y=2), call("b")], "same tool"),
        ([call("a", x=1, y=2)], "other tool"),
        ([Block("assistant", "Done.")], "no call"),
    ],
)
def test_agreement(rerun, expected):
    assert agreement([call("a", x=1, y=2), call("b")], rerun) == expected


def test_parallel_calls_are_paired_by_likeness():
    rows = arguments([call("read", path="a"), call("read", path="b")], [call("read", path="b", limit=5)])
    assert [tuple(row)[1:] for row in rows] == [
        ("path", "a", None, False),
        ("path", "b", "b", True),
        ("limit", None, "5", False),
    ]


def test_counting_gives_the_servers_count_and_asks_for_no_answer():
    plan = Counting(windows_of(tickets()), spread(10, 3, including=2))
    with Server() as server:
        counts = finished(plan, server).results
        exact = [server.count(plan.windows.request(turn).params) for turn in (2, 5, 10)]
    assert [it.exact for it in counts] == exact
    assert counts[0].error(2 * exact[0]) == 1
    assert server.bodies == []
    assert spread(10, 1, including=4) == [4]
