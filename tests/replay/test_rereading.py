"""The benchmarks' arithmetic, on a session whose re-reading is known."""

from tests.benchmarks.outcomes import agreement
from tests.benchmarks.rereading import Reading, experiments, factors
from tests.replay.scripts import Script

SOURCE = "\n".join(f"def step_{it}(rows): return rows[{it}:]" for it in range(5))


def session(summary):
    script = Script().user().call(result=SOURCE, tokens=3_000).calls(45).compacted(summary).user()
    return script.call().call(result=SOURCE, tokens=2_000).call(name="step_3").calls(12).session()


def test_a_read_after_a_compaction_is_hidden_from_the_prediction_and_counted_as_actual():
    (found,) = experiments(session("So far."), horizon=10)
    assert (found.predicted, found.actual, found.anyway) == (Reading(1, 3_000), Reading(1, 2_000), (0, 0))
    assert factors([found]) == (1, 2 / 3)


def test_nothing_is_predicted_for_a_value_that_the_logged_summary_kept():
    (found,) = experiments(session("Next, call step_3."), horizon=10)
    assert found.predicted == (0, 0)


def test_ties_and_unknown_outcomes_are_no_evidence_of_a_ranking():
    assert agreement([1, 2, 3, 3], [10, 30, 20, 40]) == (4, 5)
    assert agreement([1, 2], [None, None]) == (0, 0)
