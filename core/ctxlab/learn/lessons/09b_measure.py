from functools import cache

from ctxlab.compare.comparison import compare
from ctxlab.compare.groups import grouped
from ctxlab.compare.predictions import Predictor
from ctxlab.compare.results import Group
from ctxlab.compare.wording import interval_of
from ctxlab.importer import import_logs
from ctxlab.labels import ARM
from ctxlab.learn.lesson import Control, Figure, Intervals, Lesson, Link, Scene
from ctxlab.paths import experiment_logs
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from ctxlab.text import signed

TASKS = (4, 6, 8, 10)
VERDICTS = ("cheaper", "too early", "costlier")


@cache
def _arms() -> dict[int, list[Group]]:
    """The control arm and the policy's, as they compared after each number of tasks."""
    import_logs(store := Store(), experiment_logs())
    predictor = Predictor(store, store.prices())
    oldest_first = summaries(store, predictor.prices)[::-1]
    return {tasks: compare(grouped(oldest_first[: 2 * tasks], ARM), {}, predictor).groups for tasks in TASKS}


def play(_: Replayer, tasks: int) -> Scene:
    control, capped = _arms()[tasks]
    change, predicted = capped.cost.change or 0, capped.cost.predicted or 0
    turns, turns_before = (arm.measures["turns"].value or 0 for arm in (capped, control))
    extra = turns - turns_before
    # The extra turns took the bill from the prediction to the measurement, and so through zero.
    break_even = extra * -predicted / (change - predicted)
    if capped.cost.low is None:
        verdict = f"{tasks} tasks are too few to give one, so it is too early to tell"
    else:
        conclusion = "so the cap costs more" if capped.cost.is_clear else "so it is too early to tell"
        verdict = f"after {tasks} tasks it runs from {interval_of(capped.cost)}, {conclusion}"
    return Scene(
        facts={"predicted": signed(predicted), "extra": f"{extra:.1f}", "even": f"{break_even:.1f}"}
        | {"verdict": verdict},
        answer=VERDICTS.index(capped.verdict),
        figures=[
            Figure("Predicted bill", signed(predicted), "by replay"),
            Figure("Bill when run", signed(change), "against the control arm"),
            Figure("Turns a task", f"{turns:.1f}", f"{turns_before:.1f} in the control arm"),
            Figure("Break-even", f"{break_even:.1f}", "extra turns a task"),
        ],
        chart=Intervals(
            {f"{count} tasks": arms[1].cost for count, arms in _arms().items() if count <= tasks},
            "The change in cost per session, as the tasks add up",
        ),
        link=Link(is_experiment=True),
    )


LESSON = Lesson(
    title="Predict, then measure",
    sample="sample-triage",
    background="A cap on tool results sends fewer tokens and leaves the cache whole. But replay assumes that "
    "the agent acts as before, and an agent that lacks something goes back for it. To find out, run each "
    "task twice: once under the cap, and once without, as a control arm.",
    question="An agent looks through logs for warnings. Replay predicts {predicted} on the bill if each log "
    "is capped at 450 tokens. And when it is run?",
    guesses=("It is cheaper", "Ten tasks cannot tell", "It costs more"),
    controls=[Control("tasks", "Tasks run in both arms", TASKS, TASKS[-1])],
    takeaway="The agent reads again what was cut, in {extra} extra turns a task, and about {even} are enough "
    "to use up the saving. So keep a control arm, fix the number of tasks first, and see whether the "
    "interval leaves out zero: {verdict}.",
    play=play,
    scripted="We scripted the agent and its bills, and the real runtime applied the cap. No model ran. "
    "`ctxlab run --demo` runs it under a policy of your own.",
)
