import re
from contextlib import suppress
from pathlib import Path

import pytest

from ctxlab.assembler.policy_files import validated
from ctxlab.importer import import_logs
from ctxlab.learn import challenge, journey
from ctxlab.learn.lesson import Run, UnsuitableSession
from ctxlab.learn.lessons import lessons
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.ui.learn.charts import figure_of

every_lesson = pytest.mark.parametrize("lesson", lessons().values(), ids=lessons())
SOLUTION = {"cap_tool_output": {"tokens": 1000, "keep": "both"}, "cache": {"lifetime": "1h"}}


def check(lesson, scene):
    takeaway = lesson.takeaway.format(**scene.facts)
    assert len(re.findall(r"\.(?: [A-Z]|$)", takeaway)) == 2, takeaway
    assert lesson.question.format(**scene.facts).endswith("?")
    assert lesson.guesses[scene.answer]
    assert figure_of(scene.chart)["data"]
    if scene.link and scene.link.policy:
        validated(scene.link.policy)


@pytest.fixture(scope="module")
def others(samples):
    store = Store()
    found = import_logs(store, [Path(__file__).parents[1] / "formats" / "fixtures"]).session_ids
    return [*samples.values(), *(Replayer(store.load(it)) for it in found)]


@every_lesson
def test_a_lesson_plays_on_any_session_or_says_why_not(lesson, others):
    played = 0
    for replayer in others:
        with suppress(UnsuitableSession):
            check(lesson, lesson.play(replayer, **lesson.defaults))
            played += 1
    assert played


def test_the_journey_runs_from_the_logged_window_to_the_replayed_one(samples):
    replayer = samples[journey.SAMPLE]
    found = journey.journey(replayer)
    assert found.totals[0] == replayer.session.main.prompt_sizes()[-1]
    assert found.totals[-1] == Run(replayer, **journey.POLICY).result.turns[-1].assembly.tokens
    assert found.totals == sorted(set(found.totals), reverse=True)
    assert min(size for tile in found.tiles for size in tile.sizes) == 0


@pytest.mark.parametrize(
    ("policy", "unmet"),
    [
        (SOLUTION, []),
        ({}, ["Peak window", "Cost"]),
        ({"scratch": {"over": 1000}}, ["Values or tools missing"]),
        ({"cap_tool_output": SOLUTION["cap_tool_output"]}, ["Cost"]),
        (SOLUTION | {"budget": {"system": 0}}, ["Values or tools missing"]),
        (SOLUTION | {"budget": {"system": 300}}, ["Values or tools missing"]),
        (SOLUTION | {"budget": {"tools": 0}}, ["Values or tools missing"]),
        (SOLUTION | {"model": "claude-haiku-4-5"}, ["Model"]),
    ],
)
def test_the_challenge_is_solvable_but_not_by_shortcuts(policy, unmet, samples):
    goals = challenge.score(Run(samples[challenge.SAMPLE], **policy).outcome)
    assert [goal.name for goal in goals if not goal.is_met] == unmet


def test_the_lesson_in_the_manual_plays(samples):
    manual = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    lesson = names["LESSON"]
    scene = lesson.play(samples[lesson.sample], **lesson.defaults)
    check(lesson, scene)
    assert scene.answer == 0
