"""What was dropped and then fetched again: planted faults, and near misses."""

import pytest

from ctxlab.audit import audit
from ctxlab.importer import import_logs
from ctxlab.model import Block
from ctxlab.paths import app_folder
from ctxlab.replay import Replayer
from ctxlab.store import Store
from tests.audit.scripting import WRITE, Script

LOOKUP = "find_order", {"name": "the blue lamp"}
ORDER = '{"order": "ORD-48213", "customer": "CUS-90417"}'
FILE = "\n".join(f"line {word} of a file that is long enough" for word in "abcdef")


def summarised(summary="The user wants a refund."):
    return Script().user().call(*LOOKUP, ORDER).chat(8, 300).compact(text=summary).user().say().user()


def refunded(script):
    return script.call("refund", {"order": "ORD-48213", "customer": "CUS-90417"}).say()


@pytest.mark.parametrize("call", [LOOKUP, ("list_orders", {})])
def test_ids_that_a_summary_lost_and_a_tool_brought_back(call):
    script = refunded(summarised().call(*call, ORDER, tokens=40))
    finding = script.finding("fetched-again")
    assert finding.turns == (12,) and script.block("ORD-48213") in finding.blocks
    assert "CUS-90417 and ORD-48213, summarised on turn 10" in finding.message
    assert "ORD-48213" not in finding.summary + finding.fix.label
    assert finding.cost_usd == pytest.approx(script.logged().turns[10].cost_usd + 40 * WRITE)
    fixed = script.replayer().replay(finding.fix.policy).result.threads[0]
    assert any(entry.block.text == ORDER for entry in fixed.window(11))


@pytest.mark.parametrize("summary", ["Refund ORD-48213 for CUS-90417.", "See shop/ORD-48213/CUS-90417."])
def test_ids_that_the_summary_kept_were_not_lost(summary):
    assert not refunded(summarised(summary).call("list_orders", {}, ORDER)).finding("fetched-again")


def test_an_id_that_comes_back_unused_or_from_an_action_is_not_fetched():
    assert not summarised().call("list_orders", {}, ORDER).say().finding("fetched-again")
    assert not refunded(summarised().call("create_ticket", {}, ORDER)).finding("fetched-again")


@pytest.mark.parametrize(("answer", "is_found"), [("Which order is it?", True), ("Done.", False)])
def test_the_user_is_asked_for_an_id_again(answer, is_found):
    script = Script().user("It is about order ORD-48213.").say().chat(8, 300).drop("ORD-48213").user()
    finding = refunded(script.say(answer).user("I told you: ORD-48213")).finding("fetched-again")
    assert bool(finding) == is_found
    if finding:
        assert "asked the user for it again once" in finding.summary
        assert any(fix.policy.placement for fix in finding.tried)


@pytest.mark.parametrize(
    ("command", "tokens", "is_found"),
    [("cat a.txt", 900, True), ("make", 900, False), ("cat a.txt", 30, False)],
)
def test_a_file_is_read_again_after_it_was_cleared(command, tokens, is_found):
    script = Script().user().call("read", {"path": "a.txt"}, FILE, 900).chat(2).drop("line a", "clearing")
    script.chat(1).call("sh", {"command": command}, FILE, tokens).say()
    assert bool(script.finding("fetched-again")) == is_found


def test_a_copy_that_stayed_means_that_nothing_was_lost():
    script = Script().user().call("read", {"path": "a.txt"}, f"first\n{FILE}", 900)
    script.call("read", {"path": "a.txt"}, FILE, 900).chat(2).drop("first").chat(1)
    assert not script.call("read", {"path": "a.txt"}, FILE, 900).say().finding("fetched-again")


def test_parallel_calls_share_the_turn_that_asked():
    script = summarised().turn(
        *(
            Block("tool_call", "{}", tokens=20, tool=tool, call_id=tool)
            for tool in ("list_orders", "get_time")
        )
    )
    script.add("tool_result", ORDER, 40, call_id="list_orders").add("tool_result", "Noon", call_id="get_time")
    finding = refunded(script).finding("fetched-again")
    assert finding.cost_usd == pytest.approx(script.logged().turns[10].cost_usd / 2 + 40 * WRITE)


def test_a_read_inside_a_script_counts():
    script = Script().user().call("read", {"path": "a.txt"}, FILE, 900).chat(2).compact().user()
    source = 'const r = await tools.exec_command({cmd: "cat a.txt"}); text(r.output);'
    script.turn(Block("tool_call", source, tokens=20, tool="exec", call_id="script"))
    assert script.add("tool_result", FILE, 900, call_id="script").say().finding("fetched-again")


def test_a_constant_that_another_file_shares_is_not_fetched():
    assert not refunded(summarised().call("read", {"path": "fixtures.py"}, ORDER)).finding("fetched-again")


def test_a_guess_at_what_left_supports_no_finding():
    script = Script().user().call("read", {"path": "a.txt"}, FILE, 900).chat(2).drop("line a", "shrink")
    assert not script.chat(1).call("read", {"path": "a.txt"}, FILE, 900).say().finding("fetched-again")


def test_a_reread_counts_although_the_policy_cut_it_too():
    import_logs(store := Store(), [app_folder() / "sample_sessions" / "experiment"])
    findings = audit(Replayer(store.load("sample-policy-06"))).findings
    assert [finding.turns for finding in findings if finding.rule == "fetched-again"] == [(3, 6)]
