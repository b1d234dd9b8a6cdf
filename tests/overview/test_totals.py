"""The overview agrees with each session's own audit and bill."""

from dataclasses import replace as changed
from datetime import datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxlab.audit.bills import Bill, over_time
from ctxlab.audit.library import LibraryAudit
from ctxlab.audit.overview import overview
from ctxlab.audit.results import AuditOptions
from ctxlab.audit.tracing import lifetimes
from ctxlab.importer import import_logs
from ctxlab.model import Block, Gap, Session, SideCall, Usage
from ctxlab.paths import sample_logs
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.audits import audit_totals
from ctxlab.store.queries import summaries
from tests.conftest import SHARED
from tests.overview.libraries import (
    amounts,
    assert_components_add_up,
    assert_findings_are_the_sessions_own,
    run_audits,
)
from tests.prices.sessions import call, session_of, stored, thread_of
from tests.replay.scripts import SONNET, Script

FIXTURES = Path(__file__).parents[1] / "formats" / "fixtures"


def test_on_the_samples_and_every_format():
    import_logs(store := Store(), [*sample_logs(), FIXTURES])
    found, _ = run_audits(store)
    assert len(found.findings) > 5
    assert [each.cost_usd for each in found.findings if each.cost_usd] == sorted(
        (each.cost_usd for each in found.findings if each.cost_usd), reverse=True
    )
    assert_components_add_up(store, found)
    assert_findings_are_the_sessions_own(store, found)

    # A longer lifetime saves on the samples that pause, and costs more than that on the others.
    samples = [session for session in found.coverage.audited if session.id.startswith("sample-")]
    audits = LibraryAudit(store, samples, store.prices(), AuditOptions())
    fixes = audit_totals(store, list(audits.fingerprints.values()), 1, 1)["fixes"]
    hour = next(fix for fix in fixes if fix["label"] == "Keep the cache for 1 h")
    assert (hour["sessions"], hour["costlier_sessions"]) == (5, 3)
    assert hour["saving_usd"] == pytest.approx(-0.06, abs=0.01)
    assert overview(audits, samples).findings[0].fix.label != hour["label"]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["corpus", "long-logs"])
def test_on_the_public_logs(folder):
    if not (SHARED / folder).is_dir():
        pytest.skip("needs the public logs in ../shared")
    import_logs(store := Store(), [SHARED / folder])
    found, _ = run_audits(store)
    assert_components_add_up(store, found)
    assert_findings_are_the_sessions_own(store, found)


def test_a_result_is_charged_to_its_tool_its_file_or_command_and_its_server():
    script = Script().given(Block("tool_schema", "{}", tokens=300, tool="mcp__issue-tracker__find")).user()
    script.call("read", file_path="/work/shop/src/cart.py", tokens=1_000)
    script.call("Bash", command="pytest -q", tokens=500)
    script.call("mcp__issue-tracker__find", query="cart", tokens=200).say()
    session = Session("s", project="/work/shop", threads=(script.thread(),))
    found, _ = run_audits(stored(session))
    replayer = Replayer(session)
    stays = lifetimes(replayer.baseline.threads[0], replayer.prices)
    read = sum(stay.cost_usd for stay in stays if stay.entry.block.tool == "read")
    # A call has 20 tokens, and enters the window with its result.
    assert amounts(found, "tool")["Read"] == (3 * 1_020, pytest.approx(read))
    files = {name: tokens for name, (tokens, _) in amounts(found, "file_or_command").items()}
    assert files == {"shop/src/cart.py": 3 * 1_020, "pytest": 2 * 520}
    assert [(part.name, part.tokens) for part in found.spending["mcp_server"]] == [
        ("issue_tracker", 4 * 300 + 220)
    ]


def test_a_server_counts_as_unused_only_in_the_sessions_that_never_called_it():
    def session(name, tool):
        schema = Block("tool_schema", "{}", tokens=300, tool="mcp__tracker__find")
        return Session(name, threads=(Script().given(schema).user().call(tool).say().thread(),))

    found, _ = run_audits(stored(session("used", "mcp__tracker__find"), session("idle", "read")))
    assert [(part.name, part.tokens) for part in found.spending["unused"]] == [
        ("MCP server tracker", 2 * 300)
    ]


def test_unpriced_turns_do_not_hide_the_priced_ones_and_guesses_stay_out():
    usage = Usage(input=1_000_000, output=100_000)
    mixed = session_of(call(SONNET, usage), call("house-model", usage), call(SONNET, None), id="mixed")
    found, _ = run_audits(store := stored(mixed))
    assert_components_add_up(store, found)
    assert amounts(found, "component") == {
        "history": (2_000_000, pytest.approx(2.0)),
        "output": (200_000, pytest.approx(1.0)),
    }
    assert all(part.cost_is_partial for part in found.spending["component"])
    found, _ = run_audits(stored(session_of(call("house-model", usage))))
    assert amounts(found, "component") == {"history": (1_000_000, None), "output": (100_000, None)}


def test_side_calls_and_summarisers_are_components_of_their_own():
    turn = call(SONNET, Usage(input=1_000), side_calls=(SideCall("other", SONNET, Usage(input=500_000)),))
    writer = replace(thread_of(call(SONNET, Usage(output=50_000, input=100)), name="w"), role="summariser")
    found, _ = run_audits(
        store := stored(Session("s", threads=(thread_of(turn), replace(writer, parent="main"))))
    )
    assert_components_add_up(store, found)
    assert amounts(found, "component")["side_calls"] == (500_000, pytest.approx(1.0))
    assert amounts(found, "component")["summarisers"] == (50_100, pytest.approx(0.5002))


@pytest.fixture(scope="module")
def summary():
    store = stored(session_of(call(SONNET, Usage(input=1_000_000))))
    return summaries(store, store.prices())[0]


@pytest.mark.parametrize(
    ("last", "unit", "starts"),
    [
        ("2026-03-04 23:59", "hour", ["2026-03-04 10:00", "2026-03-04 23:00"]),
        ("2026-03-09 08:00", "day", ["2026-03-04", "2026-03-09"]),
        ("2026-08-02 23:00", "week", ["2026-03-02", "2026-07-27"]),
        ("2029-01-31 12:00", "month", ["2026-03-01", "2029-01-01"]),
    ],
)
def test_periods_suit_the_span(summary, last, unit, starts):
    times = map(datetime.fromisoformat, [last, "2026-03-04 10:05", "2026-03-04 10:55"])
    found, periods = over_time([changed(summary, started=time) for time in (*times, None)])
    assert (found, [period.start for period in periods]) == (unit, list(map(datetime.fromisoformat, starts)))
    assert [(period.sessions, period.cost_usd) for period in periods] == [(2, 4.0), (1, 2.0)]


def test_an_unpriced_session_is_not_free(summary):
    unpriced = changed(summary, cost_usd=None)
    bill = Bill.of([summary, unpriced])
    assert (bill.cost, bill.caveats, bill.median_cost_usd) == ("at least $2.00", ["1 unpriced"], 2.0)
    assert over_time([summary, unpriced])[1][0].cost_is_partial
    assert (Bill.of([unpriced]).cost, over_time([unpriced])[1][0].cost_usd) == ("unpriced", None)
    assert Bill.of([changed(summary, cost_usd=0.0), unpriced]).cost == "unpriced"


def test_a_period_with_calls_missing_is_a_lower_bound(summary):
    cut_short = changed(summary, gaps=(Gap("usage", "Some calls are missing."),))
    assert [over_time([session])[1][0].cost_is_partial for session in (summary, cut_short)] == [False, True]
