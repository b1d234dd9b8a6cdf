from ctxlab.live.playbooks import Learning, playbook_verdict
from ctxlab.memory.playbook import Playbook
from tests.live.asking import finished, learning, tickets
from tests.live.server import Fault, Server
from tests.replay.scripts import SONNET

PLAN = Learning(tickets().main, SONNET, steps=3, turns_per_step=2)


def test_the_playbook_grows_and_its_download_loads(tmp_path):
    with Server(learning) as server:
        stages = finished(PLAN, server).results
    assert [len(it.bullets) for it in stages] == [1, 2, 3]
    assert len(server.bodies) == len(PLAN.calls())
    assert server.bodies[0] == PLAN.first_request() | {"stream": True}
    (path := tmp_path / "playbook.json").write_text(stages[-1].file)
    assert Playbook.load(path).text == stages[-1].text
    assert "List tickets first. (helpful 2, harmful 0)" in stages[-1].text


def test_a_failure_keeps_the_steps_that_were_through():
    with Server() as server:
        server.script(learning, learning, learning, Fault.CUT_OFF)
        run = finished(PLAN, server)
    assert "cut off" in run.job.problem
    assert [len(it.bullets) for it in run.results] == [1]


def test_a_model_that_never_answers_in_the_form_is_not_paid_for_every_step():
    with Server("Plain words.") as server:
        run = finished(PLAN, server)
    assert (len(run.results), "Two steps in a row" in playbook_verdict(run.results)) == (2, True)
