"""The audit on real logs: a handful of findings, figures that add up, and none of the noise that was seen."""

import pytest
from msgspec.structs import replace

from ctxlab.audit import audit
from ctxlab.audit.tracing import lifetimes
from ctxlab.importer import import_logs
from ctxlab.replay import Replayer
from ctxlab.store import Store
from tests.replay.scripts import logged_cost


@pytest.fixture(scope="module")
def audited(corpus):
    store = Store()
    imported = import_logs(store, [corpus / agent for agent in ("claude-code", "codex", "pi")])
    sessions = [it for it in map(store.load, imported.session_ids) if len(it.main.turns) >= 40]
    assert len(sessions) >= 10
    return [(replayer, audit(replayer)) for replayer in map(Replayer, sessions)]


@pytest.mark.slow
def test_long_logs_give_a_handful_of_findings_and_no_false_alarm(audited):
    for replayer, found in audited:
        print(f"\n{replayer.session.id}: {found.bill}", *(it.message for it in found.findings), sep="\n  ")
        assert 1 <= len(found.findings) <= 6
        assert not {it.rule for it in found.findings} & {
            "poisoning",
            "silent-truncation",
            "lost-in-the-middle",
        }


@pytest.mark.slow
def test_block_costs_add_up_to_the_input_bill(audited):
    for replayer, _ in audited:
        turns = [it for it in replayer.session.main.turns if not it.inherited]
        bare = {"extra_usage": None, "side_calls": (), "server_tools": ()}
        inputs = [replace(it, usage=replace(it.usage, output=0), **bare) for it in turns]
        stays = lifetimes(replayer.baseline.threads[0], replayer.prices)
        assert sum(it.cost_usd for it in stays) == pytest.approx(sum(map(logged_cost, inputs)))


def test_the_dearest_log_is_explained(audited):
    replayer, found = max(audited, key=lambda it: it[0].baseline.totals.cost_usd)
    first = found.findings[0]
    assert first.rule == "context-rot" and first.cost_usd > replayer.baseline.totals.cost_usd / 2
    assert first.fix.saving_usd > 10
