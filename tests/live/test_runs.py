"""Stored runs: what is kept, and what resuming sends."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from ctxlab.assembler.policy_files import load_policy
from ctxlab.live.counting import Counting
from ctxlab.live.describing import kept_so_far, run_json, run_verdict
from ctxlab.live.haystack import Haystack
from ctxlab.live.playbooks import Learning
from ctxlab.live.probes import Probe, Probing
from ctxlab.live.reruns import Rerun
from ctxlab.live.runner import remaining_calls
from ctxlab.live.runs import newer_runs_note, stored_runs
from ctxlab.live.summaries import Summarising
from ctxlab.live.windows import HandEdits
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.jobs import JobRecord, begin_job, save_job
from tests.live.asking import COMPACTING, ended, finished, learning, recalling, started, tickets, windows_of
from tests.live.server import Fault, Server
from tests.replay.scripts import SONNET

VERSION_1 = Path(__file__).with_name("runs_version_1.json")
RATE_LIMITED = [Fault.RATE_LIMIT] * 3


def plan_of(kind, store):
    """A plan, and a model that can answer it."""
    session, edits = tickets(), HandEdits(frozenset({4}), {3: "Rewritten."})
    windows = windows_of(session, *COMPACTING, edits=edits, system="Be exact.")
    probe = Probe(SONNET, "facts", [500], distractors=[0, 4])
    return {
        "rerun": (Rerun(windows, [2, 8], samples=2, control=True), "Done."),
        "probe": (Probing(probe, Haystack.of(session, SONNET)), recalling(10**6)),
        "playbook": (Learning(session.main, SONNET, steps=3, turns_per_step=2), learning),
        "summaries": (
            Summarising(Replayer(session), load_policy("as-logged", COMPACTING), store, SONNET),
            "Notes.",
        ),
        "counts": (Counting(windows, [2, 8]), ""),
    }[kind]


@pytest.mark.parametrize("kind", ["rerun", "probe", "playbook", "summaries"])
def test_a_resumed_run_sends_only_what_it_lacks_and_ends_as_an_unbroken_one(kind):
    plan, model = plan_of(kind, Store())
    with Server(model) as unbroken:
        whole = finished(plan, unbroken)
    plan, _ = plan_of(kind, store := Store())
    with Server(model) as server:
        server.script(model, *RATE_LIMITED)  # in a playbook, between a step's two calls
        finished(plan, server, store)
        (run,) = stored_runs(store)
        assert kept_so_far(run).startswith(f"Kept so far: 1 of {len(unbroken.bodies)} answers")
        plan = run.settings.plan(Replayer(tickets()), store)
        assert len(remaining_calls(run, plan)) == len(unbroken.bodies) - 1
        finished(plan, server, store, run)
    assert server.bodies[:1] + server.bodies[4:] == unbroken.bodies
    (run,) = stored_runs(store)
    assert (run.job.status, run.cost) == ("finished", whole.cost)
    assert run_json(run)["results"] == run_json(whole)["results"]


def test_an_answer_is_stored_before_the_next_is_asked_for(server):
    server.script("First.", Fault.TIMEOUT)
    job = started(Rerun(windows_of(tickets()), [8], samples=3), server, store := Store())
    assert server.hanging.wait(60)
    (run,) = stored_runs(store)
    job.stop.set()
    assert ([it.answer.text for it in run.results], run.possible_cost) == (["First."], 0)
    assert (
        replace(run, job=replace(run.job, status="interrupted")).possible_cost == ended(job).possible_cost > 0
    )


def test_a_probe_that_was_cut_short_does_not_say_that_it_failed():
    plan, model = plan_of("probe", Store())
    with Server(Fault.RATE_LIMIT) as server:
        server.script(model, model, model)
        run = finished(plan, server)
    assert (
        run_verdict(run)
        == "Too few trials were answered to tell: 3 of 3 right at 500 tokens, and 3 unanswered."
    )


def test_the_cap_covers_what_was_spent_or_possibly_billed_before_resuming(server):
    plan, store = Rerun(windows_of(tickets()), [8]), Store()
    server.script(Fault.HANG_UP)
    run = finished(plan, server, store)
    assert "cap" in finished(plan, server, store, run, dollars=1.5 * run.possible_cost).job.problem
    assert finished(plan, server, store, run, dollars=2.5 * run.possible_cost).job.status == "finished"
    assert len(server.bodies) == 2


def test_a_run_whose_requests_have_changed_is_not_resumed(server):
    server.script("First.", *RATE_LIMITED)
    run = finished(Rerun(windows_of(tickets()), [8], samples=2), server, store := Store())
    changed = finished(Rerun(windows_of(tickets(), system="Other."), [8], samples=2), server, store, run)
    assert ("cannot resume" in changed.job.problem, len(server.bodies)) == (True, 4)
    assert changed.results == run.results


def test_runs_of_version_1_still_open_and_later_versions_are_left_alone():
    store, stored = Store(), json.loads(VERSION_1.read_text(encoding="utf-8"))
    for kind, run in stored.items():
        job = begin_job(store, JobRecord(kind, "live", "scripted", 1, run["settings"]))
        save_job(store, replace(job, status="finished", entries=run["entries"]))
    begin_job(store, JobRecord("later", "live", "scripted", 2, {"unknown": True}))
    found = {run.id: run_json(run) for run in stored_runs(store)}
    assert {kind: [run["kind"], run["verdict"], run["cost_usd"]] for kind, run in found.items()} == {
        kind: [kind, run["verdict"], run["cost_usd"]] for kind, run in stored.items()
    }
    assert newer_runs_note(store).endswith("not shown: 1.")
