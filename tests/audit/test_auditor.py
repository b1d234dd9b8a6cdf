"""Ranking, fixes, and the stories that the samples tell."""

import pytest
from msgspec.structs import replace

from ctxlab.audit import audit
from ctxlab.audit.tracing import trace
from ctxlab.errors import CtxlabError
from ctxlab.explain import verdicts
from ctxlab.model import Session
from ctxlab.replay import Replayer
from tests.audit.scripting import PRICES, Script, sample, sub_agent


def by_rule(name):
    return {it.rule: it for it in audit(sample(name)).findings}


def test_fine_on_turn_3_and_lost_later():
    found = by_rule("chat")
    lost = next(iter(found.values()))
    assert (lost.rule, lost.turn) == ("silent-truncation", 39)
    assert "never book anything non-refundable" in lost.message
    fixed = sample("chat").replay(lost.fix.policy).result.threads[0]
    assert trace(fixed, "never book anything")[0].left is None
    assert "SK-1745" in found["poisoning"].message and found["poisoning"].turns[-1] == 63


def test_why_did_this_cost_so_much():
    found = by_rule("coding")
    costs = {"oversized-output", "cache-miss", "repeated-reads"}
    assert costs | {"context-rot", "retry-loop", "fetched-again"} == set(found)
    assert (found["oversized-output"].turn, found["retry-loop"].turn) == (23, 13)
    assert found["oversized-output"].fix.is_saving


def test_the_support_sample():
    found = by_rule("support")
    assert {"unused-tools", "duplicate-chunks"} < set(found)
    assert found["lost-in-the-middle"].turn == 19 and found["lost-in-the-middle"].fix


@pytest.mark.parametrize("name", ["chat", "coding", "support", "research"])
def test_findings_are_ranked_and_fixes_are_what_replay_says(name):
    findings = audit(sample(name)).findings
    costs = [it.cost_usd for it in findings]
    assert costs and costs == sorted(costs, reverse=True)
    for finding in findings:
        assert finding.turn in finding.turns
        assert finding.concern == "quality" or finding.fix is None or finding.fix.is_saving
        for fix in finding.tried:
            replay = sample(name).replay(fix.policy)
            before, after = replay.baseline.totals, replay.result.totals
            assert fix.saving_usd == pytest.approx(before.full_cost_usd - after.full_cost_usd)
            assert (fix.effect, fix.misses) == (verdicts.verdict(before, after), after.misses)
            assert fix.saving_usd > 0 or not fix.is_saving


def test_a_fix_that_loses_much_gives_way_to_one_that_saves_less():
    rows = "\n".join(f"row_{number:04}" for number in range(1_000))
    script = Script().user().call("sh", {"command": "./draw"}, rows, 12_000).chat(25)
    finding = script.call("use", {"rows": ["row_0250", "row_0990"]}).say().finding("oversized-output")
    assert finding.fix.misses == 0
    assert any(it.misses and it.saving_usd > finding.fix.saving_usd for it in finding.tried)


def test_a_small_cost_is_not_ranked():
    found = audit(Script().user().call("read", {}, "Rows.", 4_010).chat(5).replayer())
    assert (found.findings, [it.rule for it in found.minor]) == ((), ["oversized-output"])


def test_an_unpriced_log_is_ranked_by_tokens_and_claims_no_saving():
    script = Script(model="home-made").user().call("read", {}, "Rows.", 30_000).chat(5)
    findings = audit(script.replayer(), usable_window=30_000).findings
    assert [(it.rule, it.cost_usd) for it in findings] == [("oversized-output", None), ("context-rot", None)]
    assert (findings[0].fix.saving_usd, findings[0].fix.is_saving) == (None, False)


def test_a_sub_agent_is_audited_and_its_fix_reaches_it():
    replayer = Script().chat(1).replayer(sub_agent("Found it."))
    (finding,) = audit(replayer, "child").findings
    assert (finding.thread, finding.fix.policy.apply_to, finding.fix.is_saving) == ("child", "all", True)
    assert audit(replayer).findings == ()


def test_inherited_turns_are_not_charged():
    thread = Script().user().call("read", {}, "Rows.", 10_000).chat(5).thread()
    turns = tuple(replace(turn, inherited=turn.number <= 4) for turn in thread.turns)
    (finding,) = audit(Replayer(Session("s", threads=(replace(thread, turns=turns),)), PRICES)).findings
    assert finding.tokens == 2 * 6_000


@pytest.mark.parametrize("options", [{"thread_id": "absent"}, {"usable_window": 0}])
def test_bad_arguments_are_explained(options):
    with pytest.raises(CtxlabError):
        audit(Script().chat(1).replayer(), **options)
